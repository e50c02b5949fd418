"""Resolving a study against its data into a plan."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from dropexp.backends.base import Backend, Backends, combine_capabilities
from dropexp.core.errors import InputError, SettingConflictError
from dropexp.core.pruning import MIN_EPOCH_COUNT
from dropexp.core.settings import STUDY_KEYS, Hyperparameters
from dropexp.core.system_resources import require_memory
from dropexp.core.version import METRIC_VERSIONS, TRAINING_VERSION
from dropexp.study.baselines import choose_baselines
from dropexp.study.datasets import ReaderKey, StudyData
from dropexp.study.definition import RequestedCondition, Study, merge_schemas
from dropexp.study.objective import check_metrics, choose_metric, choose_task
from dropexp.study.paths import make_portable
from dropexp.study.plan import Candidate, Condition, Declaration, Plan
from dropexp.study.resolution import SizeResolver, get_data_identity
from dropexp.study.sampling import draw_trials, find_open_ends
from dropexp.study.seeds import resolve_tune_seeds


class ResolvedCandidate(NamedTuple):
    """It has no id yet, because its data may still have to be downloaded."""

    params: Hyperparameters
    requested: dict[str, Any]
    reader_key: ReaderKey
    identity: str  # JSON of everything but the data that determines the computation
    memory_bytes: int
    backend_key: str
    uses_code: bool


Searches = dict[int | None, list[ResolvedCandidate]]  # by seed


def compute_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Planner:
    """The constructor resolves and validates every condition; `build_plan` assigns the ids."""

    def __init__(
        self, study: Study, data: StudyData, backends: Backends, code: Mapping[str, str]
    ) -> None:
        """`code` has the digest of each trainer, plug-in and command, and of `inputs`."""
        self.study, self.data, self.backends, self.code = study, data, backends, code
        self.spaces = {name: study.get_space(name) for name in study.methods or [""]}
        schemas = {
            name: merge_schemas([study.schemas[study.get_backend_key(name)], study.schema])
            for name in self.spaces
        }
        self.search_seeds = [] if study.tune_seeds else list(study.seeds.values)
        self.trials = {
            (name, seed): draw_trials(space, study.tune, study.trial_count, schemas[name], seed)
            for seed in (None, *(self.search_seeds if any(self.spaces.values()) else ()))
            for name, space in self.spaces.items()
        }
        conditions, by_dataset = list(study.iterate_conditions()), defaultdict(list)
        for settings in (each.settings for each in conditions if each.settings.get("dataset")):
            by_dataset[data.get_key(settings)].append(settings)
        infos = [data.get_info(key) for key in by_dataset]
        self.task = choose_task(study, infos)
        if any(each.capabilities.has_builtin_metrics for each in backends.values()):
            check_metrics(study, self.task)
        self.metric = choose_metric(study, self.task, infos)
        is_tuned = any(self.spaces.values())
        needs_test = is_tuned or any(
            self.get_backend(c).selects_on_validation(c) for c in conditions
        )
        is_exposed = any(self.get_backend(c).exposes_validation for c in conditions)
        needs_test |= is_exposed and study.settings.get("test_size") != 0
        has_shared_search = is_tuned and bool(study.tune_seeds)
        self.cache: dict[tuple[Any, ...], ResolvedCandidate] = {}
        self.skip_reasons: dict[str, None] = {}
        distinct: dict[Any, RequestedCondition] = {}
        try:
            self.resolvers = {
                key: SizeResolver(group, data.get_info(key), needs_test, has_shared_search)
                for key, group in by_dataset.items()
            }
            for condition in conditions:
                distinct.setdefault(self.get_condition_key(condition), condition)
            self.conditions = list(distinct.values())
            self.searches = list(map(self.resolve_searches, self.conditions))
            self.baselines, self.rule = choose_baselines(
                study, self.conditions, self.get_condition_key
            )
        except SettingConflictError as error:
            raise InputError(f"{study.get_location(error.key)}: {error}") from None
        if self.task.has_unit:  # scores on different targets are not comparable
            keys = [data.get_key(each.settings) for each in self.conditions]
            pairs = zip(keys, self.baselines, strict=True)
            self.baselines = [i if keys[i] == key else keys.index(key) for key, i in pairs]
        self.memory_per_run = max(each.memory_bytes for each in self.cache.values())
        require_memory(
            self.memory_per_run,
            f"{study.get_location('hidden')}: the largest run",
            "Reduce hidden, train_size or batch_size.",
        )

    def get_backend(self, condition: RequestedCondition) -> Backend:
        return self.backends[self.study.get_backend_key(condition.method)]

    def resolve_candidate(self, requested: RequestedCondition) -> ResolvedCandidate:
        settings, backend = requested.settings, self.get_backend(requested)
        reader_key = self.data.get_key(settings)
        if info := self.data.get_info(reader_key) if settings.get("dataset") else None:
            settings = self.resolvers[reader_key].resolve_sizes(settings)
        params = backend.resolve_settings(Hyperparameters(settings, requested.user_settings), info)
        identity = backend.get_identity(params, self.code)
        if (uses_code := bool(identity)) and "inputs" in self.code:
            identity["inputs"] = self.code["inputs"]
        identity |= get_data_identity(settings, info) if info else {}
        if self.metric != "acc" and backend.selects_on_validation(params):
            identity["metric"] = self.metric
        return ResolvedCandidate(
            replace(params, settings=params.settings | make_portable({"dataset": settings.dataset}))
            if info
            else params,
            {k: v for k, v in requested.values.items() if v and v != params.values[k]},
            reader_key,
            json.dumps(backend.schema.get_identity(params, identity), sort_keys=True),
            backend.estimate_resources(params, info).memory_bytes,
            self.study.get_backend_key(requested.method),
            uses_code,
        )

    def get_candidates(
        self, condition: RequestedCondition, seed: int | None = None
    ) -> list[ResolvedCandidate]:
        candidates, values = (
            [],
            (self.study.get_backend_key(condition.method), *condition.values.values()),
        )
        errors = []  # a search skips its invalid combinations
        for trial in self.trials[condition.method, seed]:
            if (key := (*values, *trial.items())) not in self.cache:
                try:
                    self.cache[key] = self.resolve_candidate(condition | trial)
                except SettingConflictError as error:
                    errors.append(error)
                    continue
            candidates.append(self.cache[key])
        if not candidates:
            raise errors[0]
        self.skip_reasons.update(dict.fromkeys(map(str, errors[:1])))
        return candidates

    def resolve_searches(self, condition: RequestedCondition) -> Searches:
        """Return the candidates of each seed, or under None those that all seeds share."""
        shared = self.get_candidates(condition)
        if len({each.identity for each in shared}) == 1 or not self.search_seeds:
            return {None: shared}
        return {seed: self.get_candidates(condition, seed) for seed in self.search_seeds}

    def get_condition_key(self, condition: RequestedCondition) -> tuple[str, ...]:
        """Return a value that is equal for conditions of one method that need the same runs."""
        reader_key = self.data.get_key(condition.settings)
        if condition.settings.get("dataset") and reader_key not in self.data.readers:
            return ()
        identities = (candidate.identity for candidate in self.get_candidates(condition))
        return condition.method, self.data.get_digest(reader_key), *identities

    def create_candidate(self, resolved: ResolvedCandidate) -> Candidate:
        digest, params = self.data.get_digest(resolved.reader_key), resolved.params
        id_ = compute_id(f'[{TRAINING_VERSION}, "{digest}", {resolved.identity}]')
        inactive = self.backends[resolved.backend_key].schema.get_inactive_names(params)
        return Candidate(
            params.settings,
            params.user_settings,
            id_,
            digest,
            inactive,
            resolved.requested,
            resolved.backend_key,
            resolved.uses_code,
        )

    def create_condition(
        self, requested: RequestedCondition, resolved: Searches, baseline_index: int
    ) -> Condition:
        backend = self.get_backend(requested)
        distinct = {each.identity: each for search in resolved.values() for each in search}
        by_identity = {identity: self.create_candidate(each) for identity, each in distinct.items()}
        candidates = list(by_identity.values())
        searches = {
            seed: list(dict.fromkeys(by_identity[each.identity].id for each in search))
            for seed, search in resolved.items()
            if seed is not None
        }
        tuned = {
            key: find_open_ends(backend.schema, key, values)
            for key, values in self.spaces[requested.method].items()
            if len({each.get_display_value(key) for each in candidates}) > 1
        }
        selects = backend.selects_on_validation(candidates[0])
        return Condition(
            candidates,
            baseline_index,
            is_selected=len(candidates) > 1 or selects,
            method=requested.method,
            tuned=tuned,
            searches=searches,
            search_id=compute_id(repr(self.get_condition_key(requested))) if searches else "",
            is_pruned=bool(tuned) and self.should_prune(backend, candidates, tuned),
            restores_best_epoch=selects,
        )

    def should_prune(
        self, backend: Backend, candidates: list[Candidate], tuned: Container[str]
    ) -> bool:
        """An explicit `prune: true` overrides only the suspicion that a setting acts late."""
        late = (item for c in candidates for item in backend.find_late_settings(c).items())
        certainties = [is_certain for name, is_certain in late if name in tuned]
        prune = self.study.prune
        if candidates[0].settings.get("epochs", MIN_EPOCH_COUNT) < MIN_EPOCH_COUNT:
            return False
        return not certainties if prune is None else prune and not any(certainties)

    def build_plan(self) -> Plan:
        study, schema = self.study, self.study.schema
        conditions = list(
            map(self.create_condition, self.conditions, self.searches, self.baselines, strict=True)
        )

        def is_varied(key: str) -> bool:
            return (
                len({frozenset(c.get_display_value(key) for c in p.candidates) for p in conditions})
                > 1
            )

        variants = {
            name for s in study.schemas.values() for name in s.get_inactive_names(s.defaults)
        }
        tuned = list(dict.fromkeys(key for condition in conditions for key in condition.tuned))
        of_methods = (
            key for method in study.methods.values() for key in (*method.settings, *method.tune)
        )
        return Plan(
            name=study.name,
            capabilities=combine_capabilities(self.backends),
            config=study.to_config(),
            overrides=make_portable(study.document.overrides, schema.user),
            declarations={
                name: Declaration(
                    setting.default, setting.role, name in variants, setting.is_argument
                )
                for each in (*reversed([*study.schemas.values()]), schema)
                for name, setting in each.items()
            },
            seeds=list(study.seeds.values),
            stages=study.seeds.get_stages(),
            tune_seeds=resolve_tune_seeds(study.tune_seeds, study.seeds),
            conditions=conditions,
            swept=list(
                filter(is_varied, dict.fromkeys(key for grid in study.grids for key in grid))
            ),
            method_keys=[key for key in dict.fromkeys(of_methods) if key not in tuned],
            tuned=tuned,
            baseline_rule=self.rule,
            ablated=list(study.ablated),
            task_name=self.task.name,
            class_names={
                d.digest: d.metadata.get("class_names", []) for d in self.data.loaded.values()
            },
            label_types={
                d.digest: d.metadata.get("label_type", "" if "class_names" in d.metadata else "int")
                for d in self.data.loaded.values()
            },
            timed_digests=[d.digest for d in self.data.loaded.values() if d.info.time_column],
            metric=self.metric,
            direction=study.direction,
            metric_version=METRIC_VERSIONS.get(self.metric, 1),
            is_metric_explicit=bool(study.metric),
            min_effect=study.min_effect,
            expect=study.expect,
            data_notes=self.data.get_notes(),
        )

    def iterate_notes(self, plan: Plan) -> Iterator[str]:
        """Yield the messages to log before training."""
        yield from plan.data_notes
        for reason in list(self.skip_reasons)[:3]:
            yield f"The search skips some invalid combinations: {reason}"
        if not self.study.metric and self.metric == "auc":
            yield "One class has over 75% of the examples, so AUC decides; `metric` changes that."
        for name in sorted(
            {
                n
                for s in self.study.schemas.values()
                for n in s.user
                if n in (*s.builtin, *STUDY_KEYS)
            }
        ):
            yield f"Your code declares {name}, so dropexp's own {name} keeps its default."
        for condition in (each for each in self.conditions if each.settings.get("dataset")):
            resolved, requested = self.get_candidates(condition)[0], condition.settings
            settings, info = resolved.params.settings, self.data.get_info(resolved.reader_key)
            is_implicit = not (requested.test_size or requested.train_size or info.test_count)
            if is_implicit and settings.test_size:
                yield (
                    f"{settings.dataset}: tuning, early stopping and trainers need a test set, "
                    "which reduces the training set "
                    f"from {settings.train_size + settings.test_size:,} to "
                    f"{settings.train_size:,} examples. train_size and test_size change that."
                )
        spaces: list[Mapping[str, Any]] = [
            *self.study.grids,
            *self.spaces.values(),
        ]
        for space in spaces:
            for name, values in space.items():
                if len(set(values)) > 1 and name not in plan.varying:
                    yield f"The values of {name} make no difference here, so they run as one."
