# format-2-import/ was written by commit 1e76a87 with `dropexp import format-2-import.csv`.
name: format-2-import
expect: {where: {keep_ratio: 0.5}, metric: val_acc, at_least: 0.5}
