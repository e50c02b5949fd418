"""Grids of values for `sweep`, and search spaces for `tune`."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

lazy from scipy.stats import qmc

from dropexp.core.errors import InputError
from dropexp.core.settings import Schema
from dropexp.study.values import build_value_error, check_keys, parse_scalar, parse_setting
from dropexp.study.yaml_loader import Section

DEFAULT_TRIAL_COUNT = 16  # with a range; lists alone are tried in full
# SciPy's scrambling depends on the dimension, so a fixed one gives every method the same points.
SOBOL_DIMENSION = 32
SIGNIFICANT_DIGITS = 3


class Range(NamedTuple):
    min: float
    max: float
    log: bool

    def get_value(self, fraction: float) -> float:
        """Return the value at `fraction` of the range. Integer bounds give integers."""
        is_integer = type(self.min) is int
        low, high = self.min, self.max + is_integer
        value = low * (high / low) ** fraction if self.log else low + (high - low) * fraction
        if is_integer:
            return int(min(math.floor(value), self.max))
        # Round for readable tables, finely enough to tell apart the values of a narrow range.
        digits = SIGNIFICANT_DIGITS + max(
            0, int(math.log10(max(abs(high), abs(low)) / (high - low)))
        )
        return min(max(float(f"{value:.{digits}g}"), low), high)


Grid = dict[str, list[Any]]
Space = dict[str, list[Any] | Range]


def expand_grid(grid: Grid) -> Iterator[dict[str, Any]]:
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def parse_space(section: Any, key: str, schema: Schema, locations: dict[str, str]) -> Space:
    """Return the validated values, and add the location of each setting to `locations`."""
    if not isinstance(section, Section):
        example = "settings with a list of values each, such as {keep_ratio: [1.0, 0.5]}"
        raise build_value_error(locations[key], key, section, example)
    if "seeds" in section or "seed" in section:
        raise InputError(f"{locations[key]}: seeds are not swept. Put `seeds: 5` at the top level.")
    check_keys(section, schema)
    space: Space = {}
    for name, values in section.items():
        location = locations[name] = section.locations[name]
        if values in ([], None):
            allowed = f"a list of at least one value, each {schema[name].allowed}"
            raise build_value_error(location, f"{key}.{name}", None, allowed)
        if isinstance(values, Section) and key == "tune":
            space[name] = parse_range(values, name, schema, location)
        else:
            values = values if isinstance(values, list) else [values]
            space[name] = [parse_setting(schema, name, value, location) for value in values]
    return space


def parse_grid(section: Any, schema: Schema, locations: dict[str, str]) -> Grid:
    return {
        name: list(values)
        for name, values in parse_space(section, "sweep", schema, locations).items()
    }


def parse_range(section: Section, name: str, schema: Schema, location: str) -> Range:
    check_keys(section, Range._fields)
    is_log = parse_scalar(section.get("log", "false"))
    bounds = [
        parse_setting(schema, name, section[end], location)
        for end in ("min", "max")
        if end in section
    ]
    bounds = [each[0] if isinstance(each, tuple) and len(each) == 1 else each for each in bounds]
    are_numbers = len(bounds) == 2 and all(type(each) in (int, float) for each in bounds)
    is_ordered = are_numbers and bounds[0] < bounds[1]
    if not (is_ordered and type(is_log) is bool and (bounds[0] > 0 or not is_log)):
        allowed = "a list, or {min: A, max: B} with A below B; with `log: true`, A is above 0"
        raise build_value_error(location, f"tune.{name}", section, allowed)
    convert = (
        float if accepts_value(schema, name, bounds[0] + (bounds[1] - bounds[0]) / math.pi) else int
    )
    return Range(convert(bounds[0]), convert(bounds[1]), is_log)


def accepts_value(schema: Schema, name: str, value: float) -> bool:
    try:
        parse_setting(schema, name, repr(value), "")
    except InputError:
        return False
    return True


def count_trials(space: Space, trial_count: int | None) -> int:
    if any(isinstance(values, Range) for values in space.values()):
        return trial_count or DEFAULT_TRIAL_COUNT
    size = math.prod(map(len, space.values()))
    return min(size, trial_count or size)


def draw_trials(
    space: Space, dimensions: Sequence[str], trial_count: int | None, schema: Schema
) -> list[dict[str, Any]]:
    """Return distinct candidates. A larger `trial_count` keeps those of a smaller one.

    Args:
        space: What to tune.
        dimensions: The setting of each Sobol dimension. The shared ones come first.
        trial_count: The study's `trials`.
        schema: Converts a sampled number to its setting's type.
    """
    count = count_trials(space, trial_count)
    grid = {name: values for name, values in space.items() if isinstance(values, list)}
    if len(grid) == len(space) and count == math.prod(map(len, grid.values())):
        return list(expand_grid(grid))

    def get_value(name: str, fraction: float) -> Any:
        values = space[name]
        if isinstance(values, Range):
            return parse_setting(schema, name, repr(values.get_value(fraction)), f"tune.{name}")
        return values[int(fraction * len(values))]

    # Lists and integer ranges repeat candidates, so there are more points than trials.
    sampler = qmc.Sobol(max(SOBOL_DIMENSION, len(dimensions)), scramble=True, rng=0)
    trials: dict[tuple[Any, ...], None] = {}
    for point in sampler.random_base2(count.bit_length() + 4).tolist():
        trials[tuple(get_value(name, point[dimensions.index(name)]) for name in space)] = None
        if len(trials) == count:
            break
    return [dict(zip(space, values, strict=True)) for values in trials]


def find_open_ends(schema: Schema, name: str, values: list[Any] | Range) -> tuple[bool, bool]:
    """Return whether valid values lie below the lowest and above the highest that is searched."""
    numbers = list(values[:2]) if isinstance(values, Range) else values
    if not all(type(each) in (int, float) for each in numbers):
        return False, False
    low, high = min(numbers), max(numbers)
    step = 1 if type(low) is int else max(abs(low), 1e-3) * 1e-6
    # A custom setting declares no bounds, but a regularizer ends where it is off.
    return (
        not schema[name].is_off(low) and accepts_value(schema, name, low - step),
        not schema[name].is_off(high) and accepts_value(schema, name, high + step),
    )


def space_to_config(space: Space) -> dict[str, Any]:
    return {name: v._asdict() if isinstance(v, Range) else v for name, v in space.items()}
