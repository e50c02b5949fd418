"""Softmax regression. This file is part of the run ids in format-2-trainer/: do not edit it."""

import numpy as np


def train_model(context, l2: float = 0.0):
    x, targets = context.x_train, np.eye(context.class_count)[context.y_train]
    weights = np.zeros((x.shape[1], context.class_count))

    def predict_probabilities(x):
        scores = np.exp(x @ weights)
        return scores / scores.sum(axis=1, keepdims=True)

    for epoch in (1, 2, 3):
        weights -= 0.5 * (x.T @ (predict_probabilities(x) - targets) / len(x) + l2 * weights)
        context.evaluate_model(predict_probabilities, epoch=epoch)
