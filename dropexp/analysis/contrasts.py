"""A contrast: a weighted sum of conditions' means, with its interval. Its weights sum to zero."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.intervals import (
    Difference,
    SamplingVariance,
    compute_sampling_variances,
    estimate_paired_difference,
    estimate_welch_difference,
    widen_for_periods,
)
from dropexp.core.arrays import Array
from dropexp.core.metrics import Unit, parse_column
from dropexp.data.splitters import get_cutoff_index

ROUNDING_ERROR = 1e-14  # relative

RecordReader = Callable[[ConditionSummary, int], Array]  # of a seed's held-out examples


@dataclass(frozen=True)
class Contrast:
    weights: Mapping[ConditionSummary, float]
    seed_count: int  # the stage of sequential seeds at which it stands

    @property
    def first(self) -> ConditionSummary:
        return next(iter(self.weights))

    def list_seeds(self) -> list[int]:
        """Return the seeds on which all of its conditions have a finished run."""
        seeds = self.first.planned.seeds or self.first.plan.seeds[: self.seed_count]
        return [seed for seed in seeds if all(seed in each.done for each in self.weights)]

    def estimate_columns(
        self, columns: Sequence[str], read_records: RecordReader
    ) -> dict[str, Difference]:
        """Return its estimate in each of `columns` that all of its conditions have."""
        columns = [c for c in columns if all(c in each.values for each in self.weights)]
        seeds, most = self.list_seeds(), max(len(each.done) for each in self.weights)
        has_other_seeds = any(
            each.planned.seeds != self.first.planned.seeds for each in self.weights
        )
        # In a grid, one incomplete condition should not unpair all the others.
        if has_other_seeds and (len(self.weights) == 2 or 2 * len(seeds) <= most):
            coefficients = list(self.weights.values())
            return {
                c: estimate_welch_difference(
                    [each.values[c] for each in self.weights], coefficients
                )
                for c in columns
            }
        if not seeds:
            return {}
        records = [[read_records(each, seed) for seed in seeds] for each in self.weights]
        variances = self.compute_variances(records, columns)
        return {
            c: self.estimate_paired(c, seeds, variances.get(c, SamplingVariance())) for c in columns
        }

    def compute_variances(
        self, records: Sequence[Sequence[Array]], columns: Sequence[str]
    ) -> dict[str, SamplingVariance]:
        """A gap gets the sampling variance of its held-out metric."""
        stored = set.intersection(*(set(r.dtype.names or ()) for runs in records for r in runs))
        variances: dict[str, SamplingVariance] = {}
        for split in ("val", "test"):
            parsed = {c: p.metric.field for c in columns if (p := parse_column(c)).split == split}
            if not (fields := {c: field for c, field in parsed.items() if field in stored}):
                continue
            parts = [[r[r["test"] == (split == "test")] for r in runs] for runs in records]
            if all(len(part) for runs in parts for part in runs):
                coefficients, names = list(self.weights.values()), list(set(fields.values()))
                by_field = compute_sampling_variances(parts, coefficients, names)
                variances |= {column: by_field[field] for column, field in fields.items()}
        return variances

    def estimate_paired(
        self, column: str, seeds: list[int], sampling: SamplingVariance
    ) -> Difference:
        (split, metric, _), plan = parse_column(column), self.first.plan
        candidate, weights = self.first.candidate, self.weights.items()
        terms = np.array([w * each.get_seed_values(column, seeds) for each, w in weights])
        differences = terms.sum(axis=0)
        differences[np.abs(differences) < ROUNDING_ERROR * np.abs(terms).sum(axis=0)] = 0
        size, periods = candidate.settings.get(f"{split}_size", 0), None
        unit_count: float = sampling.unit_count or size
        if candidate.data_digest in plan.timed_digests:
            periods = np.array([get_cutoff_index(candidate.settings, seed) for seed in seeds])
            unit_count = size * len(set(periods))  # one example, and not one block, can change
        if metric.depends_on_rare_class:  # the rarest class limits the precision
            unit_count *= self.first.get_mean(f"{split}_balance") or 1
        is_discrete = metric.unit is Unit.FRACTION or (
            metric.depends_on_rare_class and sampling.unit_count
        )
        resolution = 1 / unit_count if unit_count and is_discrete else 0
        alpha_share = plan.get_alpha_share(self.seed_count)
        estimate = estimate_paired_difference(differences, sampling, resolution, alpha_share)
        return (
            estimate
            if periods is None
            else widen_for_periods(estimate, differences, periods, sampling)
        )
