"""The choice of a reader for each source, and one spelling for the names that it returns."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from dropexp.core.errors import InputError, suggest_name
from dropexp.core.metric_names import normalize_identifier
from dropexp.data.readers.cells import Column
from dropexp.data.readers.tables import TYPED_SUFFIXES, TableSource, convert_frame, read_columns
from dropexp.logs.base import REPLICATE_NAMES, SEED_NAMES, ImportOptions, LoggedRun
from dropexp.logs.exported import apply_export_marks
from dropexp.logs.files import is_json_lines, read_json_records
from dropexp.logs.paths import parse_path_parts
from dropexp.logs.tables import RunTable
from dropexp.logs.trees import read_logs
from dropexp.logs.values import freeze_value

PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth", ".ckpt", ".joblib")
TABLE_SUFFIXES = frozenset({".csv", ".tsv", *TYPED_SUFFIXES})
SUPPORTED_LOGS = "Lightning, TensorBoard, MLflow, Ray Tune, Hugging Face, CSV or JSON Lines logs"


def apply_options(runs: list[LoggedRun], options: ImportOptions) -> None:
    """Rename and select in the runs of a directory, as a table does with its columns."""
    rename = {normalize_identifier(old): new for old, new in options.rename.items()}
    names = {name for run in runs for each in (run.settings, *run.rows) for name in each}
    known = set(map(normalize_identifier, names))
    requested = [normalize_identifier(name) for name in options.settings or ()]
    available = {*known, *rename.values()}
    unknown = next((name for name in (*rename, *requested) if name not in available), None)
    if unknown:
        raise InputError(f"The logs have no {unknown}. {suggest_name(unknown, known)}")
    new_names = {n: rename.get(normalize_identifier(n), normalize_identifier(n)) for n in names}
    for run in runs:
        run.rows = [{new_names[name]: value for name, value in row.items()} for row in run.rows]
        settings = {}
        for name, value in run.settings.items():
            # A nested seed, such as trainer.seed, is the seed too.
            leaf_name = name.rpartition(".")[2]
            is_seed = leaf_name in SEED_NAMES and leaf_name not in run.settings
            settings[leaf_name if is_seed else new_names[name]] = value
        run.settings = settings
        if options.settings is not None:
            kept = (*requested, *REPLICATE_NAMES)
            run.settings = {name: run.settings[name] for name in run.settings if name in kept}


def read_json_table(path: Path) -> list[Column]:
    try:
        frame = pd.DataFrame(read_json_records(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is unreadable: {error}. Write one object a line.") from None
    if frame.empty:
        raise InputError(f"{path} has no rows. Write one JSON object a line.")
    return convert_frame(frame, str(path), np.arange(1, len(frame) + 1))


def read_table(source: TableSource, options: ImportOptions) -> list[Column]:
    """A file without the suffix of a table is one only if it parses, and has numbers."""
    if isinstance(source, Path) and is_json_lines(source):
        return read_json_table(source)
    expected = [*SEED_NAMES, "epoch", *options.rename, *(options.settings or ())]
    if not isinstance(source, Path) or TABLE_SUFFIXES & set(map(str.lower, source.suffixes)):
        return read_columns(source, expected, min_row_count=1)
    with suppress(InputError):
        columns = read_columns(source, expected, min_row_count=1)
        if any(column.numbers is not None for column in columns):
            return columns
    raise InputError(
        f"{source} has an unsupported format. Give {SUPPORTED_LOGS}, or a table named .csv, .tsv, "
        ".xlsx or .parquet."
    )


def read_source(source: TableSource, options: ImportOptions) -> list[LoggedRun]:
    """Return the runs of one source, with hashable settings. The table reader is tried last."""
    runs: list[LoggedRun] = []
    if isinstance(source, Path):
        if source.suffix.lower() in PICKLE_SUFFIXES:
            raise InputError(f"{source} is a pickle, which could execute code. Save it as CSV.")
        runs = read_logs(source)
        if source.is_dir() and not runs:
            raise InputError(
                f"{source} holds no {SUPPORTED_LOGS}. Give the directory above them, or a table."
            )
    if runs:
        runs = [apply_export_marks(run) for run in runs]
        apply_options(runs, options)
    else:
        table = RunTable(read_table(source, options), options)
        runs = [apply_export_marks(run) for run in table.read_runs()]
    for run in runs:
        run.settings = {name: freeze_value(value) for name, value in run.settings.items()}
    return runs


def read_sources(sources: Sequence[TableSource], options: ImportOptions) -> list[LoggedRun]:
    """What distinguishes the paths is a setting, unless they are tables of distinct runs."""
    groups = [read_source(source, options) for source in sources]
    paths = [source.resolve() for source in sources if isinstance(source, Path)]
    if len(set(paths)) == len(sources) > 1:
        source_counts: Counter[str] = Counter()  # by combination of settings
        for runs in groups:
            source_counts.update({repr(sorted(run.settings.items())) for run in runs})
        has_overlap = any(count > 1 for count in source_counts.values())
        root = os.path.commonpath(paths)
        for path, runs in zip(paths, groups, strict=True):
            relative = path.relative_to(root)
            parts = (relative.with_suffix("") if path.is_file() else relative).parts
            parsed_settings, names = parse_path_parts(parts)
            settings = {
                normalize_identifier(k): freeze_value(v) for k, v in parsed_settings.items()
            }
            is_named = names and options.settings is None and (path.is_dir() or has_overlap)
            for run in runs:
                run.settings = settings | run.settings
                if run.name.startswith("row "):
                    run.name = f"{relative} {run.name}"
                if is_named:
                    path_parts = [*names, run.settings.get("path")]
                    run.settings["path"] = "/".join(filter(None, path_parts))
    return [run for runs in groups for run in runs]
