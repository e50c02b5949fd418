"""False verdicts of the starter study on real runs: measure_placebo.py [STUDY_COUNT] [JOBS]

In the placebo, the labels are independent of the features, so every method's true AUC is 50%. In
the control, they depend on a product of two features, which the linear model cannot represent.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import dropexp
from dropexp.workflows.starter import write_starter

ROW_COUNT, FEATURE_COUNT = 200, 6
# For speed. The seeds, trials and methods are unchanged.
OVERRIDES = {"epochs": 4, "batch_size": 40}


def draw_table(seed, effect_size):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROW_COUNT, FEATURE_COUNT))
    is_positive = effect_size * x[:, 0] * x[:, 1] + rng.normal(size=ROW_COUNT) > 0
    return pd.DataFrame(x).add_prefix("x").assign(label=is_positive.astype(int))


def run_starter(table, jobs):
    """Return the verdict of each method against the baseline."""
    with tempfile.TemporaryDirectory() as directory:
        data_path = Path(directory, "table.csv")
        table.to_csv(data_path, index=False)
        config_path, _ = write_starter(data_path, OVERRIDES, Path(directory))
        summary = dropexp.run(config_path, results=directory, quiet=True, jobs=jobs).summary
    return dict(zip(summary["method"][1:], summary["verdict"][1:], strict=True))


def print_verdicts(title, effect_size, study_count, jobs):
    counts, decided_count = Counter(), 0
    for seed in range(study_count):
        verdicts = run_starter(draw_table(seed, effect_size), jobs)
        print(f"{title} {seed}: {verdicts}", flush=True)
        counts.update(verdicts.values())
        decided_count += not {"better", "worse"}.isdisjoint(verdicts.values())
    print(f"{title}: {decided_count} of {study_count} studies have `better` or `worse`; {counts}")


if __name__ == "__main__":
    study_count = int(sys.argv[1]) if sys.argv[1:] else 100
    jobs = int(sys.argv[2]) if sys.argv[2:] else None
    print_verdicts("Control", 5, study_count // 20, jobs)
    print_verdicts("Placebo", 0, study_count, jobs)
