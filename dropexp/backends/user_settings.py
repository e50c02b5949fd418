"""Setting declarations from a plug-in's Settings class or a trainer's keyword parameters."""

from collections.abc import Collection
from contextlib import suppress
from inspect import formatannotation
from typing import Any

from dropexp.core.errors import InputError
from dropexp.core.settings import (
    STRUCTURE_KEYS,
    Hyperparameters,
    Predicate,
    Role,
    Setting,
    freeze_value,
)

# The value that means "off" for a trainer's parameter or an imported column of this name. A
# parameter that is off is omitted from condition ids, so a new entry would change stored ids.
OFF_VALUES: frozendict[str, Any] = frozendict(
    **dict.fromkeys(("keep_ratio", "input_keep_ratio", "weight_keep_ratio"), 1.0),
    **dict.fromkeys(("dropout", "dropout_rate", "drop_rate", "dropout_p", "input_noise"), 0.0),
    **dict.fromkeys(("l1", "l2", "weight_decay", "label_smoothing", "mixup", "shift"), 0.0),
    **{"max_norm": None, "patience": None, "normalization": "none", "flip": False},
)
TYPE_DESCRIPTIONS = frozendict(
    {
        int: "an integer",
        float: "a number",
        int | float: "a number",
        bool: "true or false",
        str: "text",
    }
)


def check_setting_name(name: str, owner: str, taken: Collection[str] = ()) -> None:
    """Raise InputError unless a study file can set `name`. `owner` begins the message."""
    if name in taken or name in (*STRUCTURE_KEYS, "seed"):
        raise InputError(f"{owner} declares the setting {name}, and that name is taken. Rename it")
    if name != name.lower():
        raise InputError(
            f"{owner} declares the setting {name}. Keys ignore letter case; use {name.lower()}"
        )


def declare_user_setting(
    default: Any, annotation: Any, role: Role, applies: Predicate | None = None
) -> Setting:
    """Without an `annotation`, the type follows `default`."""
    if annotation is None:
        by_type = {int: int | float, float: float, bool: bool, str: str}
        annotation = by_type.get(type(default), Any)
    if annotation is float and type(default) is int:
        default = float(default)  # the id of an explicit 1.0 equals that of the default
    allowed = f"a value of type {formatannotation(annotation)}"
    with suppress(TypeError):  # an unhashable annotation
        allowed = TYPE_DESCRIPTIONS.get(annotation, allowed)
    return Setting(freeze_value(default), allowed, role, applies, annotation, is_custom=True)


def find_integer_settings(params: Hyperparameters) -> dict[str, bool]:
    """Return those that may be an epoch or a number of them, and whether that is certain."""
    values = {k: v if isinstance(v, tuple) else (v,) for k, v in params.user_settings.items()}
    return {k: k == "epochs" for k in values if int in map(type, filter(None, values[k]))}


def estimate_progress(params: Hyperparameters, epoch: float) -> float:
    """Return the completed fraction of a run after `epoch`, or 0 without a setting `epochs`."""
    epoch_count = params.user_settings.get("epochs")
    return min(epoch / epoch_count, 1) if type(epoch_count) is int and epoch_count else 0


def declare_argument() -> Setting:
    """Return the declaration of a command's placeholder. Its values stay as they are written."""
    annotation = int | float | str | tuple[int | float | str, ...] | None
    allowed = "a number, text or a list of them"
    return Setting(None, allowed, Role.CORE, None, annotation, is_custom=True, is_argument=True)
