"""A study's finished runs, in the form that every export uses."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from dropexp.analysis.summary import Summary
from dropexp.core.text import format_value


class ExportedRun(NamedTuple):
    condition_id: str
    seed: int
    label: str
    parameters: dict[str, Any]  # numbers, booleans and text
    points: list[tuple[str, int, float]]  # metric, step, value


def iterate_exported_runs(summary: Summary) -> Iterator[ExportedRun]:
    for id_, runs in summary.runs.items():
        candidate = summary.plan.candidates[id_]
        label = summary.plan.format_label(candidate)
        parameters = {
            key: value if isinstance(value, int | float | str) else format_value(value)
            for key, value in candidate.values.items()
            if key not in candidate.inactive
        }
        for run in filter(lambda run: run.is_finished, runs):
            history = run.get_history()
            steps = history.pop("epoch").astype(int).tolist()
            points = [
                (name, step, value)
                for name, values in history.items()
                for step, value in zip(steps, values.tolist(), strict=True)
                if not math.isnan(value)
            ]
            # Test metrics exist only for the final model.
            final_step = int(run.final.get("epoch", steps[-1]))
            final_columns = (c for c in summary.columns if c in run.final and c not in history)
            points += [(name, final_step, run.final[name]) for name in final_columns]
            yield ExportedRun(id_, run.seed, label, parameters | {"seed": run.seed}, points)
