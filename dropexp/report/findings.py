"""The headline answer, and a sentence for each comparison."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from dropexp.analysis.conditions import ConditionSummary, Verdict
from dropexp.analysis.recommendation import recommend_condition
from dropexp.analysis.summary import Summary
from dropexp.analysis.verdicts import (
    MIN_BASELINE_SKILL,
    compute_skill,
    is_at_chance,
    is_below_floor,
    is_open,
    is_underfitting,
)
from dropexp.core.metrics import ACCURACY, Metric, parse_column
from dropexp.core.text import format_count
from dropexp.report.numbers import format_change, format_number

SUGGESTED_MAX_SEEDS = 40


def is_unbeaten_floor(summary: Summary, metric: Metric) -> bool:
    skills = [compute_skill(c, summary.held_out, metric) for c in summary.conditions if c.done]
    return all(skill is not None and skill <= MIN_BASELINE_SKILL for skill in skills)


def describe_headline(summary: Summary) -> str:
    """Return one answer for each data set, as scores on different data are not comparable."""
    by_dataset = defaultdict(list)
    for condition in summary.conditions:
        by_dataset[condition.candidate.values.get("dataset")].append(condition)
    is_separable = all(not r.baseline or r.baseline in g for g in by_dataset.values() for r in g)
    if len(by_dataset) == 1 or not is_separable:
        return describe_dataset(summary)
    return " ".join(
        f"On {name}: {describe_dataset(Summary(summary.plan, conditions))}"
        for name, conditions in by_dataset.items()
    )


def describe_dataset(summary: Summary) -> str:
    conditions, column = summary.conditions, summary.column
    if not any(column in c.values for c in conditions):
        return f"There is no answer: no finished run has {column}."
    headline = describe_answer(summary)
    if is_unbeaten_floor(summary, ACCURACY):
        floor = format_number(
            recommend_condition(summary).get_mean(f"{summary.held_out}_floor") or 0, "val_acc"
        )
        warning = f"No condition beats the majority class, which scores {floor}% accuracy."
        is_chance = summary.metric.greater_is_better and is_unbeaten_floor(summary, summary.metric)
        headline = warning if is_chance else f"{headline} {warning}"
    if missing_count := sum(c.missing_count for c in conditions):
        return f"Provisional, with {format_count(missing_count, 'run')} missing. {headline}"
    return headline


def describe_answer(summary: Summary) -> str:
    column, best = summary.column, recommend_condition(summary)
    title = parse_column(column).title
    counts = Counter(c.verdict for c in summary.conditions if c.baseline)
    if best.verdict is Verdict.BETTER and best.baseline:
        rank = (
            f"The best of {counts[Verdict.BETTER]} better conditions is"
            if counts[Verdict.BETTER] > 1
            else "The one better condition is"
        )
        change = describe_significant_change(best, column)
        return f"{rank} {best.label}: it {change} against {best.baseline.label}."
    if not counts:
        value = format_number(best.get_mean(column) or 0, column)
        return f"Nothing is compared; the {title} of {best.label} is {value}."
    if better_count := counts[Verdict.BETTER]:
        return (
            f"{format_count(better_count, 'condition')} improved on another baseline, but "
            f"{best.label} has the best {title}."
        )
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    kept = best.baseline or best  # a view may lack its baseline
    return f"No condition is shown to improve {title} ({tally}), so keep {kept.label}."


def describe_findings(summary: Summary) -> list[str]:
    compared = [c for c in summary.conditions if c.baseline]
    has_several_baselines = len({c.baseline for c in compared}) > 1
    return [
        f"{c.label}{f' (against {c.baseline.label})' if has_several_baselines else ''} "
        f"{'; it '.join(describe_clauses(c, summary))}.{describe_advice(c, summary)}"
        for c in compared
        if c.baseline
    ]


def count_wins(condition: ConditionSummary, column: str) -> int | None:
    if column not in condition.differences or not condition.get_pairs():
        return None
    return int((parse_column(column).sign * condition.compute_seed_differences(column) > 0).sum())


def describe_significant_change(condition: ConditionSummary, column: str) -> str:
    parsed, difference = parse_column(column), condition.differences[column]
    verbs = ("shrinks the", "widens the") if parsed.is_gap else ("lowers", "raises")
    size = format_change(difference, column, is_signed=False)
    return f"{verbs[difference.mean > 0]} {parsed.title} by {size}"


def describe_change(condition: ConditionSummary, column: str) -> str:
    if column in condition.significant:
        return describe_significant_change(condition, column)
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
    if condition.verdict is Verdict.NO_EFFECT:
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
            yield f"{describe_significant_change(condition, column)}, {won}"
        else:
            yield describe_change(condition, column)
        if is_below_floor(condition, column):
            yield "does not beat the majority class"
        if is_underfitting(condition):
            yield f"underfits, as it {describe_significant_change(condition, 'train_acc')}"
        elif summary.gap in condition.differences:
            yield describe_change(condition, summary.gap)
        if loss != column and loss in condition.significant:
            yield describe_significant_change(condition, loss)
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
