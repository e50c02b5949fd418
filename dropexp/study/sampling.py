"""Drawing tuning candidates from a search space."""

import math
from functools import lru_cache
from itertools import cycle, islice
from typing import Any

lazy from scipy.stats import qmc

from dropexp.core.seeding import create_stream
from dropexp.core.settings import Schema
from dropexp.core.spellings import interpret_argument
from dropexp.study.definition import Study, merge_schemas
from dropexp.study.grids import Range, Space, accepts_value, count_trials, expand_grid, has_range
from dropexp.study.values import parse_setting

# SciPy's scrambling depends on the dimension, so a fixed one gives every method the same points.
SOBOL_DIMENSION = 32

Trial = dict[str, Any]
StudyTrials = dict[str, dict[int | None, list[Trial]]]  # by method, and by the search's seed


@lru_cache(maxsize=8)
def draw_points(dimension: int, count: int, seed: int | None) -> list[list[float]]:
    """Lists and integer ranges repeat candidates, so there are more points than `count`."""
    rng = 0 if seed is None else create_stream(seed, "search")
    sampler = qmc.Sobol(max(SOBOL_DIMENSION, dimension), scramble=True, rng=rng)
    return list(sampler.random_base2(count.bit_length() + 4)[:, :dimension].tolist())


def get_value(schema: Schema, name: str, items: list[Any], fraction: float) -> Any:
    """Return the value at `fraction`. Each item of the list takes an equal part of 0 to 1."""
    index, remainder = divmod(fraction * len(items), 1)
    if not isinstance(item := items[int(index)], Range):
        return item
    return parse_setting(schema, name, repr(item.get_value(remainder)), f"tune.{name}")


def draw_trials(
    space: Space, shared: Space, trial_count: int | None, schema: Schema, seed: int | None
) -> list[Trial]:
    """Return distinct candidates. A larger `trial_count` keeps those of a smaller one.

    Args:
        space: What one method tunes.
        shared: The study's own `tune`. Its settings take the same values in every method.
        trial_count: The study's `trials`.
        schema: Converts a sampled number to its setting's type.
        seed: The seed whose search this is, or None for a search that all seeds share.
    """
    count = count_trials(space, trial_count)
    if not has_range(space) and count == math.prod(map(len, space.values())):
        return list(expand_grid(space))
    dimensions = list(shared | space)
    points = draw_points(len(dimensions), count, seed)
    own = {name: items for name, items in space.items() if items is not shared.get(name)}
    common = (
        draw_trials(shared, shared, count, schema, seed)
        if own or len(space) < len(shared)
        else [{}]
    )
    trials: dict[tuple[Any, ...], None] = {}
    sampled, remaining = own if common != [{}] else space, iter(points)
    for values in islice(cycle(common), count):
        for point in remaining:
            values = values | {
                name: get_value(schema, name, items, point[dimensions.index(name)])
                for name, items in sampled.items()
            }
            if (key := tuple(values[name] for name in space)) not in trials or not sampled:
                trials[key] = None
                break
    return [dict(zip(space, key, strict=True)) for key in trials]


def draw_study_trials(study: Study) -> StudyTrials:
    """Return the trials of each seed's search, and under None those of a shared search."""
    is_nested = study.is_tuned and not study.tune_seeds
    trials: StudyTrials = {method: {} for method in study.search_spaces}
    schemas = {
        method: merge_schemas([study.schemas[study.get_backend_key(method)], study.schema])
        for method in study.search_spaces
    }
    for seed in (None, *study.seeds.values) if is_nested else (None,):
        for method, space in study.search_spaces.items():
            trials[method][seed] = draw_trials(
                space, study.tune, study.trial_count, schemas[method], seed
            )
    return trials


def find_open_ends(schema: Schema, name: str, items: list[Any]) -> tuple[bool, bool]:
    """Return whether valid values lie below the lowest and above the highest that is searched."""
    values = (v for item in items for v in (item[:2] if isinstance(item, Range) else [item]))
    numbers = [value for value in map(interpret_argument, values) if type(value) in (int, float)]
    if not numbers:
        return False, False
    low, high, setting = min(numbers), max(numbers), schema[name]
    step = 1 if type(low) is int else max(abs(low), 1e-3) * 1e-6

    def is_open(end: float, beyond: float) -> bool:
        is_off = setting.is_off(end) or (setting.is_custom and end == 0)
        return not is_off and accepts_value(schema, name, beyond)

    return is_open(low, low - step), is_open(high, high + step)
