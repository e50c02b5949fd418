"""The settings of the network and its optimizer."""

from typing import Annotated, Literal

from annotated_types import Len

from dropexp.core.settings import (
    COUNT,
    FRACTION,
    POSITIVE,
    REPEAT_COUNT,
    Count,
    CountOrZero,
    Fraction,
    Positive,
    Ratio,
    RepeatCount,
    Role,
    Settings,
    declare_setting,
)
from dropexp.mlp.regularizers.base import has_hidden_layers


def uses_sgd(settings: Settings) -> bool:
    return bool(settings.optimizer == "sgd")


def has_several_epochs(settings: Settings) -> bool:
    return bool(settings.epochs != 1)


class TrainingSettings:
    """A `batch_size` or `epochs` of 0 is unset, and is resolved from the data."""

    hidden: Annotated[tuple[Count, ...], Len(0, 1000)] = declare_setting(
        (256,), "a list of up to 1,000 layer widths, such as [500, 200]"
    )
    activation: Literal["relu", "gelu", "tanh"] = declare_setting(
        "relu", "relu, gelu or tanh", Role.OPTIONAL, has_hidden_layers
    )
    init: Literal["he"] | Positive = declare_setting(
        "he", "he, or the SD of the weights: a number above 0"
    )
    optimizer: Literal["adam", "sgd", "rmsprop"] = declare_setting(
        "adam", "adam, sgd or rmsprop; AdamW is adam with weight_decay"
    )
    learning_rate: Positive = declare_setting(1e-3, POSITIVE)
    momentum: Fraction = declare_setting(0.9, FRACTION, applies=uses_sgd)
    lr_decay: Ratio = declare_setting(
        1.0, "a number above 0 and at most 1", Role.OPTIONAL, has_several_epochs
    )
    lr_schedule: Literal["constant", "cosine"] = declare_setting(
        "constant", "constant or cosine", Role.OPTIONAL, has_several_epochs
    )
    warmup_epochs: CountOrZero = declare_setting(0, "a number of epochs, 0 or more", Role.OPTIONAL)
    class_weight: Literal["none", "balanced"] = declare_setting(
        "none", "none or balanced", Role.OPTIONAL
    )
    batch_size: Count = declare_setting(0, COUNT)
    epochs: RepeatCount = declare_setting(0, REPEAT_COUNT)
    eval_every: RepeatCount = declare_setting(1, REPEAT_COUNT)
