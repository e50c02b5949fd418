"""Softmax cross-entropy. Logits and targets have the shape (examples, classes)."""

import numpy as np

from dropexp.core.arrays import Array

# exp(-30) is far below what float32 can add to 1. Still smaller probabilities would fill the
# gradients with subnormal numbers, on which processors are many times slower.
MIN_LOGIT = -30


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)  # so that exp cannot overflow
    log_probabilities: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return log_probabilities


def one_hot(labels: Array, class_count: int) -> Array:
    targets = np.zeros((len(labels), class_count), np.float32)
    targets[np.arange(len(labels)), labels] = 1
    return targets


def compute_cross_entropy_gradient(
    logits: Array, targets: Array, is_weighted: bool = False
) -> Array:
    """Return the gradient of mean(-Σ targets · log softmax(logits)): (softmax - targets) / n.

    With class weights folded into `targets`, a row no longer sums to 1, and scales its softmax.
    """
    grad: Array = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), MIN_LOGIT))
    grad /= grad.sum(axis=1, keepdims=True)
    if is_weighted:
        grad *= targets.sum(axis=1, keepdims=True)
    grad -= targets
    grad /= len(logits)
    return grad
