"""Recognizing id columns by their values. In a file that was sorted by class, an id leaks."""

import re

import numpy as np
import pandas as pd

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.data.readers.cells import Column
from dropexp.data.readers.labels import FEW_CLASSES
from dropexp.data.readers.targets import get_label_values

UNNAMED = re.compile(r"(Unnamed: \d+.*)?")  # how pandas and R write a row index, and read it back
MIN_MONOTONIC_ROWS = 12  # fewer distinct integers are often sorted by chance
MIN_EXPECTED_REPEATS = 12  # a measurement then has none with a probability of 6e-6
MAX_BIN_COUNT, MIN_BIN_SIZE = 10, 15
MIN_Z_SCORE = 4
QUANTILE_COUNT = 4  # of a numeric target


def get_whole_numbers(column: Column) -> Array | None:
    """Return the numbers that are present, or None if the column has text or fractions."""
    if column.numbers is None:
        return None
    numbers = column.numbers[np.isfinite(column.numbers)]
    return None if (numbers != numbers.round()).any() or not len(numbers) else numbers


def is_consecutive(distinct_numbers: Array) -> bool:
    """Return whether at least 90% of the steps between the sorted `distinct_numbers` are 1."""
    return len(distinct_numbers) > 1 and bool(np.mean(np.diff(distinct_numbers) == 1) >= 0.9)


def is_row_counter(column: Column) -> bool:
    """Return whether the column is an unnamed index, or numbers the rows in any order."""
    numbers = get_whole_numbers(column)
    is_unnamed = bool(UNNAMED.fullmatch(column.name))
    if numbers is None:  # only R's row names are text
        return is_unnamed and column.numbers is None and len(column.factors[1]) == len(column.cells)
    distinct = np.unique(numbers)
    is_distinct = len(distinct) >= 0.9 * len(column.cells)
    return is_unnamed or (is_distinct and is_consecutive(distinct))


def is_counter_with_gaps(column: Column) -> bool:
    """Return whether whole numbers lack the repeats that a measurement of their density has."""
    numbers = get_whole_numbers(column)
    if numbers is None or len(numbers) < MIN_MONOTONIC_ROWS:
        return False
    distinct = np.unique(numbers)
    repeat_count = len(numbers) - len(distinct)
    if repeat_count > len(numbers) / 10:
        return False
    density = np.log(2) / np.median(np.diff(distinct))  # the gaps of random draws are exponential
    return bool(len(numbers) * density / 2 >= max(MIN_EXPECTED_REPEATS, 10 * repeat_count))


def has_row_order(column: Column) -> bool:
    """Return whether the column's whole numbers rise in every row, or fall in every row."""
    numbers = get_whole_numbers(column)
    if numbers is None or len(numbers) <= MIN_MONOTONIC_ROWS:
        return False
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all())


def predicts_label(column: Column, label: Column) -> bool:
    """Return whether the label's class or quantile depends on the column's, by a χ² test."""
    values, strata = column.parsed_cells[0], get_label_values(label)
    if label.numbers is not None and len(np.unique(strata)) > FEW_CLASSES:
        strata = np.asarray(pd.qcut(strata, QUANTILE_COUNT, labels=False, duplicates="drop"))
    is_present = np.isfinite(values)
    bin_count = min(max(2, int(is_present.sum()) // MIN_BIN_SIZE), MAX_BIN_COUNT)
    bins = pd.qcut(values[is_present], bin_count, labels=False, duplicates="drop")
    observed = pd.crosstab(bins, strata[is_present]).to_numpy()
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    degrees = (observed.shape[0] - 1) * (observed.shape[1] - 1)
    statistic = ((observed - expected) ** 2 / expected).sum()
    return bool(statistic > degrees + MIN_Z_SCORE * np.sqrt(2 * degrees))


def check_not_id(column: Column, label: Column) -> None:
    """Raise InputError if the column looks like an id, and would change the result."""
    if (has_row_order(column) or is_counter_with_gaps(column)) and predicts_label(column, label):
        raise InputError(
            f"{column.source}: column {column.title} has distinct whole numbers like an id, and "
            f"predicts {label.title}. If it is an id, list it under ignore_columns. If it is a "
            "measurement, list the features under feature_columns."
        )
