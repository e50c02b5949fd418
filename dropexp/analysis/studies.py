"""The matching conditions of two studies, and how the second's differ from the first's."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.contrasts import Contrast, read_held_out
from dropexp.analysis.pairing import find_paired_seeds
from dropexp.analysis.summary import Summary
from dropexp.analysis.verdicts import assign_verdicts
from dropexp.core.errors import InputError


class Match(NamedTuple):
    """A condition that both studies have."""

    condition: ConditionSummary  # of the second study, whose baseline is that of the first
    is_paired: bool


def choose_column(a: Summary, b: Summary) -> str:
    """Return the second study's deciding metric, on the test set only if both have one."""
    options = b.column, f"val_{b.metric.name}", a.column, f"val_{a.metric.name}"
    for column in options:
        if all(any(column in c.final_values for c in each.conditions) for each in (a, b)):
            return column
    if not all(any(c.done for c in each.conditions) for each in (a, b)):
        return b.column  # a condition that always diverges still has a verdict
    raise InputError(f"The studies have no deciding metric in common: {a.column} and {b.column}.")


def match_conditions(a: Summary, b: Summary, column: str) -> list[Match]:
    """Conditions match if they have the same method, and the same value of each swept setting."""
    keys = list(dict.fromkeys([*a.plan.swept, *b.plan.swept]))

    def get_key(condition: ConditionSummary) -> tuple[Any, ...]:
        values = {key: condition.candidate.get_display_value(key) for key in keys}
        return condition.method, *(condition.plan.convert_number(k, v) for k, v in values.items())

    references, matches = {get_key(each): each for each in a.conditions}, []
    for new in b.conditions:
        if old := references.get(get_key(new)):
            contrast = Contrast({new: 1, old: -1}, new.seed_count)
            read_records = cache(read_held_out)
            differences = contrast.estimate_columns([column], read_records)
            seeds = find_paired_seeds([new, old], new.seed_count, [column], read_records)
            view = replace(
                new, baseline=old, differences=differences, compared_seed_count=new.seed_count
            )
            matches.append(Match(view, is_paired=seeds is not None))
    assign_verdicts([each.condition for each in matches], column, b.plan.min_effect)
    return matches
