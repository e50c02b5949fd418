# Written by commit 1e76a87. Later releases must open the store beside this file.
trainer: format-2-trainer.py:train_model
dataset: format-2-examples.csv
test_size: 12
seeds: 2
sweep: {l2: [0.0, 1.0]}
