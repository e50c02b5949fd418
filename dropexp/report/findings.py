"""A sentence for each comparison, and the remarks that a table of them cannot show."""

from collections import defaultdict
from collections.abc import Iterator

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.decisions import Caveat, Reason, Remedy, Verdict
from dropexp.analysis.intervals import Difference
from dropexp.analysis.summary import Summary
from dropexp.core.metrics import parse_column
from dropexp.core.text import format_count, format_value
from dropexp.report.names import join_labels, quote_label
from dropexp.report.numbers import format_change

SUGGESTED_MAX_SEEDS = 40
REMARKS: frozendict[Reason | Caveat, str] = frozendict(
    {
        Reason.UNFINISHED_TUNING: "No verdict until every tuning candidate has its runs",
        Reason.IDENTICAL_RUNS: "Runs are identical to the baseline's",
        Reason.ONE_SEED: "One seed cannot show significance",
        Reason.IGNORED_SEED: "No interval, as the seed had no effect",
        Caveat.AT_CHANCE: "At chance level",
        Caveat.FAILS_CORRECTION: "Not significant after the correction for multiple comparisons",
    }
)


def describe_subject(condition: ConditionSummary) -> str:
    """A shared search yields one set of values, and a verdict is about those and not the method."""
    label, baseline = quote_label(condition), condition.baseline
    if not (baseline and condition.plan.tune_seeds and condition.winners and baseline.winners):
        return label
    differing = [
        f"{key} {format_value(value)} against {format_value(other)}"
        for key in condition.planned.tuned | baseline.planned.tuned
        if (value := condition.candidate.values.get(key))
        != (other := baseline.candidate.values.get(key))
    ]
    return f"{label} as selected ({', '.join(differing)})" if differing else label


def describe_findings(summary: Summary) -> list[str]:
    """Return a sentence for each compared condition, with advice if it is undecided."""
    compared = {c: c.baseline for c in summary.conditions if c.baseline}
    has_several_baselines = len(set(compared.values())) > 1
    findings = []
    for condition, baseline in compared.items():
        subject = describe_subject(condition)
        if has_several_baselines:
            subject += f" (against {quote_label(baseline)})"
        clauses = "; it ".join(describe_clauses(condition, summary))
        findings.append(f"{subject} {clauses}.{describe_advice(condition)}")
    return findings


def describe_remarks(summary: Summary) -> list[str]:
    """Return the reasons and advice that the tables lack, each once with its conditions."""
    groups = defaultdict(list)
    for condition in (each for each in summary.conditions if each.baseline):
        for remark in list_remarks(condition, summary):
            groups[remark, ""].append(condition)
        if advice := describe_advice(condition):
            groups["Undecided", advice].append(condition)
    return [
        f"{remark}: {join_labels(group)}.{advice}" for (remark, advice), group in groups.items()
    ]


def list_remarks(condition: ConditionSummary, summary: Summary) -> list[str]:
    decision = condition.decision
    caveats = decision.get_effect(summary.column).caveats
    remarks = [text for key, text in REMARKS.items() if key is decision.reason or key in caveats]
    if decision.reason is Reason.OBSTACLE:
        remarks.append(f"No verdict, as {decision.deciding_effect.obstacle}")
    if Caveat.BELOW_FLOOR in caveats:
        remarks.append(f"No better than the {summary.plan.task.floor_name}")
    if condition.diverged_count:
        seeds = format_count(len(condition.runs), "seed")
        remarks.append(f"Training diverged in {condition.diverged_count} of {seeds}")
    return remarks


def describe_significant_change(difference: Difference, column: str) -> str:
    """Return a clause such as "raises test accuracy by 1.2 points (0.3 to 2.1)"."""
    parsed = parse_column(column)
    verbs = ("shrinks the", "widens the") if parsed.is_gap else ("lowers", "raises")
    size = format_change(difference, column, is_signed=False)
    return f"{verbs[difference.mean > 0]} {parsed.title} by {size}"


def describe_change(condition: ConditionSummary, column: str) -> str:
    parsed, difference = parse_column(column), condition.differences[column]
    effect = condition.decision.get_effect(column)
    if effect.is_significant:
        return describe_significant_change(difference, column)
    clause = (
        f"changes {'the ' if parsed.is_gap else ''}{parsed.title} by "
        f"{format_change(difference, column)}, which is not significant"
    )
    if Caveat.FAILS_CORRECTION in effect.caveats:
        return f"{clause} after the correction for multiple comparisons"
    return clause


def describe_clauses(condition: ConditionSummary, summary: Summary) -> Iterator[str]:
    """Yield the clauses of one finding, each without its subject."""
    decision, column = condition.decision, summary.column
    difference, title = condition.differences.get(column), parse_column(column).title
    seeds = format_count(len(condition.runs), "seed")
    diverged = f"diverged in {condition.diverged_count} of {seeds}"
    if decision.reason is Reason.UNFINISHED_TUNING:
        yield "has no verdict until every tuning candidate has its runs"
        return
    if not difference:
        yield diverged if condition.diverged_count else "has no finished pair of runs to compare"
        return
    change = format_change(difference, column)
    if decision.reason is Reason.OBSTACLE:
        yield f"has no verdict, as {decision.deciding_effect.obstacle}"
    elif decision.reason is Reason.IDENTICAL_RUNS:
        yield "had no effect: its runs are identical to the baseline's"
    elif decision.reason is Reason.ONE_SEED:
        yield f"changes {title} by {change} in one seed, which cannot show significance"
    elif decision.reason is Reason.IGNORED_SEED:
        yield f"changes {title} by {change}, with no interval, as the seed had no effect"
    elif Caveat.AT_CHANCE in decision.get_effect(column).caveats:
        yield f"stays at chance, and changes {title} by {change}"
    else:
        yield describe_main_change(condition, column)
        yield from describe_other_changes(condition, summary)
    if condition.diverged_count:
        yield f"{diverged}, and these figures describe only the others"


def describe_main_change(condition: ConditionSummary, column: str) -> str:
    difference, decision = condition.differences[column], condition.decision
    if decision.reason is Reason.WITHIN_MIN_EFFECT:
        title, change = parse_column(column).title, format_change(difference, column)
        return f"is equivalent: it changes {title} by {change}, within min_effect"
    win_count = decision.get_effect(column).win_count
    if decision.verdict in (Verdict.BETTER, Verdict.WORSE) and win_count is not None:
        won = f"winning {win_count} of {difference.seed_count} seeds"
        return f"{describe_significant_change(difference, column)}, {won}"
    return describe_change(condition, column)


def describe_other_changes(condition: ConditionSummary, summary: Summary) -> Iterator[str]:
    """Yield the clauses on the floor, the fit or the gap, and the loss."""
    decision, loss = condition.decision, f"{summary.held_out}_loss"
    if Caveat.BELOW_FLOOR in decision.get_effect(summary.column).caveats:
        yield f"does not beat the {summary.plan.task.floor_name}"
    if decision.is_underfitting:
        training = f"train_{summary.plan.task.score.name}"
        drop = describe_significant_change(condition.differences[training], training)
        yield f"underfits, as it {drop}"
    elif summary.gap in condition.differences and condition.is_evaluated:
        yield describe_change(condition, summary.gap)
    if loss != summary.column and decision.get_effect(loss).is_significant:
        yield describe_significant_change(condition.differences[loss], loss)


def describe_advice(condition: ConditionSummary) -> str:
    """Return how to decide an open comparison without optional stopping."""
    match condition.decision.remedy:
        case Remedy.MORE_EXAMPLES:
            return " Most of the uncertainty comes from the held-out examples; increase test_size."
        case Remedy.MORE_PERIODS:
            return " The split is by time, so this needs a longer series, and not more seeds."
        case Remedy.MORE_SEEDS:
            max_seeds = max(SUGGESTED_MAX_SEEDS, 2 * len(condition.plan.seeds))
            return f" `seeds: {{max: {max_seeds}}}` adds seeds until this is decided."
        case None:
            return ""
