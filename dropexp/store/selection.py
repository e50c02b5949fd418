"""The choice of the stored runs that a new version starts with."""

import math
from collections.abc import Mapping, Sequence

from dropexp.core.pruning import RUNG_FRACTIONS
from dropexp.core.records import RunStatus
from dropexp.store.inputs import InputChecker
from dropexp.store.runs import Run, RunKey
from dropexp.study.plan import Plan


def select_runs(
    plan: Plan,
    stored: Mapping[RunKey, Sequence[Run]],
    previous: Mapping[RunKey, Run],
    checker: InputChecker,
    patterns: Mapping[str, str],
    keep_runs: bool,
) -> list[Run]:
    """Return one run for each id and seed of `plan` that has a usable or an unfinished one.

    Args:
        plan: The new version's plan.
        stored: Every run of each id and seed, oldest first.
        previous: The runs to prefer, so that an unchanged study keeps its numbers.
        checker: Decides whether a run's inputs are current.
        patterns: The digest of each candidate's log_pattern, by id.
        keep_runs: Whether to accept a run of other inputs where there is no current one.
    """
    selected = []
    for key in filter(plan.includes_run, stored):
        usable = [
            run
            for run in sort_by_preference(stored[key], previous.get(key), patterns[key[0]])
            if run.has_metric(plan) and has_rung_scores(plan, run)
        ]
        run = next((each for each in usable if not checker.find_changes(each.inputs)), None)
        if not run and usable and keep_runs:
            run = usable[0]
            checker.keep_changes(checker.find_changes(run.inputs))
        if not run and not stored[key][-1].is_finished:
            run = stored[key][-1]
        if run:
            selected.append(run)
    return selected


def sort_by_preference(runs: Sequence[Run], previous: Run | None, pattern_digest: str) -> list[Run]:
    def get_rank(run: Run) -> tuple[bool, bool, int, str]:
        is_previous = previous is not None and run.directory == previous.directory
        has_same_pattern = run.pattern_digest == pattern_digest
        return is_previous, has_same_pattern, run.completion_level, run.finish_time

    ended = [r for r in reversed(runs) if r.is_finished or r.status is RunStatus.UNREADABLE]
    return sorted(ended, key=get_rank, reverse=True)


def has_rung_scores(plan: Plan, run: Run) -> bool:
    """Return whether pruning can judge `run` as it would judge a new one, if it has to."""
    candidate, column = plan.candidates[run.candidate_id], f"val_{plan.metric}"
    if run.pattern_digest or not plan.is_prunable(*run.key):  # a command's output is read again
        return True
    if run.metric != plan.metric and column not in run.columns:
        return not (run.is_evaluated or run.status is RunStatus.PRUNED)
    if not plan.has_model(candidate) or plan.condition_by_id[candidate.id].restores_best_epoch:
        return True  # its epochs are evaluated alike with and without pruning
    epochs = [row["epoch"] for row in run.get_rows()]
    rungs = (math.ceil(each * candidate.settings.epochs) for each in RUNG_FRACTIONS)
    return all(rung in epochs or rung > epochs[-1] for rung in rungs)
