"""Finding equal examples, and telling copies from rows that are equal by chance."""

import hashlib

import numpy as np

from dropexp.core.arrays import Array


def find_first_duplicates(x: Array) -> Array:
    """Return, for each example, the index of the first one with the same features."""
    first_indices: dict[bytes, int] = {}
    hashes = (hashlib.sha256(row.tobytes()).digest() for row in x)
    return np.array([first_indices.setdefault(key, i) for i, key in enumerate(hashes)], np.int32)


def group_copies(x: Array, first_indices: Array) -> Array:
    """Return a group id for each example. The copies of an example have the same id.

    Equal images are always copies. In a table, equal rows are copies if they are far more common
    than independent columns with the same value frequencies would make them.
    """
    row_count, own_indices = len(x), np.arange(len(x))
    counts = np.bincount(first_indices, minlength=row_count)[first_indices]
    if counts.max() == 1 or x.ndim > 2:
        return first_indices
    row_probabilities, pair_probability = np.ones(row_count), 1.0
    for column in x.T:
        _, codes, value_counts = np.unique(column, return_inverse=True, return_counts=True)
        frequencies = value_counts / row_count
        row_probabilities *= frequencies[codes]
        pair_probability *= frequencies @ frequencies
        if row_probabilities.max() * row_count**2 < 1e-3:
            break  # further columns cannot change the result
    if (counts - 1).sum() < 2 * row_count * (row_count - 1) * pair_probability:
        return own_indices
    # Correlated columns also repeat rows, but as a few patterns that each fill much of the table.
    is_copy = (row_count * row_probabilities < 1) & (counts <= max(10, row_count / 20))
    return np.where(is_copy, first_indices, own_indices)
