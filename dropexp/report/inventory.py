"""The output of `show` and `run --dry-run`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dropexp.analysis.summary import Summary, replay_decisions
from dropexp.core.errors import InputError
from dropexp.core.records import RunStatus
from dropexp.core.settings import Role
from dropexp.core.text import (
    format_count,
    format_settings,
    format_value,
    render_yaml,
    sanitize_text,
)
from dropexp.report.terminal import render_text_table
from dropexp.runner.jobs import Job, group_required_runs
from dropexp.store.runs import Run
from dropexp.store.schemas import DamagedFileError, RunRecord
from dropexp.store.studies import StudyStore
from dropexp.study.methods import CODE_KEYS
from dropexp.study.plan import Plan

PROGRAM_KEYS = (*CODE_KEYS, "plugins", "inputs", "metric", "direction")


def format_seed_ranges(seeds: Sequence[int]) -> str:
    """Return text such as "0-4, 7"."""
    ranges: list[list[int]] = []
    for seed in sorted(seeds):
        if ranges and seed == ranges[-1][1] + 1:
            ranges[-1][1] = seed
        else:
            ranges.append([seed, seed])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)


def render_study(store: StudyStore) -> str:
    """Return the seeds of each condition by status, then the stored runs that the plan omits."""
    plan = store.read_plan()
    table = [["id", "condition", "seeds"]]
    summary = replay_decisions(plan, store.read_run_list(plan).read_run)
    for id_, runs in group_required_runs(summary).items():
        seeds = defaultdict(list)
        for run in runs:
            seeds[run.status].append(run.seed)
        states = "; ".join(f"{status} {format_seed_ranges(each)}" for status, each in seeds.items())
        table.append([id_, plan.format_label(plan.candidates[id_]), states])

    unused = defaultdict(list)
    for key, stored in store.read_runs().items():
        if not plan.includes_run(key):
            unused[key[0]].append(stored[-1])
    if not unused:
        return render_text_table(table)
    earlier = [["id", "condition", "seeds"]]
    for id_, runs in unused.items():
        seed_ranges = format_seed_ranges([run.seed for run in runs])
        earlier.append([id_, format_unused_label(plan, runs[0]), seed_ranges])
    heading = "Left over, and used if the config includes them, as after `--set seeds=N`:"
    return f"{render_text_table(table)}\n\n{heading}\n{render_text_table(earlier)}"


def format_unused_label(plan: Plan, run: Run) -> str:
    """Return the settings that vary or that differ from those of `plan`."""
    try:
        record = run.read_record()
    except DamagedFileError:
        return "damaged"
    current = plan.first_candidate.values
    values = {
        key: value
        for key, value in record.settings.items()
        if key in plan.varying or format_value(value) != format_value(current.get(key))
    }
    is_same_data = any(c.data_digest == record.data_digest for c in plan.candidates.values())
    parts = [format_settings(values), "" if is_same_data else "other data"]
    return ", ".join(filter(None, parts)) or plan.name


def render_run_config(store: StudyStore, reference: str) -> str:
    """Return a config that reproduces the run ID/SEED, with its traceback if it failed."""
    id_prefix, _, seed_text = reference.partition("/")
    seed_text = seed_text.removeprefix("seed-").lstrip("0") or "0"
    ids = [path.name for path in store.path.glob("runs/*") if path.name.startswith(id_prefix)]
    stored = store.read_runs(ids)
    found = [key for key in stored if str(key[1]) == seed_text]
    if len(found) != 1:
        raise InputError(
            f"--run {reference} matches {format_count(len(found), 'run')}. Give ID/SEED, with an "
            "id and a seed that `dropexp show` lists."
        )
    id_, seed = found[0]
    plan = store.read_plan()
    run = store.read_run_list(plan).read_run(id_, seed)
    try:
        record = (run if run.status is RunStatus.DONE else stored[id_, seed][-1]).read_record()
    except DamagedFileError:
        raise InputError(f"Run {id_}/{seed} is damaged. `dropexp run` repairs it.") from None
    comments = [f"Run {id_}/{seed}. Save this beside the study file, which paths are relative to."]
    if record.data_digest:
        comments.append(f"Its data has the digest {record.data_digest}.")
    if id_ not in plan.candidates:
        comments.append("The run is left over, and may have used other code than the study's.")
    comments += [f"{name} is from: {source}" for name, source in record.sources.items()]
    if record.traceback:
        comments += ["It failed:", record.traceback]
    header = "".join(f"# {line}\n" for line in "\n".join(comments).splitlines())
    config = get_program_keys(plan, id_) | get_run_settings(plan, record) | {"seeds": [seed]}
    config = store.read_origin().restore_paths(config, plan.user_names)
    return sanitize_text(header + render_yaml(config)).rstrip()


def get_program_keys(plan: Plan, candidate_id: str) -> dict[str, Any]:
    """Return the keys besides the settings that determine a run and its metrics."""
    keys = {key: plan.config[key] for key in PROGRAM_KEYS if key in plan.config}
    candidate = plan.candidates.get(candidate_id)
    if candidate and candidate.backend_key:  # a method's own program replaces the study's
        method = plan.config["methods"][candidate.backend_key]
        keys = {k: v for k, v in keys.items() if k not in ("trainer", "command", "plugins")}
        keys |= {key: method[key] for key in CODE_KEYS if key in method}
    return keys


def get_run_settings(plan: Plan, record: RunRecord) -> dict[str, Any]:
    """Return the settings that have an effect and are not off."""
    settings = {}
    for key, value in record.settings.items():
        declared = plan.declarations.get(key)
        is_off = declared and declared.role is not Role.CORE and value == declared.default
        if declared and declared.is_argument:
            settings[key] = quote_exponents(value)
        elif key not in record.inactive and not is_off:
            settings[key] = value
    return settings


def quote_exponents(value: Any) -> Any:
    """YAML would write the float 1e-05 as 1.0e-05, which is another argument."""
    if isinstance(value, list):
        return list(map(quote_exponents, value))
    return str(value) if isinstance(value, float) and "e" in str(value) else value


def render_dry_run(summary: Summary, jobs: Sequence[Job]) -> str:
    """Return the seeds of each condition that are done, and those that `jobs` would train."""
    plan, to_train = summary.plan, {job.key[:2] for job in jobs}
    required = group_required_runs(summary)
    table = [["condition", "seeds done", "seeds to train"]]
    for id_, runs in required.items():
        done = [run.seed for run in runs if (id_, run.seed) not in to_train]
        pending = [run.seed for run in runs if (id_, run.seed) in to_train]
        cells = (format_seed_ranges(seeds) or "none" for seeds in (done, pending))
        table.append([plan.format_label(plan.candidates[id_]), *cells])
    total = format_count(sum(map(len, required.values())), "run")
    may_grow = plan.is_sequential or any(c.missing_trial_count for c in summary.conditions)
    more = " Their results determine which runs follow." if jobs and may_grow else ""
    return f"{render_text_table(table)}\nWould train {len(jobs):,} of {total}.{more}"
