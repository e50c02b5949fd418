"""From the same weights and batches, dropexp's outputs match PyTorch's step by step.

Both sides use float64, so that rounding cannot hide a difference. PyTorch is given dropexp's
dropout masks. It has no DropConnect, and its mixup and shifts live in torchvision.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from dropexp.core.records import RunSpec
from dropexp.data.dataset import Dataset
from dropexp.data.splits import prepare_splits
from dropexp.mlp.backend import MlpBackend
from dropexp.mlp.regularizers.dropout import DropoutLayer

CASES = [
    {},
    {"lr_decay": 0.7},
    {"keep_ratio": (0.5, 0.8), "input_keep_ratio": 0.9},
    {"lr_schedule": "cosine"},
    {"lr_schedule": "cosine", "warmup_epochs": 2},
    {"activation": "gelu"},
    {"activation": "tanh"},
    {"class_weight": "balanced", "label_smoothing": 0.1},
    {"l1": 0.01},
    {"l2": 0.1},
    {"weight_decay": 0.5},
    {"max_norm": 1.2},
    {"normalization": "batch"},
    {"normalization": "layer"},
    {"label_smoothing": 0.2},
    {"normalization": "batch", "keep_ratio": 0.7, "l2": 0.01, "max_norm": 1.5},
]


class SharedDropout(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.ours = ours

    def forward(self, x):
        return x * torch.tensor(self.ours.noise > 0) / self.ours.keep_ratio if self.training else x


def build_torch_network(layers):
    modules = []
    for layer in layers:
        name = type(layer).__name__
        if name == "Affine":
            module = nn.Linear(*layer.weights.value.shape, dtype=torch.float64)
            module.weight.data = torch.tensor(layer.weights.value.T.copy())
            module.bias.data.zero_()
        elif isinstance(layer, DropoutLayer):
            module = SharedDropout(layer)
        elif name in ("ReLU", "GELU", "Tanh"):
            module = getattr(nn, name)()
        else:
            kind = {"BatchNorm": nn.BatchNorm1d, "LayerNorm": nn.LayerNorm}[name]
            module = kind(len(layer.gain.value), dtype=torch.float64)
        modules.append(module)
    return nn.Sequential(*modules)


def build_torch_optimizer(settings, matrices, others):
    decay = settings.weight_decay if settings.optimizer == "adam" else 0
    groups = [{"params": matrices, "weight_decay": settings.l2 or decay}, {"params": others}]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.learning_rate, momentum=settings.momentum)
    if settings.optimizer == "rmsprop":
        return torch.optim.RMSprop(groups, settings.learning_rate)
    return torch.optim.Adam(groups, settings.learning_rate, decoupled_weight_decay=bool(decay))


def build_torch_schedule(settings, optimizer):
    schedulers, warmup_epochs = torch.optim.lr_scheduler, settings.warmup_epochs
    if settings.lr_schedule == "constant":
        return schedulers.ExponentialLR(optimizer, settings.lr_decay)
    cosine = schedulers.CosineAnnealingLR(optimizer, settings.epochs - warmup_epochs)
    if not warmup_epochs:
        return cosine
    warmup = schedulers.LinearLR(optimizer, 1 / (warmup_epochs + 1), total_iters=warmup_epochs)
    return schedulers.SequentialLR(optimizer, [warmup, cosine], [warmup_epochs])


@pytest.mark.parametrize("optimizer", ["adam", "sgd", "rmsprop"])
@pytest.mark.parametrize("changes", CASES, ids="+".join)
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_outputs_match(task, optimizer, changes):
    if task == "regression" and "label_smoothing" in changes:
        pytest.skip("Label smoothing needs classes")
    if "weight_decay" in changes and optimizer != "adam":
        pytest.skip("PyTorch decouples weight decay for Adam alone")
    sizes = {"train_size": 70, "val_size": 30, "hidden": (12, 9), "batch_size": 16, "epochs": 6}
    settings = MlpBackend().schema.defaults.settings | (
        sizes | changes | {"optimizer": optimizer, "learning_rate": 0.01}
    )
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(100, 20)), rng.integers(0, 4, 100)
    targets = labels if task == "classification" else 500 + 100 * features[:, 0] + 30 * labels
    examples = prepare_splits(Dataset(features, targets, metadata={"task": task}), settings, 0)
    ours = MlpBackend().create_trainer(
        RunSpec(settings, {}, 0), replace(examples, x=examples.x.astype(np.float64))
    )

    theirs = build_torch_network(ours.model.network.layers)
    matrices = [p for p in theirs.parameters() if p.ndim == 2]
    torch_optimizer = build_torch_optimizer(
        settings, matrices, [p for p in theirs.parameters() if p.ndim == 1]
    )
    schedule = build_torch_schedule(settings, torch_optimizer)
    x, y = torch.tensor(ours.x), torch.tensor(ours.y)
    if task == "regression":  # rounded as dropexp's standardized targets are
        y = ((y - y[:70].mean()) / y[:70].std(correction=0)).float().double()[:, None]
    weight = (
        len(y[:70]) / y[:70].bincount().double() if settings.class_weight == "balanced" else None
    )
    steps = ours.iterate_steps()
    for epoch in range(1, settings.epochs + 1):
        for batch in ours.draw_batches(epoch):
            next(steps)
            logits = theirs.train()(x[batch])
            loss = (
                nn.functional.mse_loss(logits, y[batch])
                if task == "regression"
                else nn.functional.cross_entropy(
                    logits, y[batch], weight, label_smoothing=settings.label_smoothing
                )
            )
            torch_optimizer.zero_grad()
            (loss + settings.l1 * sum(matrix.abs().sum() for matrix in matrices)).backward()
            torch_optimizer.step()
            with torch.no_grad():
                for matrix in matrices if settings.max_norm else ():
                    matrix.renorm_(2, 0, settings.max_norm)
                outputs = theirs.eval()(x)
            # Every example's output in evaluation mode, after this very step.
            np.testing.assert_allclose(
                ours.model.predict(ours.x),
                outputs if task == "regression" else outputs.log_softmax(1),
                atol=1e-4 if settings.activation == "gelu" else 1e-5,
            )
        schedule.step()
