"""Computing a run's metrics from a model's predictions, for every backend."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.metrics import ACCURACY, LOSS, METRICS, SPLIT_NAMES, Metric, compute_confidence
from dropexp.core.records import HELD_OUT_DTYPE, EpochMetrics, Predictions, RunResult
from dropexp.data.splits import DataSplits


def evaluate_epoch(
    epoch: float, metric: Metric, train: Predictions, val: Predictions
) -> EpochMetrics:
    """Return accuracy, loss and the deciding `metric`. The others are computed only at the end."""
    train_loss, val_loss = LOSS.compute_value(train), LOSS.compute_value(val)
    train_acc, val_acc = ACCURACY.compute_value(train), ACCURACY.compute_value(val)
    is_finite = math.isfinite(train_loss + val_loss)
    if not is_finite:
        train_acc = val_acc = math.nan  # the argmax of NaN values is not a prediction
    row = {
        "epoch": epoch,
        "train_acc": train_acc,
        "val_acc": val_acc,
        "gap": train_acc - val_acc,
        "train_loss": train_loss,
        "val_loss": val_loss,
    }
    if is_finite and metric.field and metric not in (ACCURACY, LOSS):
        row[f"train_{metric.name}"] = metric.compute_value(train)
        row[f"val_{metric.name}"] = require_defined_metric(metric.compute_value(val), metric, "val")
    return row


def evaluate_rung(epoch: float, metric: Metric, val: Predictions) -> EpochMetrics:
    """Return the validation metrics alone, which suffice for pruning."""
    row = evaluate_epoch(epoch, metric, val, val)
    return {name: row[name] for name in row if name.startswith(("epoch", "val_"))}


def require_defined_metric(value: float, metric: Metric, split: str) -> float:
    if math.isnan(value):
        raise InputError(
            f"the {SPLIT_NAMES[split]} set has one class, so its {metric.name} is undefined. "
            f"Increase {split}_size, or choose another metric"
        )
    return value


def has_diverged(history: Sequence[EpochMetrics]) -> bool:
    return math.isnan(history[-1]["val_acc"])


def find_best_epoch(history: Sequence[EpochMetrics], metric: Metric = ACCURACY) -> EpochMetrics:
    """Return the first epoch with the best validation score, excluding the untrained epoch 0."""
    trained = [row for row in history if row["epoch"] > 0] or history
    return max(trained, key=lambda row: metric.sign * row[f"val_{metric.name}"])


def compute_floors(labels: Array, train_labels: Array, class_count: int) -> dict[str, float]:
    """Return the scores of always predicting the class frequencies of the training set."""
    prior = np.bincount(train_labels, minlength=class_count) / len(train_labels)
    constant = Predictions.from_probabilities(np.tile(prior, (len(labels), 1)), labels)
    counts = np.unique_counts(labels).counts
    return {
        "floor": ACCURACY.compute_value(constant),
        "loss_floor": LOSS.compute_value(constant),
        "brier_floor": METRICS["brier"].compute_value(constant),
        "balanced_acc_floor": 1 / len(counts),
        "auc_floor": 0.5,
        "balance": float(counts.min() / counts.mean()),  # 1 if the classes are equally common
    }


def evaluate_split(
    split: str, predictions: Predictions, splits: DataSplits, deciding: Metric, train_labels: Array
) -> tuple[dict[str, float], Array]:
    """Return the split's final values without their prefix, and a record for each example."""
    rows = splits.slices[split]
    records = np.zeros(len(predictions.labels), HELD_OUT_DTYPE)
    records["row"], records["group"] = splits.rows[rows], splits.groups[rows]
    records["test"], records["confidence"] = split == "test", compute_confidence(predictions)
    values = compute_floors(predictions.labels, train_labels, splits.class_count)
    for metric in METRICS.values():
        assert metric.compute_per_example
        per_example = metric.compute_per_example(predictions)
        value = float(per_example.mean(dtype=np.float64))
        if metric is deciding and split != "train":
            require_defined_metric(value, metric, split)
        if not math.isnan(value):
            values[metric.name] = value
        if metric.field:
            records[metric.field] = per_example
    if split != "train":
        values["copies"] = int(splits.is_training_copy[rows].sum())
    return values, records


def build_run_result(
    history: list[EpochMetrics],
    final_epoch: EpochMetrics,
    predictions: Mapping[str, Predictions],
    splits: DataSplits,
    metric: Metric,
) -> RunResult:
    """Return a finished run's result. `predictions` has the final model's output by split."""
    if not all(np.isfinite(each.log_probabilities).all() for each in predictions.values()):
        return RunResult(history)
    evaluated = [row for row in history if "gap" in row]
    best = (
        find_best_epoch(evaluated)
        if final_epoch["epoch"] >= evaluated[-1]["epoch"]
        else final_epoch
    )
    final = final_epoch | {
        **{f"best_{name}": best[name] for name in ("epoch", "train_acc", "val_acc", "gap")},
        "seconds": history[-1]["seconds"],
        "seconds_per_epoch": history[-1]["seconds"] / max(history[-1]["epoch"], 1),
    }
    held_out = []
    for split, each in predictions.items():
        values, records = evaluate_split(split, each, splits, metric, predictions["train"].labels)
        final |= {f"{split}_{name}": value for name, value in values.items()}
        held_out += [] if split == "train" else [records]
    if "test" in predictions:
        final["test_gap"] = final["train_acc"] - final["test_acc"]
    return RunResult(history, final, np.concatenate(held_out))
