"""Preprocessing. Everything that is fitted comes from a run's training rows."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from dropexp.core.arrays import BLOCK_SIZE, Array, make_slices, map_slices
from dropexp.core.tasks import TASKS, Classification, Task
from dropexp.data.dataset import MAX_CATEGORIES, ColumnInfo, Dataset, has_large_offset

# In a column with more than FEW_CATEGORIES, those under MIN_CATEGORY_COUNT rows are pooled.
FEW_CATEGORIES, MIN_CATEGORY_COUNT = 20, 5


@dataclass(frozen=True, eq=False)
class Encoder:
    """Maps raw examples to network inputs: (one-hot encoded and imputed − mean) / scale."""

    shape: tuple[int, ...]  # of a raw example
    task: Task[Any]
    columns: list[ColumnInfo]  # of a table, with the categories that have a feature
    other_columns: list[str]  # the label, and then those that are not features
    image_size: list[int] | None
    max_value: float  # of a sample of the raw training examples
    fill: Array  # (features,) replaces missing values
    mean: Array  # (features,) float64 if a column needs that precision
    scale: Array  # (features,)

    def get_feature_names(self) -> list[str]:
        names = []
        for column in self.columns:
            name, categories = column["name"], column["categories"]
            names += [name] if categories is None else [f"{name}={each}" for each in categories]
        return names

    def normalize_inputs(self, x: Array) -> Array:
        """Return the one-hot encoded `x` as float32 inputs. `x` is overwritten."""

        def normalize_chunk(chunk: slice) -> None:
            np.copyto(x[chunk], self.fill, where=np.isnan(x[chunk]))
            x[chunk] -= self.mean
            x[chunk] /= self.scale

        map_slices(normalize_chunk, make_chunks(x))
        return x.astype(np.float32, copy=False)

    def transform(self, raw: Array) -> Array:
        """Return the inputs for `raw`, whose category codes index `columns` or are -1."""
        flat = raw.reshape(len(raw), -1)
        return self.normalize_inputs(expand_categories(flat, self.columns, self.mean.dtype))

    def to_arrays(self) -> dict[str, Array]:
        layout = {
            "task": self.task.name,
            "shape": self.shape,
            "columns": self.columns,
            "other_columns": self.other_columns,
            "image_size": self.image_size,
            "max_value": self.max_value,
        }
        return {
            "input_mean": self.mean,
            "input_scale": self.scale,
            "input_fill": self.fill,
            "feature_names": np.array(self.get_feature_names(), str),
            "input_layout": np.array(json.dumps(layout)),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        layout = json.loads(arrays["input_layout"].item())
        return cls(
            tuple(layout["shape"]),
            TASKS[layout.get("task", Classification.name)].from_arrays(arrays),
            layout["columns"],
            layout["other_columns"],
            layout["image_size"],
            layout["max_value"],
            *(arrays[f"input_{name}"] for name in ("fill", "mean", "scale")),
        )


def make_chunks(x: Array) -> list[slice]:
    """Return row slices that keep temporary arrays much smaller than `x`."""
    return make_slices(len(x), max(1, 16 * BLOCK_SIZE // x.shape[1]))


def compute_max_value(x: Array) -> float:
    """Return the largest magnitude in the first 100 examples, which shows the scale of pixels."""
    return float(np.abs(np.nan_to_num(x[:100].astype(float))).max())


def get_widths(columns: list[ColumnInfo]) -> list[int]:
    return [1 if each["categories"] is None else len(each["categories"]) for each in columns]


def expand_categories(raw: Array, columns: list[ColumnInfo], dtype: np.dtype) -> Array:
    """Return `raw` with one-hot features for category codes. Code -1 gets all zeros."""
    if all(column["categories"] is None for column in columns):
        return raw.astype(dtype)
    widths = get_widths(columns)
    x, start = np.zeros((len(raw), sum(widths)), dtype), 0
    for values, column, width in zip(raw.T, columns, widths, strict=True):
        if column["categories"] is None:
            x[:, start] = values
        else:
            rows = np.flatnonzero(values >= 0)
            x[rows, start + values[rows].astype(int)] = 1
        start += width
    return x


def select_categories(training_codes: Array) -> Array:
    """Return the codes of the categories that get a feature of their own."""
    counts = np.bincount(training_codes)
    min_count = 1 if np.count_nonzero(counts) <= FEW_CATEGORIES else MIN_CATEGORY_COUNT
    most_common = np.argsort(-counts, stable=True)[:MAX_CATEGORIES]
    return np.sort(most_common[counts[most_common] >= min(min_count, int(counts.max()))])


def fit_transform(
    dataset: Dataset, rows: Array, train_size: int, preprocess: str
) -> tuple[Encoder, Array]:
    """Return an encoder fitted on the first `train_size` of `rows`, and the inputs of all."""
    shape, metadata = dataset.x.shape[1:], dataset.metadata
    source = dataset.x.reshape(len(dataset.x), -1)
    x = np.empty((len(rows), prod(shape)), np.result_type(source.dtype, np.float32))
    map_slices(lambda chunk: np.copyto(x[chunk], source[rows[chunk]]), make_chunks(x))
    max_value = compute_max_value(x[:train_size])

    columns = [column.copy() for column in metadata.get("columns", ())]
    is_indicator = np.isin(np.arange(x.shape[1]), metadata.get("indicators", ()))
    if all_categories := dataset.get_categories():
        for index, categories in all_categories.items():
            codes = x[:, index].astype(int)
            kept = select_categories(codes[:train_size])
            x[:, index] = np.where(np.isin(codes, kept), np.searchsorted(kept, codes), -1)
            columns[index]["categories"] = [categories[code] for code in kept]
            is_indicator[index] = True
        x = expand_categories(x, columns, x.dtype)
        is_indicator = is_indicator.repeat(get_widths(columns))

    channel_count = shape[-1] if len(shape) == 3 else x.shape[1]
    fill, mean, scale = fit_statistics(x[:train_size], channel_count, preprocess)
    if preprocess == "standardize":  # a rare indicator would otherwise become a huge input
        mean[is_indicator], scale[is_indicator] = 0, 1
    roles, features = metadata.get("roles", ()), {column["name"] for column in columns}
    other_columns = [
        n for n, _ in sorted(roles, key=lambda r: r[1] != "Labels") if n not in features
    ]
    task = dataset.task.fit(dataset.y, rows[:train_size], metadata.get("class_names", ()))
    layout = columns, other_columns, metadata.get("image_size"), max_value
    encoder = Encoder(shape, task, *layout, fill, mean, scale)
    return encoder, encoder.normalize_inputs(x)


def fit_statistics(x: Array, channel_count: int, preprocess: str) -> tuple[Array, Array, Array]:
    """Return the fill value, offset and divisor of each feature. Imputes `x` in place."""
    chunks = [x[chunk] for chunk in make_chunks(x)]

    def compute_means() -> Array:
        return np.asarray(sum(chunk.sum(axis=0, dtype=np.float64) for chunk in chunks) / len(x))

    def average_channels(values: Array) -> Array:
        return np.tile(values.reshape(-1, channel_count).mean(axis=0), len(values) // channel_count)

    fill = means = compute_means()
    if np.isnan(means).any():
        present_counts = sum((~np.isnan(chunk)).sum(axis=0) for chunk in chunks)
        totals = sum(np.nansum(chunk, axis=0, dtype=np.float64) for chunk in chunks)
        fill = totals / np.maximum(present_counts, 1)
        np.copyto(x, fill, where=np.isnan(x))
        means = compute_means()
    fill, ones = fill.astype(x.dtype), np.ones(x.shape[1], x.dtype)
    if preprocess == "center":
        return fill, means.astype(x.dtype), ones
    if preprocess == "none":
        needs_offset = x.dtype == np.float64 and has_large_offset(x)
        return fill, np.where(needs_offset, x.min(axis=0), 0).astype(x.dtype), ones
    mean = average_channels(means).astype(x.dtype)
    deviations = (chunk - mean for chunk in chunks)
    squares = np.sum([np.einsum("nf,nf->f", d, d, dtype=np.float64) for d in deviations], axis=0)
    sd = np.sqrt(average_channels(squares / len(x))).astype(x.dtype)
    return fill, mean, np.where(is_rounding_noise(sd, mean), ones, sd)


def is_rounding_noise(spread: Array, mean: Array) -> Array:
    """Return whether values differ only as 0.3 and 0.1 + 0.2 do. Timestamps differ by more."""
    limit = np.minimum(np.finfo(np.float32).eps * np.abs(mean), 1e-3 + 1e-15 * np.abs(mean))
    return np.asarray(spread <= limit)
