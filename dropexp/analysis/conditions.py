"""One condition: its runs, their means, and its comparison with its baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from dropexp.analysis.decisions import Decision, Verdict
from dropexp.analysis.edges import find_edges
from dropexp.analysis.intervals import Difference
from dropexp.analysis.tuning import Search, summarize_winners
from dropexp.core.arrays import Array
from dropexp.core.metrics import add_gaps
from dropexp.core.records import RunStatus
from dropexp.store.runs import Run
from dropexp.study.plan import Candidate, Condition, Plan
from dropexp.study.yaml_loader import normalize_key


class Exclusion(StrEnum):
    """Why a finished run is in no mean. `evidence.py` has the rules."""

    DUPLICATE = "duplicate"
    SHORT = "short"


@dataclass(eq=False)
class ConditionSummary:
    """The runs of one condition. `summarize_runs` fills it in; it is hashed by identity."""

    plan: Plan
    planned: Condition
    searches: list[Search] = field(default_factory=list)  # one for each seed, or a shared one
    runs: list[Run] = field(default_factory=list)  # on the study's seeds, as far as required
    winners: dict[int, Candidate] = field(default_factory=dict)  # the candidate of each seed's run
    exclusions: dict[int, Exclusion] = field(default_factory=dict)  # by seed
    copied_columns: frozenset[str] = frozenset()  # test columns that hold validation values
    baseline: ConditionSummary | None = None
    seed_count: int = 0  # of the seeds that it requires so far
    compared_seed_count: int = 0  # the stage at which the comparison stands
    differences: dict[str, Difference] = field(default_factory=dict)  # by column
    p_values: dict[str, float] = field(default_factory=dict)  # after the Holm correction
    unpaired_seeds: list[int] = field(default_factory=list)  # with other splits or streams
    decision: Decision = field(default_factory=Decision)

    @property
    def verdict(self) -> Verdict:
        return self.decision.verdict

    @property
    def method(self) -> str:
        return self.planned.method

    def clear_cache(self) -> None:
        """Forget what was derived from `runs`, after a stage has added some."""
        for name in ("done", "final_values", "histories", "candidate", "label"):
            vars(self).pop(name, None)

    @cached_property
    def candidate(self) -> Candidate:
        """Its settings. A tuned one has the median of the winners, or the most frequent value."""
        return summarize_winners(self.planned, list(self.winners.values()))

    @property
    def data_candidate(self) -> Candidate:
        """The candidate that names its data. A command names none, and has its baseline's."""
        if self.baseline and not self.candidate.values.get("dataset"):
            return self.baseline.candidate
        return self.candidate

    @cached_property
    def label(self) -> str:
        """Its display name, with the study's `labels`."""
        return self.plan.format_name(self.planned, self.candidate)

    @property
    def name(self) -> str:
        """Its real name, for CSV files and for messages about `where`."""
        return ", ".join(self.plan.list_name_parts(self.planned, self.candidate))

    @cached_property
    def edges(self) -> dict[str, str]:
        """The tuned settings whose winners are at the "lowest" or "highest" end of their range."""
        return find_edges(self.planned, self.searches)

    @cached_property
    def done(self) -> dict[int, Run]:
        """The runs that count in the means, by seed."""
        runs = (run for run in self.runs if run.seed not in self.exclusions)
        return {run.seed: run for run in runs if run.status is RunStatus.DONE}

    @property
    def ignores_seed(self) -> bool:
        """Whether several runs finished, and all are duplicates of one."""
        return len(self.done) == 1 and Exclusion.DUPLICATE in self.exclusions.values()

    @cached_property
    def final_values(self) -> dict[str, Array]:
        """The final values by seed, of each column that every done run has."""
        finals = [run.final for run in self.done.values()]
        names = [name for name in (finals[0] if finals else ()) if all(name in f for f in finals)]
        values = {name: np.array([final[name] for final in finals]) for name in names}
        return add_gaps(values, self.plan.parse_column)

    @cached_property
    def histories(self) -> list[dict[str, Array]]:
        """The histories of the finished runs, or of the unfinished runs if there are none."""
        runs = self.done.values() or (r for r in self.runs if r.status is not RunStatus.DIVERGED)
        with np.errstate(invalid="ignore"):
            return [add_gaps(run.get_history(), self.plan.parse_column) for run in runs]

    @property
    def is_evaluated(self) -> bool:
        """Whether dropexp measured its metrics: in evaluation mode, and for each example."""
        if self.plan.capabilities.has_builtin_metrics:
            return True
        return bool(self.done) and all(run.is_evaluated for run in self.done.values())

    @property
    def diverged_count(self) -> int:
        return sum(run.status is RunStatus.DIVERGED for run in self.runs)

    def list_seeds(self, seed_count: int) -> list[int]:
        """Return its seeds up to the stage of `seed_count`. Imported runs have their own."""
        return self.planned.seeds or self.plan.seeds[:seed_count]

    def compute_divergence_rate(self, seed_count: int) -> float:
        """Return the fraction of a stage's seeds that diverged. Counts depend on the stage."""
        seeds = self.list_seeds(seed_count)
        diverged_seeds = {run.seed for run in self.runs if run.status is RunStatus.DIVERGED}
        return len(diverged_seeds.intersection(seeds)) / len(seeds)

    @property
    def missing_trial_count(self) -> int:
        return sum(search.missing_count for search in self.searches)

    @property
    def missing_count(self) -> int:
        """The number of unfinished runs, including trials."""
        return self.missing_trial_count + sum(not run.is_finished for run in self.runs)

    def matches(self, where: Mapping[str, Any]) -> bool:
        """Return whether it has the values of `where`, which may also name its method."""
        if "method" in self.candidate.user_settings:
            return self.candidate.matches(where)
        settings = {key: value for key, value in where.items() if key != "method"}
        is_method = normalize_key(where.get("method", self.method)) == normalize_key(self.method)
        return is_method and self.candidate.matches(settings)

    def get_display_value(self, key: str) -> Any:
        """Return "" for a setting without effect, and for one that tuning has yet to select."""
        is_pending = key in self.planned.tuned and not self.winners
        return "" if is_pending else self.candidate.get_display_value(key)

    def get_mean(self, column: str) -> float | None:
        """Return None unless every done run has `column`."""
        return (
            float(self.final_values[column].sum()) / len(self.done)
            if column in self.final_values
            else None
        )

    def get_sd(self, column: str) -> float | None:
        """Return the sample standard deviation over seeds, or None without two values."""
        has_spread = column in self.final_values and len(self.done) > 1
        return float(self.final_values[column].std(ddof=1)) if has_spread else None

    @property
    def is_paired(self) -> bool:
        """False for imported runs whose seeds are not the baseline's."""
        return self.baseline is not None and self.planned.seeds == self.baseline.planned.seeds

    def get_paired_seeds(self) -> list[int]:
        """Return the compared seeds on which both it and its baseline have a finished run."""
        if not (self.baseline and self.is_paired):
            return []
        return list_shared_seeds([self, self.baseline], self.compared_seed_count)

    def has_interval(self, column: str) -> bool:
        """Return whether its difference in `column` has an interval, and so a p-value."""
        return column in self.differences and self.differences[column].low is not None

    def get_seed_values(self, column: str, seeds: list[int]) -> Array:
        by_seed = dict(zip(self.done, self.final_values[column].tolist(), strict=True))
        return np.array([by_seed[seed] for seed in seeds])

    def compute_seed_differences(self, column: str) -> Array:
        """Return its value minus its baseline's, for each paired seed."""
        assert self.baseline
        seeds = self.get_paired_seeds()
        return self.get_seed_values(column, seeds) - self.baseline.get_seed_values(column, seeds)


def list_shared_seeds(conditions: Sequence[ConditionSummary], seed_count: int) -> list[int]:
    """Return the first condition's seeds, up to a stage, on which all have a finished run."""
    seeds = conditions[0].list_seeds(seed_count)
    return [seed for seed in seeds if all(seed in each.done for each in conditions)]
