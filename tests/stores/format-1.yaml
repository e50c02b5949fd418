# format-1/ was written from this file and is never written again: later releases must open it.
dataset: fashion-mnist-sample
train_size: 100
val_size: 50
test_size: 50
hidden: [4]
learning_rate: 0.01
epochs: 2
seeds: 2
sweep:
  keep_ratio: [1.0, 0.5]
expect:
  - {where: {keep_ratio: 1.0}, metric: val_acc, at_least: 0.1}
