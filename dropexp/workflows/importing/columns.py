"""The role of each column in a table of runs: seed, epoch, metric or setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.metrics import (
    METRICS,
    Unit,
    is_metric_name,
    normalize_columns,
    normalize_identifier,
    parse_column,
    split_metric_name,
)
from dropexp.data.readers.cells import Column
from dropexp.data.readers.tables import ColumnIndex, TableSource, read_columns

SEED_NAMES, EPOCH_NAMES = ("seed", "random_seed"), ("epoch", "step")


@dataclass(frozen=True)
class RunTable:
    seeds: Array
    epochs: Array
    settings: dict[str, Column]
    metrics: dict[str, Array]  # NaN where a row lacks the metric
    ignored: list[str]
    first_column: Column  # locates rows in messages


def read_run_table(
    table: TableSource, settings: Sequence[str] | None, rename: Mapping[str, str]
) -> RunTable:
    columns = read_columns(table, [*SEED_NAMES, *rename])
    source, index = columns[0].source, ColumnIndex(columns)
    for old, new in rename.items():
        index.find_column(old, "--rename").name = new
    columns = [column for column in columns if column.name and not column.is_empty]
    names = [normalize_identifier(column.name) for column in columns]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{source} has more than one column {repeated}. Use --rename OLD=NEW.")
    by_name = dict(zip(names, columns, strict=True))
    seed, epoch = (
        next((by_name[n] for n in each if n in by_name), None) for each in (SEED_NAMES, EPOCH_NAMES)
    )
    if not seed:
        raise InputError(
            f"{source} has no column seed. Name the one that identifies repeats with --rename "
            f"OLD=seed."
        )
    seeds = read_counts(seed, must_be_integer=True).astype(np.int64)
    epochs = read_counts(epoch, must_be_integer=False) if epoch else np.zeros(len(seeds))
    others = {n: c for n, c in by_name.items() if n not in (*SEED_NAMES, *EPOCH_NAMES)}
    if settings is None:
        chosen = infer_settings(
            [c for n, c in others.items() if not is_metric_column(n)], seeds, epochs
        )
    else:
        index = ColumnIndex(columns)
        chosen = {index.find_column(name, "--settings") for name in settings}
    numeric = {
        name: column
        for name, column in others.items()
        if column not in chosen and (is_metric_column(name) or column.numbers is not None)
    }
    if not numeric.keys() - {"seconds"}:
        raise InputError(
            f"{source} has no metric column, such as val_acc. Use --rename OLD=val_acc."
        )
    normalized = normalize_columns(numeric)
    return RunTable(
        seeds,
        epochs,
        {name: column for name, column in others.items() if column in chosen},
        {
            normalized[name]: read_metric(column, normalized[name])
            for name, column in numeric.items()
        },
        [name for name, column in others.items() if column not in chosen and name not in numeric],
        seed,
    )


def is_metric_column(name: str) -> bool:
    return is_metric_name(name) or split_metric_name(name)[1] in METRICS


def read_counts(column: Column, must_be_integer: bool) -> Array:
    numbers = column.require_numbers("")
    is_valid = (numbers >= 0) & (numbers < 2**53) & ((numbers % 1 == 0) | (not must_be_integer))
    if not is_valid.all():
        noun = "an integer" if must_be_integer else "a number"
        raise InputError(f"{column.locate_cell(is_valid.argmin())} needs {noun}, 0 or more.")
    return numbers


def read_metric(column: Column, name: str) -> Array:
    """Return the values, with percentages as fractions."""
    numbers, is_text = column.parsed
    if is_text.any():
        column.require_numbers("")
    if (
        column.cells.dtype.kind == "T"
        and (is_percent := np.strings.endswith(column.cells, "%")).any()
    ):
        numbers = np.where(is_percent, numbers / 100, numbers)
    if parse_column(name).metric.unit is Unit.FRACTION and (np.abs(numbers) > 1).any():
        if (is_too_large := np.abs(numbers) > 100).any():
            raise InputError(
                f"{column.locate_cell(is_too_large.argmax())} is above 100%. Correct it."
            )
        return numbers / 100
    return numbers


def count_distinct_rows(*arrays: Array) -> int:
    return len(set(zip(*(array.tolist() for array in arrays), strict=True)))


def is_schedule(column: Column, seeds: Array, epochs: Array) -> bool:
    """Return whether the column depends only on the epoch, as a decaying learning rate does."""
    if column.numbers is None:
        return False
    rows = ~np.isnan(column.numbers)
    epoch_count = count_distinct_rows(epochs[rows])
    is_function = count_distinct_rows(epochs[rows], column.numbers[rows]) == epoch_count
    return is_function and count_distinct_rows(epochs[rows], seeds[rows]) >= 2 * epoch_count > 2


def infer_settings(candidates: Sequence[Column], seeds: Array, epochs: Array) -> set[Column]:
    """A setting's values recur across seeds, and either separate runs or are constant in each."""
    chosen, keys = set(), [seeds]
    for column in sorted(candidates, key=lambda column: len(column.factors[1])):
        codes, values = column.factors
        recurs = (
            count_distinct_rows(codes, seeds) >= 1.5 * len(values)
            or count_distinct_rows(seeds) == 1
        )
        separates_runs = count_distinct_rows(*keys, epochs, codes) > count_distinct_rows(
            *keys, epochs
        )
        is_constant = count_distinct_rows(*keys, codes) == count_distinct_rows(*keys)
        if recurs and (is_constant or (separates_runs and not is_schedule(column, seeds, epochs))):
            chosen.add(column)
            keys.append(codes)
    return chosen
