"""The interface between the tracker and a trainer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from dropexp.backends.code.bundles import Bundle
from dropexp.backends.code.digests import CodeVersion
from dropexp.backends.user_settings import find_integer_settings
from dropexp.core.records import Capabilities, EpochMetrics, RunResult, RunSpec
from dropexp.core.settings import Hyperparameters, Schema
from dropexp.data.dataset import DataInfo
from dropexp.data.splits import DataSplits

PROCESS_BYTES = 150_000_000  # Python, NumPy and BLAS


class Resources(NamedTuple):
    """A backend's estimate for one run."""

    memory_bytes: int
    cost: float  # proportional to the training time; for the estimate of time left


class RunFiles(NamedTuple):
    """What a backend knows of a run's input files."""

    modules: Sequence[Path] = ()  # that count if the run imports them
    named: Sequence[Path] = ()  # by a command's arguments, which always count
    fallback: Sequence[Path] = ()  # that count if the run starts no Python process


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
    bundles: Sequence[Bundle]  # the user's Python code
    code_versions: dict[str, CodeVersion]  # by the name of each trainer or plug-in
    schema: Schema  # the data's settings and its own
    pattern_digest: str = ""  # of a command's log_pattern, even an unset one

    def selects_on_validation(self, params: Hyperparameters) -> bool:
        """Return whether a run selects its final model on validation data."""
        return False

    def find_late_settings(self, params: Hyperparameters) -> dict[str, bool]:
        """Return the settings whose effect may begin after a rung, and whether that is certain."""
        return find_integer_settings(params)

    def resolve_settings(self, params: Hyperparameters, data: DataInfo | None) -> Hyperparameters:
        """Fill in unset values and normalize equivalent ones, or raise SettingConflictError."""

    def get_identity(self, params: Hyperparameters, digests: Mapping[str, str]) -> dict[str, Any]:
        """Return the identity fields other than the settings and the data digest.

        They are empty unless the run executes user code. `digests` has one for each code version.
        """

    def build_arguments(self, spec: RunSpec) -> list[str]:
        """Return the run's command, which is empty unless it starts a program."""
        return []

    def read_output(self, spec: RunSpec, output: str, is_pruned: bool) -> RunResult:
        """Return the result of a command that has ended, given what it printed."""
        raise TypeError("only a command has output to read")

    def list_run_files(self, spec: RunSpec) -> RunFiles:
        """Return the run's files that are known without the tracer."""

    def estimate_resources(self, params: Hyperparameters, data: DataInfo | None) -> Resources:
        """Estimate one run, for the number of workers and the time left."""

    def train_run(self, spec: RunSpec, splits: DataSplits | None, monitor: Monitor) -> RunResult:
        """Train in a worker. An exception fails the run; a diverged one has no `final` values."""


Backends = Mapping[str, Backend]  # by "" for the study's own, and by each method that has one


def combine_capabilities(backends: Backends) -> Capabilities:
    """Return what the runs of all backends have. A model or a command need only exist for some."""
    declared = [asdict(each.capabilities) for each in backends.values()]
    shared = {name: all(each[name] for each in declared) for name in declared[0]}
    partial = {name: any(each[name] for each in declared) for name in ("has_model", "runs_command")}
    return Capabilities(**shared | partial)
