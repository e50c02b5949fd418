"""Dispatching jobs to a pool, and storing their events."""

import os
import re
import shlex
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace

from dropexp.analysis.sequences import TrialProgress, is_complete
from dropexp.core.console import logger, track_progress
from dropexp.core.errors import InputError
from dropexp.core.metrics import Unit, parse_column
from dropexp.core.pruning import Pruner
from dropexp.core.records import EpochMetrics
from dropexp.core.text import format_path
from dropexp.runner.jobs import Job
from dropexp.runner.messages import (
    Event,
    FailureEvent,
    JobRequest,
    ProgressEvent,
    ResultEvent,
)
from dropexp.runner.pools import Pool
from dropexp.runner.recording import Recorder
from dropexp.store.writers import RunWriter
from dropexp.study.plan import Plan

MAX_ATTEMPTS, MAX_EQUAL_FAILURES = 3, 3


def get_checkpoint_interval() -> float:
    text = os.environ.get("DROPEXP_CHECKPOINT_SECONDS") or "30"
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"DROPEXP_CHECKPOINT_SECONDS cannot be {text}. It takes a number."
        ) from None


def describe_progress(job: Job, history: Sequence[EpochMetrics]) -> str:
    row = history[-1] if history else {}
    if (column := f"val_{job.spec.metric}") not in row:
        return f"; {job.label}"
    spec = ".1%" if parse_column(column).metric.unit is Unit.FRACTION else ".4g"
    return f"; {job.label}, epoch {row['epoch']:g}, {column} {row[column]:{spec}}"


def describe_reading_error(label: str, error: str) -> str:
    """Return the message for a run whose metrics could not be read."""
    end = "" if "\n" in error else "."
    return (
        f"{label}: {error.rstrip().removesuffix(end)}{end}\n"
        "Its output is stored, so correcting the study trains nothing again."
    )


class Scheduler:
    """Executes one round of jobs. It keeps the pool full, and stores each event."""

    def __init__(
        self,
        plan: Plan,
        jobs: Sequence[Job],
        costs: Sequence[float],
        pool: Pool,
        recorder: Recorder,
    ) -> None:
        self.jobs, self.costs, self.pool, self.recorder = jobs, costs, pool, recorder
        self.plan, self.pending = plan, deque(range(len(jobs)))
        self.writers: dict[int, RunWriter] = {}  # of the jobs in progress
        self.skipped: list[Job] = []
        self.fractions: dict[int, float] = {}
        self.trials = {job.run.directory: TrialProgress() for job in jobs}
        self.attempts: Counter[int] = Counter()
        self.failed: list[Job] = []
        self.failure_reasons: set[str] = set()
        self.fatal_error = ""
        self.progress_detail = ""  # the current job and its latest score
        self.ended_count, self.ended_cost = 0, 0.0
        self.checkpoint_interval = get_checkpoint_interval()

    def execute_jobs(self) -> list[Job]:
        """Return the jobs that failed or were not started."""
        total_cost = sum(self.costs)
        with track_progress("Training") as update_progress:
            self.dispatch_jobs()
            while self.pending or self.writers:
                if event := self.pool.receive_event():
                    self.handle_event(event)
                self.dispatch_jobs()
                running_cost = sum(self.costs[i] * done for i, done in self.fractions.items())
                detail = f"{self.ended_count} of {len(self.jobs)} runs done{self.progress_detail}"
                update_progress((self.ended_cost + running_cost) / total_cost, detail)
        if self.fatal_error:
            raise InputError(self.fatal_error)
        return self.failed + self.skipped

    def dispatch_jobs(self) -> None:
        while self.pending and len(self.writers) < self.pool.get_capacity():
            index = self.pop_next_index()
            job = self.jobs[index]
            self.attempts[index] += 1
            self.writers[index] = writer = self.recorder.start_run(job)
            digest, checkpoint = job.candidate.data_digest, writer.read_checkpoint()
            spec = replace(job.spec, pruners=self.get_pruners(job))
            request = JobRequest(
                index,
                job.candidate.backend_key,
                spec,
                digest,
                checkpoint,
                self.checkpoint_interval,
                job.candidate.uses_code,
            )
            self.pool.submit(request, len(self.pending))

    def get_pruners(self, job: Job) -> list[Pruner]:
        pruners = [each.get_pruner(job.run, self.trials) for each in job.sequences]
        return list(filter(None, pruners)) if all(pruners) else []

    def record_trial(self, job: Job, progress: TrialProgress) -> None:
        """Pass the new scores of `job` on to the running trials of its searches."""
        if job.spec.records_rungs:
            self.trials[job.run.directory] = progress
            for index in self.writers:
                other = self.jobs[index]
                if other is not job and not set(other.sequences).isdisjoint(job.sequences):
                    self.pool.update_pruners(index, self.get_pruners(other))

    def pop_next_index(self) -> int:
        """Prefer a job whose search is idle, as finished trials let it be pruned sooner."""
        if self.has_only_failures() and self.ended_count == 1:
            return self.pending.pop()  # the most different job shows whether all would fail
        busy = {each for index in self.writers for each in self.jobs[index].sequences}
        idle = (i for i in self.pending if busy.isdisjoint(self.jobs[i].sequences))
        self.pending.remove(index := next(idle, self.pending[0]))
        return index

    def handle_event(self, event: Event) -> None:
        """Store `event`. A result or a failure ends its job, unless the job is retried."""
        writer, job = self.writers[event.index], self.jobs[event.index]
        self.recorder.record_logs(job, writer, event)
        if isinstance(event, ProgressEvent):
            if event.fraction is None:
                return
            self.fractions[event.index] = event.fraction
            writer.append_history(event.new_rows)
            if event.new_rows and self.plan.capabilities.has_builtin_metrics:  # with a known scale
                self.record_trial(job, TrialProgress(writer.history))
            self.progress_detail = describe_progress(job, writer.history)
            if event.checkpoint:
                writer.write_checkpoint(event.checkpoint)
            return
        del self.writers[event.index]
        self.fractions.pop(event.index, None)
        if isinstance(event, ResultEvent):
            result = event.result
            self.record_trial(job, TrialProgress(result.history, is_complete(result.status)))
            inputs = self.recorder.collect_inputs(job)
            if result.reading_error:
                self.handle_reading_error(job, result.reading_error)
            self.dispatch_jobs()  # first, so that the worker does not wait for the disk
            self.recorder.record_result(job, writer, event, inputs)
        elif self.retry_job(event):
            return
        else:
            self.recorder.record_failure(job, writer, event)
            self.failed.append(job)
            self.failure_reasons.add(re.sub(r"\d+", "", event.reason))
        self.ended_count += 1
        self.ended_cost += self.costs[event.index]
        if self.has_only_failures() and self.ended_count >= MAX_EQUAL_FAILURES and self.pending:
            logger.error(
                f"The first {self.ended_count} runs failed alike, so the others were not started."
            )
            self.skipped, self.pending = [self.jobs[index] for index in self.pending], deque()

    def handle_reading_error(self, job: Job, error: str) -> None:
        """Unless some run could be read, the jobs in progress end, and no other starts."""
        if self.recorder.has_readable_run(job, self.plan):
            logger.error(describe_reading_error(job.label, error))
            self.failed.append(job)
        else:
            self.fatal_error = self.fatal_error or describe_reading_error(job.label, error)
            self.pending.clear()

    def has_only_failures(self) -> bool:
        return len(self.failure_reasons) == 1 and len(self.failed) == self.ended_count

    def retry_job(self, event: FailureEvent) -> bool:
        """Queue the job again if its worker was lost. An exception would only be raised again."""
        job, attempt_count = self.jobs[event.index], self.attempts[event.index]
        if not event.traceback and attempt_count < MAX_ATTEMPTS:
            logger.warning(f"{job.label}: {event.reason}. Trying again.")
            self.pending.appendleft(event.index)
            return True
        if event.traceback:
            reason = event.reason if event.reason.endswith("\n") else f"{event.reason}. "
            logger.error(
                f"{job.label} failed: {reason}For the traceback: "
                f"`dropexp show {shlex.quote(format_path(job.run.directory.parents[2]))} "
                f"--run {job.candidate.id[:8]}/{job.run.seed}`"
            )
        else:
            logger.error(f"{job.label} failed {attempt_count} times: {event.reason}.")
        return False
