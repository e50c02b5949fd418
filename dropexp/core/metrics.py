"""Metrics, and the names of their columns, such as `val_auc` and `test_gap`.

A metric is defined by per-example values. Their mean is the metric, and their deviations from it
are each example's influence, from which confidence intervals get the sampling variance.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.metric_names import SIGNS
from dropexp.core.records import Predictions

SPLIT_NAMES = frozendict(train="training", val="validation", test="test")
GAP_COLUMNS = frozendict(val="gap", test="test_gap")
CALIBRATION_BIN_COUNT = 15


class Unit(Enum):
    """The value is the factor for display."""

    FRACTION = 100  # shown in percent, and differences in points
    NUMBER = 1


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    sign: int  # of an improvement; 0 if it is unknown
    unit: Unit
    compute_per_example: Callable[[Predictions], Array] | None  # None for a custom metric
    field: str = ""  # where held-out records keep the per-example values, if they do
    weights_classes_equally: bool = False

    def compute_value(self, predictions: Predictions) -> float:
        assert self.compute_per_example
        return float(self.compute_per_example(predictions).mean(dtype=np.float64))


def compute_correct(predictions: Predictions) -> Array:
    return np.asarray(predictions.log_probabilities.argmax(axis=1) == predictions.labels)


def compute_cross_entropy(predictions: Predictions) -> Array:
    labels = predictions.labels
    return -predictions.log_probabilities[np.arange(len(labels)), labels]


def compute_brier(predictions: Predictions) -> Array:
    """Σ (probability − one-hot label)², halved for two classes as in scikit-learn."""
    errors = np.exp(predictions.log_probabilities)
    errors[np.arange(len(errors)), predictions.labels] -= 1
    return np.asarray(np.square(errors).sum(axis=1) / (2 if errors.shape[1] == 2 else 1))


def compute_balanced_accuracy(predictions: Predictions) -> Array:
    """The mean recall of the classes that occur. An example of a rare class has more influence."""
    correct = compute_correct(predictions)
    _, classes, counts = np.unique(predictions.labels, return_inverse=True, return_counts=True)
    recalls = np.bincount(classes, correct) / counts
    weights = len(correct) / (len(counts) * counts[classes])
    return np.asarray(recalls.mean() + weights * (correct - recalls[classes]))


def compute_placements(scores: Array, others: Array) -> Array:
    """Return the fraction of `others` below each of `scores`. A tie counts half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (
        2 * len(others)
    )


def compute_auc(predictions: Predictions) -> Array:
    """The macro one-vs-rest ROC AUC, with the placement values of DeLong et al. (1988)."""
    labels, classes = predictions.labels, np.unique(predictions.labels)
    if len(classes) < 2:
        return np.full(len(labels), np.nan)
    values, all_scores = np.zeros(len(labels)), predictions.compute_ranking_scores()
    for class_index in classes:
        scores, is_positive = all_scores[:, class_index], labels == class_index
        positive = compute_placements(scores[is_positive], scores[~is_positive])
        negative = 1 - compute_placements(scores[~is_positive], scores[is_positive])
        auc = positive.mean()
        values += auc
        values[is_positive] += (positive - auc) * len(labels) / len(positive)
        values[~is_positive] += (negative - auc) * len(labels) / len(negative)
    return values / len(classes)


def compute_confidence(predictions: Predictions) -> Array:
    return np.asarray(np.exp(predictions.log_probabilities.max(axis=1)))


def bin_confidence(confidence: Array) -> Array:
    return np.minimum((confidence * CALIBRATION_BIN_COUNT).astype(int), CALIBRATION_BIN_COUNT - 1)


def compute_calibration_error(predictions: Predictions) -> Array:
    """|accuracy − mean confidence| in each example's confidence bin (Guo et al. 2017)."""
    confidence = compute_confidence(predictions)
    bins = bin_confidence(confidence)
    totals = np.bincount(bins, compute_correct(predictions) - confidence)
    return np.asarray(np.abs(totals[bins]) / np.bincount(bins)[bins])


ACCURACY = Metric("acc", "accuracy", 1, Unit.FRACTION, compute_correct, "correct")
LOSS = Metric("loss", "loss", -1, Unit.NUMBER, compute_cross_entropy, "loss")
BALANCED_ACCURACY = Metric(
    "balanced_acc",
    "balanced accuracy",
    1,
    Unit.FRACTION,
    compute_balanced_accuracy,
    "balanced_acc",
    True,
)
AUC = Metric("auc", "AUC", 1, Unit.FRACTION, compute_auc, "auc", True)
BRIER = Metric("brier", "Brier score", -1, Unit.NUMBER, compute_brier, "brier")
ECE = Metric("ece", "ECE", -1, Unit.FRACTION, compute_calibration_error)
METRICS = frozendict({m.name: m for m in (ACCURACY, LOSS, BALANCED_ACCURACY, AUC, BRIER, ECE)})
DECIDING_METRICS = tuple(name for name, metric in METRICS.items() if metric.field)


def get_metric(name: str) -> Metric:
    """Return a built-in metric, or a custom one, whose direction may be unknown."""
    return METRICS.get(name) or Metric(name, name, SIGNS.get(name.lower(), 0), Unit.NUMBER, None)


class MetricColumn(NamedTuple):
    split: str
    metric: Metric
    is_gap: bool = False  # how much better the metric is on the training set than on `split`

    @property
    def title(self) -> str:
        if self.is_gap:
            metric = "" if self.metric is ACCURACY else f"{self.metric.title} "
            return f"{'test ' * (self.split == 'test')}{metric}gap"
        return f"{SPLIT_NAMES.get(self.split, '')} {self.metric.title}".strip()

    def format_unit(self, is_difference: bool = False) -> str:
        """Return the suffix of a title, such as " (%)"."""
        if self.metric.unit is not Unit.FRACTION:
            return ""
        return " (points)" if is_difference or self.is_gap else " (%)"

    @property
    def sign(self) -> int:
        """The sign of an improvement."""
        return -abs(self.metric.sign) if self.is_gap else self.metric.sign


def get_gap_column(split: str, metric: str) -> str:
    """Return a name such as gap, test_gap, auc_gap or test_auc_gap."""
    return f"{'test_' * (split == 'test')}{'' if metric == 'acc' else f'{metric}_'}gap"


def add_gaps[V: (float, Array)](
    values: dict[str, V], parse: Callable[[str], MetricColumn] | None = None
) -> dict[str, V]:
    """Return `values` with each metric's gaps, which are positive when the model overfits."""
    gaps = {}
    for name, held_out in values.items():
        split, metric, _ = (parse or parse_column)(name)
        train = values.get(f"train_{metric.name}")
        if (
            split in GAP_COLUMNS
            and name == f"{split}_{metric.name}"
            and train is not None
            and metric.sign
        ):
            gaps[get_gap_column(split, metric.name)] = metric.sign * (train - held_out)
    return values | {name: gap for name, gap in gaps.items() if name not in values}


@lru_cache(maxsize=4096)
def parse_column(name: str) -> MetricColumn:
    name = name.removeprefix("best_")
    if match := re.fullmatch("(?!val_|train_)(test_)?(?:(.+)_)?gap", name):
        return MetricColumn("test" if match[1] else "val", get_metric(match[2] or "acc"), True)
    split, _, metric = name.partition("_")
    return (
        MetricColumn(split, get_metric(metric))
        if split in SPLIT_NAMES and metric
        else MetricColumn("", get_metric(name))
    )


def find_deciding_column(
    metric: str, is_explicit: bool, available: Collection[str], splits: Sequence[str]
) -> str | None:
    """Return the first of `splits` that has `metric`. A default falls back to what is available.

    A name without a split comes last, and one of unknown direction after those of a known one.
    """
    names = [name for name in available if not name.startswith(("epoch", "seconds", "best_"))]
    others = sorted(map(parse_column, names), key=lambda column: not column.metric.sign)
    custom = [column.metric.name for column in others if not column.is_gap]
    metrics = [metric] if is_explicit else [metric, *DECIDING_METRICS, *custom]
    columns = (*(f"{split}_{name}" for name in metrics for split in splits), *metrics)
    return next((column for column in columns if column in available), None)


def list_columns(split: str) -> list[str]:
    """Return the built-in columns of `split`."""
    columns = [f"{split}_{name}" for name in METRICS]
    return [columns[0], GAP_COLUMNS[split], *columns[1:]] if split in GAP_COLUMNS else columns


def describe_unknown_direction(metric: str) -> str:
    return (
        f"it is not known whether a higher {metric} is better. Set `metric: {metric}`, and "
        "`direction: minimize` or `direction: maximize`"
    )
