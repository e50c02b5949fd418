"""One column of a table as features, or the reason to leave it out."""

from typing import NamedTuple

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.settings import Settings
from dropexp.data.dataset import ColumnInfo
from dropexp.data.encoder import FEW_CATEGORIES
from dropexp.data.readers.cells import Column
from dropexp.data.readers.dates import DATE_PARTS, list_date_parts
from dropexp.data.readers.identifiers import (
    has_row_order,
    is_counter_with_gaps,
    is_row_counter,
    predicts_label,
)


class Feature(NamedTuple):
    """One column of the data set's `x`, with what is needed to read new data in the same way."""

    column: Column
    values: Array  # numbers, or category codes
    info: ColumnInfo

    @property
    def is_number(self) -> bool:
        """Whether the values are the column's own numbers."""
        return self.info["categories"] is None and "date_part" not in self.info


def create_date_features(column: Column, days: Array, is_day_first: bool | None) -> list[Feature]:
    info = ColumnInfo(name=column.title, categories=None, is_verbatim=False, decimal=".")
    info["is_day_first"] = is_day_first
    has_offset = column.offset_mask[~np.isnan(days)]
    if has_offset.all() == has_offset.any():
        info["has_offset"] = bool(has_offset.any())
    return [
        Feature(column, DATE_PARTS[part](days), info | {"date_part": part})
        for part in list_date_parts(days)
    ]


def is_text_column(column: Column) -> bool:
    """Return whether the column holds categories, as opposed to numbers with a few typos."""
    numbers, is_text = column.parsed_cells
    text_count, number_count = is_text.sum(), np.isfinite(numbers).sum()
    # Ticket codes mix numbers with many different texts; measurements have only a few.
    has_codes = text_count > number_count / 10 and len(set(column.text[is_text].tolist())) > 10
    is_measurement = np.count_nonzero(numbers[np.isfinite(numbers)] % 1) > len(numbers) / 4
    return bool((has_codes or text_count >= max(1, number_count)) and not is_measurement)


def find_omission(column: Column, label: Column | None, is_time: bool) -> str | None:
    """Return as what the column is left out without a question, if it is."""
    if column.is_empty:
        return "empty"
    if is_row_counter(column) or (is_time and has_row_order(column)):
        return "ids"
    if is_text_column(column):
        is_distinct = len(column.factors[1]) > max(FEW_CATEGORIES, len(column.cells) / 2)
        return "names, codes or free text" if is_distinct else None
    if label and is_counter_with_gaps(column):
        return None if predicts_label(column, label) else "ids"
    return None


def check_may_omit(column: Column, omission: str, settings: Settings) -> None:
    if not settings.auto_ignore:
        raise InputError(
            f"{column.source}: column {column.title} would be left out as {omission}, but "
            "auto_ignore is false. Correct its values, or list it under ignore_columns."
        )


def read_feature(column: Column, is_categorical: bool) -> tuple[Feature, str]:
    """Return the column's feature and its role."""
    info = ColumnInfo(
        name=column.title, categories=None, is_verbatim=is_categorical, decimal=column.decimal
    )
    if is_categorical or is_text_column(column):
        codes, info["categories"] = column.encode_categories(is_categorical)
        return Feature(column, codes, info), "Categories, one-hot encoded"
    numbers = column.require_numbers(
        "Or list the column under categorical_columns or ignore_columns."
    )
    info["is_percent"] = bool(column.percent_mask.any())
    imputed = ", with missing values imputed" if np.isnan(numbers).any() else ""
    return Feature(column, numbers, info), f"Numbers{imputed}"
