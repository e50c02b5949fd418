"""The choice of each sweep point's baseline."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import batched
from typing import Any

from dropexp.core.errors import InputError
from dropexp.core.settings import Role, Settings
from dropexp.core.text import format_settings
from dropexp.study.definition import Study
from dropexp.study.paths import make_portable

KeyFunction = Callable[[Settings], Hashable]  # equal for points that need the same runs
Baselines = tuple[list[int], str]  # the index of each point's baseline, and the rule as a sentence
FIRST_CONDITION_RULE = "Each condition is compared with the study's first."


def choose_baselines(study: Study, points: list[Settings], get_key: KeyFunction) -> Baselines:
    """Apply the first rule that leaves something to compare."""
    if len(study.methods) > 1 and (name := choose_baseline_method(study)):
        return compare_with_method(study, name, points, get_key)
    if study.baseline and isinstance(study.baseline, dict):
        baselines, sentence = find_explicit(study, study.baseline, points, get_key)
        if baselines != list(range(len(points))):
            return baselines, sentence
    return choose_automatic(
        study.schema.get_defaults(Role.REGULARIZER), list(study.tune), points, get_key
    )


def choose_automatic(
    off_values: dict[str, Any], tuned: list[str], points: list[Settings], get_key: KeyFunction
) -> Baselines:
    baselines, sentence = find_unregularized(off_values, tuned, points, get_key)
    if baselines != list(range(len(points))):
        return baselines, sentence
    return [0] * len(points), FIRST_CONDITION_RULE


def choose_baseline_method(study: Study) -> str | None:
    """Return None if `baseline` names values of the sweep, which each method then compares with."""
    baseline, defaults = study.baseline, study.schema.create_settings(study.settings)
    if isinstance(baseline, str):
        return baseline
    if baseline and baseline.keys() <= {key for grid in study.grids for key in grid}:
        return None
    requested = baseline or study.schema.get_defaults(Role.REGULARIZER)
    matches = [
        name
        for name, method in study.methods.items()
        if all(
            k not in method.tune and (defaults | method.settings)[k] == v
            for k, v in requested.items()
        )
    ]
    if baseline and not matches:
        raise InputError(
            f"{study.get_location('baseline')}: no method has {format_settings(baseline)}. Give a "
            "method's name, or values of the sweep."
        )
    return min(matches or study.methods, key=lambda name: bool(study.methods[name].to_config()))


def compare_with_method(
    study: Study, name: str, points: list[Settings], get_key: KeyFunction
) -> Baselines:
    indices = {get_key(point): i for i, point in enumerate(points)}
    baselines: dict[int, int] = {}
    for group in batched(study.iterate_points(), len(study.methods), strict=True):
        by_method = {point.method: indices[get_key(point)] for point in group}
        for index in by_method.values():
            baselines.setdefault(index, by_method[name])
    return [
        baselines[i] for i in range(len(points))
    ], f"Each method is compared with the method {name}."


def find_explicit(
    study: Study, values: dict[str, Any], points: list[Settings], get_key: KeyFunction
) -> Baselines:
    indices = {get_key(point): i for i, point in enumerate(points)}
    found = [indices.get(get_key(point | values)) for point in points]
    first = next((i for i, baseline in enumerate(found) if baseline == i), None)
    description = format_settings(make_portable(values))
    if first is None:
        raise InputError(
            f"{study.get_location('baseline')}: no condition has {description}, so it cannot be "
            "the baseline. Add it to the sweep, or name values that are in it."
        )
    sentence = (
        f"Each condition is compared with the same one at {description}, the study's baseline"
    )
    if None in found:
        sentence += "; where the study lacks that one, the first such condition is used"
    return [first if baseline is None else baseline for baseline in found], f"{sentence}."


def find_unregularized(
    off_values: dict[str, Any], tuned: list[str], points: list[Settings], get_key: KeyFunction
) -> Baselines:
    indices = {get_key(point): i for i, point in enumerate(points)}
    keys = [get_key(point | off_values) for point in points]
    groups = defaultdict(list)  # of points that differ only in regularizers
    for i, key in enumerate(keys):
        groups[key].append(i)
    fallbacks = {key: group[0] if len(group) > 1 else 0 for key, group in groups.items()}
    baselines = [indices.get(key, fallbacks[key]) for key in keys]
    if not any(baselines) and indices.keys().isdisjoint(keys):
        return baselines, FIRST_CONDITION_RULE

    sentence = "Each condition is compared with the same one with every regularizer off"
    if tuned := [name for name in tuned if name in off_values]:
        sentence += f" but the tuned {', '.join(tuned)}"
    if not indices.keys() >= set(keys):
        sentence += (
            "; where the study lacks that one, the first that differs from it in regularizers "
            "alone is used, or else the first condition"
        )
    return baselines, f"{sentence}."
