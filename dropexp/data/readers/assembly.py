"""The last step of every reader of custom data: checks and conversions that all formats share."""

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.data.dataset import Dataset, Metadata, has_large_offset

SPLITS = ("train", "val", "test")


def convert_features(x: Array) -> Array:
    """Return `x` as uint8 or float32, or as float64 if a column needs that precision."""
    if x.dtype == np.uint8:
        return x
    needs_precision = x.ndim == 2 and has_large_offset(x).any()
    return x.astype(np.float64 if needs_precision else np.float32, copy=False)


def assemble_dataset(
    source: str,
    x: Array,
    y: Array,
    split_indices: Array,
    metadata: Metadata,
    notes: list[str],
    groups: Array | None = None,
    times: Array | None = None,
) -> Dataset:
    """Return the data set. `split_indices` holds each example's index in SPLITS."""
    if (np.diff(split_indices) < 0).any():
        order = np.argsort(split_indices, stable=True)
        x, y, split_indices = x[order], y[order], split_indices[order]
        groups = None if groups is None else groups[order]
    train_count, val_count, test_count = np.bincount(split_indices, minlength=3).tolist()
    if "class_names" in metadata and (is_unknown := ~np.isin(y, y[:train_count])).any():
        index = is_unknown.argmax()
        raise InputError(
            f"{source}: the {SPLITS[split_indices[index]]} set has the label "
            f"{metadata['class_names'][y[index]]}, which no training example has. Correct the "
            "label, or remove the examples that are unlabelled."
        )
    if groups is not None:
        _, first_indices, groups = np.unique(groups, return_index=True, return_inverse=True)
        groups = first_indices[groups].astype(np.int32)  # independent of how ids are spelled
        if (split_indices != split_indices[groups]).any():
            raise InputError(
                f"{source}: a group has examples in more than one of the supplied sets. Move each "
                "group into one set. If that overlap is intended, list the column under "
                "ignore_columns instead of group_column, or remove the `groups` arrays."
            )
    if val_count or test_count:
        notes = [
            *notes,
            f"The supplied split: {train_count:,} train, {val_count:,} val, {test_count:,} test.",
        ]
    x = convert_features(x)
    metadata = metadata | Metadata(val_count=val_count, has_groups=groups is not None)
    if x.ndim == 2:
        is_binary = ((x == 0) | (x == 1) | np.isnan(x)).all(axis=0)
        metadata["indicators"] = np.flatnonzero(is_binary & (x == 1).any(axis=0)).tolist()
    dataset = Dataset(x, y, test_count, tuple(notes), metadata, groups, times=times)
    if not dataset.first_duplicate_indices.any():
        raise InputError(
            f"{source}: all {len(y):,} examples have identical features, so there is nothing to "
            "learn from. Check how the data was saved."
        )
    return dataset
