"""Metric values against reference implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from dropexp.core.metrics import DECIDING_METRICS, METRICS
from dropexp.core.records import Predictions


@given(seed=st.integers(0, 1000), class_count=st.integers(2, 4))
def test_metrics_equal_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(class_count), rng.integers(0, class_count, 30)]
    distinct = rng.dirichlet(np.ones(class_count), 12)
    probabilities = distinct[rng.integers(0, 12, len(labels))]  # with ties
    scores = probabilities[:, 1] if class_count == 2 else probabilities
    expected = {
        "acc": reference.accuracy_score(labels, probabilities.argmax(axis=1)),
        "balanced_acc": reference.balanced_accuracy_score(labels, probabilities.argmax(axis=1)),
        "auc": reference.roc_auc_score(labels, scores, multi_class="ovr"),
        "loss": reference.log_loss(labels, probabilities),
        "brier": reference.brier_score_loss(labels, scores),
    }
    predictions = Predictions.from_probabilities(probabilities, labels)
    actual = {name: METRICS[name].compute_value(predictions) for name in DECIDING_METRICS}
    assert actual == pytest.approx(expected)


def test_calibration_error_weights_bins_by_size():
    probabilities = np.array([[0.9, 0.1]] * 3 + [[0.45, 0.55]])
    predictions = Predictions.from_probabilities(probabilities, np.array([0, 0, 1, 1]))
    assert METRICS["ece"].compute_value(predictions) == pytest.approx(
        0.75 * (0.9 - 2 / 3) + 0.25 * 0.45
    )
