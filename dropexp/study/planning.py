"""The second half of planning: from a resolved study to the plan that is stored."""

from collections.abc import Container, Sequence

from dropexp.backends.base import Backend, combine_capabilities
from dropexp.core.pruning import MIN_EPOCH_COUNT
from dropexp.core.version import METRIC_VERSIONS
from dropexp.study.candidates import CandidateResolver, compute_id
from dropexp.study.definition import Study
from dropexp.study.labels import check_labels
from dropexp.study.paths import make_portable
from dropexp.study.plan import Candidate, Condition, Declaration, Plan
from dropexp.study.resolution import Resolution, ResolvedCondition
from dropexp.study.sampling import find_open_ends
from dropexp.study.seeds import resolve_tune_seeds


def build_plan(resolution: Resolution) -> Plan:
    """Return the plan. Its ids match stored runs only once the data sets are downloaded."""
    resolver, objective = resolution.resolver, resolution.objective
    study, data = resolver.study, resolver.data
    conditions = [create_condition(resolver, each) for each in resolution.conditions]
    tuned = list(dict.fromkeys(key for condition in conditions for key in condition.tuned))
    metadata = {each.digest: each.metadata for each in data.loaded.values()}
    plan = Plan(
        name=study.name,
        capabilities=combine_capabilities(resolver.backends),
        config=study.to_config(),
        overrides=make_portable(study.document.overrides, study.schema.user),
        declarations=collect_declarations(study),
        seeds=list(study.seeds.values),
        stages=study.seeds.get_stages(),
        tune_seeds=resolve_tune_seeds(study.tune_seeds, study.seeds),
        conditions=conditions,
        swept=find_swept_keys(study, conditions),
        method_keys=find_method_keys(study, tuned),
        tuned=tuned,
        baseline_rule=resolution.baseline_rule,
        ablated=list(study.ablated),
        task_name=objective.task.name,
        class_names={digest: each.get("class_names", []) for digest, each in metadata.items()},
        label_types={
            digest: each.get("label_type", "" if "class_names" in each else "int")
            for digest, each in metadata.items()
        },
        target_names={
            digest: title
            for digest, each in metadata.items()
            for title, role in each.get("roles", [])
            if role == "Labels" and not objective.task.has_classes
        },
        timed_digests=[each.digest for each in data.loaded.values() if each.info.time_column],
        metric=objective.metric,
        metric_split=objective.split,
        direction=study.direction,
        metric_version=METRIC_VERSIONS.get(objective.metric, 1),
        is_metric_explicit=bool(study.metric),
        min_effect=study.min_effect,
        allows_unequal_length=study.allows_unequal_length,
        expect=study.expect,
        labels=study.labels,
        data_notes=data.get_notes(),
    )
    if plan.labels:
        check_labels(plan, study.get_location("labels"))
    return plan


def create_condition(resolver: CandidateResolver, resolved: ResolvedCondition) -> Condition:
    requested, study = resolved.requested, resolver.study
    backend = resolver.get_backend(requested)
    distinct = {each.identity: each for search in resolved.searches.values() for each in search}
    by_identity = {identity: resolver.assign_id(each) for identity, each in distinct.items()}
    candidates = list(by_identity.values())
    searches = {
        seed: list(dict.fromkeys(by_identity[each.identity].id for each in search))
        for seed, search in resolved.searches.items()
        if seed is not None
    }
    tuned = {
        key: find_open_ends(backend.schema, key, values)
        for key, values in study.search_spaces[requested.method].items()
        if len({each.get_display_value(key) for each in candidates}) > 1
    }
    restores_best_epoch = backend.selects_on_validation(candidates[0])
    return Condition(
        candidates,
        resolved.baseline_index,
        is_selected=len(candidates) > 1 or restores_best_epoch,
        method=requested.method,
        tuned=tuned,
        searches=searches,
        search_id=compute_id(repr(resolver.get_condition_key(requested))) if searches else "",
        is_pruned=bool(tuned) and allows_pruning(study.prune, backend, candidates, tuned),
        restores_best_epoch=restores_best_epoch,
    )


def allows_pruning(
    prune: bool | None, backend: Backend, candidates: Sequence[Candidate], tuned: Container[str]
) -> bool:
    """An explicit `prune: true` overrides only the suspicion that a setting acts after a rung."""
    if candidates[0].settings.get("epochs", MIN_EPOCH_COUNT) < MIN_EPOCH_COUNT:
        return False
    certainties = [
        is_certain
        for candidate in candidates
        for name, is_certain in backend.find_late_settings(candidate).items()
        if name in tuned
    ]
    if prune is None:
        return not certainties
    return prune and not any(certainties)


def collect_declarations(study: Study) -> dict[str, Declaration]:
    schemas = list(study.schemas.values())
    variants = {name for each in schemas for name in each.get_inactive_names(each.defaults)}
    return {
        name: Declaration(setting.default, setting.role, name in variants, setting.is_argument)
        for schema in (*reversed(schemas), study.schema)
        for name, setting in schema.items()
    }


def find_swept_keys(study: Study, conditions: Sequence[Condition]) -> list[str]:
    """Return the keys of the sweep whose effective values differ between conditions."""

    def list_values(condition: Condition, key: str) -> frozenset[object]:
        return frozenset(each.get_display_value(key) for each in condition.candidates)

    keys = dict.fromkeys(key for grid in study.grids for key in grid)
    return [key for key in keys if len({list_values(each, key) for each in conditions}) > 1]


def find_method_keys(study: Study, tuned: Container[str]) -> list[str]:
    keys = (key for method in study.methods.values() for key in (*method.settings, *method.tune))
    return [key for key in dict.fromkeys(keys) if key not in tuned]
