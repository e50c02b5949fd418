"""A study's runs, aggregated by condition.

A summary is a function of a plan and the stored runs alone. Tuning selects candidates, and
sequential seeds stop comparisons; both decisions are replayed from the runs, so an interruption
changes nothing. The runner derives its jobs from them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.contrasts import compare_with_baseline
from dropexp.analysis.evidence import review_evidence
from dropexp.analysis.factors import Term, estimate_terms
from dropexp.analysis.tuning import RunReader, replay_search
from dropexp.analysis.verdicts import assign_verdicts, is_seed_ignored
from dropexp.core.metric_names import BUILTIN_NAMES, SELECTION_COLUMNS
from dropexp.core.metrics import (
    ECE,
    SPLIT_NAMES,
    Metric,
    add_gaps,
    find_deciding_column,
    get_gap_column,
    parse_column,
    round_significant,
)
from dropexp.core.records import RunStatus
from dropexp.store.tables import merge_columns
from dropexp.study.plan import Plan


@dataclass(frozen=True)
class Summary:
    """The conditions of a study, or of a view of it, and the columns that judge them."""

    plan: Plan
    conditions: list[ConditionSummary]
    parent: Summary | None = None  # that has all conditions, if these are a subset

    @property
    def study_summary(self) -> Summary:
        """The summary of all conditions, whose comparisons the verdicts are corrected for."""
        return self.parent or self

    def select_subset(self, conditions: list[ConditionSummary]) -> Summary:
        """Return a view. Its verdicts keep the study's column and its correction."""
        return Summary(self.plan, conditions, self.study_summary)

    @cached_property
    def column(self) -> str:
        """The column that verdicts come from: on the test set if there is one."""
        if self.parent:  # a subset may have a test set that other conditions lack
            return self.parent.column
        has_test = all(c.candidate.settings.get("test_size") for c in self.conditions)
        if self.plan.metric_split:
            return f"{self.plan.metric_split}_{self.plan.metric}"
        default = f"{'test' if has_test else 'val'}_{self.plan.metric}"
        if self.plan.capabilities.has_builtin_metrics:
            return default
        finals = [c.final_values for c in self.conditions if c.done]
        available = [name for name in self.columns if all(name in final for final in finals)]
        is_explicit = self.plan.is_metric_explicit
        column = find_deciding_column(self.plan.metric, is_explicit, available, ("test", "val"))
        if column and any(column in c.copied_columns for c in self.conditions):
            return column.replace("test_", "val_", 1)
        return column or default

    @property
    def held_out(self) -> str:
        """The split of the deciding column: "test" or "val"."""
        return "test" if parse_column(self.column).split == "test" else "val"

    @property
    def metric(self) -> Metric:
        return self.plan.parse_column(self.column).metric

    @property
    def gap(self) -> str:
        """The column of the deciding metric's gap between training and held-out examples."""
        return get_gap_column(self.held_out, self.metric.name)

    @cached_property
    def columns(self) -> list[str]:
        """Every metric column of the study: the built-in ones, the logged ones, and their gaps."""
        if self.plan.capabilities.has_builtin_metrics:
            has_test = any(c.candidate.settings.get("test_size") for c in self.conditions)
            splits = SPLIT_NAMES if has_test else ("train", "val")
            names = [name for split in splits for name in self.plan.task.list_columns(split)]
        else:
            runs = [run for condition in self.conditions for run in condition.done.values()]
            final_names = {name for run in runs for name in run.final}
            known = (n for split in SPLIT_NAMES for n in self.plan.task.list_columns(split))
            names = [name for name in known if name in final_names]
            logged = merge_columns(run.columns for run in runs)
            non_metrics = "epoch", "seconds", *SELECTION_COLUMNS.values()
            names += [name for name in logged if name not in non_metrics]
        return list(add_gaps(dict.fromkeys(names, 0.0), self.plan.parse_column))

    @cached_property
    def compared_columns(self) -> list[str]:
        """The columns that get an interval. ECE is biased in small samples, and gets none."""
        return [name for name in self.columns if parse_column(name).metric is not ECE]

    @cached_property
    def terms(self) -> list[Term]:
        """The main effects and interactions in the deciding column, if it has a full grid."""
        return estimate_terms(self.conditions, self.column)

    def round_value(self, value: float) -> float:
        """Return `value` for a table. A metric in the user's unit can have any magnitude."""
        has_unit = self.plan.task.has_unit or self.metric.name not in BUILTIN_NAMES
        return (round_significant(value) if has_unit else round(value, 8)) + 0.0

    @cached_property
    def tuning_column(self) -> str:
        """The validation column by which candidates were selected."""
        searches = [search for condition in self.conditions for search in condition.searches]
        return min(searches, key=lambda search: search.missing_count).column

    @cached_property
    def comparison_count(self) -> int:
        return sum(c.baseline is not None for c in self.conditions)


def extend_runs(condition: ConditionSummary, seeds: Sequence[int], read_run: RunReader) -> None:
    """Add the searches of `seeds`, and the runs of those whose winner is known."""
    plan, planned, searches = condition.plan, condition.planned, condition.searches
    if len(planned.candidates) > 1 and not (planned.searches or searches):
        ids = [each.id for each in planned.candidates]
        searches.append(replay_search(plan, planned, ids, plan.tune_seeds, read_run))
    for seed in seeds:
        if planned.searches:
            searches.append(replay_search(plan, planned, planned.searches[seed], [seed], read_run))
        winner = searches[-1].winner if searches else planned.candidates[0]
        if winner:
            run = read_run(winner.id, seed)
            is_partial = run.status is RunStatus.PRUNED or (run.is_trial and run.is_finished)
            condition.runs.append(run.mark_outdated() if is_partial else run)
            condition.winners[seed] = winner
    condition.clear_cache()


def replay_decisions(plan: Plan, read_run: RunReader) -> Summary:
    """Return the pruned trials, winners and seed stages that the finished runs imply.

    It stops at the first stage that lacks a run, and omits the final comparisons.
    """
    conditions = [ConditionSummary(plan, planned) for planned in plan.conditions]
    for condition in conditions:
        baseline = conditions[condition.planned.baseline_index]
        condition.baseline = None if baseline is condition else baseline
    summary, open_conditions = Summary(plan, conditions), conditions
    for start, end in pairwise([0, *plan.stages]):
        needed = {*open_conditions, *(c.baseline for c in open_conditions if c.baseline)}
        for condition in needed:
            seeds = condition.list_seeds(end)
            extend_runs(condition, seeds[condition.seed_count :], read_run)
            condition.seed_count = len(seeds)
        review_evidence(conditions)
        is_complete = not any(condition.missing_count for condition in needed)
        if is_complete or start == 0:  # alpha covers only complete stages
            for condition in open_conditions:
                condition.compared_seed_count = end
        if not is_complete or end == max(plan.stages):
            break
        compare_conditions(summary, open_conditions, [summary.column, f"{summary.held_out}_loss"])
        open_conditions = [
            c for c in open_conditions if c.decision.is_open and not is_seed_ignored(c)
        ]
    return summary


def compare_conditions(
    summary: Summary, conditions: Sequence[ConditionSummary], columns: list[str]
) -> None:
    """Update the differences of `conditions`, and then every verdict."""
    by_baseline = defaultdict(list)
    for condition in conditions:
        if condition.baseline:
            by_baseline[condition.baseline].append(condition)
    for baseline, group in by_baseline.items():
        compare_with_baseline(baseline, group, columns)
    assign_verdicts(summary.conditions, summary.column, summary.plan.min_effect)


def summarize_runs(plan: Plan, read_run: RunReader) -> Summary:
    """Return the summary with every difference and decision. Runs may be missing."""
    summary = replay_decisions(plan, read_run)
    compare_conditions(summary, summary.conditions, summary.compared_columns)
    return summary
