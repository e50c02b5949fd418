"""A table's label column: finding it, and reading its classes or values."""

import re
from collections.abc import Sequence

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.text import format_list
from dropexp.data.dataset import Metadata
from dropexp.data.readers.cells import MISSING, Column, normalize_name
from dropexp.data.readers.labels import FEW_CLASSES, convert_values, encode_labels, is_regression

LABEL_NAMES = ("label", "labels", "class", "target", "y")
LABEL_PATTERNS = frozendict(
    int=re.compile(r"0|-?[1-9]\d*"),
    float=re.compile(r"-?(0|[1-9]\d*)(\.\d+)?"),
    bool=re.compile("true|false", re.IGNORECASE),
)


def infer_label(columns: Sequence[Column], source: str) -> Column:
    """Return the only column named as in LABEL_NAMES, or the only text column if it is last."""
    named = [column for column in columns if normalize_name(column.name) in LABEL_NAMES]
    if len(named) == 1:
        return named[0]
    text = [column for column in columns if column.name and column.numbers is None]
    if len(text) == 1 and text[0] is columns[-1]:
        return text[0]
    raise InputError(
        f"{source}: which column holds the labels? Set label_column to one of: "
        f"{format_list([column.title for column in reversed(columns)], 30)}."
    )


def require_values(column: Column, noun: str, is_verbatim: bool = False) -> None:
    """Reject a cell that is empty or that marks a missing value."""
    _, values = column.factors
    # "None" is a common class, and so is "-" beside "+".
    class_names = {"none", "-"} if "+" in values else {"none"}
    markers = {""} if is_verbatim else MISSING - class_names
    for code, value in enumerate(values):
        if value.casefold() in markers:
            hint = f' If "{value}" is a {noun}, list the column under categorical_columns.'
            raise InputError(
                f"{column.locate_code(code)} has no {noun}. Fill it in, or "
                f"remove the row.{hint if value else ''}"
            )


def read_labels(column: Column, is_verbatim: bool, task: str | None) -> tuple[Array, Metadata]:
    """Return the targets, and the metadata of their task. A `task` of None is inferred."""
    require_values(column, "label", is_verbatim)
    source, numbers = f"{column.source}: column {column.title}", column.numbers
    cell_numbers, is_text = column.parsed_cells
    is_mistyped = 0 < is_text.mean() < 0.1 and len(np.unique(cell_numbers[~is_text])) > FEW_CLASSES
    may_be_values = not is_verbatim and (numbers is not None or is_mistyped)
    if task == "regression" or (not task and may_be_values):
        numbers = column.require_numbers("For classes, set `task: classification`.")
        if is_regression(numbers, source, task, is_table=True):
            return convert_values(numbers, source), Metadata(task="regression")
    if is_verbatim or numbers is None:
        codes, categories = column.encode_categories(is_verbatim)
        y, first_indices = encode_labels(np.array(categories, object)[codes], source)
    else:
        y, first_indices = encode_labels(numbers, source)
        spellings = column.text[first_indices][y]
        codes, values = column.factors
        # 1.0 is how a program writes the class 1. 01 and 1, or 1.10 and 1.1, may be two codes.
        keys = np.array([re.sub(r"[.,]0*$", "", value) for value in values], "T")[codes]
        is_ambiguous = keys != keys[first_indices][y]
        if is_ambiguous.any():
            index = is_ambiguous.argmax()
            raise InputError(
                f"{source} has the labels {spellings[index]} and {column.text[index]}, which are "
                "one number. List it under categorical_columns if they are two classes, or else "
                "spell them alike."
            )
    names = column.text[first_indices].tolist()
    label_type = "" if is_verbatim and not column.value_type else find_label_type(column, names)
    return y, Metadata(class_names=names, label_type=label_type)


def find_label_type(column: Column, names: Sequence[str]) -> str:
    """Return the Python type of the labels. A text file's is what their spelling says."""
    if column.value_type:
        return {"integer": "int", "floating": "float", "boolean": "bool"}.get(column.value_type, "")
    matching = (name for name, text in LABEL_PATTERNS.items() if all(map(text.fullmatch, names)))
    return next(matching, "")


def describe_labels(title: str, metadata: Metadata, y: Array) -> str:
    """List the rarest classes first, so that a mistyped label is visible."""
    if not (names := metadata.get("class_names")):
        return f"the regression target is {title}, from {y.min():.6g} to {y.max():.6g}"
    counts = np.bincount(y)
    classes = [f"{names[i]} ({counts[i]:,})" for i in counts.argsort(stable=True)]
    return f"the labels are {title}, with {len(counts)} classes: {format_list(classes)}"


def get_label_values(label: Column) -> Array:
    """Return the numbers, or else a code for each text. These do not depend on `task`."""
    return label.factors[0] if label.numbers is None else np.nan_to_num(label.numbers)
