"""The comparison of two studies, or of two versions of one."""

from functools import cached_property

lazy import pandas as pd

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.decisions import Caveat, Verdict
from dropexp.analysis.studies import choose_column, match_conditions
from dropexp.analysis.summary import Summary, replay_decisions
from dropexp.core.metrics import parse_column
from dropexp.core.text import format_list
from dropexp.report.numbers import format_interval, format_mean_and_sd
from dropexp.report.records import build_frame
from dropexp.report.tables import TableColumn
from dropexp.report.terminal import iterate_sections, wrap_paragraphs
from dropexp.store.history import check_has_runs
from dropexp.store.inputs import combine_inputs, find_conflicts
from dropexp.store.studies import StudyStore
from dropexp.study.changes import list_changes


def read_summary(store: StudyStore) -> Summary:
    check_has_runs(store)
    plan = store.read_plan()
    return replay_decisions(plan, store.read_run_list(plan).read_run)


def collect_inputs(summary: Summary) -> dict[str, str]:
    runs = (run for condition in summary.conditions for run in condition.done.values())
    return combine_inputs(run.inputs for run in runs) | summary.plan.inputs.digests


def list_unmatched(summary: Summary, matched: list[ConditionSummary]) -> list[str]:
    """Return the labels of the conditions that only this study has."""
    return [c.label for c in summary.conditions if not any(c.planned is m.planned for m in matched)]


def format_divergence(condition: ConditionSummary) -> str:
    assert condition.baseline
    old_count, new_count = condition.baseline.diverged_count, condition.diverged_count
    return f"{old_count} → {new_count}" if old_count or new_count else ""


class Comparison:
    """How study B differs from study A.

    Attributes:
        changes: The settings, data and code that differ.
        column: The metric that is compared.
    """

    def __init__(self, a: StudyStore, b: StudyStore) -> None:
        old, new = read_summary(a), read_summary(b)
        files = find_conflicts(collect_inputs(old), collect_inputs(new))
        self.changes, self.column = list_changes(old.plan, new.plan, files), choose_column(old, new)
        self._matches = match_conditions(old, new, self.column)
        self._conditions = [each.condition for each in self._matches]
        self._unmatched = {
            "A": list_unmatched(old, [c.baseline for c in self._conditions if c.baseline]),
            "B": list_unmatched(new, self._conditions),
        }

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each matching condition. `difference` is B minus A."""
        records = []
        for condition, is_paired in self._matches:
            assert condition.baseline
            d = condition.differences.get(self.column)
            records.append(
                {
                    "condition": condition.label,
                    "a": condition.baseline.get_mean(self.column),
                    "b": condition.get_mean(self.column),
                    **{"difference": d and d.mean, "low": d and d.low, "high": d and d.high},
                    "p_value": condition.p_values.get(self.column),
                    "paired": is_paired,
                    "verdict": str(condition.verdict),
                }
            )
        return build_frame(records)

    @property
    def has_regression(self) -> bool:
        """Whether a condition of B is significantly worse."""
        return any(each.verdict is Verdict.WORSE for each in self._conditions)

    @property
    def is_decidable(self) -> bool:
        """Whether conditions match, each with all runs, no new divergence and an interval."""
        return bool(self._conditions) and all(
            c.baseline
            and not (c.missing_count or c.baseline.missing_count or c.verdict is Verdict.NO_VERDICT)
            and Caveat.MORE_DIVERGENCE not in c.decision.deciding_effect.caveats
            and c.has_interval(self.column)
            for c in self._conditions
        )

    def __repr__(self) -> str:
        conditions, column = self._conditions, self.column
        cells = {
            "condition": [c.label for c in conditions],
            "verdict": [str(c.verdict) for c in conditions],
            "B - A": [format_interval(c, column) for c in conditions],
            "A": [format_mean_and_sd(c.baseline, column) for c in conditions if c.baseline],
            "B": [format_mean_and_sd(c, column) for c in conditions],
            "diverged": [format_divergence(c) for c in conditions],
            "test": ["paired" if each.is_paired else "Welch" for each in self._matches],
        }
        table = [TableColumn(name, name, each) for name, each in cells.items() if any(each)]
        title = parse_column(column).title + parse_column(column).format_unit()
        units = f"This is {title}: mean ± SD over seeds, and B - A with a 95% confidence interval."
        notes = [units if conditions else "No conditions match."]
        for name, labels in self._unmatched.items():
            if labels:
                notes.append(f"Only in {name}: {format_list(labels, separator='; ')}.")
        if conditions and not self.is_decidable:
            notes.append(
                "Some conditions diverge more in B, or lack runs, a second seed or a test set."
            )
        changes = [f"Changed: {each}" for each in self.changes] or [
            "Settings, data and code are equal."
        ]
        sections = iterate_sections(table) if conditions else ()
        return "\n\n".join([wrap_paragraphs(changes), *sections, wrap_paragraphs(notes)])
