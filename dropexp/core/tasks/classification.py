"""Predicting a class. The network outputs log-probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dropexp.core.arrays import Array, is_rounding_noise
from dropexp.core.errors import InputError
from dropexp.core.metrics import ACCURACY, AUC, BRIER, CLASSIFICATION_METRICS, F1, LOSS
from dropexp.core.metrics.classification import compute_confidence
from dropexp.core.predictions import ClassPredictions
from dropexp.core.tasks.base import Task


@dataclass(frozen=True)
class Classification(Task[ClassPredictions]):
    """Targets are class indices, counted from 0."""

    name = "classification"
    loss_name = "cross-entropy"
    target_dtype = "<i4"
    metrics = CLASSIFICATION_METRICS
    score = ACCURACY
    fit_metric = ACCURACY
    imbalanced_metric = AUC
    secondary_metric = LOSS
    floor_name = "majority class"
    floor_column = "majority_acc"
    floor_format = "{}% accuracy"
    chance_skill = 0.03
    floor_margin = 3
    has_unit = False
    has_classes = True

    class_names: Sequence[str]
    positive_class: int = 1  # of two: the rarer one in the data set, or else the second

    @staticmethod
    def count_outputs(targets: Array) -> int:
        return int(targets.max()) + 1

    @staticmethod
    def compute_strata(targets: Array) -> Array:
        return targets

    @classmethod
    def is_target_copy(cls, values: Array, targets: Array, is_present: Array) -> bool:
        """Return whether `values` correspond one to one with the classes."""
        class_count, classes = cls.count_outputs(targets), targets[is_present]
        distinct, codes = np.unique(values[is_present], return_inverse=True)
        pair_count = len(np.unique(codes * class_count + classes))
        is_one_to_one = len(distinct) == len(np.unique(classes)) == pair_count == class_count
        return is_one_to_one and not is_rounding_noise(np.ptp(distinct), distinct[0])

    @classmethod
    def fit_targets(cls, targets: Array, train_rows: Array, class_names: Sequence[str]) -> Self:
        counts = np.bincount(targets, minlength=2)
        return cls(class_names or list(map(str, range(len(counts)))), int(counts[1] <= counts[0]))

    @property
    def output_count(self) -> int:
        return len(self.class_names)

    @cached_property
    def one_hot_rows(self) -> Array:
        return np.eye(self.output_count, dtype=np.float32)

    def encode_targets(self, targets: Array) -> Array:
        return self.one_hot_rows.take(targets, axis=0)

    def decode_outputs(self, outputs: Array, targets: Array) -> ClassPredictions:
        return ClassPredictions(outputs, targets, None, self.positive_class)

    def export_targets(self, targets: Array) -> Array:
        return targets.astype(np.int64)

    def check_output(self, output: Array, example_count: int) -> None:
        if output.shape != (example_count, self.output_count):
            raise InputError(
                f"predict returned the shape {output.shape}, and ({example_count}, "
                f"{self.output_count}) is expected. Return a probability for each example and class"
            )
        # NaN passes, and is recorded as divergence. The tolerance allows for half precision.
        if (output < 0).any() or (np.abs(output.sum(axis=1) - 1) > 0.02).any():
            raise InputError(
                "predict returned values that are not probabilities: rows must be non-negative and "
                "sum to 1. If they are logits, apply a softmax"
            )

    def import_outputs(self, outputs: Array, targets: Array) -> ClassPredictions:
        return ClassPredictions.from_probabilities(outputs, targets, self.positive_class)

    def compute_floors(self, targets: Array, train_targets: Array) -> dict[str, float]:
        """The trivial prediction is the class frequencies of the training set."""
        prior = np.bincount(train_targets, minlength=self.output_count) / len(train_targets)
        constant = self.import_outputs(np.tile(prior, (len(targets), 1)), targets)
        counts = np.unique_counts(targets).counts
        positive_fraction = float(np.mean(targets == self.positive_class))
        return {
            "floor": ACCURACY.compute_value(constant),
            **{f"{each.name}_floor": each.compute_value(constant) for each in (LOSS, BRIER, F1)},
            "balanced_acc_floor": 1 / len(counts),
            "auc_floor": 0.5,
            "average_precision_floor": positive_fraction if len(prior) == 2 else 1 / len(counts),
            "balance": float(counts.min() / counts.mean()),  # 1 if the classes are equally common
        }

    def describe_examples(self, predictions: ClassPredictions) -> dict[str, Array]:
        return {
            "confidence": compute_confidence(predictions).astype("<f2"),
            "label": predictions.targets.astype("<i2"),
            "prediction": predictions.log_probabilities.argmax(axis=1).astype("<i2"),
        }

    def to_arrays(self, val: ClassPredictions) -> dict[str, Array]:
        return {"class_names": np.array(self.class_names, str)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["class_names"].tolist())

    def compute_estimates(self, outputs: Array) -> Array:
        return np.asarray(np.exp(outputs, dtype=float))

    def build_columns(self, estimates: Array) -> dict[str, Array]:
        names = (f"probability_{name}" for name in self.class_names)
        predictions = np.array(self.class_names, object)[estimates.argmax(axis=1)]
        return {"prediction": predictions} | dict(zip(names, estimates.T, strict=True))
