# Written by commit 1e76a87. Later releases must open the store beside this file.
dataset: format-2-examples.csv
hidden: [2]
learning_rate: 0.01
epochs: 2
seeds: {max: 10}
sweep: {keep_ratio: [1.0, 0.5]}
