"""Metric values against reference implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from sklearn.metrics import roc_auc_score

from dropexp.core.metrics import AUC, DECIDING_METRICS, METRICS, add_gaps
from dropexp.core.records import Predictions
from dropexp.mlp.nn.losses import log_softmax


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


@pytest.mark.parametrize("scale", [1, 15, 25])
def test_auc_is_independent_of_confidence(scale):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=500).astype(np.float32)
    labels = (scores + rng.normal(size=500) > 0).astype(int)
    logits = np.stack([0 * scores, scale * scores], axis=1)
    expected = pytest.approx(roc_auc_score(labels, scores), abs=1e-9)
    assert AUC.compute_value(Predictions(log_softmax(logits), labels)) == expected
    from_trainer = Predictions.from_probabilities(np.exp(log_softmax(logits)), labels)
    assert AUC.compute_value(from_trainer) == expected


def test_gap_of_every_metric_is_positive_for_overfitting():
    values = add_gaps({"train_auc": 0.9, "val_auc": 0.8, "train_loss": 0.1, "test_loss": 0.4})
    assert (values["auc_gap"], values["test_loss_gap"]) == pytest.approx((0.1, 0.3))
