"""Setting declarations. The data, the backend and each regularizer declare their own.

One declaration drives a setting's validation, messages, baseline value and part in the id.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Annotated, Any, get_type_hints

from annotated_types import Interval, Len

Text = Annotated[str, Len(1)]
Count = Annotated[int, Interval(ge=1, le=10**9)]
CountOrZero = Annotated[int, Interval(ge=0, le=10**9)]
RepeatCount = Annotated[int, Interval(ge=1, le=100_000)]
Positive = Annotated[float, Interval(gt=0, le=1e30)]
NonNegative = Annotated[float, Interval(ge=0, le=1e30)]
Ratio = Annotated[float, Interval(gt=0, le=1)]
Fraction = Annotated[float, Interval(ge=0, lt=1)]

COUNT = "an integer from 1 to 1e9"
REPEAT_COUNT = "an integer from 1 to 100,000"
POSITIVE = "a number above 0"
NON_NEGATIVE = "a number, 0 or more"
KEEP_RATIO = "the fraction that is kept: a number above 0 and at most 1"
FRACTION = "a number from 0 to below 1"

STUDY_KEYS = (
    *("name", "seeds", "sweep", "tune", "baseline", "expect", "metric", "min_effect"),
    *("trainer", "plugins", "methods", "trials", "tune_seeds"),
)


def is_plain(value: Any) -> bool:
    """Return whether `value` can be written in a study file and in JSON."""
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return (
        value is None
        or type(value) in (bool, int, str)
        or (type(value) is float and math.isfinite(value))
    )


def freeze_value(value: Any) -> Any:
    """Return `value` with tuples for lists, as settings are hashable."""
    return tuple(map(freeze_value, value)) if isinstance(value, list | tuple) else value


class Settings(Mapping[str, Any]):
    """One immutable value for every setting, as `settings.epochs` or `settings["epochs"]`."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no setting {name}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"the setting {name} is read-only")

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __or__(self, changes: Mapping[str, Any]) -> Settings:
        return Settings({**vars(self), **changes})

    def __repr__(self) -> str:
        return f"Settings({vars(self)})"


class Role(StrEnum):
    CORE = "core"  # in the id even at its default, so that a changed default cannot alias runs
    OPTIONAL = "optional"  # omitted from the id at its default, so that adding one keeps old ids
    REGULARIZER = "regularizer"  # optional, and at its default ("off") in the baseline
    READER = "reader"  # how the data is read; the data digest represents it in the id


Predicate = Callable[[Settings], bool]


@dataclass(frozen=True)
class Setting:
    default: Any
    allowed: str  # completes "It takes ..." in error messages
    role: Role
    applies: Predicate | None = None  # whether it can have an effect, given the other settings
    annotation: Any = Any
    is_custom: bool = False  # declared by user code; its text is not lowercased

    def is_off(self, value: Any) -> bool:
        return self.role is not Role.CORE and value == self.default


def declare_setting(
    default: Any, allowed: str, role: Role = Role.CORE, applies: Predicate | None = None
) -> Any:
    """Return a declaration, to be assigned to an annotated attribute of a settings class."""
    return Setting(default, allowed, role, applies)


def collect_settings(namespace: type) -> dict[str, Setting]:
    """Return the declarations of a settings class, each with its annotation."""
    return {
        name: replace(getattr(namespace, name), annotation=annotation)
        for name, annotation in get_type_hints(namespace, include_extras=True).items()
    }


class Schema(dict[str, Setting]):
    """All settings of a study, by name."""

    def create_settings(self, values: Mapping[str, Any]) -> Settings:
        return Settings({name: setting.default for name, setting in self.items()} | dict(values))

    def get_inactive(self, settings: Settings) -> frozenset[str]:
        """Return the names that cannot have an effect, such as momentum under Adam."""
        return frozenset(
            name for name, each in self.items() if each.applies and not each.applies(settings)
        )

    def is_enabled(self, name: str, settings: Settings) -> bool:
        setting = self[name]
        applies = not setting.applies or setting.applies(settings)
        return applies and not setting.is_off(settings[name])

    def get_effective(self, settings: Settings) -> dict[str, Any]:
        return {name: settings[name] for name in self if self.is_enabled(name, settings)}

    def get_defaults(self, role: Role) -> dict[str, Any]:
        return {name: setting.default for name, setting in self.items() if setting.role is role}
