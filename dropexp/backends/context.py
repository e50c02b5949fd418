"""The object through which a user's trainer gets its data and reports its metrics."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from dropexp.backends.base import Monitor
from dropexp.backends.evaluation import build_run_result, evaluate_epoch
from dropexp.backends.logs.histories import (
    build_logged_result,
    ends_in_nan,
    get_last_values,
    normalize_history,
)
from dropexp.core.arrays import Array, make_slices
from dropexp.core.errors import InputError
from dropexp.core.metric_names import normalize_columns
from dropexp.core.metrics import ACCURACY, METRICS, list_columns
from dropexp.core.pruning import RUNG_FRACTIONS, should_prune
from dropexp.core.records import EpochMetrics, Predictions, RunResult, RunSpec
from dropexp.data.splits import DataSplits

PREDICTION_BATCH_SIZE = 1024
METRIC_NAME = re.compile(r"[A-Za-z][\w./-]*", re.ASCII)

Predict = Callable[[Array], Any]


class TrialPrunedError(BaseException):
    """Ends a trainer from within. User code that catches Exception does not catch it."""


class Context:
    """The first argument of a trainer function.

    Attributes:
        seed: The run's seed. Seed the model and the batch order with it, so that runs are paired.
    """

    def __init__(self, spec: RunSpec, splits: DataSplits | None, monitor: Monitor) -> None:
        self.seed = spec.seed
        self._spec, self._optional_splits, self._monitor = spec, splits, monitor
        self._metric = METRICS.get(spec.metric, ACCURACY)
        self._rows: dict[float, EpochMetrics] = {}  # by epoch
        self._earlier_rows: list[EpochMetrics] = []  # all but the newest, which may still grow
        self._last_epoch = 0.0
        self._logged_names: set[str] = set()
        self._evaluation: tuple[Predict, EpochMetrics, dict[str, Predictions]] | None = None
        self._rung_count = 0  # that it has passed
        self._start_time = time.perf_counter()

    @cached_property
    def x_train(self) -> Array:
        """The preprocessed training examples as float32, with channels last."""
        return self._get_examples("train").copy()

    @cached_property
    def y_train(self) -> Array:
        """Their classes as int64, counted from 0."""
        return self._splits.y[self._splits.slices["train"]].astype(np.int64)

    @cached_property
    def x_val(self) -> Array:
        """The preprocessed validation examples."""
        return self._get_examples("val").copy()

    @cached_property
    def y_val(self) -> Array:
        """Their classes."""
        return self._splits.y[self._splits.slices["val"]].astype(np.int64)

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return self._splits.class_count

    def evaluate_model(self, predict: Predict, epoch: float | None = None) -> dict[str, float]:
        """Record and return the metrics of a model on the training and validation examples.

        Args:
            predict: Maps a batch of examples to probabilities of shape (examples, classes). The
                last one is also used for the test examples, after the trainer returns.
            epoch: The epoch that has just ended. Default: one more than the last.
        """
        predictions = {split: self._predict_split(predict, split) for split in ("train", "val")}
        row = self._get_row(epoch)
        metrics = evaluate_epoch(row["epoch"], self._metric, **predictions)
        self._evaluation = predict, row, predictions
        self._update_row(row, metrics)
        return metrics

    def log_metrics(self, epoch: float | None = None, **values: float) -> None:
        """Record metrics that the trainer computes itself.

        Args:
            epoch: The epoch that they belong to. Default: one more than the last.
            **values: Numbers by name, such as `train_acc`, `val_loss` or `test_f1`.
        """
        numbers = {}
        for name, value in values.items():
            is_taken = name in (*self._spec.user_settings, "seed", "seconds")
            if is_taken or not METRIC_NAME.fullmatch(name):
                raise InputError(f"log_metrics cannot use the name {name}. Rename it, as in val_f1")
            numbers[name] = convert_number(value, name)
        self._logged_names.update(numbers)
        self._update_row(self._get_row(epoch), numbers)

    @property
    def _splits(self) -> DataSplits:
        if self._optional_splits is None:
            raise InputError("the study has no `dataset`. Add one, or use only log_metrics")
        return self._optional_splits

    def _get_examples(self, split: str) -> Array:
        return self._splits.x[self._splits.slices[split]].reshape(-1, *self._splits.shape)

    def _get_row(self, epoch: float | None) -> EpochMetrics:
        number = self._last_epoch + 1 if epoch is None else convert_number(epoch, "epoch")
        if not math.isfinite(number):
            raise InputError(f"epoch cannot be {number}. It takes a finite number")
        if number not in self._rows:
            self._last_epoch = max(self._last_epoch, number) if self._rows else number
            self._earlier_rows += islice(reversed(self._rows.values()), 1)
        return self._rows.setdefault(number, {"epoch": number})

    def _update_row(self, row: EpochMetrics, values: EpochMetrics) -> None:
        row.update(values, seconds=time.perf_counter() - self._start_time)
        epoch_count = self._spec.user_settings.get("epochs")
        fraction = (
            min(row["epoch"] / epoch_count, 1) if type(epoch_count) is int and epoch_count else 0
        )
        self._monitor.report_progress(fraction, self._earlier_rows)
        self._check_pruners(row["epoch"])

    def _check_pruners(self, epoch: float) -> None:
        pruners, fractions = self._spec.pruners, RUNG_FRACTIONS[self._rung_count :]
        if not (pruners and fractions and epoch >= fractions[0] * pruners[0].epoch_count):
            return
        # The history is examined only when the tuning metric arrives, to keep logging linear.
        if pruners[0].column in normalize_columns(self._rows[epoch]).values():
            history, _ = normalize_history(self._get_history())
            is_last = epoch >= pruners[0].epoch_count
            self._rung_count = len(RUNG_FRACTIONS if is_last else pruners[0].get_scores(history))
            if should_prune(pruners, history):
                raise TrialPrunedError(RunResult(history, is_pruned=True))

    def _get_history(self) -> list[EpochMetrics]:
        return [self._rows[epoch] for epoch in sorted(self._rows)]

    def _predict_split(self, predict: Predict, split: str) -> Predictions:
        x = self._get_examples(split)
        batches = (x[batch] for batch in make_slices(len(x), PREDICTION_BATCH_SIZE))
        outputs = [
            check_probabilities(predict(b.copy()), len(b), self.class_count) for b in batches
        ]
        labels = self._splits.y[self._splits.slices[split]]
        return Predictions.from_probabilities(np.concatenate(outputs), labels)

    def _build_result(self) -> RunResult:
        history = self._get_history()
        if not self._evaluation:
            if not self._logged_names:
                raise InputError(
                    "the trainer recorded no metrics. Call context.evaluate_model(predict, "
                    "epoch=epoch) or context.log_metrics(epoch=epoch, val_acc=value)"
                )
            history, percent_columns = normalize_history(history)
            result = build_logged_result(history, self._spec.metric)
            return replace(result, percent_columns=percent_columns)
        if ends_in_nan(history, self._spec.metric) and self._spec.metric not in METRICS:
            return RunResult(history)
        predict, row, predictions = self._evaluation
        computed = {c for split in self._splits.slices for c in list_columns(split)}
        if conflicts := self._logged_names & computed:
            raise InputError(
                f"evaluate_model computes {min(conflicts)}. Give log_metrics another name"
            )
        if "test" in self._splits.slices:
            predictions["test"] = self._predict_split(predict, "test")
        final_epoch = get_last_values(history) | {k: v for k, v in row.items() if math.isfinite(v)}
        return build_run_result(history, final_epoch, predictions, self._splits, self._metric)


def convert_number(value: Any, name: str) -> float:
    try:
        return float(value)
    except TypeError, ValueError, RuntimeError:
        raise InputError(f"{name} is a {type(value).__name__}. Pass a single number") from None


def check_probabilities(output: Any, example_count: int, class_count: int) -> Array:
    try:
        array = np.asarray(output)
        array = array.astype(np.result_type(array, np.float32))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"predict returned a {type(output).__name__} that is not an array ({error}). In "
            "PyTorch, return probabilities.detach().cpu().numpy()"
        ) from None
    if array.shape != (example_count, class_count) or array.dtype.kind != "f":
        raise InputError(
            f"predict returned the shape {array.shape}, and ({example_count}, {class_count}) is "
            "expected. Return a probability for each example and class"
        )
    # NaN passes, and is recorded as divergence. The tolerance allows for half precision.
    if (array < 0).any() or (np.abs(array.sum(axis=1) - 1) > 0.02).any():
        raise InputError(
            "predict returned values that are not probabilities: rows must be non-negative and sum "
            "to 1. If they are logits, apply a softmax"
        )
    return array
