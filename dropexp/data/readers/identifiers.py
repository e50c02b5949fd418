"""Recognizing id columns. In a file that is or was sorted by class, an id reveals the label."""

import re

import numpy as np

from dropexp.data.readers.cells import Column, normalize_name

ENTITY = (
    "(patient|pat|subject|subj|participant|person|user|customer|cust|client|member|student|"
    "employee|account|sample|specimen|case|record|session|visit|encounter|order|transaction|"
    "device|household|passenger|loan|policy|group)"
)
# Names that always mean an id, and names that do if the values are distinct, unlike `acid`.
CERTAIN_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid|identifier|mrn)|id .*|patient|participant"
    rf"|(.* )?{ENTITY} ?(id|no|nr|nbr|num|number|key|#)"
)
POSSIBLE_NAME = re.compile(
    rf"(.* )?(index|idx|row|no|nr|#|row ?(num|names?))|.*(id|number)|{ENTITY}"
)
UNNAMED = re.compile(r"(unnamed: \d+.*)?")
MIN_MONOTONIC_ROWS = 12  # fewer distinct integers are often sorted by chance


def split_name(name: str) -> str:
    """Return PassengerId and passenger-id as "passenger id"."""
    return normalize_name(re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", " ", name))


def count_repeats(column: Column) -> tuple[int, int] | None:
    """Return the counts of present and of repeated values; None for fractional numbers."""
    numbers = column.numbers
    if numbers is not None and (np.nan_to_num(numbers) % 1).any():
        return None
    values = column.text[column.text != ""]
    return len(values), len(values) - len(set(values.tolist()))


def is_repeated_id(column: Column) -> bool:
    """Return whether the column is named as an id, and some value occurs more than once."""
    counts = CERTAIN_NAME.fullmatch(split_name(column.name)) and count_repeats(column)
    return bool(counts and counts[1])


def is_id_column(column: Column) -> bool:
    """Return whether the column identifies rows. Call it after `is_repeated_id`."""
    name, numbers = split_name(column.name), column.numbers
    if numbers is not None and (np.nan_to_num(numbers) % 1).any():
        return False
    if CERTAIN_NAME.fullmatch(name) or (UNNAMED.fullmatch(name) and numbers is not None):
        return True
    if (POSSIBLE_NAME.fullmatch(name) or UNNAMED.fullmatch(name)) and (
        counts := count_repeats(column)
    ):
        return counts[1] < 0.1 * counts[0] or has_row_order(numbers)
    return has_row_order(numbers)


def has_row_order(numbers: np.ndarray | None) -> bool:
    """Return whether the integers are consecutive in any order, or rise or fall with the row."""
    if numbers is None:
        return False
    steps = np.diff(numbers[~np.isnan(numbers)])
    is_monotonic = len(steps) >= MIN_MONOTONIC_ROWS and ((steps > 0).all() or (steps < 0).all())
    return bool(is_monotonic or (np.diff(np.sort(numbers)) == 1).all())
