"""Simulated studies, analysed by the code that reports use."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
from helpers import BACKEND, make_settings
from scipy import stats
from scipy.special import log_softmax

from dropexp.analysis.intervals import (
    SamplingVariance,
    compute_sampling_variances,
    estimate_paired_difference,
)
from dropexp.analysis.recommendation import compute_gain_bound, recommend_condition
from dropexp.analysis.summary import replay_decisions, summarize_runs
from dropexp.core.metrics import DECIDING_METRICS, METRICS
from dropexp.core.predictions import ClassPredictions, ValuePredictions
from dropexp.core.records import EXAMPLE_FIELDS, RunStatus
from dropexp.core.settings import Role
from dropexp.core.tasks import Classification, Regression
from dropexp.report.headline import get_selected_difference
from dropexp.store.runs import Run
from dropexp.study.plan import Candidate, Condition, Declaration, Plan
from dropexp.study.seeds import Seeds

HELD_OUT_SIZE = 1000  # drawn from a pool of four times as many, unless the split is fixed
# The SDs of an example's effect under a condition, and of a run's. In points of a paired
# difference, the SDs between seeds and from shared examples are 2.3 and 0.3, or 1.6 and 0.45.
HIGH_SEED_VARIANCE, HIGH_EXAMPLE_VARIANCE = (0.15, 0.035), (0.25, 0.012)
NOISE_SD = 0.6
RECORD_DTYPE = np.dtype(
    [*EXAMPLE_FIELDS, *((METRICS[name].field, "<f4") for name in DECIDING_METRICS)]
)
ACCURACY_DTYPE = np.dtype([*EXAMPLE_FIELDS, ("correct", "?")], align=True)


def simulate_correct(rng, seed_count, is_fixed, shifts, regime, size=HELD_OUT_SIZE):
    """Return each seed's held-out rows, and whether each condition classifies each correctly.

    An example has a difficulty, and an effect under each condition that all seeds share. Each run
    and each prediction add noise. A condition's true accuracy is Φ(shift / SD).
    """
    pool_size, (example_sd, run_sd) = size if is_fixed else 4 * size, regime
    rows = np.sort([rng.choice(pool_size, size, False) for _ in range(seed_count)])
    examples = rng.normal(size=pool_size) + example_sd * rng.normal(size=(len(shifts), pool_size))
    runs = np.reshape(shifts, (-1, 1, 1)) + run_sd * rng.normal(size=(len(shifts), seed_count, 1))
    noise = NOISE_SD * rng.standard_normal((len(shifts), seed_count, size), np.float32)
    return rows, examples.take(rows, axis=1) + runs + noise > 0


def make_records(groups, correct, dtype=ACCURACY_DTYPE):
    """Return the records of one run, or of several along the leading axes of `correct`."""
    records = np.zeros(np.broadcast_shapes(np.shape(groups), np.shape(correct)), dtype)
    records["row"] = records["group"] = groups
    records["correct"] = correct
    return records


@dataclass(frozen=True)
class MemoryRun(Run):
    records: np.ndarray = None

    def read_held_out(self):
        return self.records


def make_run(seed, rows, correct, train_acc=0.9, floor=0.1, **others):
    val_acc = int(np.count_nonzero(correct)) / len(correct)
    final = {"train_acc": train_acc, "val_acc": val_acc, "gap": train_acc - val_acc}
    final |= {"train_floor": floor, "val_floor": floor} | others
    return MemoryRun(Path(), seed, RunStatus.DONE, final, records=make_records(rows, correct))


def simulate_runs(rng, seed_count, is_fixed, shifts, train_accs=None, size=HELD_OUT_SIZE):
    rows, correct = simulate_correct(rng, seed_count, is_fixed, shifts, HIGH_EXAMPLE_VARIANCE, size)
    return [
        [make_run(seed, rows[seed], each[seed], train_acc) for seed in range(seed_count)]
        for each, train_acc in zip(correct, train_accs or [0.9] * len(shifts), strict=True)
    ]


@cache
def make_conditions(count, test_size):
    sizes = {"train_size": 500, "val_size": HELD_OUT_SIZE, "test_size": test_size}
    return [
        Condition([Candidate(make_settings(l2=float(i), **sizes), {}, str(i), "")], 0)
        for i in range(count)
    ]


def summarize_conditions(*conditions, test_size=0, **options):
    """The first list of runs is the baseline's."""
    seeds, planned = list(range(len(conditions[0]))), make_conditions(len(conditions), test_size)
    declarations = {"l2": Declaration(0.0, Role.REGULARIZER)}
    plan = Plan(
        "s",
        {},
        declarations,
        seeds,
        planned,
        ["l2"],
        **{"stages": {len(seeds): 1.0}, "capabilities": BACKEND.capabilities} | options,
    )
    return summarize_runs(plan, lambda id_, seed: conditions[int(id_)][seed])


STAGES = Seeds(range(40), is_sequential=True).get_stages()


def estimate_interval(groups, condition, baseline, uses_examples=True):
    records = [list(make_records(groups, each)) for each in (condition, baseline)]
    sampling = compute_sampling_variances(records, [1, -1], ["correct"])["correct"]
    differences = condition.mean(axis=1) - baseline.mean(axis=1)
    return estimate_paired_difference(
        differences, sampling if uses_examples else SamplingVariance()
    )


def measure_coverages(seed_counts, is_fixed, regime, study_count, uses_examples=True):
    """Return the coverage for each seed count. The smaller ones use each study's first seeds."""
    rng, covered_counts = np.random.default_rng(0), np.zeros(len(seed_counts))
    truth = stats.norm.cdf(0.1 / np.linalg.norm([1, NOISE_SD, *regime])) - 0.5
    for _ in range(study_count):
        rows, (baseline, condition) = simulate_correct(
            rng, max(seed_counts), is_fixed, [0, 0.1], regime
        )
        for index, k in enumerate(seed_counts):
            d = estimate_interval(rows[:k], condition[:k], baseline[:k], uses_examples)
            covered_counts[index] += d.low <= truth <= d.high
    return covered_counts / study_count


def measure_coverage(seed_count, *arguments, **options):
    return measure_coverages([seed_count], *arguments, **options).item()


def measure_group_coverage(seed_count, uses_groups, study_count=400):
    rng, groups, covered_count = np.random.default_rng(0), np.repeat(np.arange(100), 6), 0
    for _ in range(study_count):
        group_effects = rng.normal(size=100) + 0.5 * rng.normal(size=(2, 1, 100))
        correct = group_effects[..., groups] + 0.5 * rng.normal(size=(2, seed_count, 600)) > 0
        d = estimate_interval([groups if uses_groups else np.arange(600)] * seed_count, *correct)
        covered_count += d.low <= 0 <= d.high
    return covered_count / study_count


def simulate_classes(rng, seed_count, size, fractions=(0.8, 0.12, 0.08)):
    """Return predictions by condition and seed on one test set, and the examples' groups."""
    count = len(fractions)
    labels, shape = rng.choice(count, size, p=fractions), (size, count)
    signal = np.reshape([1.0, 1.2], (2, 1, 1, 1)) + 0.05 * rng.normal(size=(2, seed_count, 1, 1))
    examples = rng.normal(size=shape) + 0.4 * rng.normal(size=(2, 1, *shape))
    logits = (
        signal * np.eye(count)[labels] + examples + 0.4 * rng.normal(size=(2, seed_count, *shape))
    )
    outputs = log_softmax(logits, axis=-1)
    return [[ClassPredictions(each, labels) for each in runs] for runs in outputs], np.arange(size)


def simulate_values(rng, seed_count, size, degrees=100, group_size=1):
    """The noise is Student's t. The rows of a group share it in part, and each model's bias."""
    groups = np.arange(size) // group_size
    signal, noise = rng.normal(size=size)[groups], rng.standard_t(degrees, (2, size))
    targets = 2 * signal + 0.7 * noise[0, groups] + 0.7 * noise[1]
    bias = np.reshape([0.6, 0.4], (2, 1, 1)) * rng.standard_t(degrees, (2, 1, size))[..., groups]
    run_sd = 0.3 + 0.03 * rng.normal(size=(2, seed_count, 1))
    values = 2 * signal + bias + run_sd * rng.normal(size=(2, seed_count, size))
    return [[ValuePredictions(each, targets) for each in runs] for runs in values], groups


METRIC_REGIMES = {
    "three classes": (Classification([]), simulate_classes),
    "two classes": (Classification([]), partial(simulate_classes, fractions=(0.88, 0.12))),
    "normal errors": (Regression(0, 1), simulate_values),
    "heavy tails": (Regression(0, 1), partial(simulate_values, degrees=3)),
    "groups": (Regression(0, 1), partial(simulate_values, group_size=5)),
}


def create_run(seed, task, predictions, groups):
    records, final = make_records(groups, 0, RECORD_DTYPE), {"val_balance": 0.24}
    predictions = task.calibrate_predictions({"val": predictions})["val"]
    for metric in (each for each in task.metrics if each.field):
        records[metric.field] = values = metric.compute_per_example(predictions)
        final[f"val_{metric.name}"] = values.mean()
    return MemoryRun(Path(), seed, RunStatus.DONE, final, records=records)


def measure_metric_coverage(regime, study_count, seed_count=5):
    """Return each deciding metric's coverage, with a fixed held-out set of 400 examples."""
    rng, (task, simulate) = np.random.default_rng(0), METRIC_REGIMES[regime]

    def simulate_differences(seed_count, size):
        conditions, groups = simulate(rng, seed_count, size)
        runs = [[create_run(i, task, each, groups) for i, each in enumerate(c)] for c in conditions]
        options = {"task_name": task.name, "metric": task.score.name}
        return summarize_conditions(*runs, **options).conditions[1].differences

    large = [simulate_differences(1, 5000) for _ in range(study_count // 4)]
    truths = {column: np.mean([each[column].mean for each in large]) for column in large[0]}
    studies = [simulate_differences(seed_count, 400) for _ in range(study_count)]
    return {c: np.mean([s[c].low <= truths[c] <= s[c].high for s in studies]) for c in truths}


def measure_false_verdicts(stages, is_fixed, study_count, size=HELD_OUT_SIZE):
    rng = np.random.default_rng(0)
    studies = (
        simulate_runs(rng, max(stages), is_fixed, [0] * 4, size=size) for _ in range(study_count)
    )
    summaries = (summarize_conditions(*runs, stages=stages) for runs in studies)
    return np.mean(
        [any(row.verdict in ("better", "worse") for row in s.conditions) for s in summaries]
    )


def measure_false_verdicts_of_raised_max(study_count):
    """One comparison without an effect is tested at every stage up to 640 seeds."""
    rng, stages = np.random.default_rng(0), Seeds(range(640), is_sequential=True).get_stages()

    def is_significant(differences):
        tests = (
            estimate_paired_difference(differences[:k], SamplingVariance(), 0, stages[k])
            for k in stages
        )
        return any(each.p_value <= 0.05 for each in tests)

    return np.mean([is_significant(rng.normal(size=640)) for _ in range(study_count)])


def measure_winner_coverage(shift, study_count):
    """Return the coverage of the headline's interval among 12 equal gains: in all studies, and in
    those with a `better` condition."""
    rng, outcomes = np.random.default_rng(0), []
    truth = stats.norm.cdf(shift / np.linalg.norm([1, NOISE_SD, *HIGH_EXAMPLE_VARIANCE])) - 0.5
    for _ in range(study_count):
        summary = summarize_conditions(*simulate_runs(rng, 5, False, [0] + [shift] * 12))
        best = recommend_condition(summary)
        best = (
            best
            if best.baseline
            else max(summary.conditions[1:], key=lambda c: c.get_mean("val_acc"))
        )
        d = get_selected_difference(summary, best)
        outcomes.append((d.low <= truth <= d.high, best.verdict == "better"))
    is_covered, is_better = np.transpose(outcomes)
    return is_covered.mean(), is_covered[is_better].mean()


def measure_bound_coverage(shifts, seed_count, study_count):
    """Return the fraction of studies whose bound is at least the true gain of every condition."""
    rng, covered_count = np.random.default_rng(0), 0
    truth = (
        stats.norm.cdf(max(shifts) / np.linalg.norm([1, NOISE_SD, *HIGH_EXAMPLE_VARIANCE])) - 0.5
    )
    for _ in range(study_count):
        summary = summarize_conditions(*simulate_runs(rng, seed_count, False, [0, *shifts]))
        covered_count += compute_gain_bound(summary) >= truth
    return covered_count / study_count


def measure_factor_rates(seed_count, study_count, is_fixed=True):
    """In a 2×2×2 grid where one setting has an effect, return the fraction of studies with a false
    term, and the lowest coverage of a term."""
    rng, keys, outcomes = np.random.default_rng(0), ["l1", "l2", "mixup"], []
    cells = list(product((0.0, 1.0), repeat=3))
    sizes = {"train_size": 500, "val_size": HELD_OUT_SIZE, "test_size": 0}
    settings = [make_settings(**dict(zip(keys, cell, strict=True)), **sizes) for cell in cells]
    conditions = [
        Condition([Candidate(each, {}, str(i), "")], 0) for i, each in enumerate(settings)
    ]
    declarations = dict.fromkeys(keys, Declaration(0.0, Role.REGULARIZER))
    options = {"stages": {seed_count: 1.0}, "capabilities": BACKEND.capabilities}
    plan = Plan("s", {}, declarations, list(range(seed_count)), conditions, keys, **options)
    effect = stats.norm.cdf(0.1 / np.linalg.norm([1, NOISE_SD, *HIGH_EXAMPLE_VARIANCE])) - 0.5
    for _ in range(study_count):
        runs = simulate_runs(rng, seed_count, is_fixed, [0.1 * cell[0] for cell in cells])
        real, *null = replay_decisions(
            plan, lambda id_, seed, runs=runs: runs[int(id_)][seed]
        ).terms
        covered = [
            t.difference.low <= v <= t.difference.high
            for t, v in zip([real, *null], [effect] + [0] * 5, strict=True)
        ]
        outcomes.append([any(term.is_significant for term in null), *covered])
    false_rate, *coverages = np.mean(outcomes, axis=0)
    return false_rate, min(coverages)
