"""The training loop."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dropexp.backends.evaluation import (
    build_run_result,
    evaluate_epoch,
    has_diverged,
)
from dropexp.core.arrays import Array, make_slices
from dropexp.core.predictions import Predictions
from dropexp.core.pruning import MIN_EPOCH_COUNT, RUNG_FRACTIONS, should_prune
from dropexp.core.records import EpochMetrics, RunResult, RunSpec
from dropexp.core.seeding import create_stream
from dropexp.data.splits import DataSplits
from dropexp.mlp.regularizers.base import Regularizer, monitors_validation
from dropexp.mlp.training.model import Model, create_blocks
from dropexp.mlp.training.subspace import move_to_subspace, should_use_subspace


@dataclass
class TrainingState:
    epoch: int = 1
    batch_index: int = 0
    history: list[EpochMetrics] = field(default_factory=list)
    seconds: float = 0.0


class Trainer:
    def __init__(
        self, spec: RunSpec, splits: DataSplits, regularizer_types: Sequence[type[Regularizer]]
    ) -> None:
        self.spec, self.settings, self.splits = spec, spec.settings, splits
        self.x, self.y = splits.x, splits.y.copy()
        blocks = create_blocks(spec, splits)
        if should_use_subspace(spec.settings, regularizer_types, splits):
            blocks[0].affine, self.x = move_to_subspace(blocks[0].affine, splits)
        self.model = Model(spec, splits, blocks, regularizer_types)
        for regularizer in self.model.regularizers:
            self.y[: splits.train_size] = regularizer.change_labels(self.y[: splits.train_size])
        self.model.start_training()
        self.state = TrainingState()
        is_monitored = any(map(monitors_validation, regularizer_types))
        self.has_curves, self.is_pruned = is_monitored or not spec.is_trial, False
        # An extra evaluation would change the result of early stopping.
        has_rungs = spec.records_rungs and self.settings.epochs >= MIN_EPOCH_COUNT
        fractions = RUNG_FRACTIONS if has_rungs and not is_monitored else ()
        self.rung_epochs = {math.ceil(each * self.settings.epochs) for each in fractions}
        self.predictions: dict[str, Predictions] = {}  # of the latest evaluation, by split

    def iterate_steps(self) -> Iterator[float]:
        """Train, and yield the completed fraction after each step, where checkpoints are valid."""
        settings, state = self.settings, self.state
        self.start_time = time.perf_counter() - state.seconds
        while state.epoch <= settings.epochs:
            if state.batch_index == 0:  # otherwise the run resumes within this epoch
                self.model.start_epoch(state.epoch)
            if not state.history and self.is_evaluated(0) and self.record_epoch(0):
                return
            batches = self.draw_batches(state.epoch)
            learning_rate = self.model.get_learning_rate(state.epoch)
            for batch in batches[state.batch_index :]:
                self.model.step(self.x.take(batch, axis=0), self.y[batch], learning_rate)
                state.batch_index += 1
                state.seconds = time.perf_counter() - self.start_time
                yield (state.epoch - 1 + state.batch_index / len(batches)) / settings.epochs
            self.model.end_epoch(state.epoch)
            if self.is_evaluated(state.epoch) and self.record_epoch(state.epoch):
                return
            state.epoch, state.batch_index = state.epoch + 1, 0

    def is_evaluated(self, epoch: int) -> bool:
        is_regular = self.has_curves and epoch % self.settings.eval_every == 0
        return bool(epoch == self.settings.epochs or is_regular or epoch in self.rung_epochs)

    def draw_batches(self, epoch: int) -> list[Array]:
        order = create_stream(self.spec.seed, f"order {epoch}").permutation(self.splits.train_size)
        return [order[batch] for batch in make_slices(len(order), self.settings.batch_size)]

    def predict_split(self, split: str) -> Predictions:
        rows = self.splits.slices[split]
        outputs = self.model.predict(self.x[rows], rows.start)
        predictions: Predictions = self.splits.task.decode_outputs(outputs, self.y[rows])
        return predictions

    def record_epoch(self, epoch: int) -> bool:
        """Append the epoch's metrics to the history. Return whether training must stop."""
        history, model = self.state.history, self.model
        training_state = model.load_evaluation_values(self.x[: self.splits.train_size])
        names = ("train", "val") if self.has_curves or epoch == self.settings.epochs else ("val",)
        self.predictions = {name: self.predict_split(name) for name in names}
        metrics = evaluate_epoch(epoch, model.task, model.metric, self.predictions)
        history.append(metrics | {"seconds": time.perf_counter() - self.start_time})
        self.is_pruned = should_prune(self.spec.pruners, history)
        if self.is_pruned or has_diverged(history):
            return True
        stop_requests = [
            each.after_evaluation(model.network, history) for each in model.regularizers
        ]
        if training_state:
            model.network.set_state(training_state)
        return any(stop_requests)

    def finish_run(self) -> RunResult:
        """Select the final network and evaluate it on every split."""
        history, model = self.state.history, self.model
        if has_diverged(history):
            return RunResult(history)
        if self.is_pruned:
            return RunResult(history, is_pruned=True)
        model.load_evaluation_values(self.x[: self.splits.train_size])
        final_epoch, cached = history[-1], self.predictions
        for regularizer in model.regularizers:
            if selected := regularizer.select_final_epoch(model.network, history):
                final_epoch, cached = selected, {}
                model.start_epoch(int(selected["epoch"]))  # restores scheduled dropout
        predictions = {
            name: cached.get(name) or self.predict_split(name) for name in self.splits.slices
        }
        return build_run_result(history, final_epoch, predictions, self.splits, model.metric)
