"""One run's directory. A run is finished once run.json says so and its files match it."""

import io
import os
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.files import write_atomically
from dropexp.core.records import EpochMetrics, RunResult, RunStatus
from dropexp.store.migrations import migrate_held_out, migrate_weights
from dropexp.store.schemas import (
    MISSING_FILE_ERRORS,
    DamagedFileError,
    RunRecord,
    read_record,
    serialize_record,
)
from dropexp.store.tables import format_history, merge_columns, parse_history

RECORD_FILE, HISTORY_FILE, HELD_OUT_FILE = "run.json", "metrics.csv", "held_out.npy"
CHECKPOINT_FILE, PROBES_FILE, OUTPUT_FILE = "checkpoint.npz", "probes.npz", "output.log"
REPLACEMENT_SUFFIX = ".new"


@dataclass(frozen=True)
class Run:
    directory: Path
    seed: int
    status: RunStatus
    final: dict[str, float] = field(default_factory=dict)
    columns: Sequence[str] = ()  # of its metrics.csv
    lines: Sequence[str] = ()
    provenance: str = ""  # software, commit and date, in one line
    streams: tuple[int | None, str] = (None, "")  # their checksum, and NumPy's version
    is_trial: bool = False  # evaluated only at its rungs and its end, and not on the test set
    metric_versions: dict[str, int] = field(default_factory=dict)
    percent_columns: tuple[str, ...] = ()

    @property
    def is_finished(self) -> bool:
        return self.status.is_finished

    @property
    def has_result(self) -> bool:
        return self.is_finished or self.status is RunStatus.OUTDATED

    def read_record(self) -> RunRecord:
        return read_record(self.directory / RECORD_FILE)

    def list_files(self) -> list[str]:
        """Return the names of a finished run's files, with run.json last."""
        names = (name for name in self.read_record().checksums if Path(name).name == name)
        return [*names, OUTPUT_FILE, RECORD_FILE]

    def get_history(self) -> dict[str, Array]:
        """Return the values of each column, for every evaluated epoch."""
        values = np.array(parse_history(self.lines)).reshape(len(self.lines), len(self.columns))
        return dict(zip(self.columns, values.T, strict=True))

    def get_rows(self, indices: slice = slice(None)) -> list[EpochMetrics]:
        """Return the values of each evaluated epoch, without those that it lacks."""
        rows = (zip(self.columns, line.split(","), strict=True) for line in self.lines[indices])
        return [{name: float(cell) for name, cell in row if cell} for row in rows]

    def mark_outdated(self) -> Run:
        return Run(self.directory, self.seed, RunStatus.OUTDATED, is_trial=self.is_trial)

    def read_held_out(self) -> Array:
        return migrate_held_out(np.load(self.directory / HELD_OUT_FILE))

    def get_artifact_path(self, name: str) -> Path:
        return self.directory / f"{name}.npz"

    def read_artifact(self, name: str) -> dict[str, Array] | None:
        """Return None if the run did not keep the artifact, or if its file is damaged."""
        path = self.get_artifact_path(name)
        if self.status is not RunStatus.DONE or not path.is_file():
            return None
        content = path.read_bytes()
        if zlib.crc32(content) != self.read_record().checksums.get(path.name):
            return None
        return dict(np.load(io.BytesIO(content)))

    def read_model(self) -> dict[str, Array] | None:
        return migrate_weights(self.read_artifact("weights"))


def format_provenance(record: RunRecord) -> str:
    parts = [f"{name} {version}" for name, version in record.software.items()]
    if git := record.git:
        parts.append(f"git commit {git['commit'][:12]}{' with changes' if git['dirty'] else ''}")
    return f"{', '.join(parts)}, on {record.finished[:10]}"


def read_run(directory: Path, seed: int) -> Run:
    try:
        return read_verified_run(directory, seed)
    except (DamagedFileError, ValueError, *MISSING_FILE_ERRORS):
        return Run(directory, seed, RunStatus.DAMAGED if directory.exists() else RunStatus.MISSING)


def read_verified_run(directory: Path, seed: int) -> Run:
    record = read_record(directory / RECORD_FILE)
    if (record.condition, record.seed) != (directory.parent.name, seed):
        raise DamagedFileError(directory)  # copied from another condition or seed
    text = (directory / HISTORY_FILE).read_text("utf-8")  # git may have changed the line endings
    header, *lines = text.split("\n")
    columns, lines = header.split(",") if header else [], lines[:-1]  # the last may be partial
    run = Run(directory, seed, record.status, {}, columns, lines, is_trial=record.is_trial)
    if not record.status.is_finished:
        run.get_history()  # it has no checksum yet, so verify that it parses
        return run
    files = {HISTORY_FILE: text.encode(), HELD_OUT_FILE: (directory / HELD_OUT_FILE).read_bytes()}
    if PROBES_FILE in record.checksums:  # weights are too large to verify on every read
        files[PROBES_FILE] = (directory / PROBES_FILE).read_bytes()
    if any(zlib.crc32(content) != record.checksums.get(name) for name, content in files.items()):
        raise DamagedFileError(directory)
    streams = record.stream_checksum, record.software.get("NumPy", "")
    return replace(
        run,
        final=record.final,
        provenance=format_provenance(record),
        streams=streams,
        metric_versions=record.metric_versions,
        percent_columns=record.percent_columns,
    )


def list_seeds(condition_directory: Path) -> list[int]:
    names = (path.name.removeprefix("seed-") for path in condition_directory.glob("seed-*"))
    return sorted(int(name) for name in names if name.isdecimal())


def find_artifact(runs: Sequence[Run], name: str) -> tuple[int, dict[str, Array]]:
    """Return the seed and arrays of a condition's first run that has the artifact."""
    directory = runs[0].directory.parent
    others = (read_run(directory / f"seed-{seed}", seed) for seed in list_seeds(directory))
    for run in chain(runs, others):
        if arrays := run.read_artifact(name):
            return run.seed, arrays
    return runs[0].seed, {}


class RunWriter:
    """Writes one run. A finished run is kept until its replacement, beside it, is complete."""

    def __init__(self, run: Run, record: RunRecord) -> None:
        self.final_directory, self.record = run.directory, record
        self.directory = run.directory.with_suffix(REPLACEMENT_SUFFIX if run.has_result else "")
        self.history: list[EpochMetrics] = []
        self.columns: list[str] | None = None
        self.has_output = False

    def read_checkpoint(self) -> bytes | None:
        path = self.directory / CHECKPOINT_FILE
        return path.read_bytes() if path.is_file() else None

    def write_checkpoint(self, checkpoint: bytes) -> None:
        write_atomically(self.directory / CHECKPOINT_FILE, checkpoint)

    def write_record(self, **changes: Any) -> None:
        record = self.record.model_copy(update=changes)
        write_atomically(self.directory / RECORD_FILE, serialize_record(record))

    def append_history(self, rows: Sequence[EpochMetrics]) -> None:
        """Append `rows`. The first call, and a new column, write the whole file."""
        self.history += rows
        columns = merge_columns([self.columns or (), *rows])
        if columns == self.columns:
            with (self.directory / HISTORY_FILE).open("ab") as file:
                file.write(format_history(rows, columns).encode())
            return
        self.columns = columns
        self.directory.mkdir(parents=True, exist_ok=True)
        write_atomically(self.directory / HISTORY_FILE, serialize_history(self.history))
        self.write_record()

    def append_output(self, text: str) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        with (self.directory / OUTPUT_FILE).open("ab" if self.has_output else "wb") as file:
            file.write(text.encode(errors="replace"))
        self.has_output = True

    def write_failure(self, traceback: str) -> None:
        self.append_history([])
        self.write_record(status=RunStatus.FAILED, traceback=traceback)

    def write_result(self, result: RunResult, **details: Any) -> None:
        np.save(buffer := io.BytesIO(), result.held_out)
        files = {HISTORY_FILE: serialize_history(result.history), HELD_OUT_FILE: buffer.getvalue()}
        for name, arrays in result.artifacts.items():
            np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
            files[f"{name}.npz"] = buffer.getvalue()
        self.directory.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            write_atomically(self.directory / name, content)
        checksums = {name: zlib.crc32(content) for name, content in files.items()}
        details["percent_columns"] = result.percent_columns
        self.write_record(status=result.status, final=result.final, checksums=checksums, **details)
        for path in self.directory.iterdir():
            if path.name == CHECKPOINT_FILE or path.suffix == ".tmp":
                path.unlink()
        if self.directory != self.final_directory:
            promote_replacement(self.directory)


def serialize_history(history: Sequence[EpochMetrics]) -> bytes:
    columns = merge_columns(history)
    return f"{','.join(columns)}\n{format_history(history, columns)}".encode()


def promote_replacement(replacement: Path) -> None:
    """Replace a run with its complete `replacement`. Safe to repeat after a crash."""
    for path in replacement.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())  # durable before the old run is removed
    target = replacement.with_suffix("")
    if target.is_dir():
        shutil.rmtree(target)
    replacement.rename(target)
