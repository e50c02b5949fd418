"""A study of several data sets: its parts, and the rank of each method on each."""

import math
from collections import defaultdict

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.summary import Summary
from dropexp.core.text import format_value

Grid = dict[str, dict[str, ConditionSummary]]  # by the name without its data set, and by data set


def split_by_dataset(summary: Summary) -> dict[str, Summary]:
    """Return a part for each data set, as scores on different data are not comparable.

    There is one part, named "", unless every comparison belongs to one of several data sets.
    """
    by_dataset = defaultdict(list)
    for condition in summary.conditions:
        by_dataset[condition.data_candidate.values.get("dataset")].append(condition)
    is_separable = None not in by_dataset and all(
        not c.baseline or c.baseline in group for group in by_dataset.values() for c in group
    )
    if len(by_dataset) == 1 or not is_separable:
        return {"": summary}
    return {str(name): summary.select_subset(group) for name, group in by_dataset.items()}


def group_by_dataset(summary: Summary) -> Grid:
    """Return nothing unless there are several data sets and several conditions on each."""
    grid: Grid = defaultdict(dict)
    if "dataset" in summary.plan.swept:
        for condition in summary.conditions:
            name = summary.plan.format_name(
                condition.planned, condition.candidate, omitted="dataset"
            )
            grid[name][format_value(condition.candidate.values.get("dataset"))] = condition
    datasets = {dataset for conditions in grid.values() for dataset in conditions}
    return dict(grid) if len(grid) > 1 and len(datasets) > 1 else {}


def compute_mean_ranks(summary: Summary) -> dict[str, float]:
    """Rank 1 is best, and ties share their mean rank. Only complete data sets count."""
    grid, ranks = group_by_dataset(summary), defaultdict(list)
    for dataset in next(iter(grid.values()), ()):
        conditions = [each.get(dataset) for each in grid.values()]
        if all(c and not c.missing_count for c in conditions):
            means = [c.get_mean(summary.column) for c in conditions if c]
            scores = [-math.inf if m is None else round(summary.metric.sign * m, 12) for m in means]
            for name, score in zip(grid, scores, strict=True):
                ranks[name].append(sum(s > score for s in scores) + (scores.count(score) + 1) / 2)
    return {name: sum(values) / len(values) for name, values in ranks.items()}
