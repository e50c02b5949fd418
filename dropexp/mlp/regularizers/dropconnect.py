"""DropConnect (Wan et al. 2013)."""

from collections.abc import Sequence

import numpy as np

from dropexp.core.arrays import Array, matmul
from dropexp.core.settings import KEEP_RATIO, Ratio, Role, declare_setting
from dropexp.mlp.nn.layers import Affine
from dropexp.mlp.nn.network import Block
from dropexp.mlp.regularizers.base import Regularizer, has_hidden_layers


class DropConnectAffine(Affine):
    """Each example keeps each weight with probability p, scaled by 1/p.

    An output is then a sum of many independent terms, so nearly Gaussian:

        y = x W + b + sd · ε,    sd² = (1 − p)/p · x² W²,    ε ~ N(0, 1)

    Departures from the paper: it trains with an explicit mask for each example and samples this
    Gaussian in evaluation. Here training samples the Gaussian, evaluation takes its mean, and the
    bias is never dropped.
    """

    def __init__(self, weights: Array, keep_ratio: float, rng: np.random.Generator) -> None:
        super().__init__(weights)
        self.odds, self.rng = (1 - keep_ratio) / keep_ratio, rng

    def forward(self, x: Array) -> Array:
        mean = super().forward(x)
        self.x_squared, self.weights_squared = np.square(x), np.square(self.weights.value)
        sd = np.sqrt(self.odds * matmul(self.x_squared, self.weights_squared) + 1e-12)
        noise = self.rng.standard_normal(mean.shape, np.float32)
        # dy/dW = x + slope · x² W and dy/dx = W + slope · x W², by the chain rule through sd.
        self.slope = self.odds * noise / sd
        y: Array = mean + sd * noise
        return y

    def fill_gradients(self, grad: Array) -> None:
        super().fill_gradients(grad)
        through_sd = matmul(self.x_squared.T, grad * self.slope)
        through_sd *= self.weights.value
        self.weights.grad += through_sd

    def compute_input_gradient(self, grad: Array) -> Array:
        through_sd = self.x * matmul(grad * self.slope, self.weights_squared.T)
        total: Array = super().compute_input_gradient(grad) + through_sd
        return total


class DropConnect(Regularizer):
    """DropConnect on the weights into every hidden layer, but not into the output layer."""

    setting = "weight_keep_ratio"

    class Settings:
        weight_keep_ratio: Ratio = declare_setting(
            1.0, KEEP_RATIO, Role.REGULARIZER, has_hidden_layers
        )

    def change_blocks(self, blocks: Sequence[Block]) -> None:
        for depth, block in enumerate(blocks[:-1]):
            weights, rng = block.affine.weights.value, self.streams[f"dropconnect {depth}"]
            block.affine = DropConnectAffine(weights, self.settings.weight_keep_ratio, rng)
