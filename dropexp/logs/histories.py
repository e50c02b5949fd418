"""A run's result from metrics that were computed outside of dropexp: logged or imported."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from statistics import median_low

from dropexp.core.errors import InputError
from dropexp.core.metric_names import (
    RATES,
    SELECTION_COLUMNS,
    get_canonical_name,
    normalize_columns,
    split_metric_name,
)
from dropexp.core.metrics import (
    DEFAULT_METRICS,
    GAP_COLUMNS,
    Unit,
    find_deciding_column,
    get_metric,
    parse_column,
)
from dropexp.core.records import EpochMetrics, RunResult
from dropexp.logs.base import COUNTERS, LoggedRow

Histories = Mapping[str, Sequence[EpochMetrics]]  # by the name of each run


def get_last_values(history: Sequence[EpochMetrics]) -> EpochMetrics:
    """Return the last finite value of each column."""
    return {name: value for row in history for name, value in row.items() if math.isfinite(value)}


def add_accuracy_gaps(row: EpochMetrics) -> EpochMetrics:
    splits = [split for split in GAP_COLUMNS if {"train_acc", f"{split}_acc"} <= row.keys()]
    return row | {GAP_COLUMNS[split]: row["train_acc"] - row[f"{split}_acc"] for split in splits}


def find_selected_epoch(points: Sequence[tuple[float, float]], sign: int) -> float | None:
    """Return the earlier epoch whose best value ends `points`, under an epoch that is repeated.

    `points` are one metric's epochs and values, in the order of logging. `sign` is 0 if unknown.
    """
    *earlier, (last_epoch, last_value) = points
    counts = Counter(epoch for epoch, _ in points)
    # A program may evaluate several times in every epoch.
    is_repeated = counts.pop(last_epoch) > median_low(counts.values() or [math.inf])
    if not is_repeated or last_value == earlier[-1][1]:
        return None
    for direction in [sign] if sign else [1, -1]:
        best_epoch, best_value = max(earlier, key=lambda point: direction * point[1])
        if math.isclose(last_value, best_value, rel_tol=1e-6):
            return best_epoch
    return None


def find_selections(rows: Sequence[LoggedRow]) -> EpochMetrics:
    """Return the `SELECTION_COLUMNS` that apply to unmerged `rows`, which each have an epoch."""
    series = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            if math.isfinite(value):
                series[name].append((row["epoch"], value))
    selections = {}
    for name, points in series.items():
        split, metric = split_metric_name(name)
        sign = get_metric(get_canonical_name(metric)).sign
        if split in SELECTION_COLUMNS and (split or sign):
            epoch = find_selected_epoch(points, sign)
            if epoch is not None:
                selections[SELECTION_COLUMNS[split]] = epoch
    return selections


def merge_rows(rows: Sequence[LoggedRow]) -> list[EpochMetrics]:
    """Return one row for each epoch, or for each step in a log without epochs.

    A metric takes the last value of its epoch. An epoch that is logged again, as after a resume,
    also discards the later values of the abandoned attempt. A row without an epoch, such as that of
    a learning rate monitor, belongs to the next row that has one.
    """
    key = "epoch" if any("epoch" in row for row in rows) else "step"
    epoch = next((row[key] for row in reversed(rows) if key in row), 0.0)
    epochs = []
    for row in reversed(rows):
        epoch = row.get(key, epoch)
        epochs.append(epoch)
    epochs.reverse()
    series: dict[str, dict[float, float]] = defaultdict(dict)
    for epoch, row in zip(epochs, rows, strict=True):
        for name, value in row.items():
            values = series[name]
            while epoch in values:
                values.popitem()
            values[epoch] = value
    merged = {epoch: {"epoch": epoch} for epoch in sorted(set(epochs)) if math.isfinite(epoch)}
    for name in (name for name in series if name not in COUNTERS):
        for epoch, value in series[name].items():
            merged.get(epoch, {})[name] = value
    history = [row for row in merged.values() if len(row) > 1]
    if history:
        dated_rows = [{**row, "epoch": epoch} for epoch, row in zip(epochs, rows, strict=True)]
        history[-1] |= find_selections(dated_rows)
    return history


def rename_columns(history: Sequence[EpochMetrics], names: Mapping[str, str]) -> list[EpochMetrics]:
    """Return new rows. A column that `names` lacks keeps its name."""
    return [{names.get(name, name): value for name, value in row.items()} for row in history]


def is_percentage(column: str, histories: Histories) -> bool:
    """Raise InputError for a mixture of both scales, or for a value outside of either."""
    points = {
        name: [
            (row["epoch"], row[column])
            for row in history
            if math.isfinite(row.get(column, math.nan))
        ]
        for name, history in histories.items()
    }
    large = [(name, *point) for name in points for point in points[name] if point[1] > 1]
    if not large:
        return False
    small = []
    for name, run_points in points.items():
        # An untrained or a diverged network may score below 1%.
        trained = list(dropwhile(lambda point: point[1] <= 1, run_points))
        is_diverged = not all(map(math.isfinite, histories[name][-1].values()))
        checked = trained if 2 * len(trained) >= len(run_points) else run_points
        small += [(name, *point) for point in checked if 0 < point[1] <= 1 and not is_diverged]
    # Of two scales, the rarer one is reported.
    invalid = [each for each in large if each[2] > 100] or min(small, large, key=len)
    if invalid:
        name, epoch, value = invalid[0]
        location = f" at epoch {epoch:g}" if len(points[name]) > 1 else ""
        raise InputError(
            f"{name} has {column} {value:g}{location}, "
            "which is not on the scale of the other values. Give all as fractions from 0 to 1"
        )
    return True


def convert_percentages(histories: Histories) -> tuple[str, ...]:
    """Convert the built-in rates to fractions in place, and return those columns."""
    converted = []
    for column in dict.fromkeys(name for h in histories.values() for row in h for name in row):
        _, metric, is_gap = parse_column(column)
        is_fraction = metric.unit is Unit.FRACTION
        is_rate = not is_gap and column != "best_epoch" and (is_fraction or metric.name in RATES)
        if is_rate and is_percentage(column, histories) and is_fraction:
            converted.append(column)
            for row in (row for h in histories.values() for row in h if column in row):
                row[column] /= 100
    return tuple(converted)


def normalize_history(
    history: Sequence[EpochMetrics],
) -> tuple[list[EpochMetrics], tuple[str, ...]]:
    """Return one run's rows with dropexp's names and scales, and the columns in percent."""
    logged_names = dict.fromkeys(name for row in history for name in row)
    rows = rename_columns(history, normalize_columns(logged_names))
    return rows, convert_percentages({"the run": rows})


def ends_in_nan(history: Sequence[EpochMetrics], metric: str) -> bool:
    """Return whether a built-in metric or the deciding one has a last value that is not finite."""
    last_values = {name: value for row in history for name, value in row.items()}
    column = find_deciding_column(metric, False, last_values, ("test", "val"))
    deciding = parse_column(column or metric).metric
    metrics = (parse_column(name).metric for name, v in last_values.items() if not math.isfinite(v))
    return any(each.name in DEFAULT_METRICS or each == deciding for each in metrics)


def build_logged_result(history: Sequence[EpochMetrics], metric: str) -> RunResult:
    """`history` is normalized. The final value of each metric is its last one."""
    rows = list(map(add_accuracy_gaps, history))
    if ends_in_nan(rows, metric):
        return RunResult(rows)
    return RunResult(rows, add_accuracy_gaps(get_last_values(rows)))
