"""The first half of planning: resolving and validating a study, before any download.

objective → sizes → trials → distinct conditions → searches → baselines
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dropexp.backends.base import Backends
from dropexp.core.errors import InputError, SettingConflictError
from dropexp.core.system_resources import require_memory
from dropexp.study.baselines import choose_baselines
from dropexp.study.candidates import CandidateResolver, ResolvedCandidate
from dropexp.study.datasets import ReaderKey, StudyData
from dropexp.study.definition import RequestedCondition, Study
from dropexp.study.objective import Objective, choose_objective
from dropexp.study.sampling import draw_study_trials
from dropexp.study.sizes import SizeResolver

Searches = dict[int | None, list[ResolvedCandidate]]  # by seed; None if all seeds share one


class ResolvedCondition(NamedTuple):
    """One line of the summary, before its candidates have ids."""

    requested: RequestedCondition
    searches: Searches
    baseline_index: int


class Resolution(NamedTuple):
    """A valid study, from which `planning.build_plan` makes the plan."""

    resolver: CandidateResolver
    objective: Objective
    conditions: list[ResolvedCondition]
    baseline_rule: str
    memory_per_run: int  # in bytes, of the largest run


def resolve_study(
    study: Study, data: StudyData, backends: Backends, code: Mapping[str, str]
) -> Resolution:
    """Resolve every condition against the data's sizes, or raise InputError with its location."""
    requested = list(study.iterate_conditions())
    objective = choose_objective(study, list(map(data.get_info, data.readers)), backends)
    try:
        sizes = create_size_resolvers(study, data, backends, requested)
        trials = draw_study_trials(study)
        resolver = CandidateResolver(study, data, backends, code, objective.metric, sizes, trials)
        distinct = remove_duplicate_conditions(resolver, requested)
        searches = [resolve_searches(resolver, each) for each in distinct]
        baselines, rule = choose_baselines(study, distinct, resolver.get_condition_key)
    except SettingConflictError as error:
        raise InputError(f"{study.get_location(error.key)}: {error}") from None
    if objective.task.has_unit:
        baselines = keep_baselines_on_dataset(data, distinct, baselines)
    conditions = list(map(ResolvedCondition, distinct, searches, baselines, strict=True))
    return Resolution(resolver, objective, conditions, rule, check_memory(resolver))


def needs_test_set(
    study: Study, backends: Backends, conditions: Sequence[RequestedCondition]
) -> bool:
    """Return whether anything may select on the validation set, which then cannot judge it."""
    allows_test_set = study.settings.get("test_size") != 0
    for condition in conditions:
        backend = backends[study.get_backend_key(condition.method)]
        if backend.selects_on_validation(condition):
            return True
        if backend.exposes_validation and allows_test_set:
            return True
    return study.is_tuned


def create_size_resolvers(
    study: Study, data: StudyData, backends: Backends, conditions: Sequence[RequestedCondition]
) -> dict[ReaderKey, SizeResolver]:
    by_dataset = defaultdict(list)
    for condition in conditions:
        if condition.settings.get("dataset"):
            by_dataset[data.get_reader_key(condition.settings)].append(condition.settings)
    needs_test = needs_test_set(study, backends, conditions)
    has_shared_search = study.is_tuned and bool(study.tune_seeds)
    return {
        key: SizeResolver(settings, data.get_info(key), needs_test, has_shared_search)
        for key, settings in by_dataset.items()
    }


def remove_duplicate_conditions(
    resolver: CandidateResolver, conditions: Sequence[RequestedCondition]
) -> list[RequestedCondition]:
    """Keep the first of the conditions that differ only in settings without effect."""
    distinct: dict[tuple[str, ...], RequestedCondition] = {}
    for condition in conditions:
        distinct.setdefault(resolver.get_condition_key(condition), condition)
    return list(distinct.values())


def resolve_searches(resolver: CandidateResolver, condition: RequestedCondition) -> Searches:
    study, shared = resolver.study, resolver.resolve_search(condition)
    if study.tune_seeds or len({each.identity for each in shared}) == 1:
        return {None: shared}
    return {seed: resolver.resolve_search(condition, seed) for seed in study.seeds.values}


def keep_baselines_on_dataset(
    data: StudyData, conditions: Sequence[RequestedCondition], baselines: Sequence[int]
) -> list[int]:
    """Replace a baseline on another data set, as scores in other units are not comparable.

    A command reads its own data, so it is compared as requested.
    """
    keys = [data.get_reader_key(each.settings) for each in conditions]
    indices = []
    for key, baseline in zip(keys, baselines, strict=True):
        have_datasets = key in data.readers and keys[baseline] in data.readers
        indices.append(keys.index(key) if have_datasets and key != keys[baseline] else baseline)
    return indices


def check_memory(resolver: CandidateResolver) -> int:
    """Return the bytes that the largest run needs, or raise InputError if they are not free."""
    byte_count = max(each.memory_bytes for each in resolver.cache.values())
    action = f"{resolver.study.get_location('hidden')}: the largest run"
    require_memory(byte_count, action, "Reduce hidden, train_size or batch_size.")
    return byte_count
