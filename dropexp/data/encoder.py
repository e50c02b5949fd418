"""Preprocessing. Everything that is fitted comes from a run's training rows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from dropexp.core.arrays import Array, map_slices
from dropexp.core.tasks import TASKS, Task
from dropexp.data.dataset import MAX_CATEGORIES, ColumnInfo, Dataset, Metadata
from dropexp.data.scaling import fit_quantiles, fit_statistics, make_chunks

# In a column with more than FEW_CATEGORIES, those under MIN_CATEGORY_COUNT rows are pooled.
FEW_CATEGORIES, MIN_CATEGORY_COUNT = 20, 5
CLIP_LIMIT = 3
# The fields of an Encoder that a saved model holds as JSON
LAYOUT_FIELDS = ("columns", "other_columns", "image_size", "max_value", "is_robust", "indicated")


@dataclass(frozen=True, eq=False)
class Encoder:
    """Maps raw examples to network inputs: z = (one-hot encoded and imputed − mean) / scale.

    `robust` then clips smoothly, to z / sqrt(1 + (z/3)²) (Holzmüller et al. 2024), and appends an
    indicator for each feature that was missing in a training row.
    """

    shape: tuple[int, ...]  # of a raw example
    task: Task[Any]
    columns: list[ColumnInfo]  # of a table, with the categories that have a feature
    other_columns: list[str]  # the label, and then those that are not features
    image_size: list[int] | None
    max_value: float  # of a sample of the raw training examples
    fill: Array  # (features,) replaces missing values
    mean: Array  # (features,) float64 if a column needs that precision
    scale: Array  # (features,)
    is_robust: bool = False
    indicated: Sequence[int] = ()  # the features with a missing-value indicator

    def get_feature_names(self) -> list[str]:
        """Return a name for each input of a table, such as "color=red"; [] for other data."""
        names = []
        for column in self.columns:
            name = " ".join(filter(None, [column["name"], column.get("date_part")]))
            categories = column["categories"]
            names += [name] if categories is None else [f"{name}={each}" for each in categories]
        return names + [f"{names[index]} is missing" for index in self.indicated if names]

    def normalize_inputs(self, x: Array) -> Array:
        """Return the one-hot encoded `x` as float32 inputs. `x` is overwritten."""

        def normalize_chunk(chunk: slice) -> None:
            np.copyto(x[chunk], self.fill, where=np.isnan(x[chunk]))
            x[chunk] -= self.mean
            x[chunk] /= self.scale
            if self.is_robust:
                z = x[chunk].clip(-1e9, 1e9)  # so that its square is finite
                x[chunk] = z / np.sqrt(1 + np.square(z / CLIP_LIMIT))

        is_missing = np.isnan(x[:, list(self.indicated)])
        map_slices(normalize_chunk, make_chunks(x))
        if self.indicated:
            return np.hstack([x, is_missing], dtype=np.float32)
        return x.astype(np.float32, copy=False)

    def transform(self, raw: Array) -> Array:
        """Return the inputs for `raw`, whose category codes index `columns` or are -1."""
        flat = raw.reshape(len(raw), -1)
        return self.normalize_inputs(expand_categories(flat, self.columns, self.mean.dtype))

    def to_arrays(self) -> dict[str, Array]:
        """Return the entries of a saved model's file. The task adds its own."""
        layout = {"task": self.task.name, "shape": self.shape}
        layout |= {name: getattr(self, name) for name in LAYOUT_FIELDS}
        return {
            "input_mean": self.mean,
            "input_scale": self.scale,
            "input_fill": self.fill,
            "feature_names": np.array(self.get_feature_names(), str),
            "input_layout": np.array(json.dumps(layout)),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Return the encoder of a saved model, with its task."""
        layout = json.loads(arrays["input_layout"].item())
        return cls(
            shape=tuple(layout["shape"]),
            task=TASKS[layout["task"]].from_arrays(arrays),
            fill=arrays["input_fill"],
            mean=arrays["input_mean"],
            scale=arrays["input_scale"],
            **{name: layout[name] for name in LAYOUT_FIELDS},
        )


def compute_max_value(x: Array) -> float:
    """Return the largest magnitude in the first 100 examples, which shows the scale of pixels."""
    return float(np.abs(np.nan_to_num(x[:100].astype(float))).max())


def count_features_by_column(columns: list[ColumnInfo]) -> list[int]:
    return [1 if each["categories"] is None else len(each["categories"]) for each in columns]


def expand_categories(raw: Array, columns: list[ColumnInfo], dtype: np.dtype) -> Array:
    """Return `raw` with one-hot features for category codes. Code -1 gets all zeros."""
    if all(column["categories"] is None for column in columns):
        return raw.astype(dtype)
    widths = count_features_by_column(columns)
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


def reduce_categories(x: Array, columns: list[ColumnInfo], train_size: int) -> None:
    """Keep the categories that `select_categories` returns, and recode the others as -1.

    `x` and `columns` are changed in place.
    """
    for index, column in enumerate(columns):
        categories = column["categories"]
        if categories is not None:
            codes = x[:, index].astype(int)
            kept = select_categories(codes[:train_size])
            x[:, index] = np.where(np.isin(codes, kept), np.searchsorted(kept, codes), -1)
            column["categories"] = [categories[code] for code in kept]
            is_unseen = x[:, index] < 0
            held_out_fraction = is_unseen[train_size:].sum() / max(1, len(x) - train_size)
            column["unseen_fraction"] = float(max(is_unseen.mean(), held_out_fraction))


def list_other_columns(metadata: Metadata) -> list[str]:
    """Return the label column of a table, and then the other columns that are not features."""
    features = {column["name"] for column in metadata.get("columns", ())}
    label_first = sorted(metadata.get("roles", ()), key=lambda pair: pair[1] != "Labels")
    return [name for name, _ in label_first if name not in features]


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
    if columns:
        lows = np.fmin.reduce(x[:train_size]).tolist()
        highs = np.fmax.reduce(x[:train_size]).tolist()
        for column, low, high in zip(columns, lows, highs, strict=True):
            column["bounds"] = low, high
    is_indicator = np.isin(np.arange(x.shape[1]), metadata.get("indicators", ()))
    if categorical_indices := list(dataset.get_categories()):
        reduce_categories(x, columns, train_size)
        x = expand_categories(x, columns, x.dtype)
        is_indicator[categorical_indices] = True
        is_indicator = is_indicator.repeat(count_features_by_column(columns))

    train, is_robust = x[:train_size], preprocess == "robust"
    if is_robust:
        indicated = np.flatnonzero(np.isnan(train).any(axis=0)).tolist()
        fill, mean, scale = fit_quantiles(train)
    else:
        indicated = []
        channel_count = shape[-1] if len(shape) == 3 else x.shape[1]
        fill, mean, scale = fit_statistics(train, channel_count, preprocess)
    if preprocess in ("robust", "standardize"):  # a rare indicator would become a huge input
        mean[is_indicator], scale[is_indicator] = 0, 1

    task = dataset.task.fit_targets(dataset.y, rows[:train_size], metadata.get("class_names", ()))
    encoder = Encoder(
        shape=shape,
        task=task,
        columns=columns,
        other_columns=list_other_columns(metadata),
        image_size=metadata.get("image_size"),
        max_value=max_value,
        fill=fill,
        mean=mean,
        scale=scale,
        is_robust=is_robust,
        indicated=indicated,
    )
    return encoder, encoder.normalize_inputs(x)
