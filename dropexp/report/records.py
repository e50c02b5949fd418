"""The machine-readable tables, as CSV text and as DataFrames."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.intervals import estimate_required_seeds
from dropexp.analysis.summary import Summary
from dropexp.analysis.tuning import compute_trial_score
from dropexp.analysis.verdicts import is_open, underfits
from dropexp.core.records import RunStatus
from dropexp.core.text import format_value
from dropexp.report.findings import count_wins
from dropexp.report.notes import format_overrides
from dropexp.store.runs import Run
from dropexp.store.tables import format_csv, merge_columns
from dropexp.study.expectations import BEST_COLUMNS
from dropexp.study.plan import Condition, Plan, Point

Records = Sequence[dict[str, Any]]


def get_setting_cells(plan: Plan, point: Point, condition: Condition) -> dict[str, Any]:
    """Return the varying settings. One without effect is None; off and lists are text."""

    def convert_value(value: Any) -> Any:
        if value is None or isinstance(value, tuple):
            return format_value(value)
        return None if value == "" else value

    cells = {key: convert_value(condition.get_display_value(key)) for key in plan.varying}
    return {"method": point.method} | cells if point.method else cells


def build_summary_records(summary: Summary) -> Records:
    """Return the rows of summary.csv."""
    overrides = (
        {"overrides": format_overrides(summary.plan.overrides)} if summary.plan.overrides else {}
    )
    return [
        get_setting_cells(summary.plan, row.point, row.condition)
        | build_statistics(summary, row)
        | overrides
        for row in summary.rows
    ]


def build_statistics(summary: Summary, row: ConditionSummary) -> dict[str, Any]:
    def get_means(columns: Sequence[str]) -> dict[str, Any]:
        return {
            k: v for c in columns for k, v in ((c, row.get_mean(c)), (f"{c}_sd", row.get_sd(c)))
        }

    record = {"n": len(row.done)} | get_means(summary.columns)
    for column in summary.compared_columns:
        if not column.startswith("train_"):
            for suffix, attribute in {"": "mean", "_low": "low", "_high": "high"}.items():
                record[f"d_{column}{suffix}"] = getattr(
                    row.differences.get(column), attribute, None
                )
    difference, required_seeds = row.differences.get(summary.column), None
    if difference and difference.low is not None and is_open(row, summary.column):
        required_seeds = estimate_required_seeds(difference, summary.comparison_count)
    record |= {
        "won": count_wins(row, summary.column),
        "verdict": str(row.verdict),
        "underfits": underfits(row),
        "seeds_needed": required_seeds,
        "baseline": row.baseline and row.baseline.label,
        "diverged": row.diverged_count,
        "missing": row.missing_count,
        **get_means([*BEST_COLUMNS, "seconds_per_epoch"]),
        "majority_acc": row.get_mean(f"{summary.held_out}_floor"),
        "copies_of_training": row.get_mean(f"{summary.held_out}_copies"),
    }
    return {key: round(v, 8) + 0.0 if isinstance(v, float) else v for key, v in record.items()}


def build_trial_records(summary: Summary) -> Records:
    """Return the rows of trials.csv: one for each tuning candidate."""
    plan, records = summary.plan, []
    columns = dict.fromkeys([summary.tuning_column, "val_loss"])
    for row in summary.rows:
        for id_, runs in row.trials.items():
            finished = [run for run in runs if run.is_finished]
            scores = {
                name: compute_trial_score(finished, name) if finished else math.nan
                for name in columns
            }
            records.append(
                {
                    **get_setting_cells(plan, row.point, plan.conditions[id_]),
                    "n": len(finished),
                    **{
                        name: round(v, 8) if math.isfinite(v) else None
                        for name, v in scores.items()
                    },
                    "diverged": sum(run.status is RunStatus.DIVERGED for run in runs),
                    "selected": id_ == row.condition.id and not row.missing_trial_count,
                }
            )
    return records


def list_logged_runs(summary: Summary) -> list[tuple[dict[str, Any], Run]]:
    """Return each run of metrics.csv with its leading cells. Trials have no epochs to list."""
    plan, logged = summary.plan, []
    for row in summary.rows:
        for condition in row.point.candidates:
            cells = get_setting_cells(plan, row.point, condition)
            runs = (
                row.runs
                if condition.id == row.condition.id and row.runs
                else row.trials.get(condition.id, [])
            )
            logged += [
                (cells | {"seed": run.seed}, run) for run in runs if not run.is_trial and run.lines
            ]
    return logged


def get_leading_columns(plan: Plan) -> list[str]:
    return [*get_setting_cells(plan, plan.points[0], plan.points[0].candidates[0]), "seed"]


def render_metrics_csv(summary: Summary) -> str:
    runs = list_logged_runs(summary)
    columns = merge_columns(run.columns for _, run in runs) or ["epoch"]
    parts = [format_csv([[*get_leading_columns(summary.plan), *columns]])]
    for cells, run in runs:
        prefix, lines = format_csv([list(cells.values())]).rstrip("\n"), run.lines
        if run.columns != columns:
            rows = (dict(zip(run.columns, line.split(","), strict=True)) for line in lines)
            lines = [",".join(row.get(name, "") for name in columns) for row in rows]
        parts += [f"{prefix},{line}\n" for line in lines]
    return "".join(parts)


def render_records(records: Records) -> str:
    return format_csv([list(records[0]), *(list(record.values()) for record in records)])


def render_csv_tables(summary: Summary) -> dict[str, str]:
    tables = {
        "metrics": render_metrics_csv(summary),
        "summary": render_records(build_summary_records(summary)),
    }
    trials = build_trial_records(summary)
    return tables | {"trials": render_records(trials)} if trials else tables


def build_frame(records: Records) -> pd.DataFrame:
    rows = [{k: np.nan if value is None else value for k, value in r.items()} for r in records]
    return pd.DataFrame(rows)


def build_metrics_frame(summary: Summary) -> pd.DataFrame:
    if not (logged := list_logged_runs(summary)):
        return pd.DataFrame(columns=[*get_leading_columns(summary.plan), "epoch"])
    cells, runs = zip(*logged, strict=True)
    histories, lengths = [run.get_history() for run in runs], [len(run.lines) for run in runs]
    frame = build_frame(cells).take(np.repeat(np.arange(len(runs)), lengths))
    for name in merge_columns(histories):
        parts = (h.get(name, np.full(n, np.nan)) for h, n in zip(histories, lengths, strict=True))
        values = np.concatenate(list(parts))
        frame[name] = values.astype(int) if name == "epoch" and not (values % 1).any() else values
    return frame.reset_index(drop=True)
