"""A network: a sequence of blocks, each with named slots for its layers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dropexp.core.arrays import Array
from dropexp.mlp.nn.layers import Affine, Layer


@dataclass
class Block:
    """An affine layer and the layers around it. The output block has no activation."""

    affine: Affine
    activation: Layer | None = None
    input_dropout: Layer | None = None
    normalization: Layer | None = None
    dropout: Layer | None = None
    extra_layers: list[Layer] = field(default_factory=list)

    def get_layers(self) -> list[Layer]:
        """Return the layers in the order in which they apply."""
        slots = self.input_dropout, self.affine, self.normalization, self.activation, self.dropout
        return [layer for layer in (*slots, *self.extra_layers) if layer is not None]


def apply_layers(layers: Sequence[Layer], x: Array) -> Array:
    """Return the output of `layers` in evaluation mode."""
    for layer in layers:
        x = layer.predict(x)
    return x


class Network:
    """Every parameter is a view into one flat vector, `values`, with the weights first.

    An optimizer or a penalty therefore works on one array, for any number of layers.
    """

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.layers = [layer for block in blocks for layer in block.get_layers()]
        parameters = [parameter for layer in self.layers for parameter in layer.parameters]
        parameters.sort(key=lambda parameter: not parameter.is_weight)
        self.values = np.concatenate(
            [parameter.value.ravel() for parameter in parameters], dtype=parameters[0].value.dtype
        )
        self.grads = np.zeros_like(self.values)
        start = 0
        for parameter in parameters:
            shape, end = parameter.value.shape, start + parameter.value.size
            parameter.value = self.values[start:end].reshape(shape)
            parameter.grad = self.grads[start:end].reshape(shape)
            parameter.start, start = start, end
        self.matrices = [parameter.value for parameter in parameters if parameter.is_weight]
        weight_count = sum(matrix.size for matrix in self.matrices)
        self.weights, self.weight_grads = self.values[:weight_count], self.grads[:weight_count]
        self.first_learned_index = next(i for i, each in enumerate(self.layers) if each.parameters)

    def forward(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, grad: Array) -> None:
        for layer in self.layers[: self.first_learned_index : -1]:
            grad = layer.backward(grad)
        # The gradient of the inputs is unused, and it would be the largest product.
        self.layers[self.first_learned_index].fill_gradients(grad)

    def get_state(self) -> list[Array]:
        """Return the parameters and running statistics themselves, not copies."""
        return [self.values, *(array for layer in self.layers for array in layer.statistics)]

    def set_state(self, state: Sequence[Array]) -> None:
        for target, source in zip(self.get_state(), state, strict=True):
            target[:] = source
