# Does weight decay help an unchanged script? It needs NumPy in the environment of `python`.
command: python argparse_script.py --weight-decay {weight_decay} --seed {seed}
sweep: {weight_decay: [0, 0.3]}
seeds: 10
