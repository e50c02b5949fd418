"""The execution of one job in a local or a cluster worker."""

import pickle
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from dropexp.backends.base import Backend
from dropexp.core.errors import InputError
from dropexp.core.records import EpochMetrics, RunResult, RunSpec
from dropexp.core.seeding import compute_stream_checksum
from dropexp.data.dataset import Dataset
from dropexp.data.splits import DataSplits, get_split_key, prepare_splits
from dropexp.runner.output import capture_output
from dropexp.runner.provenance import get_software_versions, remove_directories

REPORT_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class JobRequest:
    index: int
    spec: RunSpec
    data_digest: str
    checkpoint: bytes | None
    checkpoint_interval: float  # seconds


@dataclass(frozen=True)
class JobEvent:
    index: int
    output: str = field(default="", kw_only=True)  # printed since the previous event


@dataclass(frozen=True)
class ProgressEvent(JobEvent):
    fraction: float
    new_rows: Sequence[EpochMetrics]
    checkpoint: bytes | None


@dataclass(frozen=True)
class ResultEvent(JobEvent):
    result: RunResult
    software: dict[str, str]
    stream_checksum: int


@dataclass(frozen=True)
class FailureEvent(JobEvent):
    reason: str
    traceback: str = ""  # empty if the worker was lost; only then can a retry help


Event = ProgressEvent | ResultEvent | FailureEvent


class JobMonitor:
    """Sends a run's progress and checkpoints, at a bounded rate."""

    def __init__(self, job: JobRequest, send_event: Callable[[Event], None]) -> None:
        self.job, self.transmit, self.checkpoint = job, send_event, job.checkpoint
        self.output_chunks: list[str] = []
        self.sent_row_count = 0
        self.last_report_time = self.last_checkpoint_time = time.monotonic()

    def send_event(self, event: Event) -> None:
        output = remove_directories("".join(self.output_chunks))
        self.output_chunks.clear()
        self.transmit(replace(event, output=output))

    def report_progress(
        self,
        fraction: float,
        history: Sequence[EpochMetrics],
        create_checkpoint: Callable[[], bytes | None] | None = None,
    ) -> None:
        now = time.monotonic()
        if now - self.last_report_time < REPORT_INTERVAL_SECONDS:
            return
        checkpoint = None
        if create_checkpoint and now - self.last_checkpoint_time >= self.job.checkpoint_interval:
            checkpoint, self.last_checkpoint_time = create_checkpoint(), now
        new_rows = history[self.sent_row_count :]
        self.send_event(ProgressEvent(self.job.index, fraction, new_rows, checkpoint))
        self.sent_row_count, self.last_report_time = len(history), time.monotonic()


class JobExecutor:
    """Executes jobs in one thread. They arrive seed by seed, so it caches the latest splits."""

    def __init__(self, pickled_backend: bytes) -> None:
        self.pickled_backend = pickled_backend
        self.backend: Backend | None = None
        self.splits: dict[tuple[object, ...], DataSplits] = {}
        self.software: dict[str, str] = {}
        self.stream_checksum = compute_stream_checksum()

    def get_splits(self, job: JobRequest, open_dataset: Callable[[], Dataset]) -> DataSplits:
        spec = job.spec
        key = job.data_digest, get_split_key(spec.settings, spec.seed), spec.is_trial
        if key not in self.splits:
            self.splits.clear()  # frees their memory first
            self.splits[key] = prepare_splits(
                open_dataset(), spec.settings, spec.seed, not spec.is_trial
            )
        return self.splits[key]

    def execute_job(
        self,
        job: JobRequest,
        open_dataset: Callable[[], Dataset],
        send_event: Callable[[Event], None],
    ) -> None:
        monitor = JobMonitor(job, send_event)
        try:
            with capture_output(monitor.output_chunks):
                backend = self.backend = self.backend or pickle.loads(self.pickled_backend)
                splits = self.get_splits(job, open_dataset) if job.data_digest else None
                result = backend.train_run(job.spec, splits, monitor)
        except (Exception, SystemExit) as error:
            prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            reason = remove_directories(f"{prefix}{error}".rstrip(":. "))
            monitor.send_event(
                FailureEvent(job.index, reason, remove_directories(traceback.format_exc()))
            )
        else:
            self.software = self.software or get_software_versions()
            monitor.send_event(ResultEvent(job.index, result, self.software, self.stream_checksum))
