"""A sentence for each comparison."""

from collections.abc import Iterator

from dropexp.analysis.conditions import ConditionSummary, Verdict
from dropexp.analysis.intervals import Difference
from dropexp.analysis.summary import Summary
from dropexp.analysis.verdicts import (
    find_obstacle,
    is_at_chance,
    is_below_floor,
    is_open,
    is_underfitting,
)
from dropexp.core.metrics import parse_column
from dropexp.core.text import format_count, format_value
from dropexp.report.numbers import format_change

SUGGESTED_MAX_SEEDS = 40


def describe_subject(condition: ConditionSummary) -> str:
    """A shared search yields one set of values, and a verdict is about those and not the method."""
    baseline = condition.baseline
    if not (baseline and condition.plan.tune_seeds and condition.winners and baseline.winners):
        return condition.label
    differing = [
        f"{key} {format_value(value)} against {format_value(other)}"
        for key in condition.planned.tuned | baseline.planned.tuned
        if (value := condition.candidate.values.get(key))
        != (other := baseline.candidate.values.get(key))
    ]
    return (
        f"{condition.label} as selected ({', '.join(differing)})" if differing else condition.label
    )


def describe_findings(summary: Summary) -> list[str]:
    has_several_baselines = len({c.baseline for c in summary.conditions if c.baseline}) > 1
    return [
        f"{describe_subject(c)}{f' (against {c.baseline.label})' * has_several_baselines} "
        f"{'; it '.join(describe_clauses(c, summary))}.{describe_advice(c, summary)}"
        for c in summary.conditions
        if c.baseline
    ]


def count_wins(condition: ConditionSummary, column: str) -> int | None:
    sign = condition.plan.parse_column(column).sign
    if not (sign and column in condition.differences and condition.get_paired_seeds()):
        return None
    return int((sign * condition.compute_seed_differences(column) > 0).sum())


def describe_significant_change(difference: Difference, column: str) -> str:
    parsed = parse_column(column)
    verbs = ("shrinks the", "widens the") if parsed.is_gap else ("lowers", "raises")
    size = format_change(difference, column, is_signed=False)
    return f"{verbs[difference.mean > 0]} {parsed.title} by {size}"


def describe_change(condition: ConditionSummary, column: str) -> str:
    if condition.is_significant(column):
        return describe_significant_change(condition.differences[column], column)
    parsed, difference = parse_column(column), condition.differences[column]
    reason = " after the correction for multiple comparisons" if difference.excludes_zero else ""
    return (
        f"changes {'the ' if parsed.is_gap else ''}{parsed.title} by "
        f"{format_change(difference, column)}, which is not significant{reason}"
    )


def describe_clauses(condition: ConditionSummary, summary: Summary) -> Iterator[str]:
    column, loss = summary.column, f"{summary.held_out}_loss"
    difference, title = condition.differences.get(column), parse_column(column).title
    diverged = (
        f"diverged in {condition.diverged_count} of {format_count(len(condition.runs), 'seed')}"
    )
    if condition.verdict is Verdict.PENDING:
        yield "has no verdict until every tuning candidate has its runs"
        return
    if not difference:
        yield diverged if condition.diverged_count else "has no finished pair of runs to compare"
        return
    change = format_change(difference, column)
    if condition.verdict is Verdict.NO_VERDICT:
        yield f"has no verdict, as {find_obstacle(condition, column)}"
    elif condition.verdict is Verdict.NO_EFFECT:
        yield "had no effect: its runs are identical to the baseline's"
    elif difference.low is None:
        yield f"changes {title} by {change} in one seed, which cannot show significance"
    elif is_at_chance(condition, column):
        yield f"stays at chance, and changes {title} by {change}"
    else:
        if condition.verdict is Verdict.EQUIVALENT:
            yield f"is equivalent: it changes {title} by {change}, within min_effect"
        elif (
            condition.verdict in (Verdict.BETTER, Verdict.WORSE)
            and (wins := count_wins(condition, column)) is not None
        ):
            won = f"winning {wins} of {difference.seed_count} seeds"
            yield f"{describe_significant_change(condition.differences[column], column)}, {won}"
        else:
            yield describe_change(condition, column)
        if is_below_floor(condition, column):
            yield f"does not beat the {summary.plan.task.floor_name}"
        if is_underfitting(condition):
            training = f"train_{summary.plan.task.score.name}"
            drop = describe_significant_change(condition.differences[training], training)
            yield f"underfits, as it {drop}"
        elif summary.gap in condition.differences and condition.is_evaluated:
            yield describe_change(condition, summary.gap)
        if loss != column and condition.is_significant(loss):
            yield describe_significant_change(condition.differences[loss], loss)
    if condition.diverged_count:
        yield f"{diverged}, and these figures describe only the others"


def describe_advice(condition: ConditionSummary, summary: Summary) -> str:
    """Return how to decide an open comparison without optional stopping."""
    if condition.missing_count or not is_open(condition, summary.column):
        return ""
    d, plan = condition.differences[summary.column], summary.plan
    if not plan.capabilities.can_train:
        return ""
    max_seeds = max(SUGGESTED_MAX_SEEDS, 2 * len(plan.seeds))
    if d.shared_variance > d.seed_variance / d.seed_count:
        return " Most of the uncertainty comes from the held-out examples; increase test_size."
    return f" `seeds: {{max: {max_seeds}}}` adds seeds until this is decided."
