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
    greater_is_better: bool
    unit: Unit
    compute_per_example: Callable[[Predictions], Array] | None  # None for a custom metric
    field: str = ""  # where held-out records keep the per-example values, if they do
    weights_classes_equally: bool = False

    @property
    def sign(self) -> int:
        """The sign of an improvement."""
        return 1 if self.greater_is_better else -1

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


ACCURACY = Metric("acc", "accuracy", True, Unit.FRACTION, compute_correct, "correct")
LOSS = Metric("loss", "loss", False, Unit.NUMBER, compute_cross_entropy, "loss")
BALANCED_ACCURACY = Metric(
    "balanced_acc",
    "balanced accuracy",
    True,
    Unit.FRACTION,
    compute_balanced_accuracy,
    "balanced_acc",
    True,
)
AUC = Metric("auc", "AUC", True, Unit.FRACTION, compute_auc, "auc", True)
BRIER = Metric("brier", "Brier score", False, Unit.NUMBER, compute_brier, "brier")
ECE = Metric("ece", "ECE", False, Unit.FRACTION, compute_calibration_error)
METRICS = frozendict({m.name: m for m in (ACCURACY, LOSS, BALANCED_ACCURACY, AUC, BRIER, ECE)})
DECIDING_METRICS = tuple(name for name, metric in METRICS.items() if metric.field)
METRIC_ALIASES = frozendict(
    accuracy="acc", balanced_accuracy="balanced_acc", roc_auc="auc", auroc="auc", log_loss="loss"
)


SPLIT_ALIASES = frozendict(
    **{split: split for split in SPLIT_NAMES},
    **dict.fromkeys(("valid", "validation", "dev", "eval"), "val"),
    **{"training": "train", "testing": "test"},
)
LOWER_IS_BETTER = re.compile(r"(.*_)?(loss|err(or)?|r?mse|mae|nll|perplexity|ppl|wer|cer)(_.*)?")


def get_metric(name: str) -> Metric:
    """Return a built-in metric, or a custom one, whose direction follows from its name."""
    is_lower_better = bool(LOWER_IS_BETTER.fullmatch(name.lower()))
    return METRICS.get(name) or Metric(name, name, not is_lower_better, Unit.NUMBER, None)


def normalize_identifier(name: str) -> str:
    """Return "Val. Accuracy (%)" as val_accuracy."""
    return re.sub(r"\W+|_+", "_", name.casefold()).strip("_").replace("__", "_")


def split_metric_name(name: str) -> tuple[str, str]:
    """Return the split, or "", and the metric of a name such as valid/accuracy or loss_train."""
    words, split = normalize_identifier(name).split("_"), ""
    for index in (0, -1):
        if not split and len(words) > 1 and words[index] in SPLIT_ALIASES:
            split = SPLIT_ALIASES[words.pop(index)]
    return split, METRIC_ALIASES.get("_".join(words), "_".join(words))


def is_metric_name(name: str) -> bool:
    split, metric = split_metric_name(name)
    return metric in (*METRICS, "gap", "seconds") if split else name in ("gap", "seconds")


def normalize_columns(names: Collection[str]) -> dict[str, str]:
    """Map other programs' names to columns. `loss` beside `val_loss` is the training loss."""
    parts = {name: split_metric_name(name) for name in names}
    columns: dict[str, str] = {}
    for name, (split, metric) in parts.items():
        if not split and metric in METRICS:
            has_held_out = {("val", metric), ("test", metric)} & set(parts.values())
            split = "train" if has_held_out else "val"
        column = f"{split}_{metric}" if split else name
        columns[name] = name if column in names or column in columns.values() else column
    return columns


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
        return -1 if self.is_gap else self.metric.sign


def get_gap_column(split: str, metric: str) -> str:
    """Return a name such as gap, test_gap, auc_gap or test_auc_gap."""
    return f"{'test_' * (split == 'test')}{'' if metric == 'acc' else f'{metric}_'}gap"


def add_gaps[V: (float, Array)](values: dict[str, V]) -> dict[str, V]:
    """Return `values` with each metric's gaps, which are positive when the model overfits."""
    gaps = {}
    for name, held_out in values.items():
        split, metric, _ = parse_column(name)
        train = values.get(f"train_{metric.name}")
        if split in GAP_COLUMNS and name == f"{split}_{metric.name}" and train is not None:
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
    """Return the first of `splits` that has `metric`. A default falls back to what is available."""
    others = [parse_column(name) for name in available if name not in ("epoch", "seconds")]
    others = [column for column in others if not column.is_gap]
    custom = [c.metric.name for split in (*splits, "") for c in others if c.split == split]
    for name in [metric] if is_explicit else [metric, *DECIDING_METRICS, *custom]:
        for column in (*(f"{split}_{name}" for split in splits), name):
            if column in available:
                return column
    return None


def list_columns(split: str) -> list[str]:
    """Return the built-in columns of `split`."""
    columns = [f"{split}_{name}" for name in METRICS]
    return [columns[0], GAP_COLUMNS[split], *columns[1:]] if split in GAP_COLUMNS else columns
