"""Which runs need training."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from dropexp.core.errors import InputError
from dropexp.core.records import RunSpec, RunStatus
from dropexp.store.runs import Run
from dropexp.study.plan import Condition, Plan


@dataclass(frozen=True)
class RunOptions:
    jobs: int | None = None
    force: bool = False
    scheduler: str | None = None
    save_weights: bool = False

    def __post_init__(self) -> None:
        is_count = isinstance(self.jobs, Integral) and not isinstance(self.jobs, bool)
        if self.jobs is not None and not (is_count and self.jobs >= 1):
            raise InputError(
                f"jobs cannot be {self.jobs!r}. It takes a number of cores, 1 or more."
            )
        if not isinstance(self.scheduler, str | None):
            raise InputError("scheduler takes an address, such as cluster.scheduler_address.")


@dataclass(frozen=True)
class Task:
    """A run to train."""

    label: str
    condition: Condition
    run: Run  # its current state in the store
    spec: RunSpec

    @property
    def key(self) -> tuple[str, int, bool]:
        return self.condition.id, self.run.seed, self.spec.is_trial


def needs_training(run: Run, is_trial: bool, options: RunOptions) -> bool:
    needs_weights = options.save_weights and not is_trial and run.status is RunStatus.DONE
    return (
        options.force or not run.is_finished or (needs_weights and not run.read_artifact("weights"))
    )


def create_task(
    plan: Plan, condition: Condition, run: Run, is_trial: bool, options: RunOptions
) -> Task:
    # A replacement keeps all that the old run had.
    is_trial = is_trial and (run.is_trial or not run.is_finished)
    requested = {"probes": run.seed == plan.seeds[0], "weights": options.save_weights}
    artifacts = [
        n for n in requested if (requested[n] and not is_trial) or run.get_artifact_path(n).exists()
    ]
    spec = RunSpec(condition.settings, run.seed, plan.metric, tuple(artifacts), is_trial)
    return Task(f"{plan.format_label(condition)}, seed {run.seed}", condition, run, spec)


def find_tasks(
    plan: Plan, required: Iterable[tuple[Condition, Run, bool]], options: RunOptions
) -> list[Task]:
    """Return tasks seed by seed, so that an interrupted study has complete pairs."""
    tasks = [
        create_task(plan, condition, run, is_trial, options)
        for condition, run, is_trial in required
        if needs_training(run, is_trial, options)
    ]
    seed_order = {seed: index for index, seed in enumerate([*plan.tune_seeds, *plan.seeds])}
    return sorted(tasks, key=lambda task: seed_order.get(task.run.seed, 0))
