"""The main effects and two-way interactions of a full grid, corrected as one family."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, islice, product
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.lib.recfunctions import repack_fields

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.contrasts import Contrast
from dropexp.analysis.intervals import ALPHA, Difference, apply_holm_correction
from dropexp.core.arrays import Array
from dropexp.core.metrics import parse_column

MAX_TERMS = 300

Levels = Mapping[str, Any]  # by setting


class Term(NamedTuple):
    """A main effect or an interaction, relative to the baseline's levels."""

    levels: Levels  # one setting for a main effect, and two for an interaction
    difference: Difference
    p_value: float  # after the Holm correction

    @property
    def is_significant(self) -> bool:
        return self.p_value <= ALPHA


def get_level(condition: ConditionSummary, key: str) -> Any:
    is_method = key == "method" and condition.method
    return condition.method if is_method else condition.candidate.get_display_value(key)


@dataclass
class Grid:
    """Conditions as the cells of a factorial design."""

    conditions: Sequence[ConditionSummary]

    @cached_property
    def levels(self) -> dict[str, list[Any]]:
        """Each setting's levels, with the baseline's first. Empty unless the grid is full."""
        plan, reference = self.conditions[0].plan, self.conditions[0].baseline or self.conditions[0]
        levels = {}
        keys = [*plan.swept, "method"] if reference.method else plan.swept
        for key in dict.fromkeys(keys):
            values = dict.fromkeys(get_level(each, key) for each in self.conditions)
            if len(values) > 1:
                levels[key] = sorted(values, key=lambda value: value != get_level(reference, key))
        cells = {tuple(get_level(each, key) for key in levels) for each in self.conditions}
        is_full = len(cells) == len(self.conditions) == math.prod(map(len, levels.values()))
        has_one_dataset = len({each.candidate.data_digest for each in self.conditions}) == 1
        return levels if is_full and has_one_dataset and len(levels.keys() - {"method"}) > 1 else {}

    def iterate_terms(self) -> Iterator[Levels]:
        for keys in (*combinations(self.levels, 1), *combinations(self.levels, 2)):
            for values in product(*(self.levels[key][1:] for key in keys)):
                yield dict(zip(keys, values, strict=True))

    def select_conditions(self, levels: Levels) -> list[ConditionSummary]:
        return [c for c in self.conditions if all(get_level(c, k) == v for k, v in levels.items())]

    def compute_mean(self, levels: Levels, column: str) -> float:
        """Return the mean at `levels`, averaged over the other settings."""
        return fmean(each.get_mean(column) or 0 for each in self.select_conditions(levels))

    def create_contrast(self, term: Levels) -> Contrast:
        """Each setting contributes its level minus its baseline level, and those multiply."""
        weights: dict[ConditionSummary, float] = {}
        for signs in product((1, -1), repeat=len(term)):
            pairs = zip(term, signs, strict=True)
            cell = self.select_conditions(
                {k: term[k] if s > 0 else self.levels[k][0] for k, s in pairs}
            )
            weights |= dict.fromkeys(cell, math.prod(signs) / len(cell))
        seed_counts = (each.compared_seed_count for each in weights if each.baseline)
        return Contrast(weights, min([*seed_counts, *(each.seed_count for each in weights)]))


def estimate_terms(conditions: Sequence[ConditionSummary], column: str) -> list[Term]:
    """Return nothing unless `conditions` are a full grid that `column` can judge."""
    grid = Grid(conditions)
    terms = list(islice(grid.iterate_terms(), MAX_TERMS + 1))
    if not 0 < len(terms) <= MAX_TERMS or not all(
        column in each.final_values for each in conditions
    ):
        return []
    if any(each.decision.get_effect(column).obstacle for each in conditions):
        return []

    @cache
    def read_records(condition: ConditionSummary, seed: int) -> Array:
        """Only what `column` needs is kept, as the records of all runs are in memory."""
        records = condition.done[seed].read_held_out()
        names = ["group", "test", parse_column(column).metric.field]
        return np.asarray(
            repack_fields(records[[n for n in names if n in (records.dtype.names or ())]])
        )

    def estimate_term(term: Levels) -> dict[str, Difference]:
        """Where some conditions diverge more often, the other runs would give a biased effect."""
        contrast = grid.create_contrast(term)
        if len({c.compute_divergence_rate(contrast.seed_count) for c in contrast.weights}) > 1:
            return {}
        return contrast.estimate_columns([column], read_records)

    estimates = list(map(estimate_term, terms))
    p_values = apply_holm_correction([e[column].p_value if e else 1.0 for e in estimates])
    return [Term(t, e[column], p) for t, e, p in zip(terms, estimates, p_values, strict=True) if e]
