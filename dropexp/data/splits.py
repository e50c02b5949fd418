"""The training, validation and test split of a run. A group is never divided."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.seeding import create_stream
from dropexp.core.settings import Settings
from dropexp.core.tasks import Task
from dropexp.data.dataset import Dataset
from dropexp.data.encoder import Encoder, fit_transform


@dataclass(frozen=True, eq=False)
class DataSplits:
    """A run's training, validation and test examples, in that order and preprocessed."""

    x: Array  # (n, features) float32
    y: Array  # (n,)
    rows: Array  # (n,) indices in the data set
    groups: Array  # (n,)
    is_training_copy: Array  # (n,) whether a training example has the same features
    train_size: int
    val_size: int
    encoder: Encoder
    cache: dict[str, Any] = field(default_factory=dict)  # for runs that share these splits

    @property
    def task(self) -> Task[Any]:
        return self.encoder.task

    @property
    def class_count(self) -> int:
        """The number of classes, or 1 for regression."""
        return self.task.output_count

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example before it was flattened."""
        return self.encoder.shape if len(self.encoder.shape) > 1 else self.x.shape[1:]

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The rows of each non-empty split."""
        val_end = self.train_size + self.val_size
        slices = {"train": slice(0, self.train_size), "val": slice(self.train_size, val_end)}
        return slices | ({"test": slice(val_end, len(self.y))} if len(self.y) > val_end else {})


def draw_stratified_order(labels: Array, rng: np.random.Generator) -> Array:
    """Return a permutation in which every contiguous range has about the overall class fractions.

    Each class is spaced evenly from 0 to 1. One example of each class is moved to the front, so
    that the training set includes even the rarest class.
    """
    shuffled = rng.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    classes, counts = labels[by_class], np.bincount(labels)
    rank = np.arange(len(labels)) - (np.cumsum(counts) - counts)[classes]
    position = (rank + rng.random(len(counts))[classes]) / counts[classes]
    position[rank == 0] -= 1
    return by_class[np.argsort(position, kind="stable")]


def is_sorted_by_class(labels: Array) -> bool:
    """Return whether neighbours differ less than half as often as they would after a shuffle."""
    fractions = np.bincount(labels) / len(labels)
    return bool(np.count_nonzero(np.diff(labels)) < len(labels) * (1 - fractions @ fractions) / 2)


def order_rows(dataset: Dataset, rows: Array, seed: int | None, stream_name: str) -> Array:
    """Return `rows` with each group contiguous and the groups stratified.

    Without a `seed`, the groups keep their order, unless that is sorted by class.
    """
    _, group_indices = np.unique(dataset.groups[rows], return_inverse=True)
    labels = dataset.task.compute_strata(dataset.y[rows])
    # A group is stratified by its rarest class, so that rare classes reach every split.
    by_rarity = np.lexsort((np.bincount(labels)[labels], group_indices))
    strata = labels[by_rarity][np.flatnonzero(np.diff(group_indices[by_rarity], prepend=-1))]
    if seed is None and not is_sorted_by_class(strata):
        group_order = np.arange(len(strata))
    else:
        group_order = draw_stratified_order(strata, create_stream(seed or 0, stream_name))
    return rows[np.argsort(np.argsort(group_order)[group_indices], kind="stable")]


def split_tail(dataset: Dataset, rows: Array, size: int, reserved: int) -> tuple[Array, Array]:
    """Split off the last whole groups with `size` rows or more, but leave `reserved` groups."""
    if not size:
        return rows, rows[:0]
    starts = np.flatnonzero(np.diff(dataset.groups[rows], prepend=-1))
    index = max(reserved, int(np.searchsorted(starts, len(rows) - size, side="right")) - 1)
    return rows[: starts[index]], rows[starts[index] :]


def draw_split(dataset: Dataset, settings: Settings, seed: int) -> tuple[Array, Array, Array]:
    """Return the rows for training, validation and test.

    Training takes the front of one order and validation its end. A larger training set therefore
    contains the smaller ones, and all have the same validation set.
    """
    split_seed = seed if settings.split == "per_seed" else None
    boundaries = np.cumsum([dataset.pool_size, dataset.val_count])
    pool, val, test = np.split(np.arange(len(dataset.y)), boundaries)
    if dataset.val_count:
        val = order_rows(dataset, val, split_seed, "validation split")[: settings.val_size]
    if dataset.test_count and settings.test_size:
        test = order_rows(dataset, test, split_seed, "test split")
    test = test[: settings.test_size]

    pool_val_size = 0 if dataset.val_count else settings.val_size
    pool_test_size = 0 if dataset.test_count else settings.test_size
    if pool_test_size and settings.test_split == "fixed":
        ordered = order_rows(dataset, pool, 0, "fixed test split")
        pool, test = split_tail(dataset, ordered, pool_test_size, 1 + bool(pool_val_size))
        pool, pool_test_size = np.sort(pool), 0
    pool = order_rows(dataset, pool, split_seed, "split")
    if pool_val_size:
        pool, val = split_tail(dataset, pool, pool_val_size, 1 + bool(pool_test_size))
    if pool_test_size:
        pool, test = split_tail(dataset, pool, pool_test_size, 1)
    return np.sort(pool[: settings.train_size]), np.sort(val), np.sort(test)


def get_split_key(settings: Settings, seed: int) -> tuple[object, ...]:
    """Return a value that is equal for runs on one data set that have the same splits."""
    names = "train_size", "val_size", "test_size", "test_split", "preprocess"
    return *(settings[name] for name in names), seed if settings.split == "per_seed" else None


def prepare_splits(
    dataset: Dataset, settings: Settings, seed: int, has_test: bool = True
) -> DataSplits:
    train, val, test = draw_split(dataset, settings, seed)
    rows = np.concatenate([train, val, test] if has_test else [train, val])
    encoder, x = fit_transform(dataset, rows, len(train), settings.preprocess)
    x.flags.writeable = False  # runs share it
    duplicates = dataset.first_duplicate_indices
    return DataSplits(
        x=x,
        y=dataset.y[rows],
        rows=rows,
        groups=dataset.groups[rows],
        is_training_copy=np.isin(duplicates[rows], duplicates[train]),
        train_size=len(train),
        val_size=len(val),
        encoder=encoder,
    )
