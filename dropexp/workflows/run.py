"""Training the runs that a prepared study lacks."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from statistics import fmean

from dropexp.analysis.summary import Summary, replay_decisions, summarize_runs
from dropexp.core.console import logger
from dropexp.core.errors import InputError
from dropexp.core.metrics import describe_unknown_direction
from dropexp.core.text import format_count, format_duration, format_list
from dropexp.report.headline import describe_headline
from dropexp.report.notes import describe_reading
from dropexp.report.records import render_csv_tables
from dropexp.runner.jobs import Job, RunOptions, find_jobs, list_required_runs
from dropexp.runner.pools import Pool
from dropexp.runner.provenance import get_git_state
from dropexp.runner.recording import Recorder
from dropexp.runner.scheduling import Scheduler
from dropexp.store.history import lock_for_writing, record_headline, start_version
from dropexp.store.origin import create_origin
from dropexp.store.runs import Run
from dropexp.store.studies import StudyStore
from dropexp.workflows.preparation import PreparedStudy
from dropexp.workflows.reuse import Reuse, find_reusable_runs, keep_sources


def execute_study(
    prepared: PreparedStudy, store: StudyStore, options: RunOptions, message: str = ""
) -> Summary:
    """Start or continue a version, train its missing runs, and write its tables."""
    with lock_for_writing(store):
        existed, git = store.exists(), get_git_state(prepared.study.document.directory)
        reuse = find_reusable_runs(prepared, store, options)
        prepared = replace(prepared, plan=reuse.plan, notes=list_notes(prepared, reuse, options))
        start_version(store, reuse.plan, reuse.runs, reuse.changed_files, message, git)
        keep_sources(prepared, reuse)
        if prepared.restored_from:
            store.update_overrides(prepared.study.document.overrides)
        else:
            store.write_origin(create_origin(prepared.study))
        recorder = Recorder(prepared.backends, reuse.runs, reuse.inputs, git)
        try:
            train_required_runs(prepared, store, recorder, options, existed)
        finally:
            reuse.inputs.checker.files.save_cache()
        summary = summarize_runs(reuse.plan, reuse.runs.read_run)
        for note in describe_reading(summary):
            logger.info(note)
        store.write_tables(render_csv_tables(summary))
        record_headline(store, describe_headline(summary))
    return summary


def list_notes(prepared: PreparedStudy, reuse: Reuse, options: RunOptions) -> list[str]:
    """Return the messages to log before training."""
    if options.keep_runs or not reuse.changed_files:
        return prepared.notes
    return [
        *prepared.notes,
        f"Changed since the last run: {format_list(reuse.changed_files)}. If that affects no "
        "result, --keep-runs accepts the finished runs.",
    ]


def train_required_runs(
    prepared: PreparedStudy,
    store: StudyStore,
    recorder: Recorder,
    options: RunOptions,
    has_old_tables: bool,
) -> None:
    """Train in rounds, as finished trials and stages determine which runs are required next."""
    plan, read_run, start_time = prepared.plan, recorder.runs.read_run, time.monotonic()
    attempted, failed, changed_files = set[object](), list[Job](), list[str]()
    with ExitStack() as stack:
        pool = None
        while True:
            summary = replay_decisions(plan, read_run)
            check_direction(summary)
            check_tuning_columns(summary)
            required = list_required_runs(summary)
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
                project = recorder.inputs.checker.files.root
                pool = stack.enter_context(closing(prepared.open_pool(options, project)))
            failed += execute_jobs(prepared, recorder, pool, jobs, done_count)
            attempted.update(job.key for job in jobs)
            changed_files = recorder.review_runs()
            if len(failed) == len(attempted):
                break
    if changed_files:
        logger.warning(
            f"Changed during training: {format_list(changed_files)}. The runs that saw other "
            "content are outdated. If the runs write it, move it under {output_directory}, or add "
            "--keep-runs."
        )
    if attempted:
        store.remove_figures()  # also those drawn during training
        trained = format_count(len(attempted) - len(failed), "run")
        logger.info(f"Trained {trained} in {format_duration(time.monotonic() - start_time)}.")
    else:
        logger.info(
            f"{plan.name}: nothing to train; {format_count(done_count, 'run')} done already."
        )


def check_direction(summary: Summary) -> None:
    """A trainer's default metric is known only from its first runs, which are kept."""
    searches = [s.column for c in summary.conditions for s in c.searches if not s.missing_count]
    for column in (summary.column, *searches[:1]):
        if not (parsed := summary.plan.parse_column(column)).sign:
            raise InputError(
                f"{summary.plan.name}: {describe_unknown_direction(parsed.metric.name)}."
            )


def check_tuning_columns(summary: Summary) -> None:
    """Without its validation score, a search would select its first trial."""
    for search in (search for condition in summary.conditions for search in condition.searches):
        runs = [run for trial in search.trials for run in trial.runs if run.final]
        if runs and not any(search.column in run.final for run in runs):
            raise InputError(
                f"{summary.plan.name}: the search selects by {search.column}, which no run has. "
                f"Log it, or capture it with log_pattern. {' '.join(runs[0].notes)}".rstrip()
            )


def execute_jobs(
    prepared: PreparedStudy, recorder: Recorder, pool: Pool, jobs: list[Job], done_count: int = 0
) -> list[Job]:
    """Return the jobs that failed."""
    infos = {each.digest: each.info for each in prepared.data.loaded.values()}
    costs = [
        prepared.backends[job.candidate.backend_key]
        .estimate_resources(job.spec, infos.get(job.candidate.data_digest))
        .cost
        for job in jobs
    ]
    runs = format_count(len(jobs), "run")
    done = f"; {done_count:,} done already" if done_count else ""
    logger.info(f"{prepared.plan.name}: training {runs} on {pool.prepare_round(len(jobs))}{done}.")
    failed = Scheduler(prepared.plan, jobs, costs, pool, recorder).execute_jobs()
    warn_of_new_networks([job.run for job in jobs if job.adds_weights], prepared.plan.metric)
    return failed


def warn_of_new_networks(runs: Sequence[Run], metric: str) -> None:
    """A second training may differ from the recorded one, as on another processor."""
    column = f"val_{metric}"
    pairs = [(run.final, run.read_weights_record().final) for run in runs]
    # The tolerance is float32's, as the order of a sum may differ between releases.
    is_reproduced = all(
        math.isclose(old.get(name, 0), new.get(name, 0), rel_tol=1e-6)
        for old, new in pairs
        for name in (column, "val_loss")
    )
    if not is_reproduced:
        recorded = fmean(old[column] for old, _ in pairs)
        actual = fmean(new[column] for _, new in pairs)
        logger.warning(
            f"These weights are of new networks, whose mean {column} is {actual:.4g} against "
            f"the recorded {recorded:.4g}. The recorded results are unchanged."
        )
