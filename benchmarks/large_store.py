"""How commands grow with the store: train 1,000 and 10,000 small runs, then time them."""

import tempfile
from pathlib import Path

from measure import DROPEXP, measure_commands

STUDY = """
dataset: fashion-mnist-sample
train_size: 20
val_size: 1000
hidden: [4]
batch_size: 20
epochs: 25
seeds: {seeds}
sweep:
  l2: {values}
"""
COMMANDS = ("list", "run study.yaml", "report")

print(f"| runs | {' | '.join(COMMANDS)} |\n|---|---|---|---|")
for conditions, seeds in (10, 100), (100, 100), (2000, 5):
    with tempfile.TemporaryDirectory() as directory:
        values = [i / 1000 for i in range(conditions)]
        Path(directory, "study.yaml").write_text(STUDY.format(seeds=seeds, values=values))
        measure_commands([[*DROPEXP, "run", "study.yaml"]], directory)
        times = [
            measure_commands([[*DROPEXP, *command.split()]], directory) for command in COMMANDS
        ]
        cells = [f"{seconds:.1f} s, {memory / 1e6:.0f} MB" for seconds, _, memory in times]
        print(f"| {conditions:,} conditions × {seeds} seeds | {' | '.join(cells)} |", flush=True)
