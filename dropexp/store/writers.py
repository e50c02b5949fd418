"""Writing a run, so that a crash at any moment loses no finished result."""

import io
import json
import shutil
import uuid
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.files import write_atomically
from dropexp.core.records import EpochMetrics, RunResult, RunStatus
from dropexp.store.input_tables import MAX_INLINE_INPUTS, write_inputs
from dropexp.store.runs import (
    CHECKPOINT_FILE,
    HELD_OUT_FILE,
    HISTORY_FILE,
    OUTPUT_FILE,
    RECORD_FILE,
    TRACE_FILE,
    WEIGHTS_RECORD_FILE,
    Run,
    get_output_directory,
)
from dropexp.store.schemas import RunRecord, serialize_record
from dropexp.store.tables import format_header, format_history, merge_columns


class RunWriter:
    """Writes one run, into a directory that holds no finished one."""

    def __init__(self, directory: Path, record: RunRecord) -> None:
        self.directory, self.record = directory, record
        self.history: list[EpochMetrics] = []
        self.columns: list[str] | None = None
        self.has_output = False

    def read_checkpoint(self) -> bytes | None:
        """Return the checkpoint that an interrupted attempt left, if any."""
        path = self.directory / CHECKPOINT_FILE
        return path.read_bytes() if path.is_file() else None

    def write_checkpoint(self, checkpoint: bytes) -> None:
        """Replace the checkpoint atomically."""
        write_atomically(self.directory / CHECKPOINT_FILE, checkpoint)

    def read_trace(self) -> list[Any]:
        """Return what an interrupted attempt passed to `append_trace`."""
        entries = []
        with suppress(OSError, ValueError):  # the last line may be partial
            for line in (self.directory / TRACE_FILE).read_bytes().splitlines():
                entries.append(json.loads(line))
        return entries

    def append_trace(self, entry: Any) -> None:
        """Store a part of the run's inputs, so that it resumes only while they are unchanged."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with (self.directory / TRACE_FILE).open("ab") as file:
            file.write(f"{json.dumps(entry)}\n".encode())

    def discard_progress(self) -> None:
        """Start from nothing. A command's files are moved aside, until `dropexp clean`."""
        outputs = get_output_directory(self.directory)
        if any(outputs.glob("*")):
            outputs.rename(outputs.with_name(f"{outputs.name}.abandoned-{uuid.uuid4().hex[:8]}"))
        for name in (CHECKPOINT_FILE, TRACE_FILE):
            (self.directory / name).unlink(missing_ok=True)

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
        """Append to output.log. The first call replaces an earlier attempt's."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with (self.directory / OUTPUT_FILE).open("ab" if self.has_output else "wb") as file:
            file.write(text.encode(errors="replace"))
        self.has_output = True

    def write_failure(self, traceback: str) -> None:
        """Mark the run as failed, and keep the epochs that it reached."""
        self.append_history([])
        self.write_record(status=RunStatus.FAILED, traceback=traceback)

    def write_result(self, result: RunResult, inputs: Mapping[str, str], **details: Any) -> None:
        """Write the run's files, and last run.json with `details` as further fields."""
        np.save(buffer := io.BytesIO(), result.held_out)
        files = {HISTORY_FILE: serialize_history(result.history), HELD_OUT_FILE: buffer.getvalue()}
        for name, arrays in result.artifacts.items():
            files[f"{name}.npz"] = serialize_arrays(arrays)
        self.directory.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            write_atomically(self.directory / name, content)
        checksums = {name: zlib.crc32(content) for name, content in files.items()}
        details |= {"percent_columns": result.percent_columns, "is_evaluated": result.is_evaluated}
        details |= {"sources": result.sources, "notes": result.notes}
        details |= {"traceback": result.reading_error}
        details |= describe_inputs(self.directory, inputs)
        (self.directory / WEIGHTS_RECORD_FILE).unlink(missing_ok=True)  # of a damaged run
        self.write_record(status=result.status, final=result.final, checksums=checksums, **details)
        for path in self.directory.iterdir():
            if path.name in (CHECKPOINT_FILE, TRACE_FILE) or path.suffix == ".tmp":
                path.unlink()


class WeightsWriter(RunWriter):
    """Adds the weights of a second training to a finished run, whose own files do not change."""

    def read_checkpoint(self) -> None:
        return None

    def write_checkpoint(self, checkpoint: bytes) -> None: ...

    def append_history(self, rows: Sequence[EpochMetrics]) -> None:
        self.history += rows

    def append_output(self, text: str) -> None: ...

    def write_failure(self, traceback: str) -> None: ...

    def write_result(self, result: RunResult, inputs: Mapping[str, str], **details: Any) -> None:
        if arrays := result.artifacts.get("weights"):
            content = serialize_arrays(arrays)
            write_atomically(self.directory / "weights.npz", content)
            details |= {"status": result.status, "final": result.final}
            details["checksums"] = {"weights.npz": zlib.crc32(content)}
            record = self.record.model_copy(update=details)
            write_atomically(self.directory / WEIGHTS_RECORD_FILE, serialize_record(record))


def serialize_arrays(arrays: Mapping[str, Array]) -> bytes:
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def serialize_history(history: Sequence[EpochMetrics]) -> bytes:
    columns = merge_columns(history)
    return (format_header(columns) + format_history(history, columns)).encode()


def copy_run(run: Run, directory: Path) -> None:
    """Copy a finished run into a directory of another study, with run.json last."""
    writer = RunWriter(directory, run.read_record())
    writer.discard_progress()  # of an unfinished run, whose logs would be read as this one's
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    names = {*writer.record.checksums, "weights.npz", WEIGHTS_RECORD_FILE, OUTPUT_FILE}
    for path in run.directory.iterdir():
        if path.name in names - {RECORD_FILE} and path.is_file():
            shutil.copyfile(path, directory / path.name)
    writer.write_record(**describe_inputs(directory, run.inputs))


def describe_inputs(run_directory: Path, inputs: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields of run.json for `inputs`, after writing any table that they need."""
    if len(inputs) <= MAX_INLINE_INPUTS:
        return {"inputs": dict(sorted(inputs.items())), "input_tables": {}}
    return {"inputs": {}, "input_tables": write_inputs(run_directory.parents[2], inputs)}
