# Three plug-in regularizers against no regularizer.
dataset: fashion-mnist-sample
plugins: [keep_ratio_schedule.py, r_drop.py, shrink_perturb.py]
train_size: 500
val_size: 1000
hidden: [128]
epochs: 20
sweep:
  - {final_keep_ratio: [1.0, 0.5]}
  - {r_drop: [1.0], keep_ratio: [0.5]}
  - {shrink: [0.1]}
