"""Regression metrics, as per-example values whose mean is the metric.

RMSE and R² are functions of means. Their values are first-order expansions (the delta method).
"""

import numpy as np

from dropexp.core.arrays import Array
from dropexp.core.predictions import ValuePredictions


def compute_rmse(predictions: ValuePredictions) -> Array:
    squares = predictions.compute_losses()
    rmse = np.sqrt(squares.mean())
    return np.asarray(rmse + (squares - squares.mean()) / (2 * rmse or 1))


def compute_mae(predictions: ValuePredictions) -> Array:
    return np.asarray(np.abs(predictions.residuals))


def compute_r2(predictions: ValuePredictions) -> Array:
    """1 − MSE / the variance of these targets, as in scikit-learn."""
    squares, targets = predictions.compute_losses(), predictions.targets
    if not np.ptp(targets):
        return np.full(len(targets), np.nan)
    deviations = np.square(targets - targets.mean())
    ratio = squares.mean() / deviations.mean()
    return np.asarray(1 - ratio - (squares - ratio * deviations) / deviations.mean())


def compute_nll(predictions: ValuePredictions) -> Array:
    """The negative log-likelihood of a Gaussian with the predicted mean and variance."""
    variances = predictions.variances
    return np.asarray(
        (np.log(2 * np.pi * variances) + predictions.compute_losses() / variances) / 2
    )
