"""The cells of a table of runs, as settings, metrics and counts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.data.readers.cells import Column
from dropexp.logs.base import LoggedRow
from dropexp.logs.values import TABLE_SYNTAX, parse_value


def read_setting(column: Column, rows: Sequence[int]) -> list[Any]:
    """Return its value in each of `rows`. An empty cell is "", a setting without effect."""
    # Only plain numbers count, as a table's reader would take (64, 32) for the amount -64.32.
    if column.numbers is None or any(text.startswith("(") for text in column.factors[1]):
        return [parse_value(str(column.text[row]), TABLE_SYNTAX) for row in rows]
    numbers = column.numbers[rows].tolist()
    convert = int if all(math.isnan(each) or each % 1 == 0 for each in numbers) else float
    return ["" if math.isnan(number) else convert(number) for number in numbers]


def read_metric(column: Column) -> tuple[Array, Array]:
    """Return the values, with marked percentages as fractions, and which rows have one."""
    numbers, is_text = column.parsed_cells
    if is_text.any():
        column.require_numbers("")
    has_value = ~np.isnan(numbers)
    if not column.is_typed:
        has_value |= np.isin(np.strings.lower(column.cells), ["nan", "-nan"])
    is_percent = column.percent_mask | ("%" in column.name)
    return np.where(is_percent, numbers / 100, numbers), has_value


def read_counts(column: Column | None, row_count: int) -> Array:
    if not column:
        return np.zeros(row_count)
    numbers = column.require_numbers("")
    if (numbers < 0).any():
        raise InputError(f"{column.locate_cell((numbers < 0).argmax())} needs a number, 0 or more.")
    return numbers


def fill_divergence(runs: Sequence[Sequence[LoggedRow]]) -> None:
    """pandas writes NaN as an empty cell, so a metric of every row that ceases has become NaN."""
    names = {name for rows in runs for row in rows for name in row} - {"epoch", "seconds"}
    for name in names:
        counts = [sum(name in row for row in rows) for rows in runs]
        is_prefix = all(
            name in row for rows, n in zip(runs, counts, strict=True) for row in rows[:n]
        )
        if not is_prefix or not any(n == len(rows) for rows, n in zip(runs, counts, strict=True)):
            continue
        for rows, count in zip(runs, counts, strict=True):
            # A last row with other metrics, such as those of a test, is no divergence.
            known = rows[0].keys() if count else {"epoch", "seconds"}
            for row in rows[count:]:
                if all(key in known or math.isnan(value) for key, value in row.items()):
                    row[name] = math.nan
