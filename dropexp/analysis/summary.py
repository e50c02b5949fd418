"""A study's runs as one row for each condition.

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
from dropexp.core.records import RunStatus, StudyKind
from dropexp.store.runs import Run
from dropexp.store.tables import merge_columns
from dropexp.study.plan import Condition, Plan, Point

RunReader = Callable[[str, int], Run]  # by condition id and seed


class RequiredRun(NamedTuple):
    condition: Condition
    run: Run
    is_trial: bool


@dataclass(frozen=True)
class Summary:
    plan: Plan
    rows: list[ConditionSummary]

    @cached_property
    def column(self) -> str:
        """The column that verdicts come from: on the test set if there is one."""
        has_test = all(row.condition.settings.get("test_size") for row in self.rows)
        default = f"{'test' if has_test else 'val'}_{self.plan.metric}"
        if self.plan.kind is StudyKind.MLP:
            return default
        finals = [row.values for row in self.rows if row.done]
        available = [name for name in self.columns if all(name in final for final in finals)]
        is_explicit = "metric" in self.plan.config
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
        runs = [run for row in self.rows for run in row.done.values()]
        splits = [
            "train",
            "val",
            *(["test"] if any(r.condition.settings.get("test_size") for r in self.rows) else []),
        ]
        if self.plan.kind is StudyKind.MLP:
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
        """Each required run once. One that is both a trial and a reported run is the latter."""
        runs = {
            (id_, run.seed): RequiredRun(self.plan.conditions[id_], run, is_trial=True)
            for row in self.rows
            for id_, trial_runs in row.trials.items()
            for run in trial_runs
        }
        for row in self.rows:
            runs |= {
                (row.condition.id, r.seed): RequiredRun(row.condition, r, False) for r in row.runs
            }
        return list(runs.values())

    @cached_property
    def runs(self) -> dict[str, list[Run]]:
        """The required runs by condition id."""
        runs = defaultdict(list)
        for condition, run, _ in self.required_runs:
            runs[condition.id].append(run)
        return dict(runs)

    @cached_property
    def tuning_column(self) -> str:
        """The validation column by which candidates were selected."""
        trials = {id_: runs for row in self.rows for id_, runs in row.trials.items()}
        return find_tuning_column(self.plan, trials)

    @cached_property
    def comparison_count(self) -> int:
        return sum(row.baseline is not None for row in self.rows)


def create_row(plan: Plan, point: Point, read_run: RunReader) -> ConditionSummary:
    trials, condition = {}, point.candidates[0]
    if len(point.candidates) > 1:
        trials = {
            c.id: [read_run(c.id, seed) for seed in plan.tune_seeds] for c in point.candidates
        }
        selected = select_candidate(trials, find_tuning_column(plan, trials), plan.breaks_ties)
        condition = plan.conditions[selected]
    name = plan.format_name(point, condition)
    is_selected = all(run.is_finished for runs in trials.values() for run in runs)
    label = plan.format_label(condition, point) if is_selected else name
    return ConditionSummary(name, label, point, condition, trials)


def require_full_run(run: Run) -> Run:
    return (
        Run(run.directory, run.seed, RunStatus.OUTDATED)
        if run.is_trial and run.is_finished
        else run
    )


def select_runs(plan: Plan, read_run: RunReader) -> Summary:
    """Return the rows with the runs that they require now, without the final comparisons."""
    rows = [create_row(plan, point, read_run) for point in plan.points]
    for index, row in enumerate(rows):
        row.baseline = rows[row.point.baseline_index] if row.point.baseline_index != index else None
    summary, open_rows = Summary(plan, rows), rows
    for seed_count in plan.stages:
        needed = {*open_rows, *(row.baseline for row in open_rows if row.baseline)}
        for row in needed:
            if not row.missing_trial_count:
                seeds = row.point.seeds or plan.seeds[:seed_count]
                row.set_runs([require_full_run(read_run(row.condition.id, s)) for s in seeds])
        is_complete = not any(row.missing_count for row in needed)
        if is_complete or seed_count == plan.stages[0]:  # alpha covers only complete stages
            for row in open_rows:
                row.compared_seed_count = seed_count
        if not is_complete or seed_count == plan.stages[-1]:
            break
        compare_rows(summary, open_rows, [summary.column, f"{summary.held_out}_loss"])
        open_rows = [row for row in open_rows if is_open(row, summary.column)]
    return summary


def compare_rows(summary: Summary, rows: Sequence[ConditionSummary], columns: list[str]) -> None:
    """Update the differences of `rows`, and then every verdict."""
    by_baseline = defaultdict(list)
    for row in rows:
        if row.baseline:
            by_baseline[row.baseline].append(row)
    # One baseline at a time, so that the records of few runs are in memory at once.
    for baseline, group in by_baseline.items():
        records = {seed: run.read_held_out() for seed, run in baseline.done.items()}
        for row in group:
            row.differences = compare_with_baseline(row, columns, len(summary.plan.stages), records)
    assign_verdicts(summary.rows, summary.column, summary.plan.min_effect)


def summarize_runs(plan: Plan, read_run: RunReader) -> Summary:
    summary = select_runs(plan, read_run)
    compare_rows(summary, summary.rows, summary.compared_columns)
    return summary
