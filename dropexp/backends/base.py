"""The interface between the tracker and a trainer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from dropexp.core.records import EpochMetrics, RunResult, RunSpec, StudyKind
from dropexp.core.settings import Schema, Settings
from dropexp.data.dataset import DataInfo
from dropexp.data.splits import DataSplits

PROCESS_BYTES = 150_000_000  # Python, NumPy and BLAS


class Resources(NamedTuple):
    memory_bytes: int
    cost: float  # proportional to the training time; for the estimate of time left


class Monitor(Protocol):
    """Receives a run's progress, and holds its checkpoint."""

    checkpoint: bytes | None  # to resume from

    def report_progress(
        self,
        fraction: float,
        history: Sequence[EpochMetrics],
        create_checkpoint: Callable[[], bytes | None] | None = None,
    ) -> None:
        """Cheap enough to call after every step."""


class Backend(Protocol):
    """Must be picklable, because it is sent to workers. The data is None without a `dataset`."""

    kind: StudyKind
    schema: Schema  # the data's settings and its own

    def selects_on_validation(self, settings: Settings) -> bool:
        """Return whether a run selects its final model on validation data."""

    def resolve_settings(self, settings: Settings, data: DataInfo | None) -> Settings:
        """Fill in unset values and normalize equivalent ones, or raise SettingConflictError."""

    def get_identity(self, settings: Settings) -> dict[str, Any]:
        """Return what determines the computation apart from the settings and the data."""

    def estimate_resources(self, settings: Settings, data: DataInfo | None) -> Resources: ...

    def train_run(
        self, spec: RunSpec, splits: DataSplits | None, monitor: Monitor
    ) -> RunResult: ...
