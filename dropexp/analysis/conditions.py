"""One condition: its runs, their means, and its comparison with its baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from dropexp.analysis.intervals import Difference
from dropexp.core.arrays import Array
from dropexp.core.records import RunStatus
from dropexp.store.runs import Run
from dropexp.study.plan import Candidate, Condition
from dropexp.study.yaml_loader import normalize_key


class Verdict(StrEnum):
    BASELINE = "baseline"
    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    NO_EFFECT = "no effect"
    GAP_ONLY = "gap only"
    UNCLEAR = "unclear"
    PENDING = "pending"  # tuning is not finished


@dataclass(eq=False)
class ConditionSummary:
    name: str
    label: str  # the name with the tuned values
    planned: Condition
    candidate: Candidate  # the candidate that tuning selected
    trials: dict[str, list[Run]]  # by candidate id; empty without tuning
    runs: list[Run] = field(default_factory=list)  # on the study's seeds, as far as required
    baseline: ConditionSummary | None = None
    compared_seed_count: int = 0  # the stage at which the comparison stands
    differences: dict[str, Difference] = field(default_factory=dict)  # by column
    significant: set[str] = field(default_factory=set)  # columns, after the Holm correction
    unpaired_seeds: list[int] = field(default_factory=list)  # with other splits or streams
    verdict: Verdict = Verdict.BASELINE

    @property
    def method(self) -> str:
        return self.planned.method

    def set_runs(self, runs: list[Run]) -> None:
        self.runs = runs
        for name in ("done", "values"):
            vars(self).pop(name, None)

    @cached_property
    def done(self) -> dict[int, Run]:
        return {run.seed: run for run in self.runs if run.status is RunStatus.DONE}

    @cached_property
    def values(self) -> dict[str, Array]:
        """The final values by seed, of each column that every done run has."""
        finals = [run.final for run in self.done.values()]
        names = [name for name in (finals[0] if finals else ()) if all(name in f for f in finals)]
        return {name: np.array([final[name] for final in finals]) for name in names}

    @cached_property
    def histories(self) -> list[dict[str, Array]]:
        """The histories of the finished runs, or of the unfinished runs if there are none."""
        runs = self.done.values() or (r for r in self.runs if r.status is not RunStatus.DIVERGED)
        return [run.get_history() for run in runs]

    @property
    def diverged_count(self) -> int:
        return sum(run.status is RunStatus.DIVERGED for run in self.runs)

    @cached_property
    def missing_trial_count(self) -> int:
        return sum(not run.is_finished for runs in self.trials.values() for run in runs)

    @property
    def missing_count(self) -> int:
        return self.missing_trial_count + sum(not run.is_finished for run in self.runs)

    def matches(self, where: Mapping[str, Any]) -> bool:
        settings = {key: value for key, value in where.items() if key != "method"}
        if "method" in self.candidate.user_settings:
            return self.candidate.matches(where)
        is_method = normalize_key(where.get("method", self.method)) == normalize_key(self.method)
        return is_method and self.candidate.matches(settings)

    def get_mean(self, column: str) -> float | None:
        return float(self.values[column].sum()) / len(self.done) if column in self.values else None

    def get_sd(self, column: str) -> float | None:
        has_spread = column in self.values and len(self.done) > 1
        return float(self.values[column].std(ddof=1)) if has_spread else None

    @property
    def is_paired(self) -> bool:
        """False for imported runs whose seeds are not the baseline's."""
        return self.baseline is not None and self.planned.seeds == self.baseline.planned.seeds

    def get_pairs(self) -> list[tuple[Run, Run]]:
        """Return the compared runs, each with the baseline's run of the same seed."""
        others = self.baseline.done if self.baseline and self.is_paired else {}
        compared = (run for run in self.runs[: self.compared_seed_count] if run.seed in self.done)
        return [(run, others[run.seed]) for run in compared if run.seed in others]

    def compute_seed_differences(self, column: str) -> Array:
        return np.array(
            [run.final[column] - other.final[column] for run, other in self.get_pairs()]
        )
