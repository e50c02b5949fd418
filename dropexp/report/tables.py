"""Tables for readers: their columns and cells, independent of the output format."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.datasets import compute_mean_ranks, group_by_dataset
from dropexp.analysis.summary import Summary
from dropexp.core.errors import InputError, suggest_name
from dropexp.core.metric_names import BUILTIN_NAMES
from dropexp.core.metrics import Metric, Unit, parse_column, round_significant
from dropexp.core.settings import qualify_name
from dropexp.core.text import format_list, format_settings, format_value
from dropexp.report.numbers import format_interval, format_mean_and_sd

TITLES = frozendict(
    **{name: name.capitalize() for name in ("condition", "verdict", "method")},
    **{"n": "Seeds", "won": "Seeds won", "best_epoch": "Best epoch"},
    seconds_per_epoch="Seconds per epoch",
)
TEXT_COLUMNS = ("condition", "verdict", "tuned", "term", "significant")


class TableColumn(NamedTuple):
    """Formatted cells, one for each row. Formats emphasize those at `best_indices`."""

    name: str  # as in summary.csv
    title: str
    cells: list[str]
    best_indices: Sequence[int] = ()


Table = list[TableColumn]


def describe_units(summary: Summary) -> str:
    """Return the sentences below a table, which name a regression's target."""
    has_rates = any(parse_column(name).metric.unit is Unit.FRACTION for name in summary.columns)
    rates = ", rates in %" if has_rates else ""
    units = f"Mean ± SD over seeds{rates}. Differences have 95% confidence intervals."
    names = (summary.plan.target_names.get(c.candidate.data_digest) for c in summary.conditions)
    targets = list(dict.fromkeys(filter(None, names)))
    return f"Regression of {format_list(targets)}. {units}" if targets else units


def list_user_columns(summary: Summary) -> list[str]:
    """Return the names that win over dropexp's own columns, which then get a prefix."""
    return [*summary.plan.varying, *summary.columns]


def is_p_column(summary: Summary, name: str) -> bool:
    return name.startswith("d_") and name.endswith("_p") and name[2:-2] in summary.columns


def list_main_columns(summary: Summary) -> list[str]:
    """Return the columns by importance, as a narrow terminal shows only the first ones."""
    column, gap = summary.column, summary.gap
    verdict, count, won = (
        qualify_name(n, list_user_columns(summary)) for n in ("verdict", "n", "won")
    )
    return [
        verdict,
        column,
        f"d_{column}",
        won,
        gap,
        count,
        f"train_{summary.metric.name}",
        f"d_{gap}",
    ]


def is_computed(summary: Summary, metric: Metric) -> bool:
    """Return False for a metric that is in the study only because the user logs it."""
    task, evaluated = summary.plan.task, [c for c in summary.conditions if c.is_evaluated]
    has_floor = any(f"val_{metric.name}_floor" in c.final_values for c in evaluated)
    is_regression_metric = bool(evaluated) and not task.has_classes and metric in task.metrics
    return metric.name in BUILTIN_NAMES or has_floor or is_regression_metric


def list_detail_columns(summary: Summary) -> list[str]:
    """Return the losses, calibration, logged metrics and cost that the main table omits."""
    split, main, task = summary.held_out, list_main_columns(summary), summary.plan.task
    custom = [
        name
        for name in summary.columns
        if not parse_column(name).is_gap and not is_computed(summary, parse_column(name).metric)
    ]
    names = [
        f"d_{summary.column}_p",
        f"{split}_{task.score.name}",
        f"val_{task.score.name}",
        f"{split}_{task.fit_metric.name}",
        f"{split}_loss",
        f"d_{split}_loss",
        f"{split}_ece",
        f"{split}_nll",
        *custom,
    ]
    return [
        name
        for name in (*names, "best_epoch", f"best_val_{task.score.name}", "seconds_per_epoch")
        if name not in main
    ]


def list_paper_columns(summary: Summary) -> list[str]:
    """Return the few columns that fit a page of a paper."""
    column = summary.column
    verdict = qualify_name("verdict", list_user_columns(summary))
    return [
        f"train_{summary.metric.name}",
        column,
        f"d_{column}",
        f"{summary.held_out}_{summary.plan.task.secondary_metric.name}",
        summary.gap,
        verdict,
    ]


def resolve_column_names(summary: Summary, names: Sequence[str]) -> list[str]:
    """Validate `names`. An SD or the end of an interval is shown with its mean."""
    differences = [f"d_{name}" for name in summary.compared_columns]
    taken = list_user_columns(summary)
    known = [
        *taken,
        *differences,
        *(f"{name}_p" for name in differences),
        *summary.plan.task.list_best_columns(),
        *(qualify_name(name, taken) for name in TITLES),
    ]
    names = [n if n in known else re.sub("_(sd|low|high)$", "", n) for n in names]
    if unknown := next((name for name in names if name not in known), None):
        raise InputError(f"columns: there is no column {unknown}. {suggest_name(unknown, known)}")
    return list(dict.fromkeys(names))


def format_cell(summary: Summary, condition: ConditionSummary, name: str) -> str:
    """Return "" where the condition has no value in the column `name`."""
    if name in summary.plan.varying:
        return format_value(condition.get_display_value(name))
    match None if name in summary.columns else name.removeprefix("dropexp_"):
        case "condition":
            return condition.label
        case "verdict":
            return (
                f"{condition.verdict}{' (underfits)' if condition.decision.is_underfitting else ''}"
            )
        case "n":
            counts = {"diverged": condition.diverged_count} | Counter(condition.exclusions.values())
            excluded = [f" (+{count} {reason})" for reason, count in counts.items() if count]
            return f"{len(condition.done)}{''.join(excluded)}"
        case "won":
            wins = condition.decision.get_effect(summary.column).win_count
            return "" if wins is None else f"{wins}/{len(condition.get_paired_seeds())}"
        case "best_epoch" | "seconds_per_epoch":
            return "" if (mean := condition.get_mean(name)) is None else f"{mean:.3g}"
        case "method":
            return condition.method
    if is_p_column(summary, name):
        has_test = condition.has_interval(name[2:-2])
        return f"{condition.p_values[name[2:-2]]:.2g}" if has_test else ""
    if name.startswith("d_") and name not in condition.final_values:
        return format_interval(condition, name.removeprefix("d_"))
    return format_mean_and_sd(condition, name)


def format_title(summary: Summary, name: str) -> str:
    if name in summary.plan.varying:
        return name
    if name not in summary.columns and (title := TITLES.get(name.removeprefix("dropexp_"))):
        return title
    if is_p_column(summary, name):
        return f"p, {parse_column(name[2:-2]).title}"
    is_difference = name.startswith("d_") and name not in summary.columns
    column = parse_column(name[2:] if is_difference else name)
    prefix = "Δ " if is_difference else "best " if name.startswith("best_") else ""
    title = prefix + column.title
    return title[0].upper() + title[1:] + column.format_unit(is_difference)


def find_best_indices(summary: Summary, name: str) -> list[int]:
    """Return the conditions with the best held-out value on their data set."""
    column = summary.plan.parse_column(name)
    is_held_out = name in summary.columns and column.split != "train" and not column.is_gap
    if not (is_held_out and column.sign) or len(summary.conditions) < 2:
        return []
    scores = {
        index: (condition.data_candidate.data_digest, round_significant(column.sign * mean))
        for index, condition in enumerate(summary.conditions)
        if (mean := condition.get_mean(name)) is not None
    }
    best = dict(sorted(scores.values()))  # the last score of each digest is its highest
    return [index for index, (digest, score) in scores.items() if score == best[digest]]


def build_table(summary: Summary, names: Sequence[str]) -> Table:
    """Return the condition and the columns `names`, without those that are empty."""
    table = []
    for name in dict.fromkeys([qualify_name("condition", list_user_columns(summary)), *names]):
        cells = [format_cell(summary, c, name) for c in summary.conditions]
        if any(cells):
            title, best_indices = format_title(summary, name), find_best_indices(summary, name)
            table.append(TableColumn(name, title, cells, best_indices))
    return table


def build_main_table(summary: Summary, columns: Sequence[str] = ()) -> Table:
    """Return the `columns` that the user chose, or else the main ones."""
    return build_table(summary, columns or list_main_columns(summary))


def build_tuning_table(summary: Summary) -> Table:
    """Return the selected values of each condition, or nothing without tuning."""
    cells = [
        format_settings({k: v for k in c.planned.tuned if (v := c.get_display_value(k)) != ""})
        for c in summary.conditions
    ]
    title = "Selected values" if summary.plan.tune_seeds else "Median of the selected values"
    return [*build_table(summary, []), TableColumn("tuned", title, cells)] if any(cells) else []


def build_rank_table(summary: Summary) -> Table:
    """Return methods by data sets with their mean ranks, or nothing for one data set."""
    if not (grid := group_by_dataset(summary)):
        return []
    table, ranks = [TableColumn("condition", "Method", list(grid))], compute_mean_ranks(summary)
    best_conditions = {
        summary.conditions[index] for index in find_best_indices(summary, summary.column)
    }
    for dataset in dict.fromkeys(dataset for conditions in grid.values() for dataset in conditions):
        conditions = [each.get(dataset) for each in grid.values()]
        cells = [format_mean_and_sd(c, summary.column) if c else "" for c in conditions]
        best_indices = [i for i, c in enumerate(conditions) if c in best_conditions]
        table.append(TableColumn(dataset, dataset, cells, best_indices))
    cells = [f"{ranks[name]:.2f}" if name in ranks else "" for name in grid]
    return [*table, TableColumn("mean rank", "Mean rank", cells)]
