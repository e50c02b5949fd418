"""Recognizing a column that may mark groups of rows, which a random split would divide.

Pairs of rows with equal values are compared with pairs that have adjacent values. A quantity such
as an age changes the label gradually, so both kinds of pairs differ alike. An id does not.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.text import format_list
from dropexp.data.duplicates import find_first_duplicates
from dropexp.data.readers.cells import Column
from dropexp.data.readers.features import Feature
from dropexp.data.readers.identifiers import get_whole_numbers, is_consecutive
from dropexp.data.readers.targets import get_label_values

MIN_GROUP_COUNT, MANY_GROUPS = 5, 10
MIN_COUNTED_BLOCKS = 100  # fewer may be a sorted age
MAX_GROUP_FRACTION = 0.25  # of the rows; a more common value is a default, such as 0
MIN_PAIR_COUNT, MAX_PAIR_COUNT = 20, 2000
MIN_EXPECTED_MISMATCHES = 15  # with fewer, the classes of the pairs can be equal by chance
MAX_COMPARED_FEATURES = 32  # keeps the cost linear in the number of columns
MIN_CONSTANT_FEATURES = 3  # a postcode determines its latitude and longitude
# The variance within groups, as a fraction of that between them.
MAX_LABEL_RATIO, MAX_FEATURE_RATIO = 0.1, 0.25
MAX_CONSTANT_LABEL_RATIO = 0.01


class Variable(NamedTuple):
    """The label or a feature, in the form in which rows are compared."""

    column: Column
    values: Array  # category codes, or ranks, which outliers do not dominate
    is_categorical: bool

    def compute_distance(self, rows: Array, other_rows: Array) -> float:
        """Return the mean squared difference, or for categories the fraction of mismatches."""
        differences = self.values[rows] - self.values[other_rows]
        return float(np.mean(differences != 0 if self.is_categorical else differences**2))


class RowPairs(NamedTuple):
    """Row indices: each of `rows` has a partner with an equal, an adjacent and a random value."""

    rows: Array
    equal: Array
    adjacent: Array
    random: Array
    group_count: int


def create_variable(column: Column, values: Array, is_categorical: bool) -> Variable:
    """Return the variable for `values`. Missing numbers share the highest rank."""
    ranks = pd.Series(values).rank(na_option="bottom").to_numpy()
    return Variable(column, ranks, is_categorical or len(np.unique(ranks)) <= 2)


def is_contiguous(numbers: Array) -> bool:
    """Return whether equal `numbers` are always in adjacent rows."""
    return bool(np.count_nonzero(np.diff(numbers)) < len(np.unique(numbers)))


def encode_group_keys(column: Column, rng: np.random.Generator) -> Array | None:
    """Return numbers whose order defines adjacent values, or None for a column with fractions."""
    if column.numbers is not None:
        numbers = get_whole_numbers(column)
        if numbers is None:
            return None
        if not (is_contiguous(numbers) and is_consecutive(np.unique(numbers))):  # a block counter
            return column.numbers
    codes, values = column.factors
    return np.where(column.text == "", np.nan, rng.permutation(len(values))[codes])


def is_block_number(column: Column) -> bool:
    """Return whether whole numbers label blocks of rows that are equally long, or count them.

    As a feature, such a number reveals the block, however much the label varies within it.
    """
    numbers = get_whole_numbers(column)
    if numbers is None or not is_contiguous(numbers):
        return False
    distinct, sizes = np.unique_counts(numbers)
    is_balanced = len(distinct) >= MANY_GROUPS and sizes.min() == sizes.max()
    is_counter = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return bool(is_balanced or (is_counter and len(distinct) >= MIN_COUNTED_BLOCKS))


def draw_row_pairs(keys: Array, rows: Array, rng: np.random.Generator) -> RowPairs | None:
    """Return pairs among `rows`, or None unless `keys` has many values that repeat."""
    rows = rng.permutation(rows[np.isfinite(keys[rows])])
    rows = rows[np.argsort(keys[rows], stable=True)]
    _, starts, groups, sizes = np.unique(
        keys[rows], return_index=True, return_inverse=True, return_counts=True
    )
    indices = rng.permutation(np.flatnonzero(np.diff(groups) == 0))[:MAX_PAIR_COUNT]
    if len(sizes) < MIN_GROUP_COUNT or len(indices) < MIN_PAIR_COUNT:
        return None
    if sizes.max() > MAX_GROUP_FRACTION * len(rows):
        return None
    adjacent_groups = np.abs(groups[indices] - 1)  # the previous one, or for the first the next
    adjacent = starts[adjacent_groups] + rng.integers(sizes[adjacent_groups])
    return RowPairs(
        rows[indices], rows[indices + 1], rows[adjacent], rng.choice(rows, len(indices)), len(sizes)
    )


def is_constant_in_groups(variable: Variable, pairs: RowPairs, max_ratio: float) -> bool:
    within, between, overall = (
        variable.compute_distance(pairs.rows, partners)
        for partners in (pairs.equal, pairs.adjacent, pairs.random)
    )
    if variable.is_categorical and between * len(pairs.rows) < MIN_EXPECTED_MISMATCHES:
        return False
    is_gradual = between < overall / 3
    return within < max_ratio * between and not is_gradual


def may_mark_groups(
    column: Column,
    label: Variable | None,
    features: Sequence[Variable],
    rows: Array,
    is_split_by_time: bool,
) -> bool:
    """Return whether `column` numbers blocks, or the label or most features hardly vary within it.

    Only `rows` are compared.
    """
    rng = np.random.default_rng(0)
    keys = encode_group_keys(column, rng)
    pairs = None if keys is None else draw_row_pairs(keys, rows, rng)
    if not pairs:
        return False
    if not is_split_by_time and is_block_number(column):
        return True
    # A few categories often explain much, and the future of a known group is a valid test.
    if is_split_by_time or pairs.group_count < MANY_GROUPS:
        return bool(label and is_constant_in_groups(label, pairs, MAX_CONSTANT_LABEL_RATIO))
    if label and is_constant_in_groups(label, pairs, MAX_LABEL_RATIO):
        return True
    others = [feature for feature in features if feature.column is not column]
    constant_count = sum(is_constant_in_groups(each, pairs, MAX_FEATURE_RATIO) for each in others)
    return constant_count >= max(MIN_CONSTANT_FEATURES, len(others) // 2 + 1)


def check_no_groups(
    candidates: Sequence[Column],
    features: Sequence[Feature],
    label: Column | None,
    is_split_by_time: bool,
) -> None:
    """Raise InputError if a candidate may mark groups. It suggests the one with most values."""
    features = list({each.column: each for each in features}.values())  # a date counts once
    x = np.column_stack([feature.values for feature in features])
    rows = np.unique(find_first_duplicates(x))  # copies stay together in any split
    variables = [
        create_variable(column, values, info["categories"] is not None)
        for column, values, info in features[:: ceil(len(features) / MAX_COMPARED_FEATURES)]
    ]
    target = None
    if label:
        target = create_variable(label, get_label_values(label), label.numbers is None)
    columns = [
        c for c in candidates if may_mark_groups(c, target, variables, rows, is_split_by_time)
    ]
    if columns:
        first, *others = sorted(columns, key=lambda column: -len(column.factors[1]))
        alternatives = f" (or {format_list([each.title for each in others])})" if others else ""
        raise InputError(
            f"{first.source}: column {first.title}{alternatives} may mark groups: rows with one "
            "value are similar, or form a numbered block. To evaluate on new groups, set "
            f"`group_column: {first.title}`. Otherwise set `group_column: off`, and list the "
            "column under ignore_columns if it is no feature."
        )
