# Does dropout help a small convnet?
trainer: pytorch_trainer.py:train_model
dataset: fashion-mnist-sample
train_size: 500
val_size: 1000
sweep: {keep_ratio: [1.0, 0.5]}
