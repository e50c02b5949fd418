"""Other views of a summary, without training: another baseline, and a subset of the rows."""

from collections.abc import Mapping
from dataclasses import replace
from operator import eq
from typing import Any

from dropexp.analysis.conditions import ConditionSummary, Verdict
from dropexp.analysis.summary import Summary, compare_rows
from dropexp.core.errors import InputError
from dropexp.core.text import format_list, format_settings


def find_rows(summary: Summary, where: Mapping[str, Any], option: str) -> list[ConditionSummary]:
    if rows := [row for row in summary.rows if row.matches(where)]:
        return rows
    labels = format_list([row.label for row in summary.rows], separator="; ")
    raise InputError(
        f"{option} with {format_settings(where) or 'no setting'} matches no condition. The study "
        f"has: {labels}."
    )


def filter_summary(summary: Summary, where: Mapping[str, Any]) -> Summary:
    """Verdicts keep the correction for all of the study's comparisons."""
    return Summary(summary.plan, find_rows(summary, where, "where"))


def change_baseline(summary: Summary, where: Mapping[str, Any]) -> Summary:
    """Compare each row with the one that matches `where` and is otherwise most similar."""
    rule = (
        f"Each condition is compared with the same one at {format_settings(where)}, as requested."
    )
    rows = [replace(row, differences={}, verdict=Verdict.BASELINE) for row in summary.rows]
    changed = Summary(replace(summary.plan, baseline_rule=rule), rows)
    candidates = find_rows(changed, where, "baseline")

    def get_values(row: ConditionSummary) -> list[Any]:
        return [row.point.method, *map(row.condition.get_display_value, summary.plan.swept)]

    for row in rows:
        values = get_values(row)
        baseline = max(
            candidates, key=lambda other: sum(map(eq, values, get_values(other), strict=True))
        )
        row.baseline = None if row in candidates else baseline
        row.compared_seed_count = min(len(row.runs), len(baseline.runs))
    compare_rows(changed, rows, changed.compared_columns)
    return changed
