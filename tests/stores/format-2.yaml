# Its runs are in format-2/, which every later release must open.
dataset: format-2.csv
group_column: patient_id
metric: auc
hidden: [4]
epochs: 2
seeds: 2
tune_seeds: 1
methods:
  none: {}
  dropout: {tune: {keep_ratio: [0.5, 0.8]}}
expect:
  - {metric: test_auc, at_least: 0}
