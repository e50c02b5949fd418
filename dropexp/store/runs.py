"""One run's directory. A run is finished once run.json says so and its files match it."""

import csv
import io
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.records import EpochMetrics, RunStatus
from dropexp.store.input_tables import read_inputs
from dropexp.store.migrations import migrate_held_out, migrate_weights
from dropexp.store.schemas import (
    MISSING_FILE_ERRORS,
    DamagedFileError,
    RunRecord,
    read_record,
)
from dropexp.store.tables import parse_history
from dropexp.study.plan import Plan

RECORD_FILE, HISTORY_FILE, HELD_OUT_FILE = "run.json", "metrics.csv", "held_out.npy"
CHECKPOINT_FILE, PROBES_FILE, OUTPUT_FILE = "checkpoint.npz", "probes.npz", "output.log"
WEIGHTS_RECORD_FILE = "weights.json"  # of weights that were trained after the run
TRACE_FILE = "trace.jsonl"  # the inputs of an unfinished run
RUN_NAME = re.compile(r"seed-(\d+)(?:\.(\d+)|\.[\w-]+)?")  # a later run of the seed has a suffix
LOCAL_DIRECTORY = ".dropexp"  # beside the studies, because its content is specific to this machine

RunKey = tuple[str, int]  # the candidate's id, and the seed


@dataclass(frozen=True)
class Run:
    """A snapshot of one run's directory. Only a finished run has `final` values."""

    directory: Path
    seed: int
    status: RunStatus
    final: dict[str, float] = field(default_factory=dict)
    columns: Sequence[str] = ()  # of its metrics.csv
    lines: Sequence[str] = ()
    provenance: str = ""  # software, commit and date, in one line
    streams: tuple[int | None, str] = (None, "")  # their checksum, and NumPy's version
    is_trial: bool = False  # evaluated only at its rungs and its end, and not on the test set
    is_evaluated: bool = False  # dropexp computed its metrics from predictions
    metric_versions: dict[str, int] = field(default_factory=dict)
    percent_columns: tuple[str, ...] = ()
    inputs: dict[str, str] = field(default_factory=dict)  # digests by file
    metric: str = ""  # that it recorded for every epoch
    finish_time: str = ""
    pattern_digest: str = ""
    notes: Sequence[str] = ()

    @property
    def is_finished(self) -> bool:
        return self.status.is_finished

    @property
    def has_result(self) -> bool:
        return self.is_finished or self.status is RunStatus.OUTDATED

    @property
    def candidate_id(self) -> str:
        return self.directory.parent.name

    @property
    def key(self) -> RunKey:
        return self.candidate_id, self.seed

    @property
    def completion_level(self) -> int:
        """0 for a pruned trial, 1 for a complete one and 2 for a full run."""
        return 0 if self.status is RunStatus.PRUNED else 2 - self.is_trial

    def has_metric(self, plan: Plan) -> bool:
        """Return False if training it again would give it the deciding metric, or a newer one."""
        name = plan.metric
        if self.is_evaluated and self.metric_versions.get(name, 1) < plan.metric_version:
            return False
        if not self.final or f"val_{name}" in self.final:
            return True
        is_computable = self.is_evaluated and plan.task.select_metric(name).name == name
        is_logged = any(column.endswith(name) for column in self.final)
        return not (plan.capabilities.has_builtin_metrics or (is_computable and not is_logged))

    def read_weights_record(self) -> RunRecord:
        """Return the record of the training that produced weights.npz."""
        with suppress(DamagedFileError):
            return read_record(self.directory / WEIGHTS_RECORD_FILE)
        return self.read_record()

    def read_record(self) -> RunRecord:
        """Return run.json, or raise DamagedFileError."""
        return read_record(self.directory / RECORD_FILE)

    def get_history(self) -> dict[str, Array]:
        """Return the values of each column, for every evaluated epoch."""
        values = np.array(parse_history(self.lines)).reshape(len(self.lines), len(self.columns))
        return dict(zip(self.columns, values.T, strict=True))

    def get_rows(self, indices: slice = slice(None)) -> list[EpochMetrics]:
        """Return the values of each evaluated epoch, without those that it lacks."""
        rows = (zip(self.columns, line.split(","), strict=True) for line in self.lines[indices])
        return [{name: float(cell) for name, cell in row if cell} for row in rows]

    def mark_outdated(self) -> Run:
        """Return it without its results, as a run that must be trained again."""
        return Run(self.directory, self.seed, RunStatus.OUTDATED, is_trial=self.is_trial)

    def read_held_out(self) -> Array:
        """Return a record for each validation and test example. A logged run has none."""
        return migrate_held_out(np.load(self.directory / HELD_OUT_FILE))

    def get_artifact_path(self, name: str) -> Path:
        """Return the path of "probes" or "weights", which may not exist."""
        return self.directory / f"{name}.npz"

    def read_artifact(self, name: str) -> dict[str, Array] | None:
        """Return None if the run did not keep the artifact, or if its file is damaged."""
        path = self.get_artifact_path(name)
        if self.status is not RunStatus.DONE or not path.is_file():
            return None
        content = path.read_bytes()
        record = self.read_weights_record() if name == "weights" else self.read_record()
        if zlib.crc32(content) != record.checksums.get(path.name):
            return None
        return dict(np.load(io.BytesIO(content)))

    def read_model(self) -> dict[str, Array] | None:
        """Return the arrays of weights.npz, or None unless they can predict."""
        return migrate_weights(self.read_artifact("weights"))


def format_provenance(record: RunRecord) -> str:
    parts = [f"{name} {version}" for name, version in record.software.items()]
    if git := record.git:
        parts.append(f"git commit {git['commit'][:12]}{' with changes' if git['dirty'] else ''}")
    return f"{', '.join(parts)}, on {record.finished[:10]}"


def read_run(directory: Path, seed: int) -> Run:
    """Return the run in `directory`. One that fails verification is DAMAGED or MISSING."""
    try:
        return read_verified_run(directory, seed)
    except (DamagedFileError, ValueError, TypeError, *MISSING_FILE_ERRORS):
        return Run(directory, seed, RunStatus.DAMAGED if directory.exists() else RunStatus.MISSING)


def read_verified_run(directory: Path, seed: int) -> Run:
    record = read_record(directory / RECORD_FILE)
    if (record.condition, record.seed) != (directory.parent.name, seed):
        raise DamagedFileError(directory)  # copied from another condition or seed
    text = (directory / HISTORY_FILE).read_text("utf-8")  # git may have changed the line endings
    header, *lines = text.split("\n")
    columns, lines = next(csv.reader([header])), lines[:-1]  # the last may be partial
    run = Run(directory, seed, record.status, {}, columns, lines, is_trial=record.is_trial)
    if not (record.status.is_finished or record.status is RunStatus.UNREADABLE):
        run.get_history()  # it has no checksum yet, so verify that it parses
        return run
    files = {HISTORY_FILE: text.encode(), HELD_OUT_FILE: (directory / HELD_OUT_FILE).read_bytes()}
    if PROBES_FILE in record.checksums:  # weights are too large to verify on every read
        files[PROBES_FILE] = (directory / PROBES_FILE).read_bytes()
    if any(zlib.crc32(content) != record.checksums.get(name) for name, content in files.items()):
        raise DamagedFileError(directory)
    tables = frozendict(record.input_tables)
    streams = record.stream_checksum, record.software.get("NumPy", "")
    return replace(
        run,
        final=record.final,
        provenance=format_provenance(record),
        streams=streams,
        is_evaluated=record.is_evaluated,
        metric_versions=record.metric_versions,
        percent_columns=record.percent_columns,
        inputs=read_inputs(directory.parents[2], tables) if tables else record.inputs,
        metric=record.metric,
        finish_time=record.finished,
        pattern_digest=record.pattern_digest,
        notes=record.notes,
    )


def get_first_directory(study: Path, candidate_id: str, seed: int) -> Path:
    """Return the directory of the first run of that id and seed."""
    return study / "runs" / candidate_id / f"seed-{seed}"


def get_output_directory(run_directory: Path) -> Path:
    """Return where a command's own files go. They may be large, or hold paths of this machine."""
    *_, study, _, id_, name = run_directory.parts
    return run_directory.parents[3] / LOCAL_DIRECTORY / f"{study}.outputs" / id_ / name


def list_run_directories(candidate_directory: Path) -> dict[int, list[Path]]:
    """Return the directories of each seed, in the order in which they were created."""
    found = []
    for path in candidate_directory.glob("seed-*"):
        match = RUN_NAME.fullmatch(path.name)
        if match:
            number = int(match[2]) if match[2] else 0 if path.suffix else 1
            found.append((int(match[1]), number, path))
    by_seed: dict[int, list[Path]] = {}
    for seed, _, path in sorted(found):
        by_seed.setdefault(seed, []).append(path)
    return by_seed


def find_free_directory(run: Run) -> Path:
    """Return the directory for training `run`: its own, or the first without a finished run."""
    first = run.directory.with_suffix("")
    numbered = (first.with_suffix(f".{number}") for number in count(2))
    directories = chain([run.directory, first], numbered)
    return next(each for each in directories if not read_run(each, run.seed).is_finished)


def find_artifact(runs: Sequence[Run], name: str) -> tuple[int, dict[str, Array]]:
    """Return the seed and arrays of a condition's first run that has the artifact.

    Another seed of the candidate may have been the first when it was trained.
    """
    by_seed = list_run_directories(runs[0].directory.parent)
    others = (read_run(paths[-1], seed) for seed, paths in by_seed.items())
    for run in chain(runs, (each for each in others if each.inputs == runs[0].inputs)):
        if arrays := run.read_artifact(name):
            return run.seed, arrays
    return runs[0].seed, {}
