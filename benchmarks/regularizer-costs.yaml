# What does each regularizer cost on the network of configs/sweep.yaml? Read seconds_per_epoch.
dataset: cifar10
train_size: 500
val_size: 1000
preprocess: center
hidden: [500]
init: 0.01
optimizer: adam
learning_rate: 5e-4
batch_size: 100
epochs: 25
seeds: 5
sweep:
  - {keep_ratio: [1.0, 0.5]}
  - {keep_ratio: [0.5], dropout_noise: [gaussian]}
  - {input_keep_ratio: [0.8]}
  - {weight_keep_ratio: [0.5]}
  - {l1: [3e-4]}
  - {l2: [0.03]}
  - {weight_decay: [3]}
  - {max_norm: [0.5]}
  - {normalization: [batch, layer]}
  - {label_smoothing: [0.1]}
  - {mixup: [0.4]}
  - {input_noise: [0.5]}
  - {flip: [true]}
  - {shift: [2]}
  - {keep_ratio: [0.5], mc_samples: [10]}
