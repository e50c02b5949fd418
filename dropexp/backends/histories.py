"""A run's result from metrics that were computed outside of dropexp: logged or imported."""

import math
from collections.abc import Sequence

from dropexp.core.errors import InputError
from dropexp.core.metrics import (
    GAP_COLUMNS,
    Unit,
    find_deciding_column,
    normalize_columns,
    parse_column,
)
from dropexp.core.records import EpochMetrics, RunResult


def get_last_values(history: Sequence[EpochMetrics]) -> EpochMetrics:
    """Return the last finite value of each column."""
    return {name: value for row in history for name, value in row.items() if math.isfinite(value)}


def add_accuracy_gaps(row: EpochMetrics) -> EpochMetrics:
    splits = [split for split in GAP_COLUMNS if {"train_acc", f"{split}_acc"} <= row.keys()]
    return row | {GAP_COLUMNS[split]: row["train_acc"] - row[f"{split}_acc"] for split in splits}


def normalize_history(history: Sequence[EpochMetrics]) -> list[EpochMetrics]:
    names = normalize_columns({name for row in history for name in row})
    return [
        add_accuracy_gaps({names[name]: value for name, value in row.items()}) for row in history
    ]


def ends_in_nan(history: Sequence[EpochMetrics], metric: str) -> bool:
    """Return whether a built-in metric or the deciding one has a last value that is not finite."""
    last_values = {name: value for row in history for name, value in row.items()}
    column = find_deciding_column(metric, False, last_values, ("test", "val"))
    deciding = parse_column(column or metric).metric
    metrics = (parse_column(name).metric for name, v in last_values.items() if not math.isfinite(v))
    return any(each.field or each == deciding for each in metrics)


def build_logged_result(
    history: Sequence[EpochMetrics], metric: str, final_index: int = -1
) -> RunResult:
    rows = normalize_history(history)
    used_rows = rows[: final_index % len(rows) + 1]
    if ends_in_nan(used_rows, metric):
        return RunResult(rows)
    final = get_last_values(used_rows)
    for name, value in final.items():
        if parse_column(name).metric.unit is Unit.FRACTION and abs(value) > 1:
            raise InputError(f"{name} is {value:g}. Log it as a fraction from 0 to 1")
    return RunResult(rows, add_accuracy_gaps(final))
