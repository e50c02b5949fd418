"""The headline answer, and a sentence for each comparison."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from dropexp.analysis.conditions import ConditionSummary, Verdict
from dropexp.analysis.recommendation import recommend_row
from dropexp.analysis.summary import Summary
from dropexp.analysis.verdicts import (
    MIN_BASELINE_SKILL,
    compute_skill,
    is_at_chance,
    is_below_floor,
    is_open,
    underfits,
)
from dropexp.core.metrics import ACCURACY, Metric, parse_column
from dropexp.core.records import StudyKind
from dropexp.core.text import format_count
from dropexp.report.numbers import format_change, format_number

SUGGESTED_MAX_SEEDS = 40


def is_unbeaten_floor(summary: Summary, metric: Metric) -> bool:
    skills = [compute_skill(row, summary.held_out, metric) for row in summary.rows if row.done]
    return all(skill is not None and skill <= MIN_BASELINE_SKILL for skill in skills)


def describe_headline(summary: Summary) -> str:
    """Return one answer for each data set, as scores on different data are not comparable."""
    by_dataset = defaultdict(list)
    for row in summary.rows:
        by_dataset[row.condition.settings.get("dataset")].append(row)
    is_separable = all(not r.baseline or r.baseline in g for g in by_dataset.values() for r in g)
    if len(by_dataset) == 1 or not is_separable:
        return describe_dataset(summary)
    return " ".join(
        f"On {name}: {describe_dataset(Summary(summary.plan, rows))}"
        for name, rows in by_dataset.items()
    )


def describe_dataset(summary: Summary) -> str:
    rows, column = summary.rows, summary.column
    if not any(column in row.values for row in rows):
        return f"There is no answer: no finished run has {column}."
    headline = describe_answer(summary)
    if is_unbeaten_floor(summary, ACCURACY):
        floor = format_number(
            recommend_row(summary).get_mean(f"{summary.held_out}_floor") or 0, "val_acc"
        )
        warning = f"No condition beats the majority class, which scores {floor}% accuracy."
        is_chance = summary.metric.greater_is_better and is_unbeaten_floor(summary, summary.metric)
        headline = warning if is_chance else f"{headline} {warning}"
    if missing_count := sum(row.missing_count for row in rows):
        return f"Provisional, with {format_count(missing_count, 'run')} missing. {headline}"
    return headline


def describe_answer(summary: Summary) -> str:
    column, best = summary.column, recommend_row(summary)
    title = parse_column(column).title
    counts = Counter(row.verdict for row in summary.rows if row.baseline)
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
    compared = [row for row in summary.rows if row.baseline]
    has_several_baselines = len({row.baseline for row in compared}) > 1
    return [
        f"{row.label}{f' (against {row.baseline.label})' if has_several_baselines else ''} "
        f"{'; it '.join(describe_clauses(row, summary))}.{describe_advice(row, summary)}"
        for row in compared
        if row.baseline
    ]


def count_wins(row: ConditionSummary, column: str) -> int | None:
    if column not in row.differences or not row.get_pairs():
        return None
    return int((parse_column(column).sign * row.compute_seed_differences(column) > 0).sum())


def describe_significant_change(row: ConditionSummary, column: str) -> str:
    parsed, difference = parse_column(column), row.differences[column]
    verbs = ("shrinks the", "widens the") if parsed.is_gap else ("lowers", "raises")
    size = format_change(difference, column, is_signed=False)
    return f"{verbs[difference.mean > 0]} {parsed.title} by {size}"


def describe_change(row: ConditionSummary, column: str) -> str:
    if column in row.significant:
        return describe_significant_change(row, column)
    parsed, difference = parse_column(column), row.differences[column]
    reason = " after the correction for multiple comparisons" if difference.excludes_zero else ""
    return (
        f"changes {'the ' if parsed.is_gap else ''}{parsed.title} by "
        f"{format_change(difference, column)}, which is not significant{reason}"
    )


def describe_clauses(row: ConditionSummary, summary: Summary) -> Iterator[str]:
    column, loss = summary.column, f"{summary.held_out}_loss"
    difference, title = row.differences.get(column), parse_column(column).title
    diverged = f"diverged in {row.diverged_count} of {format_count(len(row.runs), 'seed')}"
    if row.verdict is Verdict.PENDING:
        yield "has no verdict until every tuning candidate has its runs"
        return
    if not difference:
        yield diverged if row.diverged_count else "has no finished pair of runs to compare"
        return
    change = format_change(difference, column)
    if row.verdict is Verdict.NO_EFFECT:
        yield "had no effect: its runs are identical to the baseline's"
    elif difference.low is None:
        yield f"changes {title} by {change} in one seed, which cannot show significance"
    elif is_at_chance(row, column):
        yield f"stays at chance, and changes {title} by {change}"
    else:
        if row.verdict is Verdict.EQUIVALENT:
            yield f"is equivalent: it changes {title} by {change}, within min_effect"
        elif (
            row.verdict in (Verdict.BETTER, Verdict.WORSE)
            and (wins := count_wins(row, column)) is not None
        ):
            won = f"winning {wins} of {difference.seed_count} seeds"
            yield f"{describe_significant_change(row, column)}, {won}"
        else:
            yield describe_change(row, column)
        if is_below_floor(row, column):
            yield "does not beat the majority class"
        if underfits(row):
            yield f"underfits, as it {describe_significant_change(row, 'train_acc')}"
        elif summary.gap in row.differences:
            yield describe_change(row, summary.gap)
        if loss != column and loss in row.significant:
            yield describe_significant_change(row, loss)
    if row.diverged_count:
        yield f"{diverged}, and these figures describe only the others"


def describe_advice(row: ConditionSummary, summary: Summary) -> str:
    """Return how to decide an open comparison without optional stopping."""
    if row.missing_count or not is_open(row, summary.column):
        return ""
    d, plan = row.differences[summary.column], summary.plan
    if plan.kind is StudyKind.IMPORTED:
        return ""
    max_seeds = max(SUGGESTED_MAX_SEEDS, 2 * len(plan.seeds))
    if d.shared_variance > d.seed_variance / d.seed_count:
        return " Most of the uncertainty comes from the held-out examples; increase test_size."
    return f" `seeds: {{max: {max_seeds}}}` adds seeds until this is decided."
