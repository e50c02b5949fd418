"""Seeded simulations of the intervals and of the error rates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulation import (
    HELD_OUT_SIZE,
    HIGH_EXAMPLE_VARIANCE,
    HIGH_SEED_VARIANCE,
    METRIC_REGIMES,
    STAGES,
    estimate_interval,
    make_records,
    measure_bound_coverage,
    measure_coverage,
    measure_coverages,
    measure_false_verdicts,
    measure_false_verdicts_of_raised_max,
    measure_group_coverage,
    measure_metric_coverage,
    measure_winner_coverage,
)

from dropexp.analysis.intervals import (
    SamplingVariance,
    apply_holm_correction,
    compute_sampling_variances,
    estimate_paired_difference,
    estimate_required_seeds,
)
from dropexp.study.seeds import Seeds


@pytest.mark.parametrize(
    "regime", [HIGH_SEED_VARIANCE, HIGH_EXAMPLE_VARIANCE], ids=["seeds", "examples"]
)
@pytest.mark.parametrize("is_fixed", [True, False], ids=["fixed", "per_seed"])
def test_accuracy_intervals_have_nominal_coverage(is_fixed, regime):
    assert min(measure_coverages([3, 5, 20], is_fixed, regime, study_count=500)) >= 0.93


def test_coverage_needs_the_variance_of_shared_examples():
    assert measure_coverage(30, True, HIGH_EXAMPLE_VARIANCE, 200, uses_examples=False) < 0.9


@pytest.mark.parametrize("seed_count", [5, 20])
def test_intervals_have_nominal_coverage_with_correlated_groups(seed_count):
    assert (
        measure_group_coverage(seed_count, True)
        >= 0.93
        > measure_group_coverage(seed_count, False, 100)
    )


@pytest.mark.parametrize("regime", ["two classes", "heavy tails", "groups"])
def test_intervals_have_nominal_coverage_for_every_deciding_metric(regime):
    coverage, (task, _) = measure_metric_coverage(regime, 120), METRIC_REGIMES[regime]
    assert len(coverage) == sum(bool(metric.field) for metric in task.metrics)
    assert min(coverage.values()) >= 0.93


@pytest.mark.parametrize(("stages", "is_fixed"), [({5: 1}, True), ({5: 1}, False), (STAGES, True)])
def test_family_wise_error_rate_is_at_most_5_percent(stages, is_fixed):
    assert measure_false_verdicts(stages, is_fixed, 200, size=250) <= 0.05 + 0.015  # 1 SE


def test_identical_seed_differences_do_not_narrow_interval():
    rng = np.random.default_rng(0)
    baseline = rng.random((5, HELD_OUT_SIZE)) < 0.5
    condition = rng.permuted(baseline, axis=1)
    condition[np.arange(5), condition.argmin(axis=1)] = True  # each seed gains exactly one example
    d = estimate_interval(np.arange(5 * HELD_OUT_SIZE).reshape(5, -1), condition, baseline)
    assert d.high - d.mean == pytest.approx(1.96 * np.sqrt(0.5 / HELD_OUT_SIZE / 5), rel=0.05)
    assert d.p_value > 0.9


def test_interval_without_example_variance_equals_paired_t_interval():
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
    actual = compute_sampling_variances([condition, baseline], [1, -1], ["correct"])[
        "correct"
    ].shared
    assert actual == pytest.approx(max(0, total) / (k * (k - 1) * 36))


def test_holm_correction_steps_down_and_stops():
    assert apply_holm_correction([0.03, 0.01, 0.02]) == pytest.approx([0.04, 0.03, 0.04])
    assert apply_holm_correction([0.03, 0.01, 0.04]) == pytest.approx([0.06, 0.03, 0.06])


def test_required_seed_count_is_minimal():
    differences = np.array([0.03, -0.01, 0.02, 0.0, 0.01])
    k = estimate_required_seeds(estimate_paired_difference(differences, SamplingVariance()), 1)
    margins = [stats.t.ppf(0.975, n - 1) * differences.std(ddof=1) / n**0.5 for n in (k - 1, k)]
    assert margins[0] > 0.01 > margins[1]


def test_raising_max_keeps_the_alpha_of_earlier_stages_and_the_error_rate():
    stages = Seeds(range(160), is_sequential=True).get_stages()
    assert (
        stages
        == {**STAGES, 80: 1 / 10, 160: 1 / 20}
        == dict.fromkeys((5, 10, 20, 40), 1 / 4) | stages
    )
    assert measure_false_verdicts_of_raised_max(1000) <= 0.05 + 0.007  # 1 SE


@pytest.mark.parametrize("shifts", [[0.05] * 3, [-0.2, 0.05, -0.2]])
def test_gain_bound_holds_for_all_conditions_together(shifts):
    assert measure_bound_coverage(shifts, seed_count=5, study_count=60) >= 0.95


def test_interval_of_the_best_of_twelve_equal_gains_has_nominal_coverage():
    assert measure_winner_coverage(0.1, study_count=100)[0] >= 0.93
