"""The differences between two plans: in settings, data and code."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dropexp.core.text import format_list
from dropexp.study.plan import Plan


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield keys as `--set` takes them, such as sweep.l2, with their values as text."""
    for key, value in config.items():
        if isinstance(value, Mapping) and value and not value.keys() <= {"min", "max", "log"}:
            yield from flatten_config(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield f"{prefix}{key}", "off" if value is None else text


def get_shared_settings(plan: Plan) -> dict[str, str]:
    """Return the resolved settings that are equal in all conditions, defaults included."""
    first, *others = (each.candidates[0].values for each in plan.conditions)
    shared = {
        k: v
        for k, v in first.items()
        if k not in plan.varying and all(o.get(k) == v for o in others)
    }
    return dict(flatten_config(shared))


def list_changes(old: Plan, new: Plan, changed_files: Sequence[str] = ()) -> list[str]:
    """Return phrases such as "epochs: 10 → 20". There are none if both need the same results."""
    before, after = (dict(flatten_config(each.config)) for each in (old, new))
    old_values, new_values = map(get_shared_settings, (old, new))
    changes = [
        f"{key}: {before.get(key, old_values.get(key, 'unset'))} → "
        f"{after.get(key, new_values.get(key, 'unset'))}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
    defaults = (key for key in old_values.keys() & new_values.keys() if key not in before | after)
    changes += sorted(
        f"{key}: {old_values[key]} → {new_values[key]}"
        for key in defaults
        if old_values[key] != new_values[key]
    )
    old_data, new_data = ({c.data_digest for c in each.candidates.values()} for each in (old, new))
    if old_data != new_data:
        changes.append("the data")
    if changed_files:
        changes.append(f"the content of {format_list(changed_files)}")
    elif old.inputs.code and old.inputs.code != new.inputs.code:
        changes.append("the code")
    has_other_runs = old.candidates.keys() != new.candidates.keys() or old.seeds != new.seeds
    return ["the code, or dropexp's computation"] if has_other_runs and not changes else changes
