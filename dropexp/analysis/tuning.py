"""The selection among a condition's tuning candidates. It uses validation data only."""

import math
from collections.abc import Sequence

from dropexp.core.metrics import Unit, find_deciding_column, parse_column
from dropexp.store.runs import Run
from dropexp.study.plan import Plan


def find_tuning_column(plan: Plan, trials: dict[str, list[Run]]) -> str:
    available = dict.fromkeys(
        name for runs in trials.values() for run in runs for name in run.final
    )
    column = find_deciding_column(plan.metric, plan.is_metric_explicit, available, ["val"])
    return column or f"val_{plan.metric}"


def compute_trial_score(runs: Sequence[Run], column: str) -> float:
    """Return the mean of `column`. A diverged run gets the worst possible score."""
    metric = parse_column(column).metric
    worst = 0.0 if metric.unit is Unit.FRACTION else -metric.sign * math.inf
    scores = [run.final.get(column, worst) for run in runs if run.is_finished]
    return round(sum(scores) / len(scores), 12) if scores else worst


def select_candidate(trials: dict[str, list[Run]], column: str, tie_breakers: Sequence[str]) -> str:
    """Return the id of the candidate with the best score, and then the best `tie_breakers`."""
    columns = column, *tie_breakers
    return max(
        trials,
        key=lambda id_: [
            parse_column(c).sign * compute_trial_score(trials[id_], c) for c in columns
        ],
    )
