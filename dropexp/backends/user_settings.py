"""Setting declarations from a plug-in's Settings class or a trainer's keyword parameters."""

from collections.abc import Collection
from contextlib import suppress
from inspect import formatannotation
from typing import Any

from dropexp.errors import InputError
from dropexp.metrics import is_metric_name
from dropexp.settings import STUDY_KEYS, Predicate, Role, Setting, Settings, freeze_value

# Other columns of the CSV files, and the methods of Settings.
RESERVED_NAMES = frozenset(
    (
        *STUDY_KEYS,
        "seed",
        "epoch",
        "seconds",
        "method",
        "n",
        "verdict",
        "won",
        "missing",
        *dir(Settings),
    )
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


def check_setting_name(name: str, owner: str, taken: Collection[str]) -> None:
    if name in taken or name in RESERVED_NAMES or is_metric_name(name):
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
