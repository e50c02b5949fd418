# Plug-ins whose settings have the names of built-in ones.
dataset: fashion-mnist-sample
plugins: [../../examples/keep_ratio_schedule.py, weight_averaging.py, cutout.py]
train_size: 500
val_size: 1000
hidden: [128]
epochs: 20
sweep:
  - {final_keep_ratio: [1.0, 0.5]}
  - {swa_start: [10]}
  - {cutout: [8]}
