# Written by commit 1d33f79. Later releases must open the store beside this file.
dataset: fashion-mnist-sample
train_size: 100
val_size: 50
test_size: 50
hidden: [4]
seeds: 2
epochs: 2
tune: {learning_rate: [1e-4, 1e-2]}
sweep: {keep_ratio: [1.0, 0.5]}
