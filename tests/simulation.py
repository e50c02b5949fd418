"""Simulated studies, analysed by the code that reports use."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from helpers import make_settings

from dropexp.analysis.summary import summarize_runs
from dropexp.core.records import HELD_OUT_DTYPE, RunStatus
from dropexp.core.settings import Role
from dropexp.store.runs import Run
from dropexp.study.plan import Condition, Declaration, Plan, Point

POOL_SIZE, HELD_OUT_SIZE = 4000, 1000
# The SDs of an example's effect under a condition, and of a run's. In points of a paired
# difference, the SDs between seeds and from shared examples are 2.3 and 0.3, or 1.6 and 0.45.
SEEDS_DOMINATE, EXAMPLES_MATTER = (0.15, 0.035), (0.25, 0.012)
NOISE_SD = 0.6


def simulate_correct(rng, seed_count, is_fixed, shifts, regime=EXAMPLES_MATTER):
    """Return each seed's held-out rows, and whether each condition classifies each correctly.

    An example has a difficulty, and an effect under each condition that all seeds share. Each run
    and each prediction add noise. A condition's true accuracy is Φ(shift / SD).
    """
    pool_size, (example_sd, run_sd) = HELD_OUT_SIZE if is_fixed else POOL_SIZE, regime
    rows = np.array(
        [np.sort(rng.choice(pool_size, HELD_OUT_SIZE, False)) for _ in range(seed_count)]
    )
    examples = rng.normal(size=pool_size) + example_sd * rng.normal(size=(len(shifts), pool_size))
    runs = np.reshape(shifts, (-1, 1, 1)) + run_sd * rng.normal(size=(len(shifts), seed_count, 1))
    noise = NOISE_SD * rng.standard_normal((len(shifts), seed_count, HELD_OUT_SIZE), np.float32)
    return rows, examples[:, rows] + runs + noise > 0


def make_records(groups, correct):
    records = np.zeros(len(groups), HELD_OUT_DTYPE)
    records["row"] = records["group"] = groups
    records["correct"], records["loss"] = correct, 1.0 - correct
    return records


@dataclass(frozen=True)
class MemoryRun(Run):
    records: np.ndarray = None

    def read_held_out(self):
        return self.records


def make_run(seed, rows, correct, train_acc=0.9, floor=0.1, **others):
    val_acc = float(np.mean(correct))
    final = {"train_acc": train_acc, "val_acc": val_acc, "gap": train_acc - val_acc}
    final |= {"train_floor": floor, "val_floor": floor} | others
    return MemoryRun(Path(), seed, RunStatus.DONE, final, records=make_records(rows, correct))


def simulate_runs(rng, seed_count, is_fixed, shifts, train_accs=None):
    rows, correct = simulate_correct(rng, seed_count, is_fixed, shifts)
    return [
        [make_run(seed, rows[seed], each[seed], train_acc) for seed in range(seed_count)]
        for each, train_acc in zip(correct, train_accs or [0.9] * len(shifts), strict=True)
    ]


@cache
def make_points(count, test_size):
    sizes = {"train_size": 500, "val_size": HELD_OUT_SIZE, "test_size": test_size}
    return [
        Point([Condition(str(i), make_settings(l2=float(i), **sizes), "")], 0) for i in range(count)
    ]


def summarize_conditions(*conditions, test_size=0, **options):
    """The first list of runs is the baseline's."""
    seeds, points = list(range(len(conditions[0]))), make_points(len(conditions), test_size)
    declarations = {"l2": Declaration(0.0, Role.REGULARIZER)}
    plan = Plan("s", {}, declarations, seeds, points, ["l2"], **{"stages": [len(seeds)]} | options)
    return summarize_runs(plan, lambda id_, seed: conditions[int(id_)][seed])
