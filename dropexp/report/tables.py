"""Tables for readers: their columns and cells, independent of the output format."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.ranks import compute_mean_ranks, group_by_dataset
from dropexp.analysis.summary import Summary
from dropexp.analysis.verdicts import underfits
from dropexp.core.errors import InputError, suggest_name
from dropexp.core.metrics import parse_column
from dropexp.core.text import format_value
from dropexp.report.findings import count_wins
from dropexp.report.numbers import format_interval, format_mean_and_sd
from dropexp.study.expectations import BEST_COLUMNS

UNITS = "Mean ± SD over seeds, rates in %. Differences have 95% confidence intervals."
TITLES = frozendict(
    n="Seeds", won="Seeds won", best_epoch="Best epoch", seconds_per_epoch="Seconds per epoch"
)
TEXT_COLUMNS = ("condition", "verdict")


class TableColumn(NamedTuple):
    name: str  # as in summary.csv
    title: str
    cells: list[str]
    best_indices: Sequence[int] = ()


Table = list[TableColumn]


def list_main_columns(summary: Summary) -> list[str]:
    """Return the columns by importance, as a narrow terminal shows only the first ones."""
    column, gap = summary.column, summary.gap
    return ["verdict", column, f"d_{column}", gap, "n", "train_acc", f"d_{gap}", "won"]


def list_detail_columns(summary: Summary) -> list[str]:
    split, main = summary.held_out, list_main_columns(summary)
    custom = [name for name in summary.columns if not parse_column(name).metric.compute_per_example]
    names = [f"{split}_acc", "val_acc", f"{split}_loss", f"d_{split}_loss", f"{split}_ece", *custom]
    return [
        name
        for name in (*names, "best_epoch", "best_val_acc", "seconds_per_epoch")
        if name not in main
    ]


def list_paper_columns(summary: Summary) -> list[str]:
    column = summary.column
    return ["train_acc", column, f"d_{column}", f"{summary.held_out}_loss", summary.gap, "verdict"]


def resolve_column_names(summary: Summary, names: Sequence[str]) -> list[str]:
    """Validate `names`. An SD or the end of an interval is shown with its mean."""
    differences = (f"d_{name}" for name in summary.compared_columns)
    known = [
        *summary.columns,
        *differences,
        *BEST_COLUMNS,
        *TITLES,
        *TEXT_COLUMNS,
        "method",
        *summary.plan.varying,
    ]
    names = [n if n in known else re.sub("_(sd|low|high)$", "", n) for n in names]
    if unknown := next((name for name in names if name not in known), None):
        raise InputError(f"columns: there is no column {unknown}. {suggest_name(unknown, known)}")
    return list(dict.fromkeys(names))


def format_cell(summary: Summary, row: ConditionSummary, name: str) -> str:
    match name:
        case "condition":
            return row.label
        case "verdict":
            return f"{row.verdict}{' (underfits)' if underfits(row) else ''}"
        case "n":
            diverged = f" (+{row.diverged_count} diverged)" if row.diverged_count else ""
            return f"{len(row.done)}{diverged}"
        case "won":
            wins = count_wins(row, summary.column)
            return "" if wins is None else f"{wins}/{len(row.get_pairs())}"
        case "best_epoch" | "seconds_per_epoch":
            return "" if (mean := row.get_mean(name)) is None else f"{mean:.3g}"
        case _ if name in summary.plan.varying:
            return format_value(row.condition.get_display_value(name))
        case "method":
            return row.point.method
    is_difference = name.startswith("d_") and name not in row.values
    return format_interval(row, name[2:]) if is_difference else format_mean_and_sd(row, name)


def format_title(summary: Summary, name: str) -> str:
    if name in TITLES or name in summary.plan.varying:
        return TITLES.get(name, name)
    if name in (*TEXT_COLUMNS, "method"):
        return name.capitalize()
    is_difference = name.startswith("d_") and name not in summary.columns
    column = parse_column(name[2:] if is_difference else name)
    title = (
        f"Δ {column.title}"
        if is_difference
        else f"{'best ' * name.startswith('best_')}{column.title}"
    )
    return title[0].upper() + title[1:] + column.format_unit(is_difference)


def find_best_indices(summary: Summary, name: str) -> list[int]:
    """Return the rows with the best held-out value on their data set."""
    column = parse_column(name)
    if (
        name not in summary.columns
        or column.split == "train"
        or column.is_gap
        or len(summary.rows) < 2
    ):
        return []
    scores = {
        index: (row.condition.data_digest, round(column.sign * mean, 12))
        for index, row in enumerate(summary.rows)
        if (mean := row.get_mean(name)) is not None
    }
    best = dict(sorted(scores.values()))  # the last score of each digest is its highest
    return [index for index, (digest, score) in scores.items() if score == best[digest]]


def build_table(summary: Summary, names: Sequence[str]) -> Table:
    """Return the condition and the columns `names`, without those that are empty."""
    table = []
    for name in dict.fromkeys(["condition", *names]):
        if any(cells := [format_cell(summary, row, name) for row in summary.rows]):
            table.append(
                TableColumn(
                    name, format_title(summary, name), cells, find_best_indices(summary, name)
                )
            )
    return table


def build_rank_table(summary: Summary) -> Table:
    """Return methods by data sets with their mean ranks, or nothing for one data set."""
    if not (grid := group_by_dataset(summary)):
        return []
    table, ranks = [TableColumn("condition", "Method", list(grid))], compute_mean_ranks(summary)
    best_rows = {summary.rows[index] for index in find_best_indices(summary, summary.column)}
    for dataset in dict.fromkeys(dataset for rows in grid.values() for dataset in rows):
        rows = [each.get(dataset) for each in grid.values()]
        cells = [format_mean_and_sd(row, summary.column) if row else "" for row in rows]
        table.append(
            TableColumn(dataset, dataset, cells, [i for i, r in enumerate(rows) if r in best_rows])
        )
    return [
        *table,
        TableColumn(
            "mean rank", "Mean rank", [f"{ranks[n]:.2f}" if n in ranks else "" for n in grid]
        ),
    ]
