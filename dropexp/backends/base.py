"""The interface between the tracker and a trainer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from dropexp.core.records import Capabilities, EpochMetrics, RunResult, RunSpec
from dropexp.core.settings import Hyperparameters, Schema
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
        """Report the completed `fraction`. Calls are rate-limited, so each step may make one."""


class Backend(Protocol):
    """Must be picklable, because it is sent to workers. The data is None without a `dataset`."""

    capabilities: Capabilities
    exposes_validation: bool  # whether user code can select on it without dropexp's knowledge
    uses_library_threads: bool  # whether a worker's cores go to BLAS and OpenMP
    schema: Schema  # the data's settings and its own

    def selects_on_validation(self, params: Hyperparameters) -> bool:
        """Return whether a run selects its final model on validation data."""

    def find_late_settings(self, params: Hyperparameters) -> dict[str, bool]:
        """Return the settings whose effect may begin after a rung, and whether that is certain."""

    def resolve_settings(self, params: Hyperparameters, data: DataInfo | None) -> Hyperparameters:
        """Fill in unset values and normalize equivalent ones, or raise SettingConflictError."""

    def get_identity(self, params: Hyperparameters) -> dict[str, Any]:
        """Return the identity fields other than the settings and the data digest."""

    def estimate_resources(self, params: Hyperparameters, data: DataInfo | None) -> Resources: ...

    def train_run(
        self, spec: RunSpec, splits: DataSplits | None, monitor: Monitor
    ) -> RunResult: ...
