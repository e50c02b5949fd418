"""A skip connection around a branch of layers."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from dropexp.core.arrays import Array
from dropexp.mlp.nn.layers import Layer


class SkipConnection(Layer):
    """y = x + gate · branch(x)

    The gate is 1, or in training with stochastic depth 1/p for a fraction p of the examples and 0
    for the others.
    """

    def __init__(self, keep_ratio: float = 1.0, rng: np.random.Generator | None = None) -> None:
        self.branch: Sequence[Layer] = ()
        self.keep_ratio, self.rng = keep_ratio, rng

    def predict(self, x: Array) -> Array:
        return np.asarray(x + reduce(lambda y, layer: layer.predict(y), self.branch, x))

    def sample_output(self, x: Array, rng: np.random.Generator) -> Array:
        return np.asarray(x + reduce(lambda y, layer: layer.sample_output(y, rng), self.branch, x))

    def fit_statistics(self, x: Array) -> Array:
        return np.asarray(x + reduce(lambda y, layer: layer.fit_statistics(y), self.branch, x))

    def forward(self, x: Array) -> Array:
        self.gate: Array | float = 1.0
        if self.rng:
            self.gate = (self.rng.random((len(x), 1)) < self.keep_ratio).astype(x.dtype)
            self.gate /= self.keep_ratio
        y = reduce(lambda y, layer: layer.forward(y), self.branch, x)
        return np.asarray(x + self.gate * y)

    def backward(self, grad: Array) -> Array:
        through_branch = self.gate * grad
        for layer in reversed(self.branch):
            through_branch = layer.backward(through_branch)
        return np.asarray(grad + through_branch)
