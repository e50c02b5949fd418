"""Seeded simulations of the intervals and of the error rates."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import log_softmax
from simulation import (
    EXAMPLES_MATTER,
    HELD_OUT_SIZE,
    NOISE_SD,
    SEEDS_DOMINATE,
    MemoryRun,
    make_records,
    simulate_correct,
    simulate_runs,
    summarize_conditions,
)
from sklearn import metrics as reference

from dropexp.analysis.intervals import (
    SamplingVariance,
    apply_holm_correction,
    compute_sampling_variances,
    estimate_paired_difference,
    estimate_required_seeds,
)
from dropexp.core.metrics import DECIDING_METRICS, METRICS
from dropexp.core.records import Predictions, RunStatus

STAGES = [5, 10, 20, 40]


def estimate_interval(groups, condition, baseline, uses_examples=True):
    records = [list(map(make_records, groups, each, strict=True)) for each in (condition, baseline)]
    sampling = compute_sampling_variances(*records, ["correct"])["correct"]
    differences = condition.mean(axis=1) - baseline.mean(axis=1)
    return estimate_paired_difference(
        differences, sampling if uses_examples else SamplingVariance()
    )


def measure_coverage(seed_count, is_fixed, regime, study_count, uses_examples=True):
    rng, covered_count = np.random.default_rng(0), 0
    truth = stats.norm.cdf(0.1 / np.linalg.norm([1, NOISE_SD, *regime])) - 0.5
    for _ in range(study_count):
        rows, (baseline, condition) = simulate_correct(rng, seed_count, is_fixed, [0, 0.1], regime)
        d = estimate_interval(rows, condition, baseline, uses_examples)
        covered_count += d.low <= truth <= d.high
    return covered_count / study_count


@pytest.mark.parametrize("regime", [SEEDS_DOMINATE, EXAMPLES_MATTER], ids=["seeds", "examples"])
@pytest.mark.parametrize("is_fixed", [True, False], ids=["fixed", "per_seed"])
@pytest.mark.parametrize("seed_count", [3, 5, 20])
def test_accuracy_intervals_cover_the_truth(seed_count, is_fixed, regime):
    assert measure_coverage(seed_count, is_fixed, regime, study_count=500) >= 0.93


def test_coverage_needs_the_variance_of_shared_examples():
    assert measure_coverage(30, True, EXAMPLES_MATTER, 200, uses_examples=False) < 0.9


def measure_group_coverage(seed_count, uses_groups, study_count=400):
    rng, groups, covered_count = np.random.default_rng(0), np.repeat(np.arange(100), 6), 0
    for _ in range(study_count):
        group_effects = rng.normal(size=100) + 0.5 * rng.normal(size=(2, 1, 100))
        correct = group_effects[..., groups] + 0.5 * rng.normal(size=(2, seed_count, 600)) > 0
        d = estimate_interval([groups if uses_groups else np.arange(600)] * seed_count, *correct)
        covered_count += d.low <= 0 <= d.high
    return covered_count / study_count


@pytest.mark.parametrize("seed_count", [5, 20])
def test_intervals_cover_the_truth_with_six_correlated_rows_a_group(seed_count):
    assert (
        measure_group_coverage(seed_count, True)
        >= 0.93
        > measure_group_coverage(seed_count, False, 100)
    )


def simulate_predictions(rng, seed_count, size):
    """Return predictions by condition and seed, on one test set with classes of 80, 12 and 8%."""
    labels = rng.choice(3, size, p=[0.8, 0.12, 0.08])
    signal = np.reshape([1.0, 1.2], (2, 1, 1, 1)) + 0.05 * rng.normal(size=(2, seed_count, 1, 1))
    examples = rng.normal(size=(size, 3)) + 0.4 * rng.normal(size=(2, 1, size, 3))
    logits = signal * np.eye(3)[labels] + examples + 0.4 * rng.normal(size=(2, seed_count, size, 3))
    return [[Predictions(each, labels) for each in runs] for runs in log_softmax(logits, axis=-1)]


def create_run(seed, predictions):
    records, final = make_records(np.arange(len(predictions.labels)), 0), {"val_balance": 0.24}
    for name in DECIDING_METRICS:
        records[METRICS[name].field] = values = METRICS[name].compute_per_example(predictions)
        final[f"val_{name}"] = values.mean()
    return MemoryRun(Path(), seed, RunStatus.DONE, final, records=records)


def measure_metric_coverage(study_count=300):
    rng = np.random.default_rng(0)

    def simulate_differences(seed_count, size):
        conditions = simulate_predictions(rng, seed_count, size)
        runs = [[create_run(seed, each) for seed, each in enumerate(c)] for c in conditions]
        return summarize_conditions(*runs).rows[1].differences

    large = [simulate_differences(1, 3000) for _ in range(150)]
    truths = {column: np.mean([each[column].mean for each in large]) for column in large[0]}
    studies = [simulate_differences(5, 400) for _ in range(study_count)]
    return {c: np.mean([s[c].low <= truths[c] <= s[c].high for s in studies]) for c in truths}


def test_intervals_of_every_deciding_metric_cover_the_truth():
    coverage = measure_metric_coverage()
    assert len(coverage) == len(DECIDING_METRICS)
    assert min(coverage.values()) >= 0.93


@given(seed=st.integers(0, 1000), class_count=st.integers(2, 4))
def test_metrics_equal_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(class_count), rng.integers(0, class_count, 30)]
    distinct = rng.dirichlet(np.ones(class_count), 12)
    probabilities = distinct[rng.integers(0, 12, len(labels))]  # with ties
    scores = probabilities[:, 1] if class_count == 2 else probabilities
    expected = {
        "acc": reference.accuracy_score(labels, probabilities.argmax(axis=1)),
        "balanced_acc": reference.balanced_accuracy_score(labels, probabilities.argmax(axis=1)),
        "auc": reference.roc_auc_score(labels, scores, multi_class="ovr"),
        "loss": reference.log_loss(labels, probabilities),
        "brier": reference.brier_score_loss(labels, scores),
    }
    predictions = Predictions.from_probabilities(probabilities, labels)
    actual = {name: METRICS[name].compute_value(predictions) for name in DECIDING_METRICS}
    assert actual == pytest.approx(expected)


def test_calibration_error_weights_bins_by_size():
    probabilities = np.array([[0.9, 0.1]] * 3 + [[0.45, 0.55]])
    predictions = Predictions.from_probabilities(probabilities, np.array([0, 0, 1, 1]))
    assert METRICS["ece"].compute_value(predictions) == pytest.approx(
        0.75 * (0.9 - 2 / 3) + 0.25 * 0.45
    )


def measure_false_verdicts(stages, is_fixed, study_count):
    rng = np.random.default_rng(0)
    studies = (simulate_runs(rng, stages[-1], is_fixed, [0] * 4) for _ in range(study_count))
    summaries = (summarize_conditions(*runs, stages=stages) for runs in studies)
    return np.mean([any(row.verdict in ("better", "worse") for row in s.rows) for s in summaries])


@pytest.mark.parametrize(("stages", "is_fixed"), [([5], True), ([5], False), (STAGES, True)])
def test_family_wise_error_rate_is_at_most_5_percent(stages, is_fixed):
    assert measure_false_verdicts(stages, is_fixed, study_count=200) <= 0.05 + 0.015  # 1 SE


def test_sequential_seeds_stop_each_comparison_when_it_is_decided():
    runs = simulate_runs(np.random.default_rng(0), 40, False, [0, 0.8, -0.8, 0])
    rows = summarize_conditions(*runs, stages=STAGES).rows
    assert [(len(row.runs), row.verdict) for row in rows] == [
        (40, "baseline"),
        (5, "better"),
        (5, "worse"),
        (40, "unclear"),
    ]
    fixed = summarize_conditions(*(each[:5] for each in runs)).rows[1].differences["val_acc"]
    assert rows[1].differences["val_acc"].mean == fixed.mean
    assert rows[1].differences["val_acc"].low < fixed.low
    rows = summarize_conditions(*runs, stages=STAGES, min_effect=0.05).rows
    assert rows[3].verdict == "equivalent"
    assert len(rows[0].runs) == len(rows[3].runs) < 40


def test_seeds_that_agree_by_chance_give_no_narrower_interval():
    rng = np.random.default_rng(0)
    baseline = rng.random((5, HELD_OUT_SIZE)) < 0.5
    condition = rng.permuted(baseline, axis=1)
    condition[np.arange(5), condition.argmin(axis=1)] = True  # each seed gains exactly one example
    d = estimate_interval(np.arange(5 * HELD_OUT_SIZE).reshape(5, -1), condition, baseline)
    assert d.high - d.mean == pytest.approx(1.96 * np.sqrt(0.5 / HELD_OUT_SIZE / 5), rel=0.05)
    assert d.p_value > 0.9


def test_without_example_variance_it_is_the_paired_t_test():
    a, b = np.random.default_rng(0).random((2, 7))
    d, expected = estimate_paired_difference(a - b, SamplingVariance()), stats.ttest_rel(a, b)
    assert (d.p_value, d.low, d.high) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


@given(seed=st.integers(0, 1000), k=st.integers(2, 4))
def test_shared_variance_equals_its_formula(seed, k):
    rng = np.random.default_rng(seed)
    rows, (a, b) = [rng.permutation(8)[:6] for _ in range(k)], rng.integers(0, 2, (2, k, 6))
    d = [dict(zip(r, x - x.mean(), strict=True)) for r, x in zip(rows, a - b, strict=True)]
    total = sum(d[s][i] * d[t][i] for s, t in np.ndindex(k, k) if s != t for i in d[s] if i in d[t])
    condition = [make_records(rows[s], a[s]) for s in range(k)]
    baseline = [make_records(rows[s], b[s])[::-1] for s in range(k)]
    actual = compute_sampling_variances(condition, baseline, ["correct"])["correct"].shared
    assert actual == pytest.approx(max(0, total) / (k * (k - 1) * 36))


def test_holm_correction_steps_down_and_stops():
    assert apply_holm_correction([0.03, 0.01, 0.02]) == [True, True, True]
    assert apply_holm_correction([0.03, 0.01, 0.04]) == [False, True, False]


def test_required_seeds_are_just_enough():
    differences = np.array([0.03, -0.01, 0.02, 0.0, 0.01])
    k = estimate_required_seeds(estimate_paired_difference(differences, SamplingVariance()), 1)
    margins = [stats.t.ppf(0.975, n - 1) * differences.std(ddof=1) / n**0.5 for n in (k - 1, k)]
    assert margins[0] > 0.01 > margins[1]
