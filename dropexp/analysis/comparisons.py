"""The differences between a condition and its baseline."""

from collections.abc import Mapping, Sequence

import numpy as np

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.contrasts import Contrast
from dropexp.analysis.intervals import (
    Difference,
)
from dropexp.core.arrays import Array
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
    baseline = condition.baseline
    assert baseline
    seeds = condition.get_paired_seeds()
    records = {seed: condition.done[seed].read_held_out() for seed in seeds}
    condition.unpaired_seeds = [
        seed
        for seed in seeds
        if has_other_streams(condition.done[seed], baseline.done[seed])
        or (
            shares_split(condition)
            and not np.array_equal(records[seed]["row"], baseline_records[seed]["row"])
        )
    ]
    contrast = Contrast({condition: 1, baseline: -1}, condition.compared_seed_count)
    return contrast.estimate_columns(
        columns, lambda each, seed: (records if each is condition else baseline_records)[seed]
    )
