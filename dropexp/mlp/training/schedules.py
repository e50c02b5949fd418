"""The learning rate of each epoch."""

import math

from dropexp.core.settings import Settings


def compute_learning_rate(settings: Settings, epoch: int) -> float:
    """Return the rate for `epoch`, counted from 1.

    This is PyTorch's LinearLR(start_factor=1 / (warmup_epochs + 1), total_iters=warmup_epochs),
    followed by CosineAnnealingLR over the remaining epochs, each stepped once an epoch.
    """
    warmup_epochs = settings.warmup_epochs
    rate: float = settings.learning_rate * settings.lr_decay ** (epoch - 1)
    if epoch <= warmup_epochs:
        return rate * epoch / float(warmup_epochs + 1)
    if settings.lr_schedule == "cosine":
        fraction = (epoch - 1 - warmup_epochs) / (settings.epochs - warmup_epochs)
        return rate * (1 + math.cos(math.pi * fraction)) / 2
    return rate
