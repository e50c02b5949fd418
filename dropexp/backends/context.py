"""The object through which a user's trainer gets its data and reports its metrics."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, cast

import numpy as np

from dropexp.backends.base import Monitor
from dropexp.backends.evaluation import build_run_result, evaluate_epoch
from dropexp.backends.user_settings import estimate_progress
from dropexp.core.arrays import Array, make_slices
from dropexp.core.errors import InputError
from dropexp.core.metric_names import BUILTIN_NAMES, normalize_columns
from dropexp.core.metrics import Metric, parse_column
from dropexp.core.predictions import Predictions
from dropexp.core.pruning import RUNG_FRACTIONS, should_prune
from dropexp.core.records import EpochMetrics, RunResult, RunSpec
from dropexp.data.splits import DataSplits
from dropexp.logs.histories import (
    build_logged_result,
    ends_in_nan,
    find_selections,
    get_last_values,
    normalize_history,
)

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
        self._rows: dict[float, EpochMetrics] = {}  # by epoch
        self._earlier_rows: list[EpochMetrics] = []  # all but the newest, which may still grow
        self._unmerged_rows: list[EpochMetrics] = []  # one for each call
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
        """Their classes as int64, counted from 0, or their values in the target's unit."""
        return self._splits.task.export_targets(self._get_targets("train"))

    @cached_property
    def x_val(self) -> Array:
        """The preprocessed validation examples."""
        return self._get_examples("val").copy()

    @cached_property
    def y_val(self) -> Array:
        """Their classes or values."""
        return self._splits.task.export_targets(self._get_targets("val"))

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return self._splits.task.name

    @property
    def class_count(self) -> int:
        """The number of classes, or 1 for regression."""
        return self._splits.class_count

    def evaluate_model(self, predict: Predict, epoch: float | None = None) -> dict[str, float]:
        """Record and return the metrics of a model on the training and validation examples.

        Args:
            predict: Maps a batch of examples to probabilities of shape (examples, classes), or for
                regression to values. The last one is also used for the test examples, after the
                trainer returns.
            epoch: The epoch that has just ended. Default: one more than the last.
        """
        predictions = {split: self._predict_split(predict, split) for split in ("train", "val")}
        row = self._get_row(epoch)
        task, metric = self._splits.task, self._splits.task.select_metric(self._spec.metric)
        metric = task.score if metric in self._list_replaced_metrics() else metric
        metrics = evaluate_epoch(row["epoch"], task, metric, predictions)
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

    def _get_targets(self, split: str) -> Array:
        return self._splits.y[self._splits.slices[split]]

    def _list_replaced_metrics(self) -> list[Metric]:
        """Return the metrics whose names the trainer may use, and does use, for its own values."""
        task, logged = self._splits.task, {parse_column(n).metric for n in self._logged_names}
        optional = (m for m in task.metrics if m.name not in BUILTIN_NAMES and m is not task.score)
        return [each for each in optional if each in logged]

    def _get_row(self, epoch: float | None) -> EpochMetrics:
        number = self._last_epoch + 1 if epoch is None else convert_number(epoch, "epoch")
        if not math.isfinite(number):
            raise InputError(f"epoch cannot be {number}. It takes a finite number")
        if number not in self._rows:
            self._last_epoch = max(self._last_epoch, number) if self._rows else number
            self._earlier_rows += islice(reversed(self._rows.values()), 1)
        return self._rows.setdefault(number, {"epoch": number})

    def _update_row(self, row: EpochMetrics, values: EpochMetrics) -> None:
        self._unmerged_rows.append(values | {"epoch": row["epoch"]})
        row.update(values, seconds=time.perf_counter() - self._start_time)
        fraction = estimate_progress(self._spec, row["epoch"])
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
        task, outputs = self._splits.task, list[Array]()
        for batch in batches:
            outputs.append(convert_output(predict(batch.copy())))
            task.check_output(outputs[-1], len(batch))
        return cast(
            Predictions, task.import_outputs(np.concatenate(outputs), self._get_targets(split))
        )

    def _build_result(self) -> RunResult:
        history = self._get_history()
        if history:
            history[-1] |= find_selections(self._unmerged_rows)
        if not self._evaluation:
            if not self._logged_names:
                raise InputError(
                    "the trainer recorded no metrics. Call context.evaluate_model(predict, "
                    "epoch=epoch) or context.log_metrics(epoch=epoch, val_acc=value)"
                )
            history, percent_columns = normalize_history(history)
            result = build_logged_result(history, self._spec.metric)
            return replace(result, percent_columns=percent_columns)
        task, replaced = self._splits.task, self._list_replaced_metrics()
        metric = task.select_metric(self._spec.metric)
        is_logged = metric.name != self._spec.metric or metric in replaced
        if is_logged and ends_in_nan(history, self._spec.metric):
            return RunResult(history)
        predict, row, predictions = self._evaluation
        computed = {c for split in self._splits.slices for c in task.list_columns(split)}
        released = {name for name in computed if parse_column(name).metric in replaced}
        for each in history if released else ():  # computed before the trainer logged its own
            for name in (released - self._logged_names) & each.keys():
                del each[name]
        if conflicts := self._logged_names & computed - released:
            raise InputError(
                f"evaluate_model computes {min(conflicts)}. Give log_metrics another name"
            )
        if "test" in self._splits.slices:
            predictions["test"] = self._predict_split(predict, "test")
        final_epoch = get_last_values(history) | {k: v for k, v in row.items() if math.isfinite(v)}
        return build_run_result(history, final_epoch, predictions, self._splits, metric, replaced)


def convert_number(value: Any, name: str) -> float:
    try:
        return float(value)
    except TypeError, ValueError, RuntimeError:
        raise InputError(f"{name} is a {type(value).__name__}. Pass a single number") from None


def convert_output(output: Any) -> Array:
    try:
        array = np.asarray(output)
        return array.astype(
            np.float32 if np.can_cast(array.dtype, np.float32) else float, casting="same_kind"
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"predict returned a {type(output).__name__} that is not an array ({error}). In "
            "PyTorch, return output.detach().cpu().numpy()"
        ) from None
