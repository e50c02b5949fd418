# Which ingredient of one recipe matters?
dataset: fashion-mnist-sample
train_size: 500
val_size: 1000
test_size: 1500
hidden: [128, 128]
batch_size: 50
epochs: 20
eval_every: 4
learning_rate: 3e-3
seeds: 20
keep_ratio: 0.7
weight_decay: 0.5
mixup: 0.2
swa_start: 12
sam: 0.05
ablate: [keep_ratio, weight_decay, mixup, swa_start, sam]
expect:
  - {metric: test_acc, at_least: 0.7}
