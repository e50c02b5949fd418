"""The names of conditions inside of sentences."""

from collections.abc import Iterable
from copy import copy

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.datasets import split_by_dataset
from dropexp.analysis.summary import Summary


def quote_label(condition: ConditionSummary) -> str:
    """Quote a method or several settings: "none" and "without mixup" do not read as nouns."""
    needs_quotes = condition.method or ", " in condition.label
    return f'"{condition.label}"' if needs_quotes else condition.label


def join_phrases(phrases: list[str], limit: int = 4, conjunction: str = "and") -> str:
    """Return text such as "a, b and c". Those beyond `limit` are counted, if there are several."""
    if len(phrases) > limit + 1:
        phrases = [*phrases[:limit], f"{len(phrases) - limit:,} more"]
    *others, last = phrases
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def join_labels(conditions: Iterable[ConditionSummary], limit: int = 4) -> str:
    return join_phrases(list(map(quote_label, conditions)), limit)


def split_into_sections(summary: Summary) -> dict[str, Summary]:
    """Return the parts of `split_by_dataset`, with labels that omit the part's data set."""
    sections = split_by_dataset(summary)
    for dataset in filter(None, sections):
        copies = {condition: copy(condition) for condition in sections[dataset].conditions}
        for each in copies.values():
            each.label = summary.plan.format_name(each.planned, each.candidate, omitted="dataset")
            each.baseline = each.baseline and copies[each.baseline]
        sections[dataset] = summary.select_subset(list(copies.values()))
    return sections
