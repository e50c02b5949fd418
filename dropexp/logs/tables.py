"""The runs of one table. Roles come from its layout, the user's options, or its structure."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.metric_names import (
    is_known_metric,
    normalize_columns,
    normalize_identifier,
    split_metric_name,
)
from dropexp.data.readers.cells import Column
from dropexp.data.readers.tables import ColumnIndex
from dropexp.logs.base import (
    COUNTERS,
    REPLICATE_NAMES,
    SEED_NAMES,
    AmbiguityError,
    ImportOptions,
    LoggedRow,
    LoggedRun,
)
from dropexp.logs.cells import fill_divergence, read_counts, read_metric, read_setting
from dropexp.logs.layouts import GENERIC, ColumnRole, find_layout
from dropexp.logs.structure import (
    are_histories,
    build_settings_error,
    count_distinct,
    count_runs_by_value,
    counts_from_zero,
    find_run_keys,
    hash_rows,
    is_constant,
)

RUN_ID_NAMES = ("id", "run", "run_id", "run_name", "name", "number", "trial", "trial_id", "repeat")
INDEX_NAMES = ("", "unnamed_0")  # of the index that pandas writes
FINISHED_STATES = ("finished", "complete", "completed", "done", "terminated", "success", "")
FAILED_STATES = ("crashed", "failed", "fail", "error", "killed", "pruned")
ACTIVE_STATES = ("running", "waiting", "scheduled", "pending")


class RunTable:
    """Assigns a role to each column of a table, and then groups its rows into runs."""

    def __init__(self, columns: Sequence[Column], options: ImportOptions) -> None:
        self.source, self.row_numbers = columns[0].source, columns[0].row_numbers
        self.row_count = len(self.row_numbers)
        self.options = options
        self.layout = find_layout([column.name for column in columns])
        self.roles: dict[Column, ColumnRole | None] = {}
        self.names: dict[Column, str] = {}
        renamed = {
            ColumnIndex(columns).find_column(old, "--rename"): new
            for old, new in options.rename.items()
        }
        for column in columns:
            role, name = self.layout.find_role(column.name)
            if column in renamed:
                role, name = None, renamed[column]
            self.names[column] = normalize_identifier(name)
            self.roles[column] = role or self.find_named_role(column)
        self.declared = [self.find_column(name) for name in options.settings or ()]
        self.roles |= dict.fromkeys(self.declared, ColumnRole.SETTING)
        unused = *self.list_columns(ColumnRole.IGNORED), *self.list_columns(ColumnRole.RUN_ID)
        used = [self.names[c] for c in columns if c not in unused and not c.is_empty]
        if repeated := next((name for name in used if used.count(name) > 1), None):
            raise InputError(
                f"{self.source} has more than one column {repeated}. Use --rename OLD=NEW."
            )

    def find_column(self, name: str) -> Column:
        """Return the column of this name, with or without its layout's prefix."""
        key = normalize_identifier(name)
        matches = (column for column in self.names if self.names[column] == key)
        return next(matches, None) or ColumnIndex(list(self.names)).find_column(name, "--settings")

    def find_named_role(self, column: Column) -> ColumnRole | None:
        """Return the role that docs/logs.md gives to the column's exact name."""
        name, has_numbers = self.names[column], not column.parsed_cells[1].all()
        if name in REPLICATE_NAMES:
            return ColumnRole.SETTING
        if name in COUNTERS:
            return ColumnRole.EPOCH
        if name in INDEX_NAMES and column.numbers is not None:
            return ColumnRole.IGNORED
        if name in RUN_ID_NAMES:
            return ColumnRole.RUN_ID
        if name in ("state", "status"):
            states = {text.lower() for text in column.factors[1]}
            if states <= {*FINISHED_STATES, *FAILED_STATES, *ACTIVE_STATES}:
                return ColumnRole.STATE
        is_deciding = self.options.metric in (name, split_metric_name(name)[1])
        is_metric = (is_known_metric(name) or is_deciding) and has_numbers
        return ColumnRole.METRIC if is_metric else None

    def list_columns(self, role: ColumnRole | None) -> list[Column]:
        return [c for c, each in self.roles.items() if each is role and not c.is_empty]

    def find_counter(self, *names: str) -> Column | None:
        columns = [*self.list_columns(ColumnRole.EPOCH), *self.list_columns(ColumnRole.METRIC)]
        return next((column for column in columns if self.names[column] in names), None)

    def group_rows(self, counters: Sequence[Column]) -> Array:
        """Return each row's run. `counters` are the epoch and step columns that vary."""
        ids, settings = self.list_columns(ColumnRole.RUN_ID), self.list_columns(ColumnRole.SETTING)
        if not (counters and self.layout.has_histories):
            return np.arange(self.row_count, dtype=np.uint64)
        if self.layout is not GENERIC:
            return hash_rows(ids, self.row_count)
        epochs = read_counts(counters[0], self.row_count)
        if counts_from_zero(epochs):  # an id that differs in every row then only numbers them
            ids = [column for column in ids if len(column.factors[1]) < self.row_count]
        candidates = self.list_columns(None) if self.options.settings is None else []
        run_keys = find_run_keys([*settings, *ids], candidates, epochs, self.hash_times(counters))
        has_seed = any(self.names[column] in REPLICATE_NAMES for column in settings)
        if not (ids or has_seed or are_histories(run_keys, epochs)):
            raise AmbiguityError(
                f"{self.source}: rows with equal settings may be the epochs of one run, or several "
                "runs. Add a run column. If each row is a run, rename its last epoch",
                [each for c in counters for each in ("--rename", f"{c.title}=last_{c.title}")],
            )
        return run_keys

    def hash_times(self, counters: Sequence[Column]) -> Array:
        """Return keys that are equal for rows with the same metrics at the same epoch and step."""
        metrics = self.list_columns(ColumnRole.METRIC)
        salts = np.random.default_rng(2**33).integers(2**63, size=len(metrics), dtype=np.uint64)
        filled = (salt * (c.text != "") for salt, c in zip(salts, metrics, strict=True))
        return sum(filled, hash_rows(counters, self.row_count))

    def is_shared_id(self, column: Column, run_keys: Array) -> bool:
        """Return whether an id names a condition. A number may also count repeats within each."""
        if column.numbers is not None:
            seeds = [each for each in self.names if self.names[each] in SEED_NAMES]
            run_keys = hash_rows([column, *seeds], self.row_count)
        is_open = self.layout.find_role(column.name)[0] is None
        return is_open and len(column.factors[1]) < count_distinct(run_keys)

    def infer_role(self, column: Column, run_keys: Array) -> ColumnRole | None:
        """Return None for numbers that may be settings or metrics."""
        is_numeric = column.numbers is not None
        if self.options.settings is not None or not is_constant(column, run_keys):
            return ColumnRole.METRIC if is_numeric else ColumnRole.IGNORED
        recurs = count_runs_by_value(column, run_keys).min() > 1
        return ColumnRole.SETTING if recurs or not is_numeric else None

    def assign_roles(self, run_keys: Array) -> None:
        """Give a role to each column that the layout, its name and the options leave open."""
        if self.options.settings is not None:
            for column in set(self.list_columns(ColumnRole.SETTING)).difference(self.declared):
                if self.names[column] not in REPLICATE_NAMES:
                    self.roles[column] = ColumnRole.IGNORED
        else:
            ids = self.list_columns(ColumnRole.RUN_ID)
            shared = [column for column in ids if self.is_shared_id(column, run_keys)]
            self.roles |= dict.fromkeys(shared, ColumnRole.SETTING)
        self.roles |= {c: self.infer_role(c, run_keys) for c in self.list_columns(None)}
        settings, undecided = self.list_columns(ColumnRole.SETTING), self.list_columns(None)
        run_count = count_distinct(run_keys)
        combination_count = count_distinct(hash_rows(settings, self.row_count))
        are_unique = all(len(column.factors[1]) == run_count for column in undecided)
        if are_unique and combination_count == run_count:
            self.roles |= dict.fromkeys(undecided, ColumnRole.METRIC)
        elif len(undecided) == 1 and combination_count == 1:
            self.roles[undecided[0]] = ColumnRole.SETTING
        elif undecided:
            names = [self.names[column] for column in settings if len(column.factors[1]) > 1]
            raise build_settings_error(undecided, [n for n in names if n not in SEED_NAMES])

    def read_rows(self, epochs: Array) -> list[LoggedRow]:
        """An empty val_loss column still makes `loss` the training loss."""
        metrics = [c for c, role in self.roles.items() if role is ColumnRole.METRIC]
        names = normalize_columns([self.names[column] for column in metrics])
        rows: list[LoggedRow] = [{} if math.isnan(e) else {"epoch": e} for e in epochs.tolist()]
        for column in metrics:
            if self.layout is GENERIC or not column.parsed_cells[1].any():
                values, has_value = read_metric(column)
                name = names[self.names[column]]
                for index in np.flatnonzero(has_value).tolist():
                    rows[index][name] = float(values[index])
        return rows

    def read_runs(self) -> list[LoggedRun]:
        epoch, step = self.find_counter("epoch", "training_iteration"), self.find_counter("step")
        counters = [c for c in (epoch, step) if c and len(set(c.factors[1]) - {""}) > 1]
        run_keys, time_keys = self.group_rows(counters), self.hash_times(counters)
        self.assign_roles(run_keys)
        rows = self.read_rows(read_counts(epoch or step, self.row_count))
        groups = split_attempts(run_keys.tolist(), time_keys.tolist())
        for column in self.list_columns(ColumnRole.START_TIME):
            times = pd.to_datetime(
                pd.Series(column.text.tolist()), errors="coerce", utc=True, format="mixed"
            )
            ranks = times.rank(na_option="top").tolist()
            groups.sort(key=lambda indices: ranks[indices[0]])
        first_rows = [indices[0] for indices in groups]
        settings = {
            self.names[c]: read_setting(c, first_rows)
            for c in self.list_columns(ColumnRole.SETTING)
        }
        states, ids = self.list_columns(ColumnRole.STATE), self.list_columns(ColumnRole.RUN_ID)
        ignored = [c.title for c in self.list_columns(ColumnRole.IGNORED)]
        runs = []
        for index, indices in enumerate(groups):
            state = str(states[0].text[indices[-1]]).lower() if states else ""
            name = f"row {self.row_numbers[indices[0]]}"
            if ids:
                name += f" ({ids[0].text[indices[0]]})"
            values = {key: each[index] for key, each in settings.items()}
            run = LoggedRun(name, self.layout.name, values, [rows[i] for i in indices])
            run.exclusion = "" if state in FINISHED_STATES else state
            run.signs = {key: self.layout.sign for key in run.rows[0] if self.layout.sign}
            run.ignored_columns = ignored
            runs.append(run)
        if self.layout is GENERIC:
            self.check_duplicates(runs, run_keys[first_rows], time_keys[first_rows])
            fill_divergence([run.rows for run in runs])
        return runs

    def check_duplicates(self, runs: Sequence[LoggedRun], run_keys: Array, starts: Array) -> None:
        """Two different starts under one seed mean that a setting is missing."""
        first_rows: dict[object, dict[str, str]] = {}
        for run, run_key, start in zip(runs, run_keys, starts, strict=True):
            has_seed = any(run.settings.get(name, "") != "" for name in SEED_NAMES)
            key = tuple(run.settings.values()) if has_seed else run_key, start
            values = {name: repr(value) for name, value in run.rows[0].items() if name != "seconds"}
            if not run.exclusion and first_rows.setdefault(key, values) != values:
                raise AmbiguityError(
                    f"{self.source}: {run.name} is a duplicate: an earlier row has its seed, epoch "
                    "and settings, and other values. Remove it, or list the columns that separate "
                    "conditions",
                    ["--settings", "A,B"],
                )


def split_attempts(run_keys: Sequence[int], time_keys: Sequence[int]) -> list[list[int]]:
    """Return the row indices of each run. One that logs its first row again has restarted."""
    attempts: list[list[int]] = []
    latest: dict[int, list[int]] = {}
    for index, key in enumerate(run_keys):
        if key not in latest or time_keys[index] == time_keys[latest[key][0]]:
            latest[key] = []
            attempts.append(latest[key])
        latest[key].append(index)
    return attempts
