"""The backend for a program in any language, which runs once for each run."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dropexp.backends.arguments import (
    check_required_values,
    fill_placeholders,
    list_placeholders,
    split_command,
)
from dropexp.backends.base import PROCESS_BYTES, Backend, Monitor, Resources, RunFiles
from dropexp.backends.code.bundles import Bundle
from dropexp.backends.code.digests import CodeVersion, compute_digest
from dropexp.backends.code.named_files import iterate_named_paths, list_sibling_files
from dropexp.backends.tracer import prepend_tracer
from dropexp.backends.user_settings import check_setting_name, declare_argument, estimate_progress
from dropexp.core.errors import InputError
from dropexp.core.pruning import should_prune
from dropexp.core.records import Capabilities, EpochMetrics, RunResult, RunSpec
from dropexp.core.settings import Hyperparameters, Schema
from dropexp.data.dataset import DataInfo
from dropexp.data.splits import DataSplits
from dropexp.logs.commands import CommandLog
from dropexp.logs.patterns import compile_patterns

POLL_SECONDS, SHOWN_LINE_COUNT = 0.1, 10
SUPPLIED_NAMES = ("seed", "output_directory")


class CommandBackend(Backend):
    """Starts a program for each run, and reads the metrics that it logs."""

    capabilities = Capabilities(can_train=True, runs_command=True)
    exposes_validation, uses_library_threads = False, True
    bundles: Sequence[Bundle] = ()

    def __init__(
        self, name: str, command: Any, log_pattern: Any, directory: Path, has_inputs: bool
    ) -> None:
        """`name` is that of its method. It runs in `directory`."""
        self.arguments, self.log_pattern = split_command(command), log_pattern
        self.directory, self.has_inputs = directory.resolve(), has_inputs
        names = list_placeholders(self.arguments)
        self.capabilities = replace(self.capabilities, uses_seed="seed" in names)
        if log_pattern is not None:
            compile_patterns(log_pattern)  # raises InputError before any run starts
        names = [name for name in names if name not in SUPPLIED_NAMES]
        for each in names:
            check_setting_name(each, "the command")
        self.schema = Schema({}, dict.fromkeys(names, declare_argument()))
        digest, self.name = compute_digest(self.arguments), f"command {name}".strip()
        self.pattern_digest = compute_digest(log_pattern)
        self.code_versions = {self.name: CodeVersion(digest, digest)}

    def resolve_settings(self, params: Hyperparameters, data: DataInfo | None) -> Hyperparameters:
        check_required_values(self.arguments, params.user_settings)
        return params

    def get_identity(self, params: Hyperparameters, digests: Mapping[str, str]) -> dict[str, Any]:
        return {"command": digests[self.name]}

    def build_arguments(self, spec: RunSpec) -> list[str]:
        supplied = {"seed": spec.seed, "output_directory": spec.output_directory}
        return fill_placeholders(self.arguments, spec.user_settings | supplied)

    def list_run_files(self, spec: RunSpec) -> RunFiles:
        named = list(iterate_named_paths(self.build_arguments(spec), self.directory))
        return RunFiles(named=named, fallback=[] if self.has_inputs else list_sibling_files(named))

    def estimate_resources(self, params: Hyperparameters, data: DataInfo | None) -> Resources:
        return Resources(PROCESS_BYTES, cost=1)

    def open_log(self, spec: RunSpec) -> CommandLog:
        directory = Path(spec.output_directory)
        is_explicit, split = spec.is_metric_explicit, spec.metric_split
        return CommandLog(spec.metric, is_explicit, self.log_pattern, directory, split)

    def train_run(self, spec: RunSpec, splits: DataSplits | None, monitor: Monitor) -> RunResult:
        """The runner ends the program and its children when this returns."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            run = CommandRun(self, spec, Path(directory, "output"))
            while run.wait_for_poll():
                history = run.read_history()[:-1]  # the last epoch may still grow
                if should_prune(spec.pruners, history):
                    return RunResult(history, is_pruned=True)
                epoch = history[-1]["epoch"] if history else 0
                monitor.report_progress(estimate_progress(spec, epoch), history)
            run.read_output()
            run.check_exit_status()
            return build_result(run.log)

    def read_output(self, spec: RunSpec, output: str, is_pruned: bool) -> RunResult:
        log = self.open_log(spec)
        for line in split_lines(output):
            log.add_line(line)
        if is_pruned:
            return RunResult(log.read_history()[:-1], is_pruned=True)
        return build_result(log)


def split_lines(output: str) -> list[str]:
    return [line for line in output.splitlines() if line.strip()]


def build_result(log: CommandLog) -> RunResult:
    """A run whose metrics cannot be read is kept, as another log_pattern needs no training."""
    try:
        return log.build_result()
    except InputError as error:
        return RunResult([], reading_error=str(error))


def keep_tracer_on_path(argument: str) -> str:
    """`env PYTHONPATH=src python ...` would otherwise start Python without the tracer."""
    name, _, value = argument.partition("=")
    return f"{name}={prepend_tracer(value)}" if name == "PYTHONPATH" else argument


class CommandRun:
    """A running program. Its output goes to a file, as a live child could hold a pipe open."""

    def __init__(self, backend: CommandBackend, spec: RunSpec, output_path: Path) -> None:
        self.log = backend.open_log(spec)
        self.last_lines: deque[str] = deque(maxlen=SHOWN_LINE_COUNT)
        self.output_path, self.offset, self.read_seconds = output_path, 0, 0.0
        Path(spec.output_directory).mkdir(parents=True, exist_ok=True)
        arguments = list(map(keep_tracer_on_path, backend.build_arguments(spec)))
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        try:
            with output_path.open("ab") as file:
                self.process = subprocess.Popen(
                    arguments, cwd=backend.directory, stdout=file, stderr=file, env=environment
                )
        except OSError as error:
            raise InputError(
                f"{shlex.quote(arguments[0])} cannot be started: {error.strerror}"
            ) from None

    def wait_for_poll(self) -> bool:
        """Return whether it still runs. Reading long logs takes at most a tenth of the time."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(POLL_SECONDS, 10 * self.read_seconds))
        return self.process.returncode is None

    def read_output(self) -> None:
        """Pass the lines since the previous call to the log, and to this process's stdout."""
        with self.output_path.open("rb") as file:
            file.seek(self.offset)
            content = file.read()
        if self.process.returncode is None:  # the last line may be incomplete
            content = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]
        self.offset += len(content)
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
        for line in split_lines(content.decode(errors="replace")):
            self.last_lines.append(line[:200])
            self.log.add_line(line)

    def read_history(self) -> list[EpochMetrics]:
        start_time = time.monotonic()
        self.read_output()
        history = self.log.read_history()
        self.read_seconds = time.monotonic() - start_time
        return history

    def check_exit_status(self) -> None:
        if not self.process.returncode:
            return
        cause = f"the command exited with status {self.process.returncode}"
        lines = "".join(f"\n  {line}" for line in self.last_lines)
        raise InputError(
            f"{cause}. Its last lines:{lines}\n" if lines else f"{cause}. It printed nothing"
        )
