"""Logistic regression on synthetic data: a plain script that knows nothing of dropexp."""

import argparse

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--weight-decay", type=float, default=0.0)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

rng = np.random.default_rng(arguments.seed)
x = rng.normal(size=(2200, 100))
y = x[:, :10].sum(axis=1) + 3 * rng.normal(size=len(x)) > 0
splits = {"train": (x[:200], y[:200]), "val": (x[200:], y[200:])}
weights = np.zeros(x.shape[1])

for epoch in range(1, arguments.epochs + 1):
    x_train, y_train = splits["train"]
    errors = 1 / (1 + np.exp(-x_train @ weights)) - y_train
    weights -= x_train.T @ errors / len(errors) + arguments.weight_decay * weights
    accuracies = {name: np.mean((x @ weights > 0) == y) for name, (x, y) in splits.items()}
    print(f"epoch {epoch}: train_acc={accuracies['train']:.4f} val_acc={accuracies['val']:.4f}")
