"""The headline: the answer of a study, and the caveats that qualify it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.decisions import Verdict
from dropexp.analysis.intervals import Difference
from dropexp.analysis.recommendation import (
    compute_gain_bound,
    find_ties,
    is_still_improving,
    recommend_condition,
)
from dropexp.analysis.summary import Summary
from dropexp.analysis.verdicts import has_clear_skill
from dropexp.core.metrics import Metric, parse_column
from dropexp.core.text import format_count, format_list
from dropexp.report.factors import describe_ablation
from dropexp.report.findings import describe_significant_change, describe_subject
from dropexp.report.names import join_labels, join_phrases, quote_label, split_into_sections
from dropexp.report.numbers import format_gain, format_number, format_score

WITHOUT_GAIN = frozenset({Verdict.WORSE, Verdict.NO_EFFECT})


class Headline(NamedTuple):
    """The result on one data set. Renderers show the caveats apart from the answer."""

    answer: str  # at most two sentences
    caveats: str = ""


def describe_headline(summary: Summary) -> str:
    """Return the overall sentence, and a line for each data set's answer and for its caveats."""
    lines = [describe_overall(summary)]
    for headline in list_headlines(summary):
        lines += headline
    return "\n".join(filter(None, lines))


def list_headlines(summary: Summary) -> list[Headline]:
    """Return one for each data set. If there are several, each answer names its own."""
    headlines = []
    for name, part in split_into_sections(summary).items():
        answer, caveats = build_headline(part)
        headlines.append(Headline(f"On {name}: {answer}" if name else answer, caveats))
    return headlines


def describe_overall(summary: Summary) -> str:
    """Return one sentence on several data sets, or "" for one."""
    parts = split_into_sections(summary).values()
    judged = [part for part in parts if any(c.differences for c in part.conditions)]
    if len(parts) == 1 or not judged:
        return ""
    if any(c.verdict is Verdict.NO_VERDICT for c in summary.conditions):
        return ""
    choices = [recommend_condition(part) for part in judged]
    counts = Counter(map(quote_label, choices))
    tally = join_phrases([f"{label} on {count}" for label, count in counts.most_common()], 3)
    better_count = sum(c.verdict is Verdict.BETTER for c in choices)
    return (
        f"A gain is shown on {better_count or 'none'} of the {len(parts)} data sets; the best "
        f"estimate is {tally} of them."
    )


def is_unbeaten_floor(summary: Summary, metric: Metric) -> bool:
    return not any(has_clear_skill(c, summary.held_out, metric) for c in summary.conditions)


def get_option_noun(summary: Summary) -> str:
    """Return the user's word for what the study compares."""
    return "method" if any(c.method for c in summary.conditions) else "setting"


def build_headline(summary: Summary) -> Headline:
    """Return the answer and its caveats, for conditions whose scores are comparable."""
    conditions, column = summary.conditions, summary.column
    if not any(column in c.final_values for c in conditions):
        has_runs = not summary.plan.is_metric_explicit and any(c.done for c in conditions)
        missing = "a held-out metric" if has_runs else column
        return Headline(f"There is no answer: no finished run has {missing}.")
    answer, caveats = describe_ablation(summary)
    if not answer:
        answer, caveats = describe_answer(summary), describe_selection(summary)
    task, metric = summary.plan.task, summary.metric
    if is_unbeaten_floor(summary, task.score):
        floor = recommend_condition(summary).get_mean(f"{summary.held_out}_floor") or 0
        score = task.floor_format.format(format_number(floor, task.score.name))
        warning = (
            f"No {get_option_noun(summary)} beats the {task.floor_name}, which scores {score}."
        )
        if not metric.scores_probabilities and is_unbeaten_floor(summary, metric):
            answer, caveats = warning, []
        else:
            caveats.append(warning)
    if missing_count := sum(c.missing_count for c in conditions):
        caveats.insert(0, f"Provisional, with {format_count(missing_count, 'run')} missing.")
    return Headline(answer, " ".join([*caveats, *describe_caveats(summary)]))


def describe_answer(summary: Summary) -> str:
    """Name the winner, or else the largest gain that the data allows and what to use."""
    column, best = summary.column, recommend_condition(summary)
    title, noun = parse_column(column).title, get_option_noun(summary)
    counts = Counter(c.verdict for c in summary.conditions if c.baseline)
    if best.verdict is Verdict.BETTER:
        return describe_winner(summary, best)
    if not counts:
        value = format_score(best.get_mean(column) or 0, column)
        return f"Nothing is compared; the {title} of {quote_label(best)} is {value}."
    if better_count := counts[Verdict.BETTER]:
        return (
            f"{format_count(better_count, noun)} improved on another baseline, but "
            f"{quote_label(best)} has the best {title}."
        )
    if unjudged := [c for c in summary.conditions if c.verdict is Verdict.NO_VERDICT]:
        return f"There is no verdict, as {unjudged[0].decision.deciding_effect.obstacle}."
    kept = quote_label(best.baseline or best)  # a view may lack its baseline
    if counts.keys() <= WITHOUT_GAIN:
        return f"No {noun} improves {title}, so keep {kept}."
    bound = describe_bound(summary)
    if counts.keys() <= WITHOUT_GAIN | {Verdict.EQUIVALENT}:
        return f"{bound} Keep {kept}."
    difference = best.differences.get(column)
    gain = summary.metric.sign * difference.mean if difference else 0
    if gain <= 0 or not best.decision.is_open:
        return f"{bound} Keep {kept}, the best estimate."
    return (
        f"{bound} Use {describe_subject(best)}, the best estimate, though its gain of "
        f"{format_gain(gain, column)} may be chance."
    )


def describe_bound(summary: Summary) -> str:
    """Return a sentence on the largest gain that the intervals allow."""
    bound, noun = compute_gain_bound(summary), get_option_noun(summary)
    title = parse_column(summary.column).title
    if bound is None:
        return f"There are too few distinct runs to tell whether any {noun} improves {title}."
    if bound <= 0:
        return f"No {noun} improves {title}."
    labels = {quote_label(c.baseline) for c in summary.conditions if c.baseline}
    baseline = labels.pop() if len(labels) == 1 else "its baseline"
    size = format_gain(bound, summary.column)
    if summary.metric.sign < 0:
        return f"No {noun} lowers {title} by more than {size} against {baseline}."
    return f"No {noun} gains more than {size} of {title} over {baseline}."


def count_options(summary: Summary) -> int:
    """Return the number of comparisons in the whole study, of which `summary` may be a view."""
    conditions = summary.plan.conditions
    count = sum(each.baseline_index != index for index, each in enumerate(conditions))
    return max(count, summary.comparison_count)


def get_selected_difference(summary: Summary, condition: ConditionSummary) -> Difference:
    """The condition is named for its result, so its interval must hold among all comparisons."""
    return condition.differences[summary.column].correct_for_selection(count_options(summary))


def describe_winner(summary: Summary, best: ConditionSummary) -> str:
    assert best.baseline
    change = describe_significant_change(get_selected_difference(summary, best), summary.column)
    answer = f"Use {describe_subject(best)}: it {change} against {quote_label(best.baseline)}."
    if ties := find_ties(summary, best):
        return f"{answer} It is not clearly ahead of {join_labels(ties)}."
    return answer


def describe_selection(summary: Summary) -> list[str]:
    """Return why the winner's interval differs from the table's, if it does."""
    count = count_options(summary)
    if count < 2 or recommend_condition(summary).verdict is not Verdict.BETTER:
        return []
    return [
        f"This interval is wider than the table's, as the best of {count} results is partly chance."
    ]


def describe_edges(summary: Summary) -> list[str]:
    """Return a warning if tuning selected values at an end of their range."""
    by_edge = defaultdict(list)
    for condition in summary.conditions:
        for key, end in condition.edges.items():
            by_edge[f"the {end} {key}"].append(condition)
    if not by_edge:
        return []
    clauses = [f"{edge} for {join_labels(conditions, 3)}" for edge, conditions in by_edge.items()]
    edges = format_list(clauses, separator="; ")
    return [f"Scores still rise at an edge of the tuned range, so widen it: {edges}."]


def describe_caveats(summary: Summary) -> Iterator[str]:
    if unseeded := [c for c in summary.conditions if c.ignores_seed]:
        yield (
            f"The seed had no effect on {join_labels(unseeded)}: identical runs count once. "
            "Make training depend on the seed."
        )
    yield from describe_edges(summary)
    best, column = recommend_condition(summary), f"val_{summary.metric.name}"
    if improving := [c for c in (best, best.baseline) if c and is_still_improving(c, column)]:
        yield (
            f"The {parse_column(column).title} of {join_labels(improving)} was still improving "
            "at the last epoch, so more epochs may change the answer."
        )
