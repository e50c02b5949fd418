"""Other views of a summary, without training: another baseline, and a subset of the conditions."""

from collections.abc import Mapping
from dataclasses import replace
from operator import eq
from typing import Any

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.decisions import Decision
from dropexp.analysis.summary import Summary, compare_conditions
from dropexp.core.errors import InputError
from dropexp.core.spellings import match_spellings
from dropexp.core.text import format_list, format_settings


def find_conditions(
    summary: Summary, where: Mapping[str, Any], option: str
) -> list[ConditionSummary]:
    """Return the matches of `where`, or raise an InputError that names `option`."""
    where = match_spellings(where, summary.plan.candidates.values())
    if conditions := [c for c in summary.conditions if c.matches(where)]:
        return conditions
    names = format_list([c.name for c in summary.conditions], separator="; ")
    raise InputError(
        f"{option} with {format_settings(where) or 'no setting'} matches no condition. The study "
        f"has: {names}."
    )


def change_baseline(summary: Summary, where: Mapping[str, Any]) -> Summary:
    """Compare each condition with the one that matches `where` and is otherwise most similar."""
    rule = (
        f"Each condition is compared with the same one at {format_settings(where)}, as requested."
    )
    conditions = [
        replace(c, differences={}, unpaired_seeds=[], decision=Decision())
        for c in summary.conditions
    ]
    changed = Summary(replace(summary.plan, baseline_rule=rule), conditions)
    candidates = find_conditions(changed, where, "baseline")

    def get_values(condition: ConditionSummary) -> list[Any]:
        return [condition.method, *map(condition.candidate.get_display_value, summary.plan.swept)]

    for condition in conditions:
        values = get_values(condition)
        baseline = max(
            candidates, key=lambda other: sum(map(eq, values, get_values(other), strict=True))
        )
        condition.baseline = None if condition in candidates else baseline
        condition.compared_seed_count = min(condition.seed_count, baseline.seed_count)
    compare_conditions(changed, conditions, changed.compared_columns)
    return changed
