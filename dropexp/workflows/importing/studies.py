"""Converting logs into a plan and stored runs."""

import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from dropexp.analysis.summary import Summary, summarize_runs
from dropexp.backends.user_settings import OFF_VALUES
from dropexp.core.console import logger
from dropexp.core.errors import InputError
from dropexp.core.metric_names import SELECTION_COLUMNS
from dropexp.core.records import EpochMetrics, RunResult
from dropexp.core.settings import Role, Settings
from dropexp.core.text import format_count, format_list, remove_directories
from dropexp.core.version import VERSION
from dropexp.data.readers.tables import TableSource
from dropexp.logs.base import AmbiguityError, ImportOptions, LoggedRun
from dropexp.logs.histories import build_logged_result
from dropexp.logs.reading import read_sources
from dropexp.report.records import render_csv_tables
from dropexp.runner.provenance import get_timestamp
from dropexp.runner.recording import create_record
from dropexp.store.history import lock_for_writing, start_version
from dropexp.store.origin import Origin
from dropexp.store.run_lists import RunList
from dropexp.store.runs import get_first_directory, read_run
from dropexp.store.studies import StudyStore
from dropexp.store.writers import RunWriter
from dropexp.study.baselines import choose_automatic_baselines, find_user_off_values
from dropexp.study.definition import MAX_RUNS, RequestedCondition
from dropexp.study.paths import get_portable_name
from dropexp.study.plan import Candidate, Condition, Declaration, Plan
from dropexp.workflows.importing.conditions import ImportedRun, Omissions, convert_runs, group_runs
from dropexp.workflows.importing.metrics import (
    choose_column,
    normalize_metric,
    normalize_runs,
    resolve_metric,
)

Results = dict[tuple[Any, ...], dict[int, RunResult]]  # by setting values and seed


def average_rows(rows: Sequence[EpochMetrics]) -> EpochMetrics:
    return {
        name: fmean(row[name] for row in rows) for name in rows[0] if all(name in r for r in rows)
    }


def build_result(folds: Sequence[ImportedRun], metric: str) -> RunResult:
    """The folds of a cross-validation share their training examples, so their mean is one run."""
    results = [build_logged_result(fold.history, metric) for fold in folds]
    if len(results) == 1 or not all(each.final for each in results):
        return min(results, key=lambda each: bool(each.final))
    by_epoch = [{row["epoch"]: row for row in each.history} for each in results]
    final = average_rows([each.final for each in results])
    shared = [epoch for epoch in by_epoch[0] if all(epoch in each for each in by_epoch)]
    return RunResult(
        [average_rows([each[e] for each in by_epoch]) for e in shared] or [final], final
    )


def build_plan(name: str, keys: Sequence[str], results: Results, **fields: Any) -> Plan:
    """Return one condition for each key of `results`. Its id hashes all imported values."""
    digest = hashlib.sha256(repr(keys).encode())
    for values, by_seed in results.items():
        runs = [(seed, result.history, result.final) for seed, result in by_seed.items()]
        digest.update(repr((values, runs)).encode())
    requested = [
        RequestedCondition(Settings({}), dict(zip(keys, values, strict=True))) for values in results
    ]
    off_values = find_user_off_values(requested)
    baselines, rule = choose_automatic_baselines(
        off_values, {}, [], requested, lambda c: tuple(c.values.values())
    )
    conditions, data_digest = [], digest.hexdigest()[:32]
    for each, baseline_index, by_seed in zip(requested, baselines, results.values(), strict=True):
        id_ = hashlib.sha256(f"{data_digest} {each.values}".encode()).hexdigest()[:16]
        inactive = tuple(key for key, value in each.values.items() if value == "")
        candidate = Candidate(each.settings, each.user_settings, id_, data_digest, inactive)
        conditions.append(Condition([candidate], baseline_index, seeds=list(by_seed)))
    regularizers = {
        k for k, value in off_values.items() if k in OFF_VALUES or isinstance(value, str)
    }
    roles = {key: Role.REGULARIZER if key in regularizers else Role.CORE for key in keys}
    seeds = sorted({seed for by_seed in results.values() for seed in by_seed})
    return Plan(
        name=name,
        declarations={key: Declaration(off_values.get(key), role) for key, role in roles.items()},
        seeds=seeds,
        stages={len(seeds): 1.0},
        conditions=conditions,
        swept=[key for key in keys if len({each.values[key] for each in requested}) > 1],
        baseline_rule=rule,
        **fields,
    )


def describe_omissions(omissions: Omissions) -> list[str]:
    return [
        f"Left out, {reason}: {remove_directories(format_list(names, 10))}."
        for reason, names in omissions.items()
        if names
    ]


def read_study(
    name: str, sources: Sequence[TableSource], options: ImportOptions
) -> tuple[Plan, Results]:
    """Return the plan and the results of the logs, without writing anything."""
    logged, omissions = read_sources(sources, options), Omissions()
    if len(logged) > MAX_RUNS:
        raise InputError(
            f"The logs have {len(logged):,} runs, and the limit is {MAX_RUNS:,}. Import fewer."
        )
    runs = convert_runs(logged, omissions)
    if not runs:
        cause = " ".join(
            ["No finished run has a metric such as val_acc.", *describe_omissions(omissions)]
        )
        raise InputError(f"{cause} Name one with --rename OLD=val_acc.")
    normalize_runs(runs)
    non_metrics = "epoch", *SELECTION_COLUMNS.values()
    columns = [
        dict.fromkeys(n for row in run.history for n in row if n not in non_metrics) for run in runs
    ]
    ordered = list(dict.fromkeys(each for names in columns for each in names))
    column = choose_column(list(map(set, columns)), ordered, options.metric)
    fields = resolve_metric(column, ordered, options, logged)
    fields["allows_unequal_length"] = options.allows_unequal_length
    metric, kept = fields.get("metric", "acc"), []
    for run, names in zip(runs, columns, strict=True):
        is_kept = (
            not column or column in names or not build_logged_result(run.history, metric).final
        )
        if is_kept:
            kept.append(run)
        else:
            omissions[f"without {column}"].append(run.name)
    results = {
        values: {seed: build_result(folds, metric) for seed, folds in by_seed.items()}
        for values, by_seed in group_runs(kept).items()
    }
    notes = describe_omissions(omissions)
    if any(run.fold is not None for run in kept):
        notes.append("The folds of each cross-validation are averaged into one run.")
    config = {
        "imported_from": [
            get_portable_name(str(s)) if isinstance(s, Path) else "<DataFrame>" for s in sources
        ]
    }
    plan = build_plan(
        name, list(runs[0].settings), results, config=config, import_notes=notes, **fields
    )
    log_contents(plan, logged, ordered, column)
    return plan, results


def log_contents(
    plan: Plan, logged: Sequence[LoggedRun], metrics: Sequence[str], column: str | None
) -> None:
    runs = format_count(sum(len(each.seeds) for each in plan.conditions), "run")
    layouts = ", ".join(dict.fromkeys(run.layout for run in logged))
    lines = [f"Read {runs} in {format_count(len(plan.conditions), 'condition')} ({layouts})."]
    names = {
        "Settings": plan.swept,
        "Constant settings": [key for key in plan.declarations if key not in plan.swept],
        "Metrics": metrics,
        "Ignored columns": list(dict.fromkeys(n for run in logged for n in run.ignored_columns)),
    }
    lines += [f"{title}: {format_list(each, 12)}." for title, each in names.items() if each]
    if column:
        direction = "higher" if plan.parse_column(column).sign > 0 else "lower"
        lines.append(f"Deciding metric: {column}, where {direction} is better.")
    else:
        lines.append("There is no held-out metric, so there is no verdict.")
    logger.info("\n".join([*lines, *plan.import_notes]))


def write_runs(store: StudyStore, plan: Plan, results: Results) -> RunList:
    """An id covers the imported values, so a finished run with that id is the same run."""
    runs = []
    for condition, by_seed in zip(plan.conditions, results.values(), strict=True):
        [candidate] = condition.candidates
        for seed, result in by_seed.items():
            directory = get_first_directory(store.path, candidate.id, seed)
            if not read_run(directory, seed).is_finished:
                writer = RunWriter(directory, create_record(candidate, seed, plan.metric))
                software = {"imported by dropexp": VERSION}
                writer.write_result(result, {}, software=software, finished=get_timestamp())
            runs.append(read_run(directory, seed))
    return store.create_run_list(runs)


def import_study(
    store: StudyStore, sources: Sequence[TableSource], options: ImportOptions
) -> Summary:
    """Store the logs as a new version of the study, and summarize it.

    An ambiguity raises InputError with the whole command that resolves it.
    """
    store.check_writable(can_train=False)
    paths = [source for source in sources if isinstance(source, Path)]
    try:
        normalized = replace(options, metric=options.metric and normalize_metric(options.metric))
        plan, results = read_study(store.path.name, sources, normalized)
    except AmbiguityError as error:
        replaced = replace(options, settings=None) if "--settings" in error.arguments else options
        arguments = [
            *(list(map(str, paths)) or ["FILE"]),
            *replaced.to_arguments(),
            *error.arguments,
        ]
        raise InputError(f"{error}:\n  {shlex.join(['dropexp', 'import', *arguments])}") from None
    with lock_for_writing(store):
        runs = write_runs(store, plan, results)
        start_version(store, plan, runs)
        store.write_origin(Origin(paths={get_portable_name(str(path)): path for path in paths}))
        summary = summarize_runs(plan, runs.read_run)
        store.write_tables(render_csv_tables(summary))
    return summary
