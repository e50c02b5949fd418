"""The differences between a condition and its baseline."""

from collections.abc import Mapping, Sequence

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
from dropexp.store.runs import Run


def has_other_streams(run: Run, other: Run) -> bool:
    """Compare the stream checksums, or the NumPy versions where a checksum is unknown."""
    (checksum, version), (other_checksum, other_version) = run.streams, other.streams
    return (
        version != other_version
        if None in (checksum, other_checksum)
        else checksum != other_checksum
    )


def shares_split(condition: ConditionSummary) -> bool:
    """Return whether the condition and its baseline should have the same held-out examples."""
    assert condition.baseline
    a, b = condition.candidate, condition.baseline.candidate
    names = "val_size", "test_size", "split", "test_split", "folds"
    return a.data_digest == b.data_digest and all(
        a.settings.get(n) == b.settings.get(n) for n in names
    )


def compare_with_baseline(
    condition: ConditionSummary,
    columns: Sequence[str],
    baseline_records: Mapping[int, Array],
) -> dict[str, Difference]:
    """Return the difference in each of `columns` that both conditions have."""
    assert condition.baseline
    pairs = [(condition.done[s], condition.baseline.done[s]) for s in condition.get_paired_seeds()]
    parsed = {
        c: parse_column(c)
        for c in columns
        if c in condition.values and c in condition.baseline.values
    }
    if not condition.is_paired:
        return {
            c: estimate_welch_difference(condition.values[c], condition.baseline.values[c])
            for c in parsed
        }
    if not pairs:
        return {}
    records = [run.read_held_out() for run, _ in pairs]
    records += [baseline_records[run.seed] for run, _ in pairs]
    condition.unpaired_seeds = [
        run.seed
        for (run, other), a, b in zip(pairs, records, records[len(pairs) :], strict=False)
        if has_other_streams(run, other)
        or (shares_split(condition) and not np.array_equal(a["row"], b["row"]))
    ]
    stored_fields = set.intersection(*(set(each.dtype.names or ()) for each in records))
    variances: dict[tuple[str, str], SamplingVariance] = {}
    for split in ("val", "test"):
        fields = list(stored_fields & {c.metric.field for c in parsed.values() if c.split == split})
        parts = [each[each["test"] == (split == "test")] for each in records if fields]
        if parts and all(map(len, parts)):
            by_field = compute_sampling_variances(parts[: len(pairs)], parts[len(pairs) :], fields)
            variances |= {(split, field): variance for field, variance in by_field.items()}

    differences, alpha_share = {}, condition.plan.get_alpha_share(condition.compared_seed_count)
    settings, periods = condition.candidate.settings, None
    if condition.candidate.data_digest in condition.plan.timed_digests:
        periods = np.array([get_cutoff_index(settings, run.seed) for run, _ in pairs])
    for name, (split, metric, _) in parsed.items():
        sampling = variances.get((split, metric.field), SamplingVariance())
        unit_count: float = sampling.unit_count or settings.get(f"{split}_size", 0)
        if periods is not None:  # one example, and not one block, is the smallest change
            unit_count = settings.get(f"{split}_size", 0) * len(set(periods))
        if metric.depends_on_rare_class:  # the rarest class limits the precision
            unit_count *= condition.get_mean(f"{split}_balance") or 1
        is_discrete = metric.unit is Unit.FRACTION or (
            metric.depends_on_rare_class and sampling.unit_count
        )
        resolution = 1 / unit_count if unit_count and is_discrete else 0
        differences[name] = estimate_paired_difference(
            condition.compute_seed_differences(name), sampling, resolution, alpha_share
        )
        if periods is not None:
            differences[name] = widen_for_periods(
                differences[name], condition.compute_seed_differences(name), periods, sampling
            )
    return differences
