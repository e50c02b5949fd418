"""A table's label column, and the features that are copies of it."""

import re
from collections.abc import Sequence

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.text import format_list
from dropexp.data.dataset import Metadata
from dropexp.data.readers.cells import MISSING, Column, normalize_name
from dropexp.data.readers.labels import FEW_CLASSES, convert_values, encode_labels, is_regression
from dropexp.data.scaling import is_rounding_noise

LABEL_NAMES = ("label", "labels", "class", "target", "y")
LABEL_PATTERNS = frozendict(
    int=re.compile(r"0|-?[1-9]\d*"),
    float=re.compile(r"-?(0|[1-9]\d*)(\.\d+)?"),
    bool=re.compile("true|false", re.IGNORECASE),
)
MIN_LABEL_COPY_ROWS = 20  # in fewer rows, a column can equal the label by chance


def infer_label(columns: Sequence[Column], source: str) -> Column:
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
    codes, values = column.factors
    # "None" is a common class, and so is "-" beside "+".
    markers = {""} if is_verbatim else MISSING - {"none", "-" if "+" in values else "none"}
    for code, value in enumerate(values):
        if value.casefold() in markers:
            hint = f' If "{value}" is a {noun}, list the column under categorical_columns.'
            raise InputError(
                f"{column.locate_cell((codes == code).argmax())} has no {noun}. Fill it in, or "
                f"remove the row.{hint if value else ''}"
            )


def read_labels(column: Column, is_verbatim: bool, task: str | None) -> tuple[Array, Metadata]:
    require_values(column, "label", is_verbatim)
    source, numbers = f"{column.source}: column {column.title}", column.numbers
    parsed, is_text = column.parsed
    is_mistyped = 0 < is_text.mean() < 0.1 and len(np.unique(parsed[~is_text])) > FEW_CLASSES
    if task == "regression" or not (task or is_verbatim or (numbers is None and not is_mistyped)):
        numbers = column.require_numbers("For classes, set `task: classification`.")
        if is_regression(numbers, source, task, is_table=True):
            return convert_values(numbers, source), Metadata(task="regression")
    if is_verbatim or numbers is None:
        codes, categories = column.encode_categories(is_verbatim)
        y, first_indices = encode_labels(np.array(categories, object)[codes], source)
    else:
        y, first_indices = encode_labels(numbers, source)
        spellings = column.text[first_indices][y]
        if (is_ambiguous := (numbers % 1 != 0) & (column.text != spellings)).any():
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


def is_renaming(values: Array, classes: Array, class_count: int) -> bool:
    """Return whether `values` correspond one to one with the classes."""
    distinct, codes = np.unique(values, return_inverse=True)
    counts = len(distinct), len(np.unique(classes)), len(np.unique(codes * class_count + classes))
    return set(counts) == {class_count} and not is_rounding_noise(np.ptp(distinct), distinct[0])


def is_rescaling(values: Array, targets: Array) -> bool:
    """Return whether targets = a + b·values, apart from the rounding of both."""
    x, y = values - values.mean(), targets - targets.mean()
    if not (x @ y) ** 2 > 0.995 * (x @ x) * (y @ y):
        return False
    slope = x @ y / (x @ x)
    x_step, y_step = (np.diff(np.unique(each)).min() for each in (x, y))
    is_fine = len(np.unique(x)) >= 10  # otherwise, a step is not rounding
    rounding = is_fine * (abs(slope) * x_step + y_step)
    return bool(np.abs(y - slope * x).max() <= rounding + 1e-4 * np.abs(y).max())


def check_not_label_copy(column: Column, values: Array, label: Column, y: Array) -> None:
    if y.dtype.kind != "f" and len(np.unique(values[:500])) > y.max() + 2:
        return  # before `text`, which is slow for a typed column
    is_present = np.isfinite(values) if y.dtype.kind == "f" else column.text != ""
    values, present = values[is_present], y[is_present]
    if len(values) < MIN_LABEL_COPY_ROWS:
        return
    if (
        is_rescaling(values, present)
        if y.dtype.kind == "f"
        else is_renaming(values, present, y.max() + 1)
    ):
        raise InputError(
            f"{column.source}: column {column.title} is the label column {label.title} under other "
            "names or in other units. List it under ignore_columns, or correct label_column. To "
            "keep it, list the features under feature_columns."
        )
