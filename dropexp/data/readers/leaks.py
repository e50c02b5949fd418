"""Features that leak the label: a copy of it, or the terms from which it was computed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.tasks import Task
from dropexp.core.text import format_list
from dropexp.data.readers.cells import Column
from dropexp.data.readers.targets import get_label_values

MIN_LABEL_COPY_ROWS = 20  # in fewer rows, a column can equal the label by chance
MAX_FITTED_COLUMNS, MAX_FITTED_ROWS = 1000, 3000  # these bound the cost of least squares
MIN_SPARE_ROWS = 20  # beyond two for each coefficient, so that no fit is exact by chance
MAX_UNEXPLAINED_VARIANCE = 0.005
MIN_ROUNDED_VALUES = 10  # between fewer distinct values, a step is not rounding


def get_rounding_step(values: Array) -> float:
    distinct = np.unique(values)
    return float(np.diff(distinct).min()) if len(distinct) >= MIN_ROUNDED_VALUES else 0.0


def compute_correlation(values: Array, targets: Array) -> float:
    """Return the absolute correlation where `values` are present, or 0 if it is undefined."""
    is_present = np.isfinite(values)
    x, y = values[is_present], targets[is_present]
    return abs(np.corrcoef(x, y)[0, 1]) if len(x) and np.ptp(x) and np.ptp(y) else 0.0


def select_columns(columns: Sequence[Array], targets: Array) -> tuple[list[int], Array]:
    """Return the most correlated columns that leave enough complete rows, and those rows."""
    correlations = np.array([compute_correlation(values, targets) for values in columns])
    selected: list[int] = []
    is_complete = np.ones(len(targets), bool)
    for index in np.argsort(-correlations)[:MAX_FITTED_COLUMNS].tolist():
        remaining = is_complete & np.isfinite(columns[index])
        if remaining.sum() >= 2 * (len(selected) + 1) + MIN_SPARE_ROWS:
            selected.append(index)
            is_complete = remaining
    return selected, np.flatnonzero(is_complete)


def find_linear_terms(columns: Sequence[Array], targets: Array) -> list[int]:
    """Return the indices of the `columns` that give `targets` up to rounding, if any do."""
    selected, rows = select_columns(columns, targets)
    if not selected or not np.ptp(targets[rows]):
        return []
    rows = np.random.default_rng(0).permutation(rows)[:MAX_FITTED_ROWS]
    x, y = np.column_stack([columns[index][rows] for index in selected]), targets[rows]
    # Whole numbers are counts, which are not rounded.
    steps = np.array([get_rounding_step(values) if (values % 1).any() else 0 for values in x.T])
    scales = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    x, y = (x - x.mean(axis=0)) / scales, y - y.mean()
    weights = np.linalg.lstsq(x, y)[0]
    residuals = y - x @ weights
    rounding = np.abs(weights) @ (steps / scales) + get_rounding_step(targets)
    is_exact = np.abs(residuals).max() <= rounding + 1e-4 * np.abs(y).max()
    if not (is_exact and residuals.var() < MAX_UNEXPLAINED_VARIANCE * y.var()):
        return []
    is_term = np.abs(weights) > 0.01 * np.abs(weights).max()
    return sorted(np.array(selected)[is_term].tolist())


def check_not_label_copy(
    column: Column, values: Array, label: Column, y: Array, task: type[Task[Any]]
) -> None:
    """Raise InputError if the feature `values` of `column` only re-encode the targets `y`."""
    # This test comes before `column.text`, which is slow for a typed column.
    if task.has_classes and len(np.unique(values[:500])) > task.count_outputs(y) + 1:
        return
    is_present = column.text != "" if task.has_classes else np.isfinite(values)
    if is_present.sum() >= MIN_LABEL_COPY_ROWS and task.is_target_copy(values, y, is_present):
        raise InputError(
            f"{column.source}: column {column.title} is the label column {label.title} under other "
            "names or in other units. List it under ignore_columns, or correct label_column. To "
            "keep it, list the features under feature_columns."
        )


def is_thresholded(values: Array, classes: Array) -> bool:
    """Return whether the `classes` are adjacent ranges of `values`, as thresholds cut them.

    Clusters that merely do not overlap, such as two species, are further apart than they are wide.
    """
    is_present = np.isfinite(values)
    order = np.argsort(values[is_present])
    values, classes = values[is_present][order], classes[is_present][order]
    starts, counts = np.flatnonzero(np.diff(classes)) + 1, np.unique_counts(classes).counts
    if len(starts) >= len(counts) or len(classes) - counts.max() < MIN_LABEL_COPY_ROWS:
        return False
    if (values[starts] == values[starts - 1]).any():  # two classes share a value
        return False
    quartiles = [np.quantile(part, [0.25, 0.75]) for part in np.split(values, starts)]
    lower, upper = np.transpose(quartiles)
    widths = upper - lower
    return bool(np.sum(lower[1:] - upper[:-1]) < np.sum(widths[1:] + widths[:-1]))


def check_not_thresholded(column: Column, label: Column, classes: Array) -> None:
    """Raise InputError if thresholds on the numeric `column` give the `classes` of `label`."""
    if is_thresholded(column.parsed_cells[0], classes):
        raise InputError(
            f"{column.source}: the label column {label.title} is exactly a threshold on column "
            f"{column.title}. If that is unknown at prediction time, list it under "
            "ignore_columns. To keep it, list the features under feature_columns."
        )


def check_not_linear(columns: Sequence[Column], label: Column) -> None:
    """Raise InputError if the label is an exact linear function of the numeric `columns`."""
    if label.numbers is None:
        return
    terms = find_linear_terms([each.parsed_cells[0] for each in columns], get_label_values(label))
    if terms:
        raise InputError(
            f"{label.source}: the label column {label.title} is an exact linear function of "
            f"{format_list([columns[index].title for index in terms])}. List those that are "
            "unknown at prediction time under ignore_columns, or correct label_column. To keep "
            "them, list the features under feature_columns."
        )
