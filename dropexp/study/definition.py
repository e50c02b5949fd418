"""A study as its file defines it, validated as far as that is possible without the data."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dropexp.core.errors import InputError, suggest_name
from dropexp.core.metric_names import BUILTIN_NAMES, METRIC_ALIASES
from dropexp.core.metrics import DECIDING_METRICS, METRICS
from dropexp.core.records import Capabilities
from dropexp.core.settings import STUDY_KEYS, Hyperparameters, Schema
from dropexp.study.ablation import FULL_RECIPE, create_methods, parse_ablation
from dropexp.study.document import Document
from dropexp.study.expectations import Expectation, parse_expectations
from dropexp.study.grids import Grid, Space, count_trials, expand_grid, parse_space, space_to_config
from dropexp.study.labels import parse_labels
from dropexp.study.methods import Method, parse_methods, parse_tune
from dropexp.study.paths import make_portable
from dropexp.study.seeds import DEFAULT_SEED_COUNT, Seeds, parse_seeds, parse_tune_seeds
from dropexp.study.values import (
    build_value_error,
    check_keys,
    parse_fixed_setting,
    parse_scalar,
    parse_settings,
)
from dropexp.study.yaml_loader import Section, normalize_key

MAX_RUNS = 100_000
DIRECTIONS = frozendict(minimize=-1, maximize=1)
NO_METHODS = frozendict({"": Method({}, {})})


@dataclass(frozen=True)
class RequestedCondition(Hyperparameters):
    """A condition before its settings are tuned and resolved against the data."""

    method: str = ""


@dataclass(frozen=True)
class Study:
    """The validated content of a study file. Planning resolves it against the data."""

    name: str
    document: Document
    schema: Schema  # of all backends
    schemas: Mapping[str, Schema]  # by backend: "", and each method that has its own
    code: dict[str, Any]  # its `command`, `log_pattern` and `inputs`
    settings: dict[str, Any]  # those at the file's top level
    seeds: Seeds
    metric: str | None
    direction: int  # the declared sign of an improvement, or 0
    min_effect: float | None
    grids: list[Grid]
    methods: dict[str, Method]
    tune: Space  # shared by all methods
    trial_count: int | None
    tune_seeds: Sequence[int] | None  # None: each seed has its own search
    prune: bool | None
    allows_unequal_length: bool
    baseline: dict[str, Any] | str  # settings, or a method's name
    expect: list[Expectation]
    labels: dict[str, str]
    locations: dict[str, str]
    ablated: dict[str, Any] = field(default_factory=dict)  # the off value of each ingredient

    def get_location(self, key: str) -> str:
        """Return text such as "sweep.yaml, line 3", with which an error begins."""
        return self.locations.get(key, self.document.source_name)

    def get_backend_key(self, method_name: str) -> str:
        return method_name if method_name in self.schemas else ""

    @cached_property
    def search_spaces(self) -> dict[str, Space]:
        """The search space by method, or under "". A method's settings override the shared one."""
        spaces = {}
        for name, method in (self.methods or NO_METHODS).items():
            keys = self.schemas[self.get_backend_key(name)].keys() - method.settings
            spaces[name] = {k: v for k, v in self.tune.items() if k in keys} | method.tune
        return spaces

    @property
    def is_tuned(self) -> bool:
        return any(self.search_spaces.values())

    def iterate_conditions(self) -> Iterator[RequestedCondition]:
        """Yield each combination of swept values, for each method."""
        defaults = {key: schema.defaults | self.settings for key, schema in self.schemas.items()}
        for values in (values for grid in self.grids for values in expand_grid(grid)):
            for name, method in (self.methods or NO_METHODS).items():
                fixed = defaults[self.get_backend_key(name)]
                condition = RequestedCondition(fixed.settings, fixed.user_settings, name)
                yield condition | (values | method.settings)

    def count_runs(self) -> int:
        """Return an upper bound, without expanding anything."""
        counts = [count_trials(space, self.trial_count) for space in self.search_spaces.values()]
        seed_count = len(self.seeds.values)
        if self.tune_seeds:
            run_count = sum(seed_count + (n > 1) * n * len(self.tune_seeds) for n in counts)
        else:
            run_count = seed_count * sum(counts)
        return run_count * sum(math.prod(map(len, grid.values())) for grid in self.grids)

    def to_config(self) -> dict[str, Any]:
        """Return the study with its overrides, without paths that lead outside its directory."""
        trainer, plugins = self.document.get_code_references()
        tune_seeds = self.tune_seeds
        parts = {
            "trainer": trainer,
            "plugins": plugins,
            **self.code,
            "seeds": self.seeds.to_config(),
            "metric": self.metric,
            "direction": {sign: word for word, sign in DIRECTIONS.items()}.get(self.direction),
            "min_effect": self.min_effect,
            "sweep": self.grids if len(self.grids) > 1 else self.grids[0],
            "methods": {name: method.to_config() for name, method in self.methods.items()},
            "tune": space_to_config(self.tune),
            "trials": self.trial_count,
            "tune_seeds": len(tune_seeds) if isinstance(tune_seeds, range) else tune_seeds,
            "allow_unequal_length": self.allows_unequal_length,
            "baseline": self.baseline,
        }
        if self.ablated:  # which defines the methods and the baseline
            parts |= {"methods": None, "baseline": None, "ablate": self.ablated}
        config = self.settings | {key: part for key, part in parts.items() if part}
        config |= {} if self.prune is None else {"prune": self.prune}
        return dict(make_portable(config, self.schema.user))


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    """Return the keys of the file's top level. Each applies to the backends that have it."""
    merged = {name: each for schema in reversed(schemas) for name, each in schema.items()}
    builtin = {name: each for schema in reversed(schemas) for name, each in schema.builtin.items()}
    return Schema(builtin, {name: each for name, each in merged.items() if each.is_custom})


def parse_study(
    document: Document, schemas: Mapping[str, Schema], capabilities: Capabilities
) -> Study:
    """Validate `document` against the settings that its backends declare."""
    root, schema = document.root, merge_schemas(list(schemas.values()))
    allows_custom = not capabilities.has_builtin_metrics  # its runs may log any metric
    known_keys = (*schema, *STUDY_KEYS)
    for key in root.aliased_keys.difference(known_keys):  # it only holds an anchor
        root.pop(key, None)
    check_keys(root, known_keys, schema.get_hint())
    locations = dict.fromkeys(STUDY_KEYS, document.source_name) | root.locations
    settings = {
        key: parse_fixed_setting(schema, key, value, root.locations[key])
        for key, value in root.items()
        if key in schema
    }
    root = root.omit_keys(settings)  # a user's setting hides a study key
    grids = parse_sweep(root.get("sweep", Section()), schema, locations)
    swept = {key for grid in grids for key in grid}
    methods = parse_methods(root.get("methods"), schemas, swept, locations)
    metric = parse_metric(root.get("metric"), locations["metric"], allows_custom)
    folds = 1 if "folds" in schema.user else settings.get("folds") or 1
    seed_count = folds * math.ceil(DEFAULT_SEED_COUNT / folds)  # whole repetitions
    study = Study(
        name=parse_name(document),
        document=document,
        schema=schema,
        schemas=schemas,
        code={key: root[key] for key in ("command", "log_pattern", "inputs") if key in root},
        settings=settings,
        seeds=parse_seeds(root.get("seeds", seed_count), locations["seeds"]),
        metric=metric,
        direction=parse_direction(root.get("direction"), metric, locations["direction"]),
        min_effect=parse_positive_number(
            root, "min_effect", float, "a number above 0, such as 0.01"
        ),
        grids=grids,
        methods=methods,
        tune=parse_tune(root.get("tune"), schema, swept, locations),
        trial_count=parse_positive_number(root, "trials", int, "a number of candidates, 1 or more"),
        tune_seeds=parse_tune_seeds(root.get("tune_seeds"), locations["tune_seeds"]),
        prune=parse_switch(root, "prune"),
        allows_unequal_length=bool(parse_switch(root, "allow_unequal_length")),
        baseline=parse_baseline(root.get("baseline"), schema, methods, locations["baseline"]),
        expect=parse_expectations(schema, root.get("expect"), locations["expect"], allows_custom),
        labels=parse_labels(root.get("labels"), locations["labels"]),
        locations=locations,
    )
    if (raw_ablation := root.get("ablate")) is not None:
        study = add_ablation(study, raw_ablation, swept)
    if (run_count := study.count_runs()) > MAX_RUNS:
        raise InputError(
            f"{locations['seeds']}: this study has {run_count:,} runs, and the limit is "
            f"{MAX_RUNS:,}. Use fewer seeds, trials or values, or a list of grids that varies one "
            f"setting at a time."
        )
    return study


def parse_sweep(raw_value: Any, schema: Schema, locations: dict[str, str]) -> list[Grid]:
    sections = raw_value if isinstance(raw_value, list) and raw_value else [raw_value]
    return [parse_space(each, "sweep", schema, locations) for each in sections]


def parse_switch(root: Section, key: str) -> bool | None:
    value = parse_scalar(root.get(key))
    if value == "off":
        return False
    if not isinstance(value, bool | None):
        raise build_value_error(root.locations[key], key, root[key], "true or false")
    return value


def add_ablation(study: Study, raw_value: Any, swept: set[str]) -> Study:
    location = study.get_location("ablate")
    if study.methods or study.baseline:
        raise InputError(f"{location}: ablate writes the methods and the baseline. Remove yours.")
    recipe = dict.fromkeys(swept, math.nan) | study.settings
    ablated = parse_ablation(raw_value, study.schema, recipe, study.tune, location)
    if conflicts := swept & ablated.keys():
        raise InputError(f"{location}: {min(conflicts)} is ablated and also swept. Keep one.")
    return replace(study, methods=create_methods(ablated), baseline=FULL_RECIPE, ablated=ablated)


def parse_baseline(
    raw_value: Any, schema: Schema, methods: dict[str, Method], location: str
) -> dict[str, Any] | str:
    if not (methods and isinstance(raw_value, str)):
        return parse_settings(schema, raw_value or Section(), "baseline", location)
    if name := next((n for n in methods if normalize_key(n) == normalize_key(raw_value)), None):
        return name
    raise InputError(
        f"{location}: there is no method {raw_value}. {suggest_name(raw_value, methods)}"
    )


def parse_metric(raw_value: Any, location: str, allows_custom: bool) -> str | None:
    name = parse_scalar(raw_value)
    name = METRIC_ALIASES.get(name, name) if isinstance(name, str) else name
    if allows_custom and isinstance(name, str) and name not in BUILTIN_NAMES:
        return str(raw_value)
    if name is not None and name not in DECIDING_METRICS:
        raise build_value_error(
            location, "metric", raw_value, f"one of {', '.join(DECIDING_METRICS)}"
        )
    return name and str(name)


def parse_direction(raw_value: Any, metric: str | None, location: str) -> int:
    """Return the declared sign of an improvement in `metric`, or 0."""
    if raw_value is None:
        return 0
    if not (sign := DIRECTIONS.get(str(raw_value).strip().lower())):
        raise build_value_error(location, "direction", raw_value, "minimize or maximize")
    if not metric or (metric in METRICS and METRICS[metric].sign != sign):
        raise InputError(
            f"{location}: direction applies to a custom metric. Set `metric`, or remove it."
        )
    return sign


def parse_positive_number[N: (int, float)](
    root: Section, key: str, number_type: type[N], allowed: str
) -> N | None:
    if (value := parse_scalar(root.get(key))) is None:
        return None
    if type(value) not in (int, number_type) or not 0 < value < math.inf:
        raise build_value_error(root.locations[key], key, root[key], allowed)
    return number_type(value)


def parse_name(document: Document) -> str:
    """Return the study's `name`, or else that of its file."""
    name = document.root.get("name", document.path.stem if document.path else "study")
    return validate_name(name, document.get_location("name"))


def validate_name(name: Any, location: str) -> str:
    """Return `name` if it is one directory name, which cannot lead outside of the results."""
    is_text = isinstance(name, str) and name.isprintable() and len(name.encode()) <= 200
    if not (is_text and re.fullmatch(r"[^-./\\ ][^/\\]*", name) and not Path(name).drive):
        allowed = "a directory name of up to 200 bytes, with no / or \\ and no leading dot or dash"
        raise build_value_error(location, "name", name, allowed)
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        allowed = "only characters of this system's file name encoding; or set PYTHONUTF8=1"
        raise build_value_error(location, "name", name, allowed) from None
    return str(name)
