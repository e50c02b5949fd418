"""The column by which a table's rows are ordered in time."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.settings import Settings
from dropexp.data.readers.cells import Column
from dropexp.data.readers.dates import is_date_column, read_dates
from dropexp.data.readers.tables import ColumnIndex
from dropexp.data.settings import INFERRED

MIN_SORTED_TIMES = 8  # fewer are often a label's or a batch's dates, and cannot be split well
MIN_PANEL_STEPS = 20  # fewer can share a direction by chance, as any column may be the entity
TIME_RANGES = frozendict(
    {
        "years": (1600, 2100),
        "a spreadsheet's day numbers": (29_000, 55_000),  # 1979 to 2050
        "Unix times in seconds": (6e8, 4e9),  # 1989 to 2096
        "Unix times in milliseconds": (6e11, 4e12),
        "Unix times in microseconds": (6e14, 4e15),
        "Unix times in nanoseconds": (6e17, 4e18),
    }
)


def read_times(column: Column) -> Array:
    """Return days since 1970 for dates, and otherwise the numbers. None may be missing."""
    is_date = is_date_column(column)
    times = read_dates(column)[0] if is_date else column.require_numbers("time_column takes dates.")
    if np.isnan(times).any():
        raise InputError(
            f"{column.locate_cell(np.isnan(times).argmax())} has no time. Fill it in, remove the "
            "row, or set `time_column: off`."
        )
    return times


def is_sorted(times: Array, is_same_entity: Array | None = None) -> bool:
    """Return whether the times rise or fall with the row, apart from 1% of their steps.

    With `is_same_entity`, only the steps between two rows of one entity count.
    """
    is_known = ~np.isnan(times)
    if is_same_entity is None:
        steps, min_step_count = np.diff(times[is_known]), MIN_SORTED_TIMES - 1
    else:
        steps, min_step_count = np.diff(times)[is_same_entity], MIN_PANEL_STEPS
    fewer, more = sorted([np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)])
    if fewer > more // 100 or more < min_step_count or is_known.mean() < 0.9:
        return False
    return is_same_entity is None or len(np.unique(times[is_known])) >= MIN_SORTED_TIMES


def find_entity_masks(columns: Iterable[Column]) -> list[Array]:
    """For each column that mostly repeats the previous row, return in which rows it does."""
    masks = (column.cells[1:] == column.cells[:-1] for column in columns)
    return [mask for mask in masks if mask.mean() >= 0.5]


def find_time_unit(numbers: Array) -> str | None:
    """Return the key of TIME_RANGES whose range holds all `numbers`."""
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    units = (unit for unit, (start, end) in TIME_RANGES.items() if start <= low and high <= end)
    return next(units, None)


def find_time_column(
    index: ColumnIndex,
    settings: Settings,
    dates: Mapping[Column, tuple[Array, bool | None]],
    candidates: Sequence[Column],
) -> Column | None:
    """Return the declared column, or else the first date column by which the rows are sorted.

    They may be sorted within each entity, unless `group_column` asks for a split by entity.
    Numbers in that order that may be times raise InputError.
    """
    if settings.time_column and settings.split_column:
        raise InputError("time_column and split_column both define the split. Remove one.")
    if settings.time_column:
        return index.find_column(settings.time_column, "time_column")
    if settings.time_column != INFERRED or settings.split_column:
        return None
    days = {}
    for column in candidates:
        with suppress(InputError):  # a column that is no feature need not be valid
            if column in dates or is_date_column(column):
                days[column], _ = dates.get(column) or read_dates(column)
    entity_masks = [None, *([] if settings.group_column else find_entity_masks(candidates))]
    for mask in entity_masks:
        for column, times in days.items():
            if is_sorted(times, mask):
                return column
    for column in candidates:
        numbers = column.numbers
        if numbers is None:
            continue
        unit = find_time_unit(numbers)
        if unit and any(is_sorted(numbers, mask) for mask in entity_masks):
            raise InputError(
                f"{column.source}: the rows are ordered by column {column.title}, which may hold "
                f"{unit}. To train on the past and evaluate on what follows, set "
                f"`time_column: {column.title}`. To split at random, set `time_column: off`."
            )
    return None
