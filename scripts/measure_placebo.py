"""False verdicts on real runs: measure_placebo.py [STUDY_COUNT] [JOBS]

Both methods tune the learning rate. In the placebo, keep_ratio 0.99 has no effect that a study of
this size can detect. In the control, 4 hidden units are too few for the labels' function.
"""

import sys
import tempfile
from collections import Counter

import numpy as np

import dropexp

CONFIG = {
    **{"hidden": [64], "epochs": 25, "eval_every": 25, "batch_size": 64, "seeds": 10, "trials": 8},
    "tune": {"learning_rate": {"min": 1e-3, "max": 5e-2, "log": True}},
}


def draw_dataset(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(5800, 12))
    y = (x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + rng.normal(0, 0.7, len(x)) > 0) * 1
    return {"x_train": x[:800], "y_train": y[:800], "x_test": x[800:], "y_test": y[800:]}


def count_verdicts(method, study_count, jobs):
    verdicts = Counter()
    for seed in range(study_count):
        config = CONFIG | {"dataset": draw_dataset(seed), "methods": {"none": {}, "other": method}}
        with tempfile.TemporaryDirectory() as directory:
            results = dropexp.run(config, results=directory, quiet=True, jobs=jobs)
            verdicts[results.summary["verdict"][1]] += 1
    return dict(verdicts)


if __name__ == "__main__":
    study_count = int(sys.argv[1]) if sys.argv[1:] else 200
    jobs = int(sys.argv[2]) if sys.argv[2:] else None
    print("Placebo:", count_verdicts({"keep_ratio": 0.99}, study_count, jobs), flush=True)
    print("Control:", count_verdicts({"hidden": [4]}, study_count // 10, jobs))
