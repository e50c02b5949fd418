# Which regularizer wins when each has its strength and learning rate tuned on an equal budget?
dataset: cifar10
train_size: 1000
val_size: 1000
test_size: 5000
hidden: [128]
batch_size: 100
epochs: 24
eval_every: 4
seeds: 5
trials: 8
tune: {learning_rate: {min: 1e-4, max: 2e-3, log: true}}
methods:
  none: {}
  dropout: {tune: {keep_ratio: {min: 0.3, max: 0.95}}}
  input dropout: {tune: {input_keep_ratio: {min: 0.3, max: 0.95}}}
  dropconnect: {tune: {weight_keep_ratio: {min: 0.2, max: 0.9}}}
  l2: {tune: {l2: {min: 1e-2, max: 2, log: true}}}
  weight decay: {tune: {weight_decay: {min: 0.3, max: 30, log: true}}}
  max-norm: {tune: {max_norm: {min: 0.1, max: 1.5, log: true}}}
  batch norm: {normalization: batch}
  smoothing: {tune: {label_smoothing: {min: 0.02, max: 0.4, log: true}}}
  mixup: {tune: {mixup: {min: 0.1, max: 2, log: true}}}
  flip: {flip: true}
  shift: {tune: {shift: {min: 1, max: 4}}}
  early stopping: {patience: 8}
expect:
  - {where: {method: shift}, metric: test_gap, is: lower}
