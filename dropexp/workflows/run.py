"""The four steps of `run`: parse the config, load the data, resolve the plan, execute."""

import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dropexp.analysis.summary import Summary, select_runs, summarize_runs
from dropexp.backends.base import Backend
from dropexp.core.console import logger
from dropexp.core.errors import InputError
from dropexp.core.metrics import describe_unknown_direction
from dropexp.core.text import format_count, format_duration
from dropexp.report.records import render_csv_tables
from dropexp.runner.jobs import Job, RunOptions, find_jobs
from dropexp.runner.pools import Pool, open_pool
from dropexp.runner.provenance import get_git_state
from dropexp.runner.scheduling import Scheduler
from dropexp.store.origin import create_origin
from dropexp.store.restoration import restore_document
from dropexp.store.studies import StudyStore
from dropexp.study.datasets import StudyData, check_held_out_classes
from dropexp.study.definition import Study, parse_study
from dropexp.study.document import Config, Document, load_document
from dropexp.study.plan import Plan
from dropexp.study.planning import Planner
from dropexp.workflows.backend_selection import create_backend


@dataclass(frozen=True)
class PreparedStudy:
    study: Study
    backend: Backend
    data: StudyData
    plan: Plan
    notes: list[str]  # to log before training
    memory_per_run: int
    is_restored: bool = False  # from a study directory, not from a config

    def open_pool(self, options: RunOptions) -> Pool:
        data = {each.digest: each for each in self.data.loaded.values()}
        return open_pool(self.backend, data, options, self.memory_per_run)


def parse_document(document: Document) -> tuple[Study, Backend]:
    """Return the study and its backend. This executes the study's trainer or plug-in files."""
    trainer, plugins = document.get_code_references()
    try:
        backend = create_backend(trainer, plugins, document.directory, document.code_objects)
    except InputError as error:
        location = document.get_location("trainer" if trainer else "plugins")
        raise InputError(f"{location}: {str(error).removesuffix('.')}.") from error.__cause__
    return parse_study(document, backend.schema, backend.capabilities), backend


def prepare_run(
    config: Config,
    overrides: Mapping[str, Any] | None,
    results: Path,
    download: bool = True,
    **code: Any,
) -> tuple[PreparedStudy, StudyStore]:
    """Return the plan and the store for a study file, a dict or a study directory.

    `code` holds the `trainer` and `plugins` that were passed from Python.
    """
    if (
        isinstance(config, str | os.PathLike)
        and (store := StudyStore(Path(config).expanduser().resolve())).exists()
    ):
        return prepare_stored_study(store, overrides, download, **code), store
    study, backend = parse_document(load_document(config, overrides).add_code(**code))
    store = StudyStore(results / study.name)
    store.check_writable()
    store.check_owner(study.document.path)
    prepared = prepare_study(study, backend, download)
    directory = study.document.directory.resolve()
    relative = (
        directory.relative_to(store.project) if directory.is_relative_to(store.project) else Path()
    )
    return replace(
        prepared, plan=replace(prepared.plan, config_directory=relative.as_posix())
    ), store


def prepare_stored_study(
    store: StudyStore,
    overrides: Mapping[str, Any] | None = None,
    download: bool = True,
    **code: Any,
) -> PreparedStudy:
    """Resolve a stored study again, on the data that it ran with."""
    stored = store.read_plan()
    prepared = prepare_study(
        *parse_document(restore_document(store, stored, overrides).add_code(**code)), download
    )
    digests = {candidate.data_digest for candidate in stored.candidates.values()}
    if any(data.digest not in digests for data in prepared.data.loaded.values()):
        raise InputError(
            f"The data that was found for {stored.name} is not the data that it ran with. Add "
            "--set dataset=PATH for the original, or run the study's config to train on this data."
        )
    overrides = stored.overrides | prepared.plan.overrides
    plan = replace(prepared.plan, overrides=overrides, config_directory=stored.config_directory)
    return replace(prepared, plan=plan, is_restored=True)


def prepare_study(study: Study, backend: Backend, download: bool = True) -> PreparedStudy:
    data = StudyData(study)
    planner = Planner(study, data, backend)  # reports invalid conditions before any download
    if download:
        data.download_missing_datasets()
    plan = planner.build_plan()
    check_held_out_classes(plan, data)
    notes = list(dict.fromkeys(planner.iterate_notes(plan)))
    return PreparedStudy(study, backend, data, plan, notes, planner.memory_per_run)


def execute_study(
    prepared: PreparedStudy, store: StudyStore, options: RunOptions
) -> tuple[Summary, list[Job]]:
    """Train the missing runs and write the tables. Return the summary and the failed jobs."""
    plan = prepared.plan
    with store.hold_lock():
        existed = store.exists()
        store.write_plan(plan)
        if prepared.is_restored:
            store.update_overrides(prepared.study.document.overrides)
        else:
            store.write_origin(create_origin(prepared.study))
        summary, failed = train_required_runs(prepared, store, options, existed)
        store.write_tables(render_csv_tables(summary))
    return summary, failed


def train_required_runs(
    prepared: PreparedStudy, store: StudyStore, options: RunOptions, has_old_tables: bool
) -> tuple[Summary, list[Job]]:
    """Train in rounds, as finished trials and stages determine which runs are required next."""
    plan, start_time = prepared.plan, time.monotonic()
    read_run, attempted, failed = store.create_reader(plan), set[object](), list[Job]()
    with ExitStack() as stack:
        pool = None
        while True:
            summary = select_runs(plan, read_run)
            check_direction(summary)
            required = summary.required_runs
            jobs = [job for job in find_jobs(plan, required, options) if job.key not in attempted]
            done_count = len(required) - len(jobs) - len(failed)
            if not jobs:
                break
            if pool is None:
                if has_old_tables:  # after an interruption, nothing may show the old results
                    store.remove_figures()
                    store.write_tables(render_csv_tables(summarize_runs(plan, read_run)))
                for note in prepared.notes:
                    logger.info(note)
                pool = stack.enter_context(closing(prepared.open_pool(options)))
            failed += execute_jobs(prepared, pool, jobs, done_count)
            attempted.update(job.key for job in jobs)
            read_run = store.create_reader(plan)
    if attempted:
        store.remove_figures()  # also those drawn during training
        trained = format_count(len(attempted) - len(failed), "run")
        logger.info(f"Trained {trained} in {format_duration(time.monotonic() - start_time)}.")
    else:
        logger.info(
            f"{plan.name}: nothing to train; {format_count(done_count, 'run')} done already."
        )
    return summarize_runs(plan, read_run), failed


def check_direction(summary: Summary) -> None:
    """A trainer's default metric is known only from its first runs, which are kept."""
    searches = [s.column for c in summary.conditions for s in c.searches if not s.missing_count]
    for column in (summary.column, *searches[:1]):
        if not (parsed := summary.plan.parse_column(column)).sign:
            raise InputError(
                f"{summary.plan.name}: {describe_unknown_direction(parsed.metric.name)}."
            )


def execute_jobs(
    prepared: PreparedStudy, pool: Pool, jobs: list[Job], done_count: int = 0
) -> list[Job]:
    """Return the jobs that failed."""
    infos = {each.digest: each.info for each in prepared.data.loaded.values()}
    costs = [
        prepared.backend.estimate_resources(job.spec, infos.get(job.candidate.data_digest)).cost
        for job in jobs
    ]
    runs = format_count(len(jobs), "run")
    done = f"; {done_count:,} done already" if done_count else ""
    logger.info(f"{prepared.plan.name}: training {runs} on {pool.prepare_round(len(jobs))}{done}.")
    git = get_git_state(prepared.study.document.directory)
    return Scheduler(prepared.plan, jobs, costs, pool, git).execute_jobs()
