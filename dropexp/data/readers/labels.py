"""Labels of any type as classes counted from 0."""

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError

FEW_CLASSES = 20
MAX_CLASSES = 10_000


def encode_labels(labels: Array, source: str) -> tuple[Array, Array]:
    """Return each example's class, and the index of each class's first example."""
    values, first_indices, classes = np.unique(labels, return_index=True, return_inverse=True)
    is_numeric = values.dtype.kind in "fiu"
    if is_numeric and not np.isfinite(values).all():
        raise InputError(f"{source} has missing values. Give every example a label.")
    if len(values) < 2:
        raise InputError(f"{source} has fewer than two classes. Choose other labels.")
    is_fractional = is_numeric and bool((values % 1).any())
    rarely_repeats = len(values) > len(labels) / (5 if is_numeric else 2)
    if (
        (len(values) > FEW_CLASSES and (is_fractional or rarely_repeats))
        or (is_fractional and len(values) > len(labels) / 2)
        or len(values) > MAX_CLASSES
    ):
        raise InputError(
            f"{source} has {len(values):,} distinct values in {len(labels):,} examples, so this is "
            "not a classification task. Choose other labels, or bin the values into classes."
        )
    return classes, first_indices
