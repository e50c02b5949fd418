"""A run's result from metrics that were computed outside of dropexp: logged or imported."""

import math
from collections.abc import Sequence

from dropexp.core.errors import InputError
from dropexp.core.metrics import GAP_COLUMNS, Unit, normalize_columns, parse_column
from dropexp.core.records import EpochMetrics, RunResult


def get_last_values(history: Sequence[EpochMetrics]) -> EpochMetrics:
    """Return the last finite value of each column."""
    return {name: value for row in history for name, value in row.items() if math.isfinite(value)}


def add_gaps(row: EpochMetrics) -> EpochMetrics:
    splits = [split for split in GAP_COLUMNS if {"train_acc", f"{split}_acc"} <= row.keys()]
    return row | {GAP_COLUMNS[split]: row["train_acc"] - row[f"{split}_acc"] for split in splits}


def build_logged_result(history: Sequence[EpochMetrics], final_index: int = -1) -> RunResult:
    """The run has diverged if the last value of a built-in metric is not finite."""
    names = normalize_columns({name for row in history for name in row})
    rows = [add_gaps({names[name]: value for name, value in row.items()}) for row in history]
    used_rows = rows[: final_index % len(rows) + 1]
    last_values = {name: value for row in used_rows for name, value in row.items()}
    for name, value in last_values.items():
        metric = parse_column(name).metric
        if metric.field and not math.isfinite(value):
            return RunResult(rows)
        if metric.unit is Unit.FRACTION and abs(value) > 1:
            raise InputError(f"{name} is {value:g}. Log it as a fraction from 0 to 1")
    return RunResult(rows, add_gaps(get_last_values(used_rows)))
