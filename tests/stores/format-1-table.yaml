# Written by commit 1d33f79. Later releases must open the store beside this file.
dataset: format-1-table.csv
hidden: [4]
learning_rate: 0.01
seeds: 2
epochs: 3
sweep: {l2: [0, 0.1]}
