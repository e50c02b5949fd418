# The built-in network against gradient boosting, on the same splits.
dataset: fashion-mnist-sample
train_size: 500
val_size: 500
methods:
  network: {}
  dropout: {keep_ratio: 0.5}
  boosting: {trainer: "gradient_boosting.py:train_model", tree_count: 20, leaf_count: 8}
