# Does dropout help a two-layer network that overfits 500 CIFAR-10 images?
dataset: cifar10
train_size: 500
val_size: 1000
test_size: 10000        # verdicts come from here; 1,000 images leave too much sampling variance
preprocess: center
hidden: [500]
init: 0.01
optimizer: adam
learning_rate: 5e-4
batch_size: 100
epochs: 25
seeds: 10               # 0..9, or a list
sweep:
  keep_ratio: [1.0, 0.75, 0.5, 0.25]   # the fraction of units that is kept
expect:
  - {where: {keep_ratio: 0.25}, metric: gap, is: lower}
  - {where: {keep_ratio: 1.0}, metric: train_acc, at_least: 0.98}
