"""Labels as classes counted from 0 or as values, and which of the two they are."""

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError

FEW_CLASSES = 20
MAX_CLASSES = 10_000
MIN_MEAN_CLASS_SIZE = 5
MAX_TARGET = 1e15  # float32 must hold the squared errors


def is_regression(labels: Array, source: str, task: str | None, is_table: bool) -> bool:
    """Return whether `labels` are values. An array's integers are classes, if they repeat."""
    if task or labels.dtype.kind not in "fiu":
        return task == "regression"
    values, counts = np.unique_counts(labels[np.isfinite(labels)])
    if (values % 1).any():
        return len(values) > min(FEW_CLASSES, len(labels) / 2)
    if len(values) <= FEW_CLASSES:
        return False
    are_rare = counts.mean() < MIN_MEAN_CLASS_SIZE
    if are_rare and np.median(counts) == 1:  # a class of one example cannot be learned and tested
        return True
    if is_table or are_rare:
        raise InputError(
            f"{source} has {len(values):,} distinct whole numbers, which may be quantities or "
            "classes. Set `task: regression` or `task: classification`."
        )
    return False


def convert_values(labels: Array, source: str) -> Array:
    if labels.dtype.kind not in "bfiu":
        raise InputError(f"{source} holds text. For `task: regression`, give numbers.")
    values = labels.astype(float)
    if not np.isfinite(values).all():
        raise InputError(f"{source} has missing values. Give every example a target.")
    if not np.ptp(values):
        raise InputError(f"{source} has one value, so there is nothing to predict. Choose another.")
    if np.abs(values).max() > MAX_TARGET or np.ptp(values) < 1 / MAX_TARGET:
        raise InputError(f"{source} has a magnitude outside of 1e-15 to 1e15. Change its unit.")
    return np.asarray(values + 0.0)  # without -0.0, which has another digest


def encode_labels(labels: Array, source: str) -> tuple[Array, Array]:
    """Return each example's class, and the index of each class's first example."""
    values, first_indices, classes = np.unique(labels, return_index=True, return_inverse=True)
    if values.dtype.kind in "fiu" and not np.isfinite(values).all():
        raise InputError(f"{source} has missing values. Give every example a label.")
    if len(values) < 2:
        raise InputError(f"{source} has fewer than two classes. Choose other labels.")
    if len(values) > min(MAX_CLASSES, max(FEW_CLASSES, len(labels) / 2)):
        raise InputError(
            f"{source} has {len(values):,} distinct values in {len(labels):,} examples, so this is "
            "not a classification task. Choose other labels, or set `task: regression` for numbers."
        )
    return classes, first_indices
