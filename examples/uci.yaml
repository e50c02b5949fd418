# Gal and Ghahramani's regression experiment. docs/findings.md says which files go into uci/.
task: regression
preprocess: standardize
hidden: [50]
batch_size: 128
epochs: 4000
eval_every: 500
mc_samples: 100
seeds: 20
sweep:
  - {dataset: [uci/concrete.csv], val_size: [103], test_size: [103]}
  - {dataset: [uci/energy.csv], val_size: [77], test_size: [77]}
  - {dataset: [uci/yacht.csv], val_size: [31], test_size: [31]}
  - {dataset: [uci/wine-quality-red.csv], val_size: [160], test_size: [160]}
tune:
  input_keep_ratio: [0.995, 0.99, 0.95, 0.9]
  keep_ratio: [0.995, 0.99, 0.95, 0.9]
trials: 8
