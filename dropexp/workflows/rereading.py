"""Reading the stored output of commands again, after a change of `log_pattern` or `metric`."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dropexp.backends.base import Backend, Backends
from dropexp.core.errors import InputError
from dropexp.core.records import RunResult, RunSpec, RunStatus
from dropexp.runner.scheduling import describe_reading_error
from dropexp.store.runs import OUTPUT_FILE, Run, find_free_directory, get_output_directory, read_run
from dropexp.store.writers import RunWriter
from dropexp.study.plan import Plan


def reread_runs(plan: Plan, backends: Backends, runs: Sequence[Run], writes: bool) -> list[Run]:
    """Return `runs` as `plan` reads them, without those that must be trained again.

    A new reading is a new run, so that earlier versions keep theirs. Raises InputError, before
    anything is written, if the output has no reading.
    """
    kept, readings, column = [], [], f"{plan.metric_split}_{plan.metric}"
    has_finished_run = any(run.is_finished and run.pattern_digest for run in runs)
    for run in runs:
        backend = backends[plan.candidates[run.candidate_id].backend_key]
        has_same_pattern = run.pattern_digest == backend.pattern_digest
        lacks_split = plan.metric_split and run.final and column not in run.final
        is_current = has_same_pattern and run.metric == plan.metric and not lacks_split
        is_unreadable = run.status is RunStatus.UNREADABLE
        has_output = backend.pattern_digest and (run.is_finished or is_unreadable)
        if not has_output or (is_current and run.is_finished):
            kept.append(run)
        elif lacks_log_files(plan, backend, run):  # as in a clone, or after a merge
            kept += [run] if has_same_pattern else []
        elif not (result := read_result(plan, backend, run)).reading_error:
            readings.append((run, result, backend.pattern_digest))
        elif not (is_current and has_finished_run):  # else the fault is with this one run
            label = f"{plan.format_label(plan.candidates[run.candidate_id])}, seed {run.seed}"
            raise InputError(describe_reading_error(label, result.reading_error))
    for run, result, digest in readings:
        unwritten = replace(run, status=result.status, final=result.final)
        kept.append(write_reading(run, result, plan.metric, digest) if writes else unwritten)
    return kept


def create_spec(plan: Plan, run: Run) -> RunSpec:
    candidate = plan.candidates[run.candidate_id]
    return RunSpec(
        candidate.settings,
        candidate.user_settings,
        run.seed,
        plan.metric,
        output_directory=str(get_output_directory(run.directory)),
        metric_split=plan.metric_split,
        is_metric_explicit=plan.is_metric_explicit,
    )


def lacks_log_files(plan: Plan, backend: Backend, run: Run) -> bool:
    spec = create_spec(plan, run)
    has_directory = any(spec.output_directory in each for each in backend.build_arguments(spec))
    return has_directory and not Path(spec.output_directory).is_dir()


def read_result(plan: Plan, backend: Backend, run: Run) -> RunResult:
    output = ""
    with suppress(FileNotFoundError):  # it printed nothing
        output = (run.directory / OUTPUT_FILE).read_text("utf-8", errors="replace")
    return backend.read_output(create_spec(plan, run), output, run.status is RunStatus.PRUNED)


def write_reading(run: Run, result: RunResult, metric: str, pattern_digest: str) -> Run:
    """Store `result` as a run with the inputs, output and provenance of `run`."""
    directory = find_free_directory(run) if run.is_finished else run.directory
    writer = RunWriter(directory, run.read_record())
    if directory != run.directory:
        writer.discard_progress()
        directory.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(run.directory / OUTPUT_FILE, directory / OUTPUT_FILE)
        with suppress(FileNotFoundError):
            source, target = map(get_output_directory, (run.directory, directory))
            shutil.copytree(source, target, True, copy_function=link_file, dirs_exist_ok=True)
    writer.write_result(result, run.inputs, metric=metric, pattern_digest=pattern_digest)
    return read_run(directory, run.seed)


def link_file(source: str, target: str) -> None:
    """Checkpoints are too large to copy where the file system has hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
