"""A study's runs, aggregated by condition.

Which runs a study requires depends on its results: tuning selects the candidates, and sequential
seeds stop comparisons. Both are replayed from the stored runs, so an interruption changes nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dropexp.analysis.comparisons import compare_with_baseline
from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.tuning import find_tuning_column, select_candidate
from dropexp.analysis.verdicts import assign_verdicts, is_open
from dropexp.core.metrics import (
    ECE,
    GAP_COLUMNS,
    SPLIT_NAMES,
    Metric,
    find_deciding_column,
    list_columns,
    parse_column,
)
from dropexp.core.records import RunStatus
from dropexp.store.runs import Run
from dropexp.store.tables import merge_columns
from dropexp.study.plan import Candidate, Condition, Plan

RunReader = Callable[[str, int], Run]  # by condition id and seed


class RequiredRun(NamedTuple):
    candidate: Candidate
    run: Run
    is_trial: bool


@dataclass(frozen=True)
class Summary:
    plan: Plan
    conditions: list[ConditionSummary]

    @cached_property
    def column(self) -> str:
        """The column that verdicts come from: on the test set if there is one."""
        has_test = all(c.candidate.settings.get("test_size") for c in self.conditions)
        default = f"{'test' if has_test else 'val'}_{self.plan.metric}"
        if self.plan.capabilities.has_builtin_metrics:
            return default
        finals = [c.values for c in self.conditions if c.done]
        available = [name for name in self.columns if all(name in final for final in finals)]
        is_explicit = self.plan.is_metric_explicit
        return (
            find_deciding_column(self.plan.metric, is_explicit, available, ("test", "val"))
            or default
        )

    @property
    def held_out(self) -> str:
        return "test" if parse_column(self.column).split == "test" else "val"

    @property
    def metric(self) -> Metric:
        return parse_column(self.column).metric

    @property
    def gap(self) -> str:
        return GAP_COLUMNS[self.held_out]

    @cached_property
    def columns(self) -> list[str]:
        """Every metric column of the study, the built-in ones first."""
        runs = [run for condition in self.conditions for run in condition.done.values()]
        has_test = any(c.candidate.settings.get("test_size") for c in self.conditions)
        splits = SPLIT_NAMES if has_test else ("train", "val")
        if self.plan.capabilities.has_builtin_metrics:
            return [name for split in splits for name in list_columns(split)]
        final_names = {name for run in runs for name in run.final}
        built_in = [
            name for split in SPLIT_NAMES for name in list_columns(split) if name in final_names
        ]
        logged = merge_columns(run.columns for run in runs)
        return list(
            dict.fromkeys([*built_in, *(n for n in logged if n not in ("epoch", "seconds"))])
        )

    @cached_property
    def compared_columns(self) -> list[str]:
        """The columns that get an interval. ECE is biased in small samples, and gets none."""
        return [name for name in self.columns if parse_column(name).metric is not ECE]

    @cached_property
    def required_runs(self) -> list[RequiredRun]:
        """The distinct required runs. A reported run takes precedence over an equal trial."""
        runs = {
            (id_, run.seed): RequiredRun(self.plan.candidates[id_], run, is_trial=True)
            for condition in self.conditions
            for id_, trial_runs in condition.trials.items()
            for run in trial_runs
        }
        for condition in self.conditions:
            runs |= {
                (condition.candidate.id, r.seed): RequiredRun(condition.candidate, r, False)
                for r in condition.runs
            }
        return list(runs.values())

    @cached_property
    def runs(self) -> dict[str, list[Run]]:
        """The required runs by condition id."""
        runs = defaultdict(list)
        for candidate, run, _ in self.required_runs:
            runs[candidate.id].append(run)
        return dict(runs)

    @cached_property
    def tuning_column(self) -> str:
        """The validation column by which candidates were selected."""
        trials = {
            id_: runs for condition in self.conditions for id_, runs in condition.trials.items()
        }
        return find_tuning_column(self.plan, trials)

    @cached_property
    def comparison_count(self) -> int:
        return sum(c.baseline is not None for c in self.conditions)


def create_condition_summary(
    plan: Plan, condition: Condition, read_run: RunReader
) -> ConditionSummary:
    trials, candidate = {}, condition.candidates[0]
    if len(condition.candidates) > 1:
        trials = {
            c.id: [read_run(c.id, seed) for seed in plan.tune_seeds] for c in condition.candidates
        }
        selected = select_candidate(trials, find_tuning_column(plan, trials), plan.tie_breakers)
        candidate = plan.candidates[selected]
    name = plan.format_name(condition, candidate)
    is_selected = all(run.is_finished for runs in trials.values() for run in runs)
    label = plan.format_label(candidate, condition) if is_selected else name
    return ConditionSummary(name, label, condition, candidate, trials)


def require_full_run(run: Run) -> Run:
    return (
        Run(run.directory, run.seed, RunStatus.OUTDATED)
        if run.is_trial and run.is_finished
        else run
    )


def select_runs(plan: Plan, read_run: RunReader) -> Summary:
    """Return the conditions with their required runs, without the final comparisons."""
    conditions = [create_condition_summary(plan, c, read_run) for c in plan.conditions]
    for index, condition in enumerate(conditions):
        condition.baseline = (
            conditions[condition.planned.baseline_index]
            if condition.planned.baseline_index != index
            else None
        )
    summary, open_conditions = Summary(plan, conditions), conditions
    for seed_count in plan.stages:
        needed = {*open_conditions, *(c.baseline for c in open_conditions if c.baseline)}
        for condition in needed:
            if not condition.missing_trial_count:
                seeds = condition.planned.seeds or plan.seeds[:seed_count]
                condition.set_runs(
                    [require_full_run(read_run(condition.candidate.id, s)) for s in seeds]
                )
        is_complete = not any(c.missing_count for c in needed)
        if is_complete or seed_count == plan.stages[0]:  # alpha covers only complete stages
            for condition in open_conditions:
                condition.compared_seed_count = seed_count
        if not is_complete or seed_count == plan.stages[-1]:
            break
        compare_conditions(summary, open_conditions, [summary.column, f"{summary.held_out}_loss"])
        open_conditions = [c for c in open_conditions if is_open(c, summary.column)]
    return summary


def compare_conditions(
    summary: Summary, conditions: Sequence[ConditionSummary], columns: list[str]
) -> None:
    """Update the differences of `conditions`, and then every verdict."""
    by_baseline = defaultdict(list)
    for condition in conditions:
        if condition.baseline:
            by_baseline[condition.baseline].append(condition)
    # One baseline at a time, so that the records of few runs are in memory at once.
    for baseline, group in by_baseline.items():
        records = {seed: run.read_held_out() for seed, run in baseline.done.items()}
        for condition in group:
            condition.differences = compare_with_baseline(
                condition, columns, len(summary.plan.stages), records
            )
    assign_verdicts(summary.conditions, summary.column, summary.plan.min_effect)


def summarize_runs(plan: Plan, read_run: RunReader) -> Summary:
    summary = select_runs(plan, read_run)
    compare_conditions(summary, summary.conditions, summary.compared_columns)
    return summary
