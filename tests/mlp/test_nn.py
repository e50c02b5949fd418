"""Layers, losses and optimizers."""

import numpy as np
import pytest
from helpers import compute_numeric_gradient
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays as array_strategy

from dropexp.core import arrays
from dropexp.mlp.nn.activations import GELU, ReLU, Tanh
from dropexp.mlp.nn.layers import Affine
from dropexp.mlp.nn.losses import CrossEntropy, log_softmax
from dropexp.mlp.nn.optimizers import SGD, Adam, RMSprop
from dropexp.mlp.regularizers.dropconnect import DropConnectAffine
from dropexp.mlp.regularizers.dropout import DropoutLayer
from dropexp.mlp.regularizers.normalization import BatchNorm, LayerNorm

LAYERS = {
    "affine": lambda rng: Affine(rng.normal(size=(5, 3))),
    "relu": lambda rng: ReLU(),
    "gelu": lambda rng: GELU(),
    "tanh": lambda rng: Tanh(),
    "dropout": lambda rng: DropoutLayer(0.6, rng),
    "gaussian dropout": lambda rng: DropoutLayer(0.6, rng, gaussian=True),
    "dropconnect": lambda rng: DropConnectAffine(rng.normal(size=(5, 3)), 0.6, rng),
    "batch norm": lambda rng: BatchNorm(5, np.float64),
    "layer norm": lambda rng: LayerNorm(5, np.float64),
}


@pytest.mark.parametrize("examples", [1, 6])
@pytest.mark.parametrize("name", LAYERS)
def test_layer_gradients_match_finite_differences(name, examples):
    rng = np.random.default_rng(0)
    layer, x = LAYERS[name](rng), rng.normal(size=(examples, 5))
    for parameter in layer.parameters:
        parameter.value += rng.normal(size=parameter.value.shape)
    upstream = rng.normal(size=layer.forward(x).shape)
    frozen = rng.bit_generator.state

    def loss():
        rng.bit_generator.state = frozen
        return (layer.forward(x) * upstream).sum()

    loss()
    dx = layer.backward(upstream)
    for values, gradient in [(x, dx), *((p.value, p.grad) for p in layer.parameters)]:
        np.testing.assert_allclose(
            gradient, compute_numeric_gradient(loss, values), atol=1e-4 if name == "gelu" else 1e-6
        )


def test_loss_gradient_matches_finite_differences():
    logits, labels = np.random.default_rng(0).normal(size=(4, 3)), np.array([0, 2, 1, 2])
    expected = compute_numeric_gradient(
        lambda: -log_softmax(logits)[range(4), labels].mean(), logits
    )
    gradient = CrossEntropy().compute_gradient(logits, np.eye(3)[labels])
    np.testing.assert_allclose(gradient, expected, atol=1e-8)


@given(array_strategy(np.float32, (3, 4), elements=st.floats(-1e6, 1e6, width=32)))
def test_softmax_is_finite_and_gives_no_subnormal_gradient(logits):
    np.testing.assert_allclose(np.exp(log_softmax(logits)).sum(axis=1), 1, rtol=1e-5)
    gradient = np.abs(CrossEntropy().compute_gradient(logits, np.eye(3, 4, dtype="f")))
    assert ((gradient == 0) | (gradient > np.finfo(np.float32).tiny)).all()


@pytest.mark.parametrize("keep", [0.25, 0.4, 0.7])
def test_dropout_preserves_mean_and_zeroes_dropped_units(keep):
    rng = np.random.default_rng(0)
    x, layer = rng.normal(size=(500, 500)) + 10, DropoutLayer(keep, rng)
    y = layer.forward(x)
    assert y.mean() == pytest.approx(x.mean(), rel=0.01)
    assert (y == 0).mean() == pytest.approx(1 - keep, abs=0.005)
    assert np.array_equal(layer.predict(x), x)


# Two steps from w = 1 at a rate of 0.1, with the gradients 2 and then -1.
ADAM_SECOND = (0.9 * 0.2 - 0.1) / 0.19 / ((0.999 * 0.004 + 0.001) / 0.001999) ** 0.5


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        (lambda w, g: SGD(w, g, 0.9), 1 - 0.1 * 2, 0.8 - 0.1 * (0.9 * 2 - 1)),
        (RMSprop, 1 - 0.1 * 2 / 0.04**0.5, 0 + 0.1 / (0.99 * 0.04 + 0.01) ** 0.5),
        (Adam, 1 - 0.1, 0.9 - 0.1 * ADAM_SECOND),
    ],
)
def test_optimizer_steps_match_reference_values(kind, first, second):
    w, g = np.ones(arrays.BLOCK_SIZE + 3), np.zeros(arrays.BLOCK_SIZE + 3)
    optimizer = kind(w, g)
    for gradient, expected in (2, first), (-1, second):
        g[:] = gradient
        optimizer.step(0.1)
        np.testing.assert_allclose(w, expected, atol=1e-6)


def test_optimizer_flushes_subnormal_moments():
    w, g = np.ones(1, np.float32), np.ones(1, np.float32)
    optimizer = SGD(w, g, 0.9)
    for _ in range(1200):
        optimizer.step(0.1)
        g[:] = 0
    assert optimizer.moments[0][0] == 0


@pytest.mark.parametrize("shape", [(101, 900, 333), (900, 101, 333), (1, 9000, 3000)])
def test_matrix_products_are_bit_identical_across_thread_counts(shape):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal(shape[:2], np.float32), rng.standard_normal(shape[1:], np.float32)
    alone = arrays.matmul(a, b)
    with arrays.use_threads(3):
        assert np.array_equal(arrays.matmul(a, b), alone)
    np.testing.assert_allclose(alone, a @ b, atol=2e-3)
