"""The jobs for the runs that need training."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from dropexp.core.errors import InputError
from dropexp.core.records import RunSpec, RunStatus
from dropexp.store.runs import Run
from dropexp.study.plan import Candidate, Plan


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
class Job:
    """Scheduled work whose result is one run."""

    label: str
    candidate: Candidate
    run: Run  # its current state in the store
    spec: RunSpec

    @property
    def key(self) -> tuple[str, int, bool]:
        return self.candidate.id, self.run.seed, self.spec.is_trial


def needs_training(run: Run, is_trial: bool, options: RunOptions) -> bool:
    needs_weights = options.save_weights and not is_trial and run.status is RunStatus.DONE
    return (
        options.force or not run.is_finished or (needs_weights and not run.read_artifact("weights"))
    )


def create_job(
    plan: Plan, candidate: Candidate, run: Run, is_trial: bool, options: RunOptions
) -> Job:
    # A replacement has every metric and artifact of the replaced run.
    is_trial = is_trial and (run.is_trial or not run.is_finished)
    requested = {"probes": run.seed == plan.seeds[0], "weights": options.save_weights}
    artifacts = [
        n for n in requested if (requested[n] and not is_trial) or run.get_artifact_path(n).exists()
    ]
    spec = RunSpec(
        candidate.settings,
        candidate.user_settings,
        run.seed,
        plan.metric,
        tuple(artifacts),
        is_trial,
    )
    return Job(f"{plan.format_label(candidate)}, seed {run.seed}", candidate, run, spec)


def find_jobs(
    plan: Plan, required: Iterable[tuple[Candidate, Run, bool]], options: RunOptions
) -> list[Job]:
    """Return jobs seed by seed, so that an interrupted study has complete pairs."""
    jobs = [
        create_job(plan, candidate, run, is_trial, options)
        for candidate, run, is_trial in required
        if needs_training(run, is_trial, options)
    ]
    seed_order = {seed: index for index, seed in enumerate([*plan.tune_seeds, *plan.seeds])}
    return sorted(jobs, key=lambda job: seed_order.get(job.run.seed, 0))
