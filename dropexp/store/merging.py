"""Joining the runs of one study that were trained on several machines."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from operator import attrgetter
from pathlib import Path

from dropexp.core.errors import InputError
from dropexp.core.files import write_atomically
from dropexp.core.text import format_list, format_value
from dropexp.store.history import start_version
from dropexp.store.inputs import combine_inputs, find_conflicts
from dropexp.store.runs import Run, RunKey, find_free_directory, read_run
from dropexp.store.sources import list_files
from dropexp.store.studies import StudyStore
from dropexp.store.writers import copy_run
from dropexp.study.plan import Condition, InputState, Plan


def get_ids(plan: Plan) -> set[str]:
    """Return ids that do not depend on the seeds, as the candidates of a nested search do."""
    return {c.search_id or each.id for c in plan.conditions for each in c.candidates}


def merge_searches(condition: Condition, plans: Sequence[Plan]) -> Condition:
    same = [c for plan in plans for c in plan.conditions if c.search_id == condition.search_id]
    candidates = {each.id: each for c in same for each in c.candidates}
    searches = {seed: ids for c in same for seed, ids in c.searches.items()}
    return replace(condition, candidates=list(candidates.values()), searches=searches)


def describe_difference(plan: Plan, other: Plan) -> str | None:
    """Return how two plans differ apart from their seeds, or None."""
    if plan.tuned and plan.tune_seeds != other.tune_seeds:
        return "tune_seeds"
    if get_ids(plan) == get_ids(other) and plan.metric == other.metric:
        return None

    def get_values(each: Plan, key: str) -> list[str]:
        values = (format_value(c.values.get(key)) for c in each.candidates.values())
        return [each.metric] if key == "metric" else sorted(set(values))

    if {c.data_digest for c in plan.candidates.values()} != {
        c.data_digest for c in other.candidates.values()
    }:
        return "the content of the data"
    differences = [
        f"{key} ({format_list(get_values(plan, key))} against "
        f"{format_list(get_values(other, key))})"
        for key in [
            *(plan.declarations.keys() & other.declarations.keys()) - {"dataset", *plan.tuned},
            "metric",
        ]
        if get_values(plan, key) != get_values(other, key)
    ]
    return ", ".join(sorted(differences)) or "their code, search spaces or combinations of settings"


def merge_plans(plans: Sequence[Plan], name: str) -> Plan:
    """Return the first plan with the seeds of all. A sequential plan keeps its stages."""
    conditions = [merge_searches(c, plans) if c.searches else c for c in plans[0].conditions]
    first = replace(plans[0], name=name, conditions=conditions)
    if sequential := [plan for plan in plans if plan.is_sequential]:
        longest = max(sequential, key=lambda plan: len(plan.seeds))
        seeds, stages, typed = longest.seeds, longest.stages, longest.config["seeds"]
    else:
        seeds = sorted({seed for plan in plans for seed in plan.seeds})
        stages, typed = {len(seeds): 1.0}, len(seeds) if seeds == list(range(len(seeds))) else seeds
    if typed == first.config["seeds"]:
        return first
    config, overrides = first.config | {"seeds": typed}, first.overrides | {"seeds": typed}
    return replace(first, seeds=seeds, stages=stages, config=config, overrides=overrides)


def merge_inputs(
    stores: Sequence[StudyStore], plans: Sequence[Plan], runs: Sequence[Mapping[RunKey, Run]]
) -> InputState:
    """Return the state that accepts the `runs` of all `stores`, or raise InputError."""
    state, merged = plans[0].inputs, dict[str, str]()
    for store, plan, own_runs in zip(stores, plans, runs, strict=True):
        inputs = combine_inputs(run.inputs for run in own_runs.values()) | plan.inputs.digests
        conflicts = [
            name
            for name in find_conflicts(merged, inputs)
            if inputs.get(name) not in state.kept.get(name, ())
        ]
        if conflicts:
            raise InputError(
                f"{store.path} ran with another version of {format_list(conflicts)}. Only runs of "
                "the same code and input files can be merged."
            )
        merged = combine_inputs([inputs, merged])
        kept = {k: sorted({*state.kept.get(k, ()), *v}) for k, v in plan.inputs.kept.items()}
        state = replace(state, kept=state.kept | kept, digests=plan.inputs.digests | state.digests)
    return state


def check_patterns(plan: Plan, runs: Iterable[Run]) -> None:
    """Raise InputError unless each command's runs were read alike. No id has the log_pattern."""
    digests: dict[str, str] = {}  # by backend
    for run in runs:
        backend_key = plan.candidates[run.candidate_id].backend_key
        if digests.setdefault(backend_key, run.pattern_digest) != run.pattern_digest:
            raise InputError(
                "These studies differ in log_pattern. Run each with the same one, which reads its "
                "stored output again, and then merge them."
            )


def merge_sources(stores: Iterable[StudyStore], target: StudyStore) -> None:
    """Give `target` each source file from the first of `stores` that has it."""
    contents: dict[Path, bytes] = {}
    for store in stores:
        for path in list_files(store.code_directory):
            contents.setdefault(path.relative_to(store.code_directory), path.read_bytes())
    for name, content in contents.items():
        (target.code_directory / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target.code_directory / name, content)


def merge_stores(sources: Sequence[StudyStore], target: StudyStore) -> tuple[Plan, int]:
    """Copy the finished runs that `target` lacks. Return its plan and their count.

    The caller has entered `lock_for_writing` for the target.
    """
    stores = [target, *sources] if target.exists() else sources
    plans = [store.read_plan() for store in stores]
    for store, plan in zip(stores, plans, strict=True):
        if not plan.capabilities.can_train:
            raise InputError(
                f"{store.path} holds imported runs. Concatenate the tables, and import the result."
            )
        if difference := describe_difference(plans[0], plan):
            raise InputError(
                f"{stores[0].path} and {store.path} differ in {difference}. Only runs of one study "
                "on the same data can be merged."
            )
    finished = [s.read_run_list(p).read_finished_runs() for s, p in zip(stores, plans, strict=True)]
    merged = merge_plans(plans, target.path.name)
    merged = replace(merged, inputs=merge_inputs(stores, plans, finished), has_run_list=True)
    best: dict[RunKey, Run] = {}
    for runs in finished:
        for key in filter(merged.includes_run, runs):
            best[key] = max(best.get(key, runs[key]), runs[key], key=attrgetter("completion_level"))
    check_patterns(merged, best.values())
    copied = [key for key, run in best.items() if run.directory.parents[2] != target.path]
    for key in copied:
        directory = find_free_directory(target.create_run_list().read_run(*key))
        copy_run(best[key], directory)
        best[key] = read_run(directory, key[1])
    start_version(target, merged, target.create_run_list(best.values()))
    if "seeds" in merged.overrides:
        target.update_overrides({"seeds": merged.overrides["seeds"]})
    merge_sources(compress(stores, finished), target)  # without runs, its code was not compared
    return merged, len(copied)
