"""The CSV and JSON Lines files that one run writes."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from dropexp.logs.base import COUNTERS, FileTree, LocatedRun, LoggedRow, LoggedRun, LogReader
from dropexp.logs.paths import complete_run, parse_path_parts
from dropexp.logs.values import flatten_mapping, restore_integer

CSV_SUFFIXES = (".csv", ".tsv", ".log")  # Keras's docs name a CSV file .log
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
RESULT_SUFFIXES = (".csv", ".tsv", *JSON_LINES_SUFFIXES)  # of a log that needs no counter
JSON_LINES_START = re.compile(rb"(\xef\xbb\xbf)?\{.*\}\s*\n\{")  # one object alone is a document
MAX_FIRST_LINE_LENGTH = 65_536
COUNTER_ALIASES = {"Epoch": "epoch", "Step": "step", "global_step": "step", "_step": "step"}
SPLITS = {"train": "train", "training": "train", "test": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)
SPLIT_COLUMNS = ("split", "phase", "mode", "stage")
WRITER_NAMES = (*SPLITS, "tb", "tensorboard", "logs")  # subdirectories for one run's event files
READ_ERRORS = (OSError, ValueError, csv.Error, RecursionError)


class RunFileReader(LogReader):
    """Log files outside the directories of any framework."""

    def read_source(self, path: Path) -> list[LoggedRun]:
        # A single CSV file is read as a table, which can hold several runs.
        if not (path.is_file() and is_json_lines(path)):
            return []
        directory = path.parent.resolve()
        run = read_file_run(directory / path.name)
        if not run or run.exclusion:
            return []
        complete_run(run, directory / path.stem, directory)
        return [run]

    def read_unclaimed(self, tree: FileTree) -> list[LocatedRun]:
        runs = [run for directory in tree for run in read_file_runs(directory, tree[directory])]
        # A run that has both a CSV or JSON Lines log and event files is read once.
        logged = {path.parent for path, run in runs if has_counter(run.rows) and not run.exclusion}
        for directory in list(tree):
            is_writer = directory.parent in logged and directory.name in WRITER_NAMES
            if directory in logged or is_writer:
                del tree[directory]
        # A file name that all runs share, such as history.csv, distinguishes nothing.
        stems = {path.name for path, _ in runs}
        is_shared = len(stems) == 1 and not parse_path_parts(stems)[0]
        return [(path.parent if is_shared else path, run) for path, run in runs]


def is_json_lines(path: Path) -> bool:
    if path.suffix in JSON_LINES_SUFFIXES:
        return True
    with suppress(OSError), path.open("rb") as file:
        return bool(JSON_LINES_START.match(file.read(MAX_FIRST_LINE_LENGTH)))
    return False


def is_log_file(path: Path) -> bool:
    return path.suffix in CSV_SUFFIXES or is_json_lines(path)


def read_file_run(path: Path) -> LoggedRun | None:
    """Return None for a file that is not a run's log, such as a data set."""
    run = LoggedRun(str(path), "JSON Lines" if is_json_lines(path) else "CSV", {}, [])
    with exclude_on_error(run):
        run.rows = read_rows(path)
    path_settings, _ = parse_path_parts(path.with_suffix("").parts)
    seeds = {row["seed"] for row in run.rows if "seed" in row}
    if len(seeds) > 1 or (not path_settings and is_restarted(run.rows)):
        run.exclusion = "a table of several runs; import this file by itself"
    elif seeds:
        run.settings["seed"] = restore_integer(seeds.pop())
        run.rows = [{k: v for k, v in row.items() if k != "seed"} for row in run.rows]
    is_empty_log = path.suffix in RESULT_SUFFIXES and not run.rows and has_no_rows(path)
    # Without a counter, only the settings in its path show that a file belongs to a run.
    is_named_run = path_settings and (run.rows or run.exclusion or is_empty_log)
    return run if has_counter(run.rows) or is_named_run else None


def read_file_runs(directory: Path, paths: list[Path]) -> list[LocatedRun]:
    """Return a run for each log file, or one run for files that hold different metrics."""
    by_path = {path: read_file_run(path) for path in paths if is_log_file(path)}
    runs = [(path.with_suffix(""), run) for path, run in by_path.items() if run]
    if len(runs) < 2 or any(parse_path_parts([path.name])[0] for path, _ in runs):
        return runs
    runs.sort(key=lambda item: not has_counter(item[1].rows))  # final results follow the history
    parts = [run for _, run in runs]
    histories = [run.rows for run in parts if has_counter(run.rows)] or [run.rows for run in parts]
    names = [name for rows in histories for name in set().union(*rows) - {*COUNTERS}]
    if len(names) > len(set(names)) and len({path for path, _ in runs}) > 1:
        return runs
    settings = {name: value for run in parts for name, value in run.settings.items()}
    rows = [row for run in parts for row in run.rows]
    exclusion = max(run.exclusion for run in parts)
    return [(runs[0][0], LoggedRun(str(directory), parts[0].layout, settings, rows, exclusion))]


@contextmanager
def exclude_on_error(run: LoggedRun) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        run.exclusion = f"unreadable: {error.strerror if isinstance(error, OSError) else error}"


def read_rows(path: Path) -> list[LoggedRow]:
    """Return the rows of a log by epoch or step, or of a one-row result; else no rows."""
    is_json = is_json_lines(path)
    records = list(read_json_records(path) if is_json else read_csv_records(path))
    rows = [row for record in records if (row := parse_record(record))]
    if path.stem in SPLITS:
        rows = [add_split(row, path.stem) for row in rows]
    if records and not is_json and is_keras_header(list(records[0])):
        names = {name: f"train_{name}" for name in records[0] if f"val_{name}" in records[0]}
        rows = [{names.get(name, name): value for name, value in row.items()} for row in rows]
    is_log = has_counter(rows) or (len(records) == 1 and path.suffix in RESULT_SUFFIXES)
    return rows if is_log else []


def read_csv_records(path: Path) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        delimiter = max(",;\t", key=file.readline().count)
        file.seek(0)
        lines = csv.reader(file, delimiter=delimiter)
        header = [name.strip() for name in next(lines, [])]
        is_log = not {*COUNTERS, *COUNTER_ALIASES, "training_iteration"}.isdisjoint(header)
        for index, cells in enumerate(filter(None, lines)):
            if index > 1 and not is_log:
                return  # not a log, and data sets or predictions can be large
            if len(cells) >= len(header):  # a shorter line is still being written
                yield dict(zip(header, cells, strict=False))


def read_json_records(path: Path) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, 1):
            try:
                record = json.loads(line) if line.strip() else None
            except json.JSONDecodeError:
                if line.endswith("\n"):
                    raise ValueError(f"line {line_number} of {path.name} is not JSON") from None
                return  # the last line is still being written
            if isinstance(record, dict):
                yield flatten_mapping(record, separator="/")


def parse_record(
    record: dict[str, Any], ignored_column: re.Pattern[str] | None = None
) -> LoggedRow:
    """Return the numbers of a record. Empty cells and text, such as Keras's NA, are absent."""
    row: LoggedRow = {}
    split = ""
    for name, value in record.items():
        is_ignored = not name or (ignored_column and ignored_column.fullmatch(name))
        if is_ignored or value == "" or isinstance(value, bool):
            continue
        try:
            row[COUNTER_ALIASES.get(name, name)] = float(value)
        except ValueError, TypeError, OverflowError:
            if name in SPLIT_COLUMNS and str(value).lower() in SPLITS:
                split = value.lower()
    return add_split(row, split) if split else row


def add_split(row: LoggedRow, split: str) -> LoggedRow:
    return {prefix_metric(name, split): value for name, value in row.items()}


def prefix_metric(name: str, split: str) -> str:
    """Return `val_loss` for `loss` and `validation`. A name that has a split keeps it."""
    if name in (*COUNTERS, "seed") or name.replace("/", "_").partition("_")[0] in SPLITS:
        return name
    return f"{SPLITS[split]}_{name}"


def is_keras_header(header: list[str]) -> bool:
    """CSVLogger starts with `epoch`, and pairs each training metric with a `val_` column."""
    has_train_column = any(name.startswith("train") for name in header)
    return header[0] == "epoch" and {"loss", "val_loss"} <= set(header) and not has_train_column


def has_counter(rows: list[LoggedRow]) -> bool:
    return any("epoch" in row or "step" in row for row in rows)


def is_restarted(rows: list[LoggedRow]) -> bool:
    """Return whether the rows return to their first epoch and step, as a table of runs does."""
    keys = [key for key, _ in groupby((row.get("epoch"), row.get("step"), *row) for row in rows)]
    return len(rows) > 1 and (len(keys) == 1 or keys[0] in keys[1:])


def has_no_rows(path: Path) -> bool:
    """Return whether the file has no line but a header, as after a crash in the first epoch."""
    with suppress(OSError), path.open("rb") as file:
        return len(list(islice(file, 2))) < 2
    return False
