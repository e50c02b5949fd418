"""The role of each column of a table: label, group, split, feature, or left out."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.console import track_progress
from dropexp.core.errors import InputError
from dropexp.core.settings import Settings
from dropexp.core.text import format_count, format_list
from dropexp.data.dataset import IGNORED, OMITTED, Dataset, Metadata, get_task
from dropexp.data.readers.assembly import SPLITS, assemble_dataset
from dropexp.data.readers.cells import Column, normalize_category
from dropexp.data.readers.dates import is_date_column, read_dates
from dropexp.data.readers.features import (
    Feature,
    check_may_omit,
    create_date_features,
    find_omission,
    read_feature,
)
from dropexp.data.readers.groups import check_no_groups
from dropexp.data.readers.identifiers import check_not_id
from dropexp.data.readers.image_directories import SPLIT_NAME
from dropexp.data.readers.leaks import check_not_label_copy, check_not_linear, check_not_thresholded
from dropexp.data.readers.questions import OpenQuestions
from dropexp.data.readers.tables import ColumnIndex, TableSource, read_columns
from dropexp.data.readers.targets import (
    LABEL_NAMES,
    describe_labels,
    infer_label,
    read_labels,
    require_values,
)
from dropexp.data.readers.times import find_time_column, read_times
from dropexp.data.settings import COLUMN_LIST_SETTINGS, COLUMN_SETTINGS, INFERRED


def read_table(table: TableSource, settings: Settings) -> Dataset:
    """Give every column a role, from `settings` or else by inference, and build the data set.

    One InputError reports every column whose role or values are ambiguous.
    """
    names = [settings.label_column] if settings.label_column else LABEL_NAMES
    columns = read_columns(table, names, settings.header, settings.decimal)
    source, index = columns[0].source, ColumnIndex(columns)
    ignored, listed, categorical = (
        {index.find_column(name, key) for name in settings[key]} for key in COLUMN_LIST_SETTINGS
    )
    label, group, split = (
        index.find_column(settings[key], key) if settings[key] else None for key in COLUMN_SETTINGS
    )
    questions = OpenQuestions(source)
    with questions.collect_error():
        excluded = {group, split, *ignored, *listed}
        label = label or infer_label(
            [c for c in columns if c not in excluded and not c.is_empty], source
        )
    roles = assign_declared_roles(label, group, split, ignored, listed)
    undeclared = [c for c in columns if not (c in roles or c in listed or c in categorical)]
    if listed:
        unlisted = (c for c in columns if c not in roles and c not in listed)
        roles |= dict.fromkeys(unlisted, "Left out by feature_columns")
    y, label_metadata = np.zeros(0), Metadata()
    if label:
        with questions.collect_error():
            y, label_metadata = read_labels(label, label in categorical, settings.task)

    dates = {}
    for column in columns:
        if column not in roles and column not in categorical and is_date_column(column):
            roles[column] = "Dates, as numbers and calendar features"
            with questions.collect_error():
                dates[column] = read_dates(column)
    time, may_have_time = None, True
    with questions.collect_error():
        candidates = [c for c in columns if c not in (label, group)]
        time = find_time_column(index, settings, dates, candidates)
        may_have_time = bool(time)

    features: list[Feature] = []
    with track_progress("Reading columns") as update_progress:
        for column in (each for each in columns if each not in roles or each in dates):
            update_progress(column.index / len(columns), f"{column.index:,} of {len(columns):,}")
            if column in dates:
                features += create_date_features(column, *dates[column])
                continue
            with questions.collect_error():
                is_declared = column in listed or column in categorical
                omission = None if is_declared else find_omission(column, label, column is time)
                if omission:
                    roles[column] = f"{OMITTED}{omission}"
                    check_may_omit(column, omission, settings)
                    continue
                feature, roles[column] = read_feature(column, column in categorical)
                if label and len(y) and column not in listed:
                    check_not_label_copy(column, feature.values, label, y, get_task(label_metadata))
                if label and not is_declared:
                    check_not_id(column, label)
                if label and "class_names" in label_metadata and feature.is_number and not listed:
                    check_not_thresholded(column, label, y)
                features.append(feature)
    if label and not listed:
        with questions.collect_error():
            check_not_linear([f.column for f in features if f.is_number], label)
    if features and settings.group_column is None:
        with questions.collect_error():
            candidates = [c for c in undeclared if c is not time and c not in dates]
            check_no_groups(candidates, features, label, may_have_time)
    questions.raise_questions()
    assert label
    if not features:
        raise InputError(
            f"{source} has no feature beside {label.title}. Add columns, or list those that were "
            "left out under feature_columns."
        )
    metadata = label_metadata | Metadata(
        columns=[feature.info for feature in features],
        roles=[(column.title, roles[column]) for column in columns],
    )
    if time:
        metadata["time_column"] = time.title
    notes = describe_table(metadata, y)
    if not (time or split):
        notes += suggest_split(columns, dates, settings)
    return assemble_dataset(
        source,
        np.column_stack([feature.values for feature in features]).astype(float, copy=False),
        y,
        read_split_indices(split) if split else np.zeros(len(y), int),
        metadata,
        notes,
        read_groups(group) if group else None,
        np.unique(read_times(time), return_inverse=True)[1] if time else None,
    )


def assign_declared_roles(
    label: Column | None,
    group: Column | None,
    split: Column | None,
    ignored: set[Column],
    listed: set[Column],
) -> dict[Column, str]:
    roles = dict.fromkeys(ignored, IGNORED)
    for column, role in (group, "Groups"), (split, "Splits"), (label, "Labels"):
        if column and (column in listed or roles.get(column) in ("Groups", "Splits")):
            raise InputError(
                f"{column.source}: column {column.title} has two roles. Name it in one setting."
            )
        roles |= {column: role} if column else {}
    return roles


def suggest_split(
    columns: Sequence[Column], dates: Container[Column], settings: Settings
) -> Iterator[str]:
    """Name the columns that may define a better split than a random one."""
    for column in columns:
        if column in dates and settings.time_column == INFERRED:
            yield f"To test on the future, set `time_column: {column.title}`."
        elif column.numbers is None and all(
            SPLIT_NAME.fullmatch(normalize_category(v)) for v in column.factors[1]
        ):
            yield f"To use the split in the table, set `split_column: {column.title}`."


def describe_table(metadata: Metadata, y: Array) -> list[str]:
    titles = defaultdict(list)
    for title, role in metadata["roles"]:
        titles[role].append(title)
    return [
        f"{format_count(len(y), 'row')}; {describe_labels(titles.pop('Labels')[0], metadata, y)}.",
        *(f"{role} ({len(names):,}): {format_list(names)}." for role, names in titles.items()),
    ]


def read_groups(column: Column) -> Array:
    """Merge the spellings of an id, such as 007 and 7, because a divided group leaks."""
    require_values(column, "group", is_verbatim=True)
    codes, values = column.factors
    keys = [normalize_category(value).removesuffix(".0").lstrip("0") for value in values]
    return np.unique(keys, return_inverse=True)[1][codes]


def read_split_indices(column: Column) -> Array:
    codes, values = column.factors
    split_indices = []
    for code, value in enumerate(values):
        match = SPLIT_NAME.fullmatch(normalize_category(value))
        if not match:
            raise InputError(
                f'{column.locate_code(code)} holds "{value[:60]}". split_column takes train, val '
                "or test in every row."
            )
        split_indices.append(SPLITS.index(match[1]))
    return np.array(split_indices)[codes]
