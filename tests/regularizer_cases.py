"""Settings that enable each registered regularizer and its variants."""

from helpers import SCHEMA

from dropexp.core.errors import InputError
from dropexp.mlp import regularizers
from dropexp.study.values import parse_setting

PREREQUISITES = {
    "mc_samples": {"keep_ratio": 0.5},
    "residual": {"hidden": (7, 7)},
    "block_keep_ratio": {"hidden": (7, 7), "residual": True},
}


def get_enabled_values(name):
    """Return settings with the first valid non-default value of `name`."""
    for raw_value in ("0.3", "2", "true", *SCHEMA[name].allowed.replace(",", "").split()):
        try:
            value = parse_setting(SCHEMA, name, raw_value, "test")
        except InputError:
            continue
        if value != SCHEMA[name].default:
            return {name: value} | PREREQUISITES.get(name, {})
    raise AssertionError(f"no example for {name}")


NAMES = [kind.setting for kind in regularizers.REGULARIZERS]
ENABLED_SETTINGS = [get_enabled_values(name) for name in NAMES]
VARIANT_SETTINGS = [
    {"keep_ratio": (0.5, 0.8), "dropout_noise": "gaussian", "input_keep_ratio": 0.9},
    {"keep_ratio": 0.5, "dropout_scaling": "test_time"},
    {"keep_ratio": (1.0, 0.5), "dropout_scaling": "none", "dropout_epochs": (1, 2)},
    {"normalization": "layer"},
    {"normalization": "batch", "swa_start": 2, "sam": 0.1, "adversarial": 0.1, "snapshots": 2},
    {"class_weight": "balanced", "train_size": 59, "label_smoothing": 0.1, "activation": "tanh"},
    {name: value for each in ENABLED_SETTINGS for name, value in each.items()},
]
