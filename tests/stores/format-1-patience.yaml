# Written by commit 1d33f79. Later releases must open the store beside this file.
dataset: fashion-mnist-sample
train_size: 100
val_size: 50
test_size: 50
hidden: [4]
learning_rate: 0.01
seeds: 2
epochs: 8
sweep: {patience: [off, 1]}
