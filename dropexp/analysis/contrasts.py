"""A contrast: a weighted sum of conditions' means, with its interval. Its weights sum to zero."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.intervals import (
    Difference,
    SamplingVariance,
    compute_sampling_variances,
    estimate_paired_difference,
    estimate_welch_difference,
    widen_for_periods,
    widen_for_ties,
)
from dropexp.analysis.pairing import RecordReader, find_mismatched_seeds, find_paired_seeds
from dropexp.core.arrays import Array
from dropexp.core.metrics import Unit, parse_column
from dropexp.data.splitters import get_cutoff_index

ROUNDING_ERROR = 1e-14  # relative


@dataclass(frozen=True)
class Contrast:
    """A difference from a baseline has the weights 1 and -1; a factor's term has more."""

    weights: Mapping[ConditionSummary, float]
    seed_count: int  # the stage of sequential seeds at which it stands

    @property
    def reference_condition(self) -> ConditionSummary:
        """The condition whose plan, seeds and split sizes stand for all."""
        return next(iter(self.weights))

    def estimate_columns(
        self, columns: Sequence[str], read_records: RecordReader
    ) -> dict[str, Difference]:
        """Return its estimate in each of `columns` that all of its conditions have."""
        conditions, coefficients = list(self.weights), list(self.weights.values())
        columns = [c for c in columns if all(c in each.final_values for each in conditions)]
        seeds = find_paired_seeds(conditions, self.seed_count, columns, read_records)
        differences = {}
        if seeds is None:
            for column in columns:
                samples = [each.final_values[column] for each in conditions]
                differences[column] = estimate_welch_difference(samples, coefficients)
        elif seeds:
            records = [[read_records(each, seed) for seed in seeds] for each in conditions]
            variances = self.compute_variances(records, columns)
            for column in columns:
                sampling = variances.get(column, SamplingVariance())
                differences[column] = self.estimate_paired(column, seeds, sampling)
        return differences

    def compute_variances(
        self, records: Sequence[Sequence[Array]], columns: Sequence[str]
    ) -> dict[str, SamplingVariance]:
        """A gap gets the sampling variance of its held-out metric."""
        stored = set.intersection(*(set(r.dtype.names or ()) for runs in records for r in runs))
        fields = {c: parse_column(c).metric.field for c in columns}
        variances: dict[str, SamplingVariance] = {}
        for split in ("val", "test"):
            names = [c for c in columns if parse_column(c).split == split and fields[c] in stored]
            if not names:
                continue
            # For records, `compress` is several times as fast as a boolean index.
            parts = [[r.compress(r["test"] == (split == "test")) for r in runs] for runs in records]
            if all(len(part) for runs in parts for part in runs):
                coefficients, distinct = list(self.weights.values()), {fields[c] for c in names}
                by_field = compute_sampling_variances(parts, coefficients, list(distinct))
                variances |= {column: by_field[fields[column]] for column in names}
        return variances

    def estimate_paired(
        self, column: str, seeds: list[int], sampling: SamplingVariance
    ) -> Difference:
        (split, metric, _), plan = parse_column(column), self.reference_condition.plan
        candidate = self.reference_condition.candidate
        values = np.array([each.get_seed_values(column, seeds) for each in self.weights])
        terms = np.array(list(self.weights.values()))[:, None] * values
        differences = terms.sum(axis=0)
        differences[np.abs(differences) < ROUNDING_ERROR * np.abs(terms).sum(axis=0)] = 0
        size, periods = candidate.settings.get(f"{split}_size", 0), None
        unit_count: float = sampling.unit_count or size
        if candidate.data_digest in plan.timed_digests:
            periods = np.array([get_cutoff_index(candidate.settings, seed) for seed in seeds])
            unit_count = size * len(set(periods))  # one example, and not one block, can change
        if metric.depends_on_rare_class:  # the rarest class limits the precision
            unit_count *= self.reference_condition.get_mean(f"{split}_balance") or 1
        is_discrete = metric.unit is Unit.FRACTION or (
            metric.depends_on_rare_class and sampling.unit_count
        )
        resolution = 1 / unit_count if unit_count and is_discrete else 0
        alpha_share = plan.get_alpha_share(self.seed_count)
        estimate = estimate_paired_difference(differences, sampling, resolution, alpha_share)
        if periods is None:
            return widen_for_ties(estimate, values)
        return widen_for_periods(estimate, differences, periods, sampling)


def read_held_out(condition: ConditionSummary, seed: int) -> Array:
    return condition.done[seed].read_held_out()


def compare_with_baseline(
    baseline: ConditionSummary, conditions: Sequence[ConditionSummary], columns: Sequence[str]
) -> None:
    """Set the differences of `conditions`, keeping two conditions' records in memory at most."""
    baseline_records = {seed: run.read_held_out() for seed, run in baseline.done.items()}

    @cache
    def read_records(condition: ConditionSummary, seed: int) -> Array:
        return baseline_records[seed] if condition is baseline else read_held_out(condition, seed)

    for condition in conditions:
        contrast = Contrast({condition: 1, baseline: -1}, condition.compared_seed_count)
        condition.differences = contrast.estimate_columns(columns, read_records)
        condition.unpaired_seeds = find_mismatched_seeds(condition, read_records)
        read_records.cache_clear()
