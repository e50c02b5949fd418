"""Dispatching tasks to a pool, and storing the events that come back."""

import os
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from dropexp.core.console import logger, track_progress
from dropexp.core.errors import InputError
from dropexp.core.records import EpochMetrics, RunStatus
from dropexp.runner.jobs import Event, FailureEvent, Job, ProgressEvent, ResultEvent
from dropexp.runner.pools import Pool
from dropexp.runner.provenance import get_timestamp
from dropexp.runner.tasks import Task
from dropexp.store.runs import Run, RunWriter
from dropexp.store.schemas import GitState, RunRecord
from dropexp.study.plan import Condition

MAX_ATTEMPTS = 3


def get_checkpoint_interval() -> float:
    text = os.environ.get("DROPEXP_CHECKPOINT_SECONDS") or "30"
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"DROPEXP_CHECKPOINT_SECONDS cannot be {text}. It takes a number."
        ) from None


def create_writer(
    condition: Condition,
    run: Run,
    metric: str,
    git: dict[str, Any] | None = None,
    is_trial: bool = False,
) -> RunWriter:
    record = RunRecord(
        status=RunStatus.UNFINISHED,
        condition=condition.id,
        seed=run.seed,
        settings=dict(condition.settings),
        inactive=sorted(condition.inactive),
        data_digest=condition.data_digest,
        git=GitState(**git) if git else None,
        metric=metric,
        is_trial=is_trial,
        started=get_timestamp(),
    )
    return RunWriter(run, record)


def describe_progress(task: Task, history: Sequence[EpochMetrics]) -> str:
    row = history[-1] if history else {}
    score = f", epoch {row['epoch']:g}, val_acc {row['val_acc']:.1%}" if "val_acc" in row else ""
    return f"; {task.label}{score}"


class Scheduler:
    def __init__(
        self, tasks: Sequence[Task], costs: Sequence[float], pool: Pool, git: dict[str, Any] | None
    ) -> None:
        self.tasks, self.costs, self.pool, self.git = tasks, costs, pool, git
        self.pending = deque(range(len(tasks)))
        self.writers: dict[int, RunWriter] = {}  # of the tasks in progress
        self.fractions: dict[int, float] = {}
        self.attempts: Counter[int] = Counter()
        self.failed: list[Task] = []
        self.progress_detail = ""  # what is training, and its latest score
        self.ended_count, self.ended_cost = 0, 0.0
        self.checkpoint_interval = get_checkpoint_interval()

    def run_tasks(self) -> list[Task]:
        """Return the tasks that failed."""
        total_cost = sum(self.costs)
        with track_progress("Training") as update_progress:
            self.dispatch_jobs()
            while self.pending or self.writers:
                if event := self.pool.receive_event():
                    self.handle_event(event)
                self.dispatch_jobs()
                running_cost = sum(self.costs[i] * done for i, done in self.fractions.items())
                detail = f"{self.ended_count} of {len(self.tasks)} runs done{self.progress_detail}"
                update_progress((self.ended_cost + running_cost) / total_cost, detail)
        return self.failed

    def dispatch_jobs(self) -> None:
        while self.pending and len(self.writers) < self.pool.get_capacity():
            index = self.pending.popleft()
            task = self.tasks[index]
            self.attempts[index] += 1
            writer = self.writers[index] = create_writer(
                task.condition, task.run, task.spec.metric, self.git, task.spec.is_trial
            )
            digest, checkpoint = task.condition.data_digest, writer.read_checkpoint()
            self.pool.submit(Job(index, task.spec, digest, checkpoint, self.checkpoint_interval))

    def handle_event(self, event: Event) -> None:
        writer = self.writers[event.index]
        if event.output:
            writer.append_output(event.output)
        if isinstance(event, ProgressEvent):
            self.fractions[event.index] = event.fraction
            writer.append_history(event.new_rows)
            self.progress_detail = describe_progress(self.tasks[event.index], writer.history)
            if event.checkpoint:
                writer.write_checkpoint(event.checkpoint)
            return
        del self.writers[event.index]
        self.fractions.pop(event.index, None)
        if isinstance(event, ResultEvent):
            self.dispatch_jobs()  # first, so that the worker does not wait for the disk
            writer.write_result(
                event.result,
                software=event.software,
                stream_checksum=event.stream_checksum,
                finished=get_timestamp(),
            )
        elif self.retry_task(event):
            return
        else:
            writer.write_failure(event.traceback or event.reason)
            self.failed.append(self.tasks[event.index])
        self.ended_count += 1
        self.ended_cost += self.costs[event.index]

    def retry_task(self, event: FailureEvent) -> bool:
        """Queue the task again if its worker was lost. An exception would only be raised again."""
        task, attempt_count = self.tasks[event.index], self.attempts[event.index]
        if not event.traceback and attempt_count < MAX_ATTEMPTS:
            logger.warning(f"{task.label}: {event.reason}. Trying again.")
            self.pending.appendleft(event.index)
            return True
        if event.traceback:
            logger.error(
                f"{task.label} failed: {event.reason}. For the traceback: "
                f"dropexp show --run {task.condition.id[:8]}/{task.run.seed}"
            )
        else:
            logger.error(f"{task.label} failed {attempt_count} times: {event.reason}.")
        return False
