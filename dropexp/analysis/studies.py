"""The matching conditions of two studies, and how the second's differ from the first's."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.contrasts import Contrast
from dropexp.analysis.intervals import Difference, SamplingVariance, estimate_welch_difference
from dropexp.analysis.summary import Summary
from dropexp.analysis.verdicts import assign_verdicts
from dropexp.core.errors import InputError
from dropexp.core.metrics import parse_column


class Match(NamedTuple):
    condition: ConditionSummary  # of the second study, whose baseline is that of the first
    is_paired: bool


def choose_column(a: Summary, b: Summary) -> str:
    """Return the second study's deciding metric, on the test set only if both have one."""
    options = b.column, f"val_{b.metric.name}", a.column, f"val_{a.metric.name}"
    for column in options:
        if all(any(column in c.values for c in each.conditions) for each in (a, b)):
            return column
    if not all(any(c.done for c in each.conditions) for each in (a, b)):
        return b.column  # a condition that always diverges still has a verdict
    raise InputError(f"The studies have no deciding metric in common: {a.column} and {b.column}.")


def estimate_change(
    old: ConditionSummary, new: ConditionSummary, columns: list[str]
) -> tuple[dict[str, Difference], bool]:
    """Return the differences, and whether seeds and held-out examples allowed pairing."""
    columns = [name for name in columns if name in old.values and name in new.values]
    seeds = [seed for seed in new.done if seed in old.done]
    records = [[each.done[seed].read_held_out() for seed in seeds] for each in (new, old)]
    is_test = bool(columns) and parse_column(columns[0]).split == "test"
    rows = ([r["row"][r["test"] == is_test] for r in each] for each in records)
    is_imported = not (old.plan.capabilities.can_train or new.plan.capabilities.can_train)
    is_same_data = is_imported or old.candidate.data_digest == new.candidate.data_digest
    has_seeds = 2 * len(seeds) > min(len(old.done), len(new.done))
    if not (has_seeds and is_same_data and all(map(np.array_equal, *rows, strict=True))):
        samples = {name: [new.values[name], old.values[name]] for name in columns}
        return {name: estimate_welch_difference(samples[name], [1, -1]) for name in columns}, False
    contrast = Contrast({new: 1, old: -1}, new.seed_count)
    variances = contrast.compute_variances(records, columns)
    return {
        name: contrast.estimate_paired(name, seeds, variances.get(name, SamplingVariance()))
        for name in columns
    }, True


def match_conditions(a: Summary, b: Summary, column: str) -> list[Match]:
    """Conditions match if they have the same method, and the same value of each swept setting."""
    keys = list(dict.fromkeys([*a.plan.swept, *b.plan.swept]))

    def get_key(condition: ConditionSummary) -> tuple[Any, ...]:
        return condition.method, *map(condition.candidate.get_display_value, keys)

    references, matches = {get_key(each): each for each in a.conditions}, []
    for new in b.conditions:
        if old := references.get(get_key(new)):
            loss = f"{parse_column(column).split}_loss"  # which shows identical runs
            differences, is_paired = estimate_change(old, new, [column, loss])
            view = replace(
                new, baseline=old, differences=differences, compared_seed_count=new.seed_count
            )
            matches.append(Match(view, is_paired))
    assign_verdicts([each.condition for each in matches], column, b.plan.min_effect)
    return matches
