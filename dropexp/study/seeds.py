"""The seeds of a study, its sequential stages, and the seeds of its tuning trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from dropexp.study.values import build_value_error, check_keys, parse_scalar
from dropexp.study.yaml_loader import Section

DEFAULT_SEED_COUNT = 5
FIRST_TUNE_SEED = 1_000_000  # far from the study's seeds, so that adding seeds keeps the trials


@dataclass(frozen=True)
class Seeds:
    """The value of `seeds`: a fixed list, or the most that sequential testing may use."""

    values: Sequence[int]  # a range for a count, so that its size is checked before it is built
    is_sequential: bool = False

    def get_stages(self) -> dict[int, float]:
        """Return the seed counts at which comparisons are tested, each with its share of alpha.

        A share does not depend on `max`, so that raising `max` later stays valid. A last stage
        that is cut short gets a proportional part.
        """
        total, stages, previous = len(self.values), {}, 0
        if not self.is_sequential:
            return {total: 1.0}
        while previous < total:
            size = 2 * previous or DEFAULT_SEED_COUNT
            share = 1 / 4 if size <= 40 else 8 / size  # 1/10 at 80 seeds, 1/20 at 160
            stages[min(size, total)] = share * min(1, (total - previous) / (size - previous))
            previous = size
        return stages

    def to_config(self) -> Any:
        """Return it as a study file writes it."""
        is_range = list(self.values) == list(range(len(self.values)))
        typed = len(self.values) if is_range else list(self.values)
        return {"max": typed} if self.is_sequential else typed


def parse_seed_values(raw_value: Any, key: str, location: str) -> Sequence[int]:
    value = parse_scalar(raw_value)
    if type(value) is int and value > 0:
        return range(value)
    are_valid = isinstance(value, tuple) and all(type(seed) is int and seed >= 0 for seed in value)
    if not are_valid or not value or len(set(value)) < len(value):
        allowed = "a number of seeds, or a list of distinct integers from 0 up"
        alternative = ", or {max: 40}" if key == "seeds" else ""
        raise build_value_error(location, key, raw_value, allowed + alternative)
    return list(value)


def parse_seeds(raw_value: Any, location: str) -> Seeds:
    if not isinstance(raw_value, Section):
        return Seeds(parse_seed_values(raw_value, "seeds", location))
    check_keys(raw_value, ["max"])
    if type(parse_scalar(raw_value.get("max"))) is not int:
        raise build_value_error(location, "seeds.max", raw_value.get("max"), "a number of seeds")
    return Seeds(parse_seed_values(raw_value["max"], "seeds.max", location), is_sequential=True)


def parse_tune_seeds(raw_value: Any, location: str) -> Sequence[int] | None:
    return None if raw_value is None else parse_seed_values(raw_value, "tune_seeds", location)


def resolve_tune_seeds(tune_seeds: Sequence[int] | None, seeds: Seeds) -> list[int]:
    """An explicit list is used as it is. A count gives seeds that the study does not report."""
    if isinstance(tune_seeds, list):
        return tune_seeds
    unused = (seed for seed in count(FIRST_TUNE_SEED) if seed not in seeds.values)
    return list(islice(unused, len(tune_seeds or ())))
