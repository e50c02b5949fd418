"""From a study and its data to a plan."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from dropexp.backends.base import Backend
from dropexp.core.errors import InputError, SettingConflictError
from dropexp.core.metrics import Unit, get_metric
from dropexp.core.settings import Settings
from dropexp.core.system_resources import require_memory
from dropexp.core.version import TRAINING_VERSION
from dropexp.data.dataset import DataInfo
from dropexp.study.baselines import choose_baselines
from dropexp.study.datasets import ReaderKey, StudyData
from dropexp.study.definition import Study
from dropexp.study.grids import draw_trials, find_open_ends
from dropexp.study.paths import make_portable
from dropexp.study.plan import Condition, Declaration, Plan, Point
from dropexp.study.resolution import SizeResolver, get_data_identity
from dropexp.study.seeds import resolve_tune_seeds
from dropexp.study.values import build_value_error

MAX_MAJORITY_FRACTION = 0.75


class Candidate(NamedTuple):
    """A resolved condition. It lacks an id, because its data may still have to be downloaded."""

    settings: Settings
    requested: dict[str, Any]
    reader_key: ReaderKey
    identity: str  # JSON of everything but the data that determines the computation
    memory_bytes: int


def choose_metric(study: Study, infos: list[DataInfo]) -> str:
    """Return the deciding metric. Accuracy says little where one class dominates."""
    is_imbalanced = any(info.majority_fraction > MAX_MAJORITY_FRACTION for info in infos)
    metric = study.metric or ("auc" if is_imbalanced else "acc")
    if (study.min_effect or 0) >= 1 and get_metric(metric).unit is Unit.FRACTION:
        allowed = f"a fraction for {metric}, such as 0.01 for one point"
        raise build_value_error(
            study.get_location("min_effect"), "min_effect", study.min_effect, allowed
        )
    return metric


class Planner:
    """The constructor resolves and validates every condition; `build_plan` assigns the ids."""

    def __init__(self, study: Study, data: StudyData, backend: Backend) -> None:
        self.study, self.data, self.backend = study, data, backend
        self.trials = {
            name: draw_trials(space, list(study.tune | space), study.trial_count, study.schema)
            for name in study.methods or [""]
            for space in [study.get_space(name)]
        }
        points, by_dataset = list(study.iterate_points()), defaultdict(list)
        for point in (point for point in points if point.dataset):
            by_dataset[data.get_key(point)].append(point)
        self.metric = choose_metric(study, [data.get_info(key) for key in by_dataset])
        is_tuned = any(map(study.get_space, self.trials))
        needs_test = is_tuned or any(map(backend.selects_on_validation, points))
        self.cache: dict[tuple[Any, ...], list[Candidate]] = {}
        distinct: dict[Any, Settings] = {}
        try:
            self.resolvers = {
                key: SizeResolver(group, data.get_info(key), needs_test, is_tuned)
                for key, group in by_dataset.items()
            }
            for point in points:
                distinct.setdefault(self.get_point_key(point), point)
            self.points = list(distinct.values())
            self.baselines, self.rule = choose_baselines(study, self.points, self.get_point_key)
        except SettingConflictError as error:
            raise InputError(f"{study.get_location(error.key)}: {error}") from None
        self.memory_per_run = max(
            c.memory_bytes for p in self.points for c in self.get_candidates(p)
        )
        require_memory(
            self.memory_per_run,
            f"{study.get_location('hidden')}: the largest run",
            "Reduce hidden, train_size or batch_size.",
        )

    def resolve_candidate(self, requested: Settings) -> Candidate:
        reader_key, backend = self.data.get_key(requested), self.backend
        info = self.data.get_info(reader_key) if requested.dataset else None
        settings = self.resolvers[reader_key].resolve_sizes(requested) if info else requested
        settings = backend.resolve_settings(settings, info)
        identity = self.study.schema.get_effective(settings) | backend.get_identity(settings)
        identity |= get_data_identity(settings, info) if info else {}
        if self.metric != "acc" and backend.selects_on_validation(settings):
            identity["metric"] = self.metric
        for name in self.data.reader_names:
            identity.pop(name, None)
        return Candidate(
            settings | make_portable({"dataset": settings.dataset}),
            {key: value for key, value in requested.items() if value and value != settings[key]},
            reader_key,
            json.dumps(identity, sort_keys=True),
            backend.estimate_resources(settings, info).memory_bytes,
        )

    def get_candidates(self, point: Settings) -> list[Candidate]:
        key = tuple(point.values())
        if key not in self.cache:
            settings = Settings({name: point[name] for name in self.study.schema})
            self.cache[key] = [
                self.resolve_candidate(settings | each) for each in self.trials[point.method]
            ]
        return self.cache[key]

    def get_point_key(self, point: Settings) -> tuple[str, ...]:
        """Return a value that is equal for points of one method that need the same runs."""
        reader_key = self.data.get_key(point)
        if point.dataset and reader_key not in self.data.readers:
            return ()
        identities = (candidate.identity for candidate in self.get_candidates(point))
        return point.method, self.data.get_digest(reader_key), *identities

    def create_condition(self, candidate: Candidate) -> Condition:
        digest = self.data.get_digest(candidate.reader_key)
        text = f'[{TRAINING_VERSION}, "{digest}", {candidate.identity}]'
        return Condition(
            hashlib.sha256(text.encode()).hexdigest()[:16],
            candidate.settings,
            digest,
            self.study.schema.get_inactive(candidate.settings),
            candidate.requested,
        )

    def create_point(self, settings: Settings, baseline_index: int) -> Point:
        conditions = map(self.create_condition, self.get_candidates(settings))
        candidates = list({each.id: each for each in conditions}.values())
        return Point(
            candidates,
            baseline_index,
            is_selected=len(candidates) > 1
            or self.backend.selects_on_validation(candidates[0].settings),
            method=settings.method,
            tuned={
                key: find_open_ends(self.study.schema, key, values)
                for key, values in self.study.get_space(settings.method).items()
                if len({each.get_display_value(key) for each in candidates}) > 1
            },
        )

    def build_plan(self) -> Plan:
        study, schema = self.study, self.study.schema
        points = list(map(self.create_point, self.points, self.baselines, strict=True))

        def is_varied(key: str) -> bool:
            return (
                len({frozenset(c.get_display_value(key) for c in p.candidates) for p in points}) > 1
            )

        variants = schema.get_inactive(schema.create_settings({}))
        tuned = list(dict.fromkeys(key for point in points for key in point.tuned))
        of_methods = (
            key for method in study.methods.values() for key in (*method.settings, *method.tune)
        )
        return Plan(
            name=study.name,
            kind=self.backend.kind,
            config=study.to_config(),
            overrides=make_portable(study.document.overrides),
            code_digests=study.document.compute_code_digests(),
            declarations={
                name: Declaration(setting.default, setting.role, name in variants)
                for name, setting in schema.items()
            },
            seeds=list(study.seeds.values),
            stages=study.seeds.get_stages(),
            tune_seeds=resolve_tune_seeds(study.tune_seeds, study.seeds),
            points=points,
            swept=list(
                filter(is_varied, dict.fromkeys(key for grid in study.grids for key in grid))
            ),
            method_keys=[key for key in dict.fromkeys(of_methods) if key not in tuned],
            tuned=tuned,
            baseline_rule=self.rule,
            metric=self.metric,
            min_effect=study.min_effect,
            expect=study.expect,
            data_notes=self.data.get_notes(),
        )

    def iterate_notes(self, plan: Plan) -> Iterator[str]:
        """Yield what the user should know before training."""
        yield from plan.data_notes
        if not self.study.metric and self.metric == "auc":
            yield "One class has over 75% of the examples, so AUC decides; `metric` changes that."
        for point in (point for point in self.points if point.dataset):
            settings, _, key, *_ = self.get_candidates(point)[0]
            is_implicit = not (
                point.test_size or point.train_size or self.data.get_info(key).test_count
            )
            if is_implicit and settings.test_size:
                yield (
                    f"{settings.dataset}: tuning and early stopping need a test set, which reduces "
                    f"the training set from {settings.train_size + settings.test_size:,} to "
                    f"{settings.train_size:,} examples. train_size and test_size change that."
                )
        spaces: list[Mapping[str, Any]] = [
            *self.study.grids,
            *map(self.study.get_space, self.trials),
        ]
        for space in spaces:
            for name, values in space.items():
                if len(set(values)) > 1 and name not in plan.varying:
                    yield f"The values of {name} make no difference here, so they run as one."
