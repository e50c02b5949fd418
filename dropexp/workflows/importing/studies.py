"""From a table of runs to a plan and stored runs."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dropexp.backends.evaluation import find_best_epoch
from dropexp.backends.histories import build_logged_result
from dropexp.backends.user_settings import OFF_VALUES
from dropexp.core.errors import InputError
from dropexp.core.metrics import DECIDING_METRICS, METRICS
from dropexp.core.records import EpochMetrics, RunResult, StudyKind
from dropexp.core.settings import Role, Settings
from dropexp.core.version import VERSION
from dropexp.data.readers.cells import Column
from dropexp.runner.provenance import get_timestamp
from dropexp.runner.scheduling import create_writer
from dropexp.store.studies import StudyStore
from dropexp.study.baselines import choose_automatic
from dropexp.study.plan import Condition, Declaration, Plan, Point
from dropexp.study.values import parse_custom_scalar
from dropexp.workflows.importing.columns import RunTable

BASELINE_WORDS = ("baseline", "none", "control", "vanilla")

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


def find_off_values(points: Sequence[Settings]) -> dict[str, Any]:
    """Return the value that means "off" for each setting that is recognizably a regularizer."""
    known, off_values = OFF_VALUES, {}
    for name in points[0]:
        values = {point[name] for point in points}
        if name in known and known[name] in values:
            off_values[name] = next(value for value in values if value == known[name])
        elif words := sorted(v for v in values if str(v).lower() in BASELINE_WORDS and v):
            off_values[name] = words[0]
    return off_values


def build_plan(name: str, table: RunTable, histories: Histories, config: dict[str, Any]) -> Plan:
    digest = hashlib.sha256(repr((list(table.settings), histories)).encode()).hexdigest()[:32]
    points = [Settings(dict(zip(table.settings, key, strict=True))) for key in histories]
    off_values = find_off_values(points)
    baselines, rule = choose_automatic(off_values, [], points, lambda point: tuple(point.values()))
    conditions = [
        Condition(
            hashlib.sha256(f"{digest} {point}".encode()).hexdigest()[:16],
            point,
            digest,
            frozenset(key for key, value in point.items() if value == ""),
        )
        for point in points
    ]
    seeds = sorted({seed for runs in histories.values() for seed in runs})
    return Plan(
        name=name,
        kind=StudyKind.IMPORTED,
        config=config,
        declarations={
            key: Declaration(
                off_values.get(key), Role.REGULARIZER if key in off_values else Role.CORE
            )
            for key in table.settings
        },
        seeds=seeds,
        stages=[len(seeds)],
        points=[
            Point([condition], baseline_index, seeds=list(runs))
            for condition, baseline_index, runs in zip(
                conditions, baselines, histories.values(), strict=True
            )
        ],
        swept=[key for key in table.settings if len({point[key] for point in points}) > 1],
        baseline_rule=rule,
        metric=config.get("metric", "acc"),
    )


def build_result(history: list[EpochMetrics], settings: Settings) -> RunResult:
    """With `patience`, as in dropexp's own metrics.csv, the best epoch is the final one."""
    if not settings.get("patience") or not all("val_acc" in row for row in history):
        return build_logged_result(history)
    recorded = [
        name
        for name in DECIDING_METRICS
        if name != "loss" and all(f"val_{name}" in r for r in history)
    ]
    return build_logged_result(
        history, history.index(find_best_epoch(history, METRICS[recorded[-1]]))
    )


def write_runs(store: StudyStore, plan: Plan, histories: Histories) -> None:
    for point, runs in zip(plan.points, histories.values(), strict=True):
        [condition] = point.candidates
        for seed, history in runs.items():
            run = store.read_run(condition.id, seed)
            if not run.is_finished:
                create_writer(condition, run, plan.metric).write_result(
                    build_result(history, condition.settings),
                    software={"imported by dropexp": VERSION},
                    finished=get_timestamp(),
                )
