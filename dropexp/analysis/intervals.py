"""Confidence intervals that cover the variance of both the seeds and the held-out examples."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr, ndtri, stdtr, stdtrit

from dropexp.core.arrays import Array

ALPHA = 0.05
MAX_ESTIMATED_SEEDS = 10_000


class SamplingVariance(NamedTuple):
    """The variance of a difference that results from sampling the held-out examples."""

    per_seed: float = 0.0  # the variance of one seed's difference
    shared: float = 0.0  # the covariance of two seeds' differences; more seeds do not reduce it
    unit_count: int = 0  # of distinct groups over all seeds


@dataclass(frozen=True)
class Difference:
    """Its interval is the wider of a t interval over seeds and a normal interval over examples."""

    mean: float
    seed_count: int
    seed_variance: float = 0.0  # observed, of one seed's difference
    shared_variance: float = 0.0
    degrees_of_freedom: float = 0.0  # 0 for one seed, which gives no interval
    example_error: float = 0.0
    alpha_share: float = 1.0  # of this test among sequential stages

    @property
    def seed_error(self) -> float:
        return math.sqrt(self.seed_variance / self.seed_count + self.shared_variance)

    @cached_property
    def margin(self) -> float:
        quantile = 1 - ALPHA * self.alpha_share / 2
        seed_margin = stdtrit(self.degrees_of_freedom, quantile) * self.seed_error
        return float(max(seed_margin, ndtri(quantile) * self.example_error))

    @property
    def low(self) -> float | None:
        return self.mean - self.margin if self.degrees_of_freedom else None

    @property
    def high(self) -> float | None:
        return self.mean + self.margin if self.degrees_of_freedom else None

    @cached_property
    def p_value(self) -> float:
        """It is corrected for the sequential stages, and not for other comparisons."""
        if not self.degrees_of_freedom:
            return 1.0
        seed_tail = stdtr(self.degrees_of_freedom, -abs(self.mean) / max(self.seed_error, 1e-30))
        example_tail = ndtr(-abs(self.mean) / max(self.example_error, 1e-30))
        return min(1.0, 2 * float(max(seed_tail, example_tail)) / self.alpha_share)

    def correct_for_selection(self, option_count: int) -> Difference:
        """Return the interval that holds for the best of `option_count` (Bonferroni's)."""
        return replace(self, alpha_share=self.alpha_share / option_count)

    def is_within(self, margin: float) -> bool:
        return all(end is not None and abs(end) <= margin for end in (self.low, self.high))

    @property
    def excludes_zero(self) -> bool:
        return (self.low or 0) * (self.high or 0) > 0


def compute_sampling_variances(
    conditions: Sequence[Sequence[Array]], coefficients: Sequence[float], fields: Sequence[str]
) -> Mapping[str, SamplingVariance]:
    """Return the variance of each field's contrast, given records by condition and seed."""
    k, runs = len(conditions[0]), [records for by_seed in conditions for records in by_seed]
    sizes = np.array([len(records) for records in runs])
    groups = np.concatenate([records["group"] for records in runs]).astype(np.int64)
    stride = int(groups.max()) + 1
    # A cell is one group under one seed, as the examples of a group are one sampling unit.
    keys = np.tile(np.arange(k), len(conditions)).repeat(sizes) * stride + groups
    cell_keys = keys[: sizes[:k].sum()]
    if np.array_equal(keys, np.tile(cell_keys, len(conditions))) and (np.diff(cell_keys) > 0).all():
        cells = np.tile(np.arange(len(cell_keys)), len(conditions))  # the usual case needs no sort
    else:
        cell_keys, cells = np.unique(keys, return_inverse=True)
    cell_groups = cell_keys % stride
    unit_count = int(np.count_nonzero(np.bincount(cell_groups)))
    weights = (np.repeat(coefficients, k) / sizes).repeat(sizes)
    variances = {}
    for field in fields:
        values = np.concatenate([records[field] for records in runs], dtype=float)
        values -= (np.add.reduceat(values, sizes.cumsum() - sizes) / sizes).repeat(sizes)
        contributions = np.bincount(cells, weights * values)
        totals, squares = np.bincount(cell_groups, contributions), contributions @ contributions
        # The square of a sum over seeds holds every product of two; subtract each seed's own.
        shared = max(0.0, float(totals @ totals - squares)) / max(k * (k - 1), 1)
        variances[field] = SamplingVariance(float(squares) / k, shared, unit_count)
    return variances


def estimate_paired_difference(
    differences: Array, sampling: SamplingVariance, resolution: float = 0.0, alpha_share: float = 1
) -> Difference:
    """Return the mean of `differences` with its interval.

    Args:
        differences: One for each seed.
        sampling: The variance that the per-example results imply.
        resolution: The change in the metric from one example, if that is discrete.
        alpha_share: The part of alpha for this stage of sequential seeds.
    """
    k, mean = len(differences), float(differences.mean())
    if k < 2:
        return Difference(mean, k)
    # n examples that all agree cannot exclude a change in about 3 of n (the rule of three).
    example_error = math.sqrt(sampling.per_seed / k + sampling.shared + (1.5 * resolution) ** 2)
    variance = float(differences.var(ddof=1))
    return Difference(mean, k, variance, sampling.shared, k - 1, example_error, alpha_share)


def widen_for_ties(difference: Difference, values: Array) -> Difference:
    """Return an interval of some width where rounded `values` differ equally in every seed.

    The variance is then that of rounding two numbers to the smallest step between any values.
    """
    tolerance = 1e-7 * np.abs(values).max()  # scripts log float32
    is_tied = max(difference.seed_error, difference.example_error) <= tolerance
    if not (is_tied and difference.degrees_of_freedom):
        return difference
    steps = np.diff(np.sort(values, axis=None))
    step = steps[steps > tolerance].min(initial=abs(difference.mean))
    return replace(difference, seed_variance=float(step**2 / 6))


def widen_for_periods(
    difference: Difference, differences: Array, periods: Array, sampling: SamplingVariance
) -> Difference:
    """Return the interval for seeds that repeat a few held-out periods of time.

    An effect varies between periods, so those are the replicates. With one period, the degrees of
    freedom come from its time blocks.
    """
    means = np.array([differences[periods == each].mean() for each in np.unique(periods)])
    degrees = len(means) - 1 or (sampling.unit_count or len(periods)) - 1
    variance = float(means.var(ddof=1)) / len(means) if len(means) > 1 else 0.0
    between = variance - difference.seed_variance / difference.seed_count
    return replace(
        difference,
        shared_variance=max(difference.shared_variance, between),
        degrees_of_freedom=min(difference.degrees_of_freedom, degrees),
    )


def estimate_welch_difference(
    samples: Sequence[Array], coefficients: Sequence[float]
) -> Difference:
    """Return Welch's interval for a contrast of independent sets of runs."""
    counts = np.array([len(each) for each in samples])
    k, mean = int(counts.min()), float(np.dot(coefficients, [each.mean() for each in samples]))
    if k < 2:
        return Difference(mean, k)
    spreads = np.square(coefficients) * [each.var(ddof=1) for each in samples]
    variances = np.maximum(spreads / counts, 1e-30)
    degrees = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    return Difference(mean, k, k * float(variances.sum()), 0.0, float(degrees))


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return adjusted p-values. Those at most `ALPHA` have that family-wise error rate."""
    adjusted, largest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = largest = min(1.0, max(largest, p_values[index] * (len(p_values) - rank)))
    return adjusted


def estimate_required_seeds(difference: Difference, comparison_count: int) -> int | None:
    """Return the seed count at which a difference of this size and spread is just significant."""

    def is_significant(k: int) -> bool:
        error = math.sqrt(difference.seed_variance / k + difference.shared_variance)
        return bool(abs(difference.mean) > stdtrit(k - 1, 1 - ALPHA / 2 / comparison_count) * error)

    counts = range(difference.seed_count + 1, MAX_ESTIMATED_SEEDS + 1)
    index = bisect_left(counts, True, key=is_significant)
    return counts[index] if index < len(counts) else None
