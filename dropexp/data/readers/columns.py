"""The role of each column of a table: label, group, split, feature, or left out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.console import track_progress
from dropexp.core.errors import InputError
from dropexp.core.settings import Settings
from dropexp.core.text import format_count, format_list
from dropexp.data.dataset import ColumnInfo, Dataset, Metadata
from dropexp.data.encoder import FEW_CATEGORIES, is_rounding_noise
from dropexp.data.readers.assembly import SPLITS, assemble_dataset
from dropexp.data.readers.cells import MISSING, Column, normalize_category, normalize_name
from dropexp.data.readers.identifiers import is_id_column, is_repeated_id
from dropexp.data.readers.image_directories import SPLIT_NAME
from dropexp.data.readers.labels import encode_labels
from dropexp.data.readers.tables import ColumnIndex, TableSource, read_columns
from dropexp.data.settings import COLUMN_LIST_SETTINGS, COLUMN_SETTINGS

LABEL_NAMES = ("label", "labels", "class", "target", "y")
MIN_LABEL_COPY_ROWS = 20  # in fewer rows, a column can equal the label by chance


class Feature(NamedTuple):
    values: Array  # numbers, or category codes
    info: ColumnInfo


def read_table(table: TableSource, settings: Settings) -> Dataset:
    names = [settings.label_column] if settings.label_column else LABEL_NAMES
    columns = read_columns(table, names, settings.header, settings.decimal)
    source, index = columns[0].source, ColumnIndex(columns)
    ignored, listed, categorical = (
        {index.find_column(name, key) for name in settings[key]} for key in COLUMN_LIST_SETTINGS
    )
    label, group, split = (
        settings[key] and index.find_column(settings[key], key) for key in COLUMN_SETTINGS
    )
    excluded = {group, split, *ignored, *listed}
    label = label or infer_label(
        [c for c in columns if c not in excluded and not c.is_empty], source
    )
    roles = dict.fromkeys(ignored, "Left out by ignore_columns")
    for column, role in (group, "Groups"), (split, "Splits"), (label, "Labels"):
        if column and (column in listed or roles.get(column) in ("Groups", "Splits")):
            raise InputError(
                f"{source}: column {column.title} has two roles. Name it in one setting."
            )
        roles |= {column: role} if column else {}
    y, class_names = read_labels(label, label in categorical)

    features = []
    with track_progress("Reading columns") as update_progress:
        for column in (each for each in columns if each not in roles):
            update_progress(column.index / len(columns), f"{column.index:,} of {len(columns):,}")
            if listed and column not in listed:
                roles[column] = "Left out by feature_columns"
                continue
            feature, roles[column] = read_feature(column, column in listed, column in categorical)
            if feature:
                if column not in listed:
                    check_not_label_copy(column, feature, label, y)
                features.append(feature)
    if not features:
        raise InputError(
            f"{source} has no feature beside {label.title}. Add columns, or list those that were "
            "left out under feature_columns."
        )
    metadata = Metadata(
        class_names=class_names,
        columns=[feature.info for feature in features],
        roles=[(column.title, roles[column]) for column in columns],
    )
    return assemble_dataset(
        source,
        np.column_stack([feature.values for feature in features]).astype(float, copy=False),
        y,
        read_split_indices(split) if split else np.zeros(len(y), int),
        metadata,
        describe_table(metadata, y),
        read_groups(group) if group else None,
    )


def describe_table(metadata: Metadata, y: Array) -> list[str]:
    """List the rarest classes first, so that a mistyped label is visible."""
    titles, counts = defaultdict(list), np.bincount(y)
    for title, role in metadata["roles"]:
        titles[role].append(title)
    classes = [f"{metadata['class_names'][i]} ({counts[i]:,})" for i in counts.argsort(stable=True)]
    return [
        f"{format_count(len(y), 'row')}; the labels are {titles.pop('Labels')[0]}, with "
        f"{len(counts)} classes: {format_list(classes)}.",
        *(f"{role} ({len(names):,}): {format_list(names)}." for role, names in titles.items()),
    ]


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


def read_labels(column: Column, is_verbatim: bool) -> tuple[Array, list[str]]:
    require_values(column, "label", is_verbatim)
    source, numbers = f"{column.source}: column {column.title}", column.numbers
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
    return y, column.text[first_indices].tolist()


def read_groups(column: Column) -> Array:
    """Merge the spellings of an id, such as 007 and 7, because a divided group leaks."""
    require_values(column, "group", is_verbatim=True)
    codes, values = column.factors
    keys = [normalize_category(value).removesuffix(".0").lstrip("0") for value in values]
    return np.unique(keys, return_inverse=True)[1][codes]


def read_split_indices(column: Column) -> Array:
    codes, values = column.factors
    matches = [SPLIT_NAME.fullmatch(normalize_category(value)) for value in values]
    for code, match in enumerate(matches):
        if not match:
            raise InputError(
                f'{column.locate_cell((codes == code).argmax())} holds "{values[code][:60]}". '
                "split_column takes train, val or test in every row."
            )
    return np.array([SPLITS.index(match[1]) for match in matches if match])[codes]


def read_feature(
    column: Column, is_listed: bool, is_categorical: bool
) -> tuple[Feature | None, str]:
    """Return the column's feature, if it gives one, and its role."""
    may_omit = not (is_listed or is_categorical)
    if may_omit and column.is_empty:
        return None, "Left out as empty"
    if may_omit and is_repeated_id(column):
        raise InputError(
            f"{column.source}: column {column.title} looks like an id, and its values repeat. If "
            f"rows with one value belong together, set `group_column: {column.title}`. Otherwise "
            "list it under categorical_columns, or under ignore_columns."
        )
    if may_omit and is_id_column(column):
        return None, "Left out as ids"
    info = ColumnInfo(
        name=column.title, categories=None, is_verbatim=is_categorical, decimal=column.decimal
    )
    numbers, is_text = column.parsed
    text_count, number_count = is_text.sum(), np.isfinite(numbers).sum()
    # Ticket codes mix numbers with many different texts; measurements have only a few.
    has_codes = text_count > number_count / 10 and len(set(column.text[is_text].tolist())) > 10
    is_measurement = np.count_nonzero(numbers[np.isfinite(numbers)] % 1) > len(numbers) / 4
    is_text_column = (has_codes or text_count >= max(1, number_count)) and not is_measurement
    if not (is_categorical or is_text_column):
        numbers = column.require_numbers(
            "Or list the column under categorical_columns or ignore_columns."
        )
        imputed = (
            ", missing values imputed with the training mean" if number_count < len(numbers) else ""
        )
        return Feature(numbers, info), f"Numbers{imputed}"
    if may_omit and len(column.factors[1]) > max(FEW_CATEGORIES, len(numbers) / 2):
        return None, "Left out as names, codes or free text"
    codes, info["categories"] = column.encode_categories(is_categorical)
    return Feature(codes, info), "Categories, one-hot encoded"


def check_not_label_copy(column: Column, feature: Feature, label: Column, y: Array) -> None:
    """Reject a feature whose values correspond one to one with the classes."""
    class_count = y.max() + 1
    if len(np.unique(feature.values[:500])) > class_count + 1:
        return
    is_present = column.text != ""
    values, classes = feature.values[is_present], y[is_present]
    distinct, codes = np.unique(values, return_inverse=True)
    counts = len(distinct), len(np.unique(classes)), len(np.unique(codes * class_count + classes))
    is_copy = len(values) >= MIN_LABEL_COPY_ROWS and set(counts) == {class_count}
    if is_copy and not is_rounding_noise(np.ptp(distinct), distinct[0]):
        raise InputError(
            f"{column.source}: column {column.title} is the label column {label.title} under other "
            "names. List it under ignore_columns, or correct label_column. To keep it, list the "
            "features under feature_columns."
        )
