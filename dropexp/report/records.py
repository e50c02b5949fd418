"""The machine-readable tables, as CSV text and as DataFrames."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.decisions import Remedy
from dropexp.analysis.intervals import estimate_required_seeds
from dropexp.analysis.summary import Summary
from dropexp.analysis.tuning import Search, Trial
from dropexp.core.records import RunStatus
from dropexp.core.settings import qualify_keys, qualify_name
from dropexp.core.text import format_value
from dropexp.report.factors import build_factor_records
from dropexp.report.notes import format_overrides
from dropexp.store.runs import Run
from dropexp.store.tables import format_csv, merge_columns
from dropexp.study.plan import Candidate, Plan

Records = Sequence[dict[str, Any]]


def get_setting_cells(
    plan: Plan, method: str, source: Candidate | ConditionSummary
) -> dict[str, Any]:
    """Return the varying settings. One without effect is None; off and lists are text."""

    def convert_value(value: Any) -> Any:
        if value is None or isinstance(value, tuple):
            return format_value(value)
        return None if value == "" else value

    values = {key: plan.convert_number(key, source.get_display_value(key)) for key in plan.varying}
    cells = {key: convert_value(value) for key, value in values.items()}
    return {qualify_name("method", cells): method} | cells if method else cells


def build_summary_records(summary: Summary) -> Records:
    """Return the rows of summary.csv."""
    overrides = (
        {"overrides": format_overrides(summary.plan.overrides)} if summary.plan.overrides else {}
    )
    return [
        get_setting_cells(summary.plan, c.method, c)
        | qualify_keys(build_statistics(summary, c) | overrides, summary.plan.varying)
        for c in summary.conditions
    ]


def build_statistics(summary: Summary, condition: ConditionSummary) -> dict[str, Any]:
    """Return the cells of a summary.csv row that follow its settings."""

    def get_means(columns: Sequence[str]) -> dict[str, Any]:
        cells: dict[str, Any] = {}
        for name in columns:
            cells |= {name: condition.get_mean(name), f"{name}_sd": condition.get_sd(name)}
        return cells

    p_values, task = {}, summary.plan.task
    record: dict[str, Any] = {qualify_name("n", summary.columns): len(condition.done)}
    record |= get_means(summary.columns)
    for column in summary.compared_columns:
        if not column.startswith("train_"):
            difference = condition.differences.get(column)
            record[f"d_{column}"] = difference and difference.mean
            record[f"d_{column}_low"] = difference and difference.low
            record[f"d_{column}_high"] = difference and difference.high
            record[f"d_{column}_p"] = None  # for its position; p-values have their own rounding
            if condition.has_interval(column):
                p_values[f"d_{column}_p"] = float(f"{condition.p_values[column]:.4g}")
    required_seeds = None
    needs_seeds = (
        condition.decision.is_open and condition.decision.remedy is not Remedy.MORE_PERIODS
    )
    if needs_seeds and condition.has_interval(summary.column):
        difference = condition.differences[summary.column]
        required_seeds = estimate_required_seeds(difference, summary.study_summary.comparison_count)
    edges = ", ".join(f"{end} {key}" for key, end in condition.edges.items())
    statistics = {
        "won": condition.decision.get_effect(summary.column).win_count,
        "verdict": str(condition.verdict),
        "underfits": condition.decision.is_underfitting,
        "seeds_needed": required_seeds,
        "baseline": condition.baseline and condition.baseline.name,
        "diverged": condition.diverged_count,
        "missing": condition.missing_count,
        **({"at_edge": edges or None} if summary.plan.tuned else {}),
        **get_means([*task.list_best_columns(), "seconds_per_epoch"]),
        task.floor_column: condition.get_mean(f"{summary.held_out}_floor"),
        "copies_of_training": condition.get_mean(f"{summary.held_out}_copies"),
    }
    # A logged column such as best_epoch is also one of ours, with the same mean.
    record |= qualify_keys(statistics, set(summary.columns).difference(task.list_best_columns()))
    return {
        key: summary.round_value(v) if isinstance(v, float) else v for key, v in record.items()
    } | p_values


def build_trial_record(summary: Summary, search: Search, trial: Trial) -> dict[str, Any]:
    finished = [run for run in trial.runs if run.is_finished]
    record: dict[str, Any] = {"seed": search.seeds[0] if len(search.seeds) == 1 else None}
    record["n"] = len(finished)
    for name in (summary.tuning_column, "val_loss"):
        score = trial.compute_score(name, summary.plan)
        record[name] = summary.round_value(score) if finished and math.isfinite(score) else None
    rows = (
        [trial.last_row] if trial.last_row else [r.get_rows(slice(-1, None))[0] for r in finished]
    )
    epochs = max((row["epoch"] for row in rows), default=0)
    return record | {
        "epochs_trained": epochs if epochs % 1 else int(epochs),
        "pruned": bool(trial.last_row),
        "diverged": sum(not trial.last_row and r.status is RunStatus.DIVERGED for r in finished),
        "selected": trial.candidate is search.winner,
    }


def build_trial_records(summary: Summary) -> Records:
    """Return the rows of trials.csv: one for each candidate of each search."""
    return [
        get_setting_cells(summary.plan, condition.method, trial.candidate)
        | qualify_keys(build_trial_record(summary, search, trial), summary.plan.varying)
        for condition in summary.conditions
        for search in condition.searches
        for trial in search.trials
    ]


def list_logged_runs(summary: Summary) -> list[tuple[dict[str, Any], Run]]:
    """Return each run of metrics.csv with its leading cells."""
    logged = []
    for condition in summary.conditions:
        runs = [(condition.winners[run.seed], run) for run in condition.runs]
        if condition.searches and not condition.planned.searches:
            # A shared search on the study's own seeds may have full runs of other candidates.
            [search], reported, runs = condition.searches, runs, []
            for trial in search.trials:
                is_winner = trial.candidate is search.winner
                runs += reported if is_winner else [(trial.candidate, r) for r in trial.runs]
        for candidate, run in runs:
            if run.lines and not run.is_trial and run.status is not RunStatus.PRUNED:
                cells = get_setting_cells(summary.plan, condition.method, candidate)
                logged.append((cells | {"seed": run.seed}, run))
    return logged


def get_leading_columns(plan: Plan) -> list[str]:
    return [*get_setting_cells(plan, plan.conditions[0].method, plan.first_candidate), "seed"]


def render_metrics_csv(summary: Summary) -> str:
    """Return one line for each evaluated epoch of each run, with the stored digits."""
    runs = list_logged_runs(summary)
    columns = merge_columns(run.columns for _, run in runs) or ["epoch"]
    leading = get_leading_columns(summary.plan)
    parts = [format_csv([[*leading, *(qualify_name(name, leading) for name in columns)]])]
    for cells, run in runs:
        prefix, lines = format_csv([list(cells.values())]).rstrip("\n"), run.lines
        if run.columns != columns:
            rows = (dict(zip(run.columns, line.split(","), strict=True)) for line in lines)
            lines = [",".join(row.get(name, "") for name in columns) for row in rows]
        parts += [f"{prefix},{line}\n" for line in lines]
    return "".join(parts)


def render_records(records: Records) -> str:
    """Return CSV text. All records have the keys of the first."""
    return format_csv([list(records[0]), *(list(record.values()) for record in records)])


def render_csv_tables(summary: Summary) -> dict[str, str]:
    """Return the text of each table that the study directory holds, by file stem."""
    tables = {
        "metrics": render_metrics_csv(summary),
        "summary": render_records(build_summary_records(summary)),
    }
    optional = {"trials": build_trial_records(summary), "factors": build_factor_records(summary)}
    return tables | {name: render_records(each) for name, each in optional.items() if each}


def build_frame(records: Records) -> pd.DataFrame:
    """None becomes NaN, so that a numeric column keeps its dtype."""
    rows = [{k: np.nan if value is None else value for k, value in r.items()} for r in records]
    return pd.DataFrame(rows)


def build_metrics_frame(summary: Summary) -> pd.DataFrame:
    """Return the content of metrics.csv without formatting and parsing it."""
    if not (logged := list_logged_runs(summary)):
        return pd.DataFrame(columns=[*get_leading_columns(summary.plan), "epoch"])
    cells, runs = zip(*logged, strict=True)
    histories, lengths = [run.get_history() for run in runs], [len(run.lines) for run in runs]
    frame = build_frame(cells).take(np.repeat(np.arange(len(runs)), lengths))
    for name in merge_columns(histories):
        parts = (h.get(name, np.full(n, np.nan)) for h, n in zip(histories, lengths, strict=True))
        values = np.concatenate(list(parts))
        column = qualify_name(name, summary.plan.varying)
        frame[column] = values.astype(int) if name == "epoch" and not (values % 1).any() else values
    return frame.reset_index(drop=True)
