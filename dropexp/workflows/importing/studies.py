"""Converting a table of runs into a plan and stored runs."""

import hashlib
import math
from collections import defaultdict
from typing import Any

from dropexp.backends.evaluation import find_best_epoch
from dropexp.backends.histories import build_logged_result
from dropexp.backends.user_settings import OFF_VALUES
from dropexp.core.errors import InputError
from dropexp.core.metrics import DECIDING_METRICS, METRICS
from dropexp.core.records import EpochMetrics, RunResult
from dropexp.core.settings import Role, Settings
from dropexp.core.version import VERSION
from dropexp.data.readers.cells import Column
from dropexp.runner.provenance import get_timestamp
from dropexp.runner.scheduling import create_writer
from dropexp.store.studies import StudyStore
from dropexp.study.baselines import choose_automatic_baselines, find_user_off_values
from dropexp.study.definition import RequestedCondition
from dropexp.study.plan import Candidate, Condition, Declaration, Plan
from dropexp.study.values import parse_custom_scalar
from dropexp.workflows.importing.columns import RunTable

Histories = dict[tuple[Any, ...], dict[int, list[EpochMetrics]]]  # by setting values and seed


def read_setting(column: Column) -> list[Any]:
    """Return each row's value. An empty cell is "", a setting without effect."""
    codes, texts = column.factors
    if column.numbers is not None:
        numbers = column.numbers.tolist()
        convert = float if any(number % 1 > 0 for number in numbers) else int
        return ["" if math.isnan(number) else convert(number) for number in numbers]
    values = [
        None if text == "off" else parse_custom_scalar(text, keeps_words=True) for text in texts
    ]
    return [values[code] for code in codes]


def group_rows(table: RunTable) -> Histories:
    """Rows of one epoch are joined if they hold different metrics."""
    runs: dict[Any, dict[int, dict[float, EpochMetrics]]] = defaultdict(lambda: defaultdict(dict))
    settings = [read_setting(column) for column in table.settings.values()]
    metrics = {name: values.tolist() for name, values in table.metrics.items()}
    for index, (seed, epoch) in enumerate(
        zip(table.seeds.tolist(), table.epochs.tolist(), strict=True)
    ):
        row = runs[tuple(values[index] for values in settings)][seed].setdefault(
            epoch, {"epoch": epoch}
        )
        present = {name: v[index] for name, v in metrics.items() if not math.isnan(v[index])}
        if not present.keys() - {"seconds"}:  # every metric is NaN after divergence
            present |= {name: math.nan for name in metrics if name not in row and name != "seconds"}
        elif (present.keys() & row.keys()) - {"seconds"}:
            column = table.first_column
            raise InputError(
                f"{column.source}: row {column.row_numbers[index]} is a duplicate: an earlier row "
                f"has seed {seed}, epoch {epoch:g} and the same "
                f"{', '.join(table.settings) or 'settings'}. Remove it, or name the columns that "
                f"distinguish conditions with --settings."
            )
        row.update(present)
    return {
        key: {seed: [rows[epoch] for epoch in sorted(rows)] for seed, rows in sorted(seeds.items())}
        for key, seeds in runs.items()
    }


def build_plan(name: str, table: RunTable, histories: Histories, config: dict[str, Any]) -> Plan:
    digest = hashlib.sha256(repr((list(table.settings), histories)).encode()).hexdigest()[:32]
    conditions = [
        RequestedCondition(Settings({}), dict(zip(table.settings, key, strict=True)))
        for key in histories
    ]
    off_values = find_user_off_values(conditions)
    baselines, rule = choose_automatic_baselines(
        off_values, {}, [], conditions, lambda condition: tuple(condition.values.values())
    )
    candidates = [
        Candidate(
            c.settings,
            c.user_settings,
            hashlib.sha256(f"{digest} Settings({c.values})".encode()).hexdigest()[:16],
            digest,
            tuple(key for key, value in c.values.items() if value == ""),
        )
        for c in conditions
    ]
    seeds = sorted({seed for runs in histories.values() for seed in runs})
    return Plan(
        name=name,
        is_metric_explicit="metric" in config,
        config=config,
        declarations={
            key: Declaration(
                off_values.get(key),
                Role.REGULARIZER
                if key in off_values and (key in OFF_VALUES or isinstance(off_values[key], str))
                else Role.CORE,
            )
            for key in table.settings
        },
        seeds=seeds,
        stages={len(seeds): 1.0},
        conditions=[
            Condition([candidate], baseline_index, seeds=list(runs))
            for candidate, baseline_index, runs in zip(
                candidates, baselines, histories.values(), strict=True
            )
        ],
        swept=[key for key in table.settings if len({c.values[key] for c in conditions}) > 1],
        baseline_rule=rule,
        metric=config.get("metric", "acc"),
    )


def build_result(history: list[EpochMetrics], settings: dict[str, Any], metric: str) -> RunResult:
    """With `patience`, as in dropexp's own metrics.csv, the best epoch is the final one."""
    if not settings.get("patience") or not all("val_acc" in row for row in history):
        return build_logged_result(history, metric)
    recorded = [
        name
        for name in DECIDING_METRICS
        if name != "loss" and all(f"val_{name}" in r for r in history)
    ]
    return build_logged_result(
        history, metric, history.index(find_best_epoch(history, METRICS[recorded[-1]]))
    )


def write_runs(store: StudyStore, plan: Plan, histories: Histories) -> None:
    for condition, runs in zip(plan.conditions, histories.values(), strict=True):
        [candidate] = condition.candidates
        for seed, history in runs.items():
            run = store.read_run(candidate.id, seed)
            if not run.is_finished:
                create_writer(candidate, run, plan.metric).write_result(
                    build_result(history, candidate.values, plan.metric),
                    software={"imported by dropexp": VERSION},
                    finished=get_timestamp(),
                )
