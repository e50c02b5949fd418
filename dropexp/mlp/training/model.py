"""A network with its optimizer and regularizers: one training step, and evaluation."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from dropexp.core.arrays import Array, make_slices, map_slices
from dropexp.core.records import RunSpec
from dropexp.core.seeding import Streams, create_stream
from dropexp.core.settings import Settings
from dropexp.data.splits import DataSplits
from dropexp.mlp.nn.activations import ACTIVATIONS
from dropexp.mlp.nn.gradients import Batch, GradientFunction, GradientResult, backpropagate
from dropexp.mlp.nn.layers import Affine
from dropexp.mlp.nn.losses import LOSSES, CrossEntropy
from dropexp.mlp.nn.network import Block, Network, apply_layers
from dropexp.mlp.nn.optimizers import SGD, Adam, Optimizer, RMSprop
from dropexp.mlp.regularizers import REGULARIZERS
from dropexp.mlp.regularizers.base import Predictor, Regularizer
from dropexp.mlp.training.schedules import compute_learning_rate

EVALUATION_BATCH_SIZE = 1024


def draw_initial_weights(spec: RunSpec, shape: tuple[int, ...], depth: int) -> Array:
    weights = create_stream(spec.seed, f"weights {depth}").standard_normal(shape, np.float32)
    weights *= math.sqrt(2 / shape[0]) if spec.settings.init == "he" else spec.settings.init
    return weights


def create_blocks(spec: RunSpec, splits: DataSplits) -> list[Block]:
    widths = [splits.x.shape[1], *spec.settings.hidden, splits.class_count]
    blocks = []
    for depth, shape in enumerate(pairwise(widths)):
        weights = draw_initial_weights(spec, shape, depth).astype(splits.x.dtype, copy=False)
        blocks.append(Block(Affine(weights), ACTIVATIONS[spec.settings.activation]()))
    blocks[-1].activation = None
    return blocks


def create_optimizer(settings: Settings, network: Network) -> Optimizer:
    if settings.optimizer == "sgd":
        return SGD(network.values, network.grads, settings.momentum)
    return (Adam if settings.optimizer == "adam" else RMSprop)(network.values, network.grads)


def compute_class_weights(settings: Settings, splits: DataSplits) -> Array | None:
    """Return weights that are inversely proportional to the training set's class counts."""
    if settings.class_weight == "none":
        return None
    counts = np.bincount(splits.y[: splits.train_size], minlength=splits.class_count)
    return (1 / np.maximum(counts, 1)).astype(splits.x.dtype)


class Model:
    def __init__(
        self,
        spec: RunSpec,
        splits: DataSplits,
        blocks: Sequence[Block],
        regularizer_types: Sequence[type[Regularizer]],
    ) -> None:
        self.settings, self.task = spec.settings, splits.task
        self.metric = self.task.select_metric(spec.metric)
        self.class_weights = compute_class_weights(spec.settings, splits)
        is_weighted = self.class_weights is not None
        self.loss = loss = (
            CrossEntropy(is_weighted) if is_weighted else LOSSES[self.task.loss_name]()
        )
        self.streams = Streams(spec.seed)
        self.regularizers = []
        for cls in regularizer_types:
            settings = spec.settings if cls in REGULARIZERS else Settings(spec.values)
            self.regularizers.append(cls(settings, splits, self.streams, self.metric))
        for regularizer in self.regularizers:
            regularizer.change_blocks(blocks)
        self.network = network = Network(blocks)
        self.optimizer = create_optimizer(spec.settings, network)
        self.predictor: Predictor = lambda x, _: loss.compute_outputs(apply_layers(network.path, x))
        self.gradient_function: GradientFunction = partial(backpropagate, network, loss)
        for regularizer in self.regularizers:
            self.predictor = regularizer.change_predictor(self.predictor, network)
            self.gradient_function = regularizer.change_gradient_function(
                self.gradient_function, network
            )

    def get_stateful_objects(self) -> list[object]:
        return [*self.network.layers, *self.regularizers]

    def restore_attributes(self, attributes: Sequence[dict[str, object]]) -> None:
        """Update each of `get_stateful_objects` with its saved `attributes`."""
        for target, values in zip(self.get_stateful_objects(), attributes, strict=True):
            vars(target).update(values)

    def start_training(self) -> None:
        for regularizer in self.regularizers:
            regularizer.start_training(self.network)

    def end_epoch(self, epoch: int) -> None:
        for regularizer in self.regularizers:
            regularizer.end_epoch(self.network, epoch)

    def get_learning_rate(self, epoch: int) -> float:
        learning_rate = compute_learning_rate(self.settings, epoch)
        for regularizer in self.regularizers:
            learning_rate = regularizer.change_learning_rate(learning_rate, epoch)
        return learning_rate

    def load_evaluation_values(self, x_train: Array) -> list[Array] | None:
        """Load the parameters that a regularizer provides, and return the replaced state."""
        replaced = None
        for regularizer in self.regularizers:
            if (values := regularizer.get_evaluation_values(self.network)) is not None:
                replaced = replaced or self.network.copy_state()
                self.network.values[:] = values
                if regularizer.recomputes_statistics:
                    self.network.fit_statistics(x_train)
        return replaced

    def start_epoch(self, epoch: int) -> None:
        for regularizer in self.regularizers:
            regularizer.start_epoch(self.network, epoch)

    def compute_gradients(
        self, x: Array, labels: Array, stop_gradient: Callable[[Array], Array] = np.asarray
    ) -> GradientResult:
        """Fill the network's gradients."""
        targets = self.task.encode_targets(labels)
        for regularizer in self.regularizers:
            x, targets = regularizer.change_batch(x, targets)
        if (weights := self.class_weights) is not None:  # a weighted mean, as in PyTorch
            targets = targets * weights / weights[labels].mean()
        result = self.gradient_function(Batch(x, targets, False, None, stop_gradient))
        for regularizer in self.regularizers:
            regularizer.add_gradient(self.network)
        return result

    def step(self, x: Array, labels: Array, learning_rate: float) -> None:
        self.compute_gradients(x, labels)
        for regularizer in self.regularizers:
            regularizer.before_step(self.network, learning_rate)
        self.optimizer.step(learning_rate)
        for regularizer in self.regularizers:
            regularizer.after_step(self.network)

    def predict(self, x: Array, first_index: int = 0, offset: int = 0) -> Array:
        """Return log-probabilities or standardized values, in evaluation mode.

        The name that a plug-in's predictor gets has `first_index`, where the split starts, and the
        `offset` in it.
        """
        states = [state for each in self.regularizers for state in each.get_ensemble_states()]
        if not states:
            return self.predict_batches(x, first_index, offset)

        def predict_member(state: Sequence[Array]) -> Array:
            self.network.set_state(state)
            return self.predict_batches(x, first_index, offset)

        states.append(self.network.copy_state())  # last, which restores it
        return self.loss.average_outputs(map(predict_member, states), len(states))

    def predict_batches(self, x: Array, first_index: int, offset: int) -> Array:
        outputs: dict[int, Array] = {}

        def predict_batch(batch: slice) -> None:
            outputs[batch.start] = self.predictor(
                x[batch], f"from {first_index} {offset + batch.start}"
            )

        map_slices(predict_batch, make_slices(len(x), EVALUATION_BATCH_SIZE))
        return np.concatenate([outputs[start] for start in sorted(outputs)], dtype=x.dtype)
