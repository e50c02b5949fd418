# Does scikit-learn's L2 penalty help?
trainer: sklearn_trainer.py:train_model
dataset: fashion-mnist-sample
train_size: 500
val_size: 1000
sweep: {alpha: [0, 1]}
