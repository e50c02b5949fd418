"""A study with every value resolved: what to train, and what to compare with what.

A plan is plain data. It is stored with the results, and is usable without the study's code.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from dropexp.backends.code.sources import split_reference
from dropexp.core.records import StudyKind
from dropexp.core.settings import Role, Settings
from dropexp.core.text import format_settings
from dropexp.study.expectations import Expectation


class Declaration(NamedTuple):
    """The storable part of a setting's declaration."""

    default: Any
    role: Role
    is_variant: bool = False  # it only modifies another setting, as dropout_noise does


@dataclass(frozen=True)
class Condition:
    id: str
    settings: Settings
    data_digest: str
    inactive: frozenset[str] = frozenset()  # settings without effect, given the others
    requested: dict[str, Any] = field(default_factory=dict)  # values before normalization

    def get_display_value(self, key: str) -> Any:
        """Return a setting's value for a table, or "" if it has no effect."""
        return "" if key in self.inactive else self.settings[key]

    def matches(self, where: Mapping[str, Any]) -> bool:
        def matches_value(key: str, value: Any) -> bool:
            if key in self.inactive or key not in self.settings:
                return False
            actual = self.settings[key]
            is_repeated = isinstance(value, tuple) and set(value) == {actual}  # for each layer
            return is_repeated or value in (actual, self.requested.get(key, actual))

        return all(matches_value(key, value) for key, value in where.items())


@dataclass(frozen=True)
class Point:
    """One point of the sweep, and one row of the summary."""

    candidates: list[Condition]  # several if `tune` selects among them
    baseline_index: int  # of the point that it is compared with
    is_selected: bool = False  # whether tuning or early stopping uses the validation set
    seeds: list[int] = field(default_factory=list)  # of imported runs, instead of the plan's
    method: str = ""
    # For each tuned setting, whether valid values lie below and above those that were searched.
    tuned: dict[str, tuple[bool, bool]] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    name: str
    config: dict[str, Any]
    declarations: dict[str, Declaration]
    seeds: list[int]
    points: list[Point]
    swept: list[str]  # the settings that differ between points
    tuned: list[str] = field(default_factory=list)
    method_keys: list[str] = field(default_factory=list)  # the settings that methods fix
    baseline_rule: str = ""  # a sentence for the report
    expect: list[Expectation] = field(default_factory=list)
    data_notes: list[str] = field(default_factory=list)
    metric: str = "acc"
    min_effect: float | None = None
    stages: list[int] = field(default_factory=list)  # seed counts; one unless seeds are sequential
    tune_seeds: list[int] = field(default_factory=list)
    breaks_ties: bool = True  # by loss, in tuning
    overrides: dict[str, Any] = field(default_factory=dict)
    kind: StudyKind = StudyKind.MLP
    code_digests: list[str] = field(default_factory=list)  # of the files of user code
    config_directory: str = ""  # relative to the project, if it is inside

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        return {each.id: each for point in self.points for each in point.candidates}

    @property
    def varying(self) -> list[str]:
        return self.swept + self.method_keys + self.tuned

    def get_input_names(self) -> set[str]:
        """Return the stored paths of the files that the study reads."""
        config = self.config
        code = [
            split_reference(each or "")[0]
            for each in (config.get("trainer"), *config.get("plugins", ()))
        ]
        datasets = {each.settings.get("dataset") for each in self.conditions.values()}
        names = [config["imported_from"]] if self.kind is StudyKind.IMPORTED else datasets
        return {*filter(None, names), *(name for name in code if name.endswith(".py"))}

    def is_default(self, key: str, value: Any) -> bool:
        """Return whether `value` means "off", or the usual variant."""
        default, role, is_variant = self.declarations[key]
        return value == default and (is_variant or role in (Role.OPTIONAL, Role.REGULARIZER))

    @cached_property
    def point_by_id(self) -> dict[str, Point]:
        return {each.id: point for point in reversed(self.points) for each in point.candidates}

    def format_name(self, point: Point, condition: Condition, omitted: str = "") -> str:
        """Name the method and the swept settings, but not the regularizers that are off."""
        settings = condition.settings
        keys = [key for key in self.swept if key not in condition.inactive and key != omitted]
        regularizers = [k for k, each in self.declarations.items() if each.role is Role.REGULARIZER]
        enabled = [
            k
            for k in regularizers
            if k not in condition.inactive and not self.is_default(k, settings[k])
        ]
        is_plain = not point.method and not enabled and any(key in regularizers for key in keys)
        shown = [
            key
            for key in keys
            if not (
                self.is_default(key, settings[key]) and (key in regularizers or len(self.swept) > 2)
            )
        ]
        if not (shown or is_plain or point.method):  # only the unswept regularizers are on
            shown = keys
        parts = (
            point.method,
            format_settings({key: settings[key] for key in shown}),
            "no regularizer" * is_plain,
        )
        return ", ".join(filter(None, parts)) or self.name

    def format_label(self, condition: Condition, point: Point | None = None) -> str:
        """Return the name with the tuned values."""
        point = point or self.point_by_id[condition.id]
        tuned = {
            key: condition.settings[key] for key in point.tuned if key not in condition.inactive
        }
        name = self.format_name(point, condition)
        return f"{name} ({format_settings(tuned)})" if tuned else name
