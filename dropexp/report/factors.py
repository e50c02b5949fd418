"""Main effects, interactions and ablations, as records, a table and sentences."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.decisions import Caveat, Verdict
from dropexp.analysis.factors import Grid, Levels, Term
from dropexp.analysis.summary import Summary
from dropexp.core.metrics import parse_column
from dropexp.core.text import format_settings
from dropexp.report.findings import describe_significant_change
from dropexp.report.names import join_phrases
from dropexp.report.numbers import format_change, format_difference
from dropexp.report.tables import Table, TableColumn
from dropexp.study.ablation import FULL_RECIPE, get_method_name

FACTOR_COLUMNS = ("term", "effect", "low", "high", "p_value", "significant")
MAX_SENTENCES = 10


def list_level_names(term: Term) -> list[str]:
    return [format_settings({key: value}) for key, value in term.levels.items()]


def format_term(term: Term) -> str:
    return " x ".join(list_level_names(term))


def build_factor_records(summary: Summary) -> list[dict[str, Any]]:
    """Return the rows of factors.csv."""
    records = []
    for term in summary.terms:
        difference = term.difference
        numbers = difference.mean, difference.low, difference.high
        rounded = (None if number is None else summary.round_value(number) for number in numbers)
        p_value = None if difference.low is None else float(f"{term.p_value:.4g}")
        cells = format_term(term), *rounded, p_value, term.is_significant
        records.append(dict(zip(FACTOR_COLUMNS, cells, strict=True)))
    return records


def build_factor_table(summary: Summary) -> Table:
    """Return nothing unless the study is a full grid."""
    terms, column = summary.terms, parse_column(summary.column)
    effects = [format_difference(term.difference, summary.column) for term in terms]
    p_values = ["" if term.difference.low is None else f"{term.p_value:.2g}" for term in terms]
    table = [
        TableColumn("term", "Term", list(map(format_term, terms))),
        TableColumn("effect", f"Effect on {column.title}{column.format_unit(True)}", effects),
        TableColumn("p_value", "p", p_values),
        TableColumn(
            "significant", "Significant", ["yes" if t.is_significant else "no" for t in terms]
        ),
    ]
    return table if terms else []


def describe_interaction(summary: Summary, term: Term) -> str:
    """The gain of each level alone is measured with the other at its baseline level."""
    grid, sign = Grid(summary.conditions), summary.metric.sign
    off = {key: grid.levels[key][0] for key in term.levels}
    reference = grid.compute_mean(off, summary.column)

    def compute_gain(levels: Levels) -> float:
        return sign * (grid.compute_mean({**off, **levels}, summary.column) - reference)

    alone = [compute_gain({key: value}) for key, value in term.levels.items()]
    together = compute_gain(term.levels)
    if not term.is_significant:
        relation = "add up, as far as this study can tell"
    elif sign * term.difference.mean > 0:
        relation = "do better together than the sum of their effects"
    elif min(alone) > 0 and together >= max(alone) - term.difference.margin:
        relation = "substitute for each other: each helps less beside the other"
    else:
        relation = "conflict: together they are behind the better one alone"
    change = format_change(term.difference, summary.column)
    return f"{' and '.join(list_level_names(term))} {relation}; their interaction is {change}."


def describe_factors(summary: Summary) -> list[str]:
    """Return the significant main effects, and the interactions that qualify them."""
    effective = [t for t in summary.terms if len(t.levels) == 1 and t.is_significant]
    levels = {item for term in effective for item in term.levels.items()}
    pairs = [
        t
        for t in summary.terms
        if len(t.levels) == 2 and (t.is_significant or t.levels.items() <= levels)
    ]
    main_effects = (
        f"Averaged over the other settings, {format_term(term)} "
        f"{describe_significant_change(term.difference, summary.column)}."
        for term in effective[:MAX_SENTENCES]
    )
    pairs.sort(key=lambda term: term.p_value)
    return [*main_effects, *(describe_interaction(summary, t) for t in pairs[:MAX_SENTENCES])]


def describe_recipe(summary: Summary, removals: Sequence[ConditionSummary]) -> Iterator[str]:
    """Rank the ingredients by what their removal costs."""
    column, names = summary.column, {get_method_name(n): n for n in summary.plan.ablated}
    title = parse_column(column).title
    if {"residual", "block_keep_ratio"} <= set(names.values()):
        names[get_method_name("residual")] = "residual with block_keep_ratio"

    def get_gain(condition: ConditionSummary) -> float:
        difference = condition.differences.get(column)
        return summary.metric.sign * difference.mean if difference else -math.inf

    def format_removal(condition: ConditionSummary) -> str:
        difference = condition.differences.get(column)
        size = f"by {format_change(difference, column, False)}" if difference else "by diverging"
        return f"{names[condition.method]} {size}"

    ranked = sorted((each for each in removals if each.method in names), key=get_gain)
    clauses = []
    for verdict, verb in (Verdict.WORSE, "worsens"), (Verdict.BETTER, "improves"):
        if decided := [format_removal(each) for each in ranked if each.verdict is verdict]:
            clauses.append(f"{verb} {title}: {'; '.join(decided)}")
    if clauses:
        yield f"Removing an ingredient {'; and '.join(clauses)}."
    unstable = [c for c in ranked if Caveat.MORE_DIVERGENCE in c.decision.deciding_effect.caveats]
    for each in unstable:
        count = f"{each.diverged_count} of {len(each.runs)}"
        yield f"Without {names[each.method]}, {count} runs diverge."
    undecided = (c for c in ranked if c.verdict not in (Verdict.WORSE, Verdict.BETTER))
    if others := [names[each.method] for each in undecided if each not in unstable]:
        yield f"Removing {join_phrases(others, len(others), 'or')} is not shown to change {title}."
    for each in (each for each in removals if each.method not in names):
        if difference := each.differences.get(column):
            change = format_change(difference, column)
            yield f"Removing all ingredients changes {title} by {change}."


def describe_ablation(summary: Summary) -> tuple[str, list[str]]:
    """Return each recipe's first sentence, and the others; nothing if no removal can be judged."""
    compared = [c for c in summary.conditions if c.baseline and c.baseline.method == FULL_RECIPE]
    if not summary.plan.ablated or any(c.verdict is Verdict.NO_VERDICT for c in compared):
        return "", []
    recipes = dict.fromkeys(each.baseline for each in compared if each.baseline)
    answers, details = [], []
    for recipe in recipes:
        prefix = f"For {recipe.label}: " if len(recipes) > 1 else ""
        removals = [c for c in compared if c.baseline is recipe]
        sentences = [prefix + each for each in describe_recipe(summary, removals)]
        answers += sentences[:1]
        details += sentences[1:]
    return " ".join(answers), details
