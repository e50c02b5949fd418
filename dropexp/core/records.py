"""The records that the tracker and a backend exchange."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.settings import Hyperparameters

# One evaluated epoch: `epoch`, metrics by column name, and `seconds` since the run began.
EpochMetrics = dict[str, float]

# One record for each held-out example; `row` is its index in the data set, and `group` its
# sampling unit.
HELD_OUT_DTYPE = np.dtype(
    [
        *(("row", "<i4"), ("group", "<i4"), ("test", "?"), ("correct", "?"), ("confidence", "<f2")),
        *((name, "<f4") for name in ("loss", "balanced_acc", "auc", "brier")),
    ]
)


@dataclass(frozen=True)
class Capabilities:
    """The properties that a backend declares for its runs. They are stored with the plan."""

    can_train: bool = False  # dropexp can add runs
    has_model: bool = False  # to predict with
    has_builtin_metrics: bool = False  # all of them in every run, with per-example values
    has_paired_streams: bool = False  # a seed fixes the initial weights and the batch order


class RunStatus(StrEnum):
    DONE = "done"
    DIVERGED = "diverged"
    UNFINISHED = "unfinished"
    FAILED = "failed"
    DAMAGED = "damaged"
    MISSING = "missing"
    OUTDATED = "outdated"  # finished, but without what the study now needs of it

    @property
    def is_finished(self) -> bool:
        return self in (RunStatus.DONE, RunStatus.DIVERGED)


@dataclass(frozen=True)
class RunSpec(Hyperparameters):
    """The input of one training run."""

    seed: int
    metric: str = "acc"  # recorded for every epoch, and monitored by early stopping
    artifacts: tuple[str, ...] = ()  # "probes" and "weights", if requested
    is_trial: bool = False  # a tuning trial needs only its final validation score


@dataclass(frozen=True)
class RunResult:
    history: list[EpochMetrics]
    final: dict[str, float] = field(default_factory=dict)  # empty if the run diverged
    held_out: Array = field(default_factory=lambda: np.zeros(0, HELD_OUT_DTYPE))
    artifacts: dict[str, dict[str, Array]] = field(default_factory=dict)

    @property
    def status(self) -> RunStatus:
        return RunStatus.DONE if self.final else RunStatus.DIVERGED


@dataclass(frozen=True)
class Predictions:
    """A model's output on labelled examples."""

    log_probabilities: Array  # (n, classes)
    labels: Array  # (n,)

    @classmethod
    def from_probabilities(cls, probabilities: Array, labels: Array) -> Self:
        # Clipped as scikit-learn's log_loss does, so that a probability of 0 has a finite loss.
        return cls(np.log(np.maximum(probabilities, np.finfo(probabilities.dtype).eps)), labels)
