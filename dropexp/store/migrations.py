"""Format 1, and its conversion to the current format. Files are converted in memory only.

Format 1 stored no declarations, so this module holds a frozen copy of those of that release.
"""

from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from dropexp.core.arrays import Array
from dropexp.core.settings import Role

OFF_VALUES: frozendict[Role, dict[str, Any]] = frozendict(
    {
        Role.READER: {"dataset": "cifar10", "label_column": None, "image_size": None},
        Role.OPTIONAL: {
            "test_size": 0,
            "lr_decay": 1.0,
            "dropout_epochs": None,
            "mc_samples": 0,
            "label_noise": 0.0,
        },
        Role.REGULARIZER: {
            **dict.fromkeys(("keep_ratio", "input_keep_ratio", "weight_keep_ratio"), 1.0),
            **dict.fromkeys(
                ("l1", "l2", "weight_decay", "label_smoothing", "mixup", "input_noise"), 0.0
            ),
            **{
                "max_norm": None,
                "normalization": "none",
                "flip": False,
                "shift": 0,
                "patience": None,
            },
        },
    }
)
VARIANT_DEFAULTS = frozendict(momentum=0.9, dropout_noise="bernoulli", dropout_scaling="inverted")


class Format1(BaseModel):
    """Declares only the fields that the migration reads; the current schema checks the rest."""

    model_config = ConfigDict(extra="allow", defer_build=True)


class Format1Settings(Format1):
    hidden: list[int]
    optimizer: str
    epochs: int
    keep_ratio: float | list[float]
    input_keep_ratio: float
    dropout_noise: str


class Format1Condition(Format1):
    settings: dict[str, Any]


class Format1Point(Format1):
    candidates: list[str]


class Format1Study(Format1Condition):
    conditions: dict[str, Format1Condition]
    points: list[Format1Point]
    seeds: list[int]
    tuned: list[str]


def find_inactive(values: dict[str, Any]) -> list[str]:
    settings = Format1Settings.model_validate(values)
    ratios = settings.keep_ratio if isinstance(settings.keep_ratio, list) else [settings.keep_ratio]
    has_dropout = min([settings.input_keep_ratio, *(ratios if settings.hidden else ())]) < 1
    applies = {
        "momentum": settings.optimizer == "sgd",
        "lr_decay": settings.epochs != 1,
        "dropout_scaling": has_dropout and settings.dropout_noise == "bernoulli",
        **dict.fromkeys(("dropout_noise", "dropout_epochs", "mc_samples"), has_dropout),
        **dict.fromkeys(
            ("keep_ratio", "weight_keep_ratio", "normalization"), bool(settings.hidden)
        ),
    }
    return [name for name in applies if not applies[name]]


def create_declaration(name: str) -> dict[str, Any]:
    for role, defaults in OFF_VALUES.items():
        if name in defaults:
            return {"default": defaults[name], "role": role, "is_variant": False}
    is_variant = name in VARIANT_DEFAULTS
    return {"default": VARIANT_DEFAULTS.get(name), "role": Role.CORE, "is_variant": is_variant}


def migrate_run(content: dict[str, Any]) -> dict[str, Any]:
    return content | {"inactive": find_inactive(Format1Condition.model_validate(content).settings)}


def migrate_study(content: dict[str, Any]) -> dict[str, Any]:
    study = Format1Study.model_validate(content)
    early_stopped = {
        id_
        for id_, each in study.conditions.items()
        if (study.settings | each.settings).get("patience")
    }
    return content | {
        "metric": "acc",
        "stages": [len(study.seeds)],
        "tune_seeds": study.seeds,
        "breaks_ties": False,
        "points": [
            point.model_dump()
            | {
                "tuned": dict.fromkeys(
                    study.tuned if len(point.candidates) > 1 else (), (True, True)
                ),
                "is_selected": len(point.candidates) > 1
                or not early_stopped.isdisjoint(point.candidates),
            }
            for point in study.points
        ],
        "declarations": {name: create_declaration(name) for name in study.settings},
        "conditions": {
            id_: each.model_dump() | {"inactive": find_inactive(study.settings | each.settings)}
            for id_, each in study.conditions.items()
        },
    }


def migrate_held_out(records: Array) -> Array:
    """Format 1 had no groups, so each example is its own."""
    names = list(records.dtype.names or ())
    if "group" in names:
        return records
    migrated = np.empty(len(records), [*records.dtype.descr, ("group", "<i4")])
    migrated[names], migrated["group"] = records, records["row"]
    return migrated


def is_final_consistent(
    final: dict[str, float], history: dict[str, Array], held_out: Array
) -> bool:
    """Format 1 has no checksum of run.json, so compare its values with the checksummed files."""
    expected: dict[str, float] = {}
    for prefix in ("", "best_"):
        indices = np.flatnonzero(history["epoch"] == final.get(f"{prefix}epoch"))
        if not len(indices):
            return False
        names = ("train_acc", "val_acc", "gap", *(() if prefix else ("train_loss", "val_loss")))
        expected |= {prefix + name: history[name][indices[0]] for name in names}
    if len(test := held_out[held_out["test"]]):
        accuracy, loss = test["correct"].mean(), test["loss"].mean(dtype=float)
        expected |= {
            "test_acc": accuracy,
            "test_loss": loss,
            "test_gap": expected["train_acc"] - accuracy,
        }
    actual = [final.get(name, np.nan) for name in expected]
    return np.allclose(actual, list(expected.values()), rtol=1e-5, atol=2e-6)
