# Written by commit 1e76a87. Later releases must open the store beside this file.
dataset: format-2-examples.csv
hidden: [2]
epochs: 2
seeds: 2
methods:
  none: {}
  dropout: {tune: {keep_ratio: {min: 0.3, max: 0.9}}}
tune: {learning_rate: {min: 1e-3, max: 1e-1, log: true}}
trials: 2
