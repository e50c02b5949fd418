"""Rebuilding the config of a stored study, so that a shared directory can be continued."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dropexp.backends.code.sources import split_reference
from dropexp.core.errors import InputError
from dropexp.core.records import StudyKind
from dropexp.data.cache import find_entry
from dropexp.data.loading import NAMES, get_memory_key
from dropexp.store.studies import StudyStore
from dropexp.study.document import Document, load_document
from dropexp.study.paths import map_paths
from dropexp.study.plan import Plan


def restore_document(
    store: StudyStore, plan: Plan, overrides: Mapping[str, Any] | None = None
) -> Document:
    if plan.kind is StudyKind.IMPORTED:
        raise InputError(
            f"{plan.name} holds imported runs, so dropexp has no trainer and no model for it."
        )
    expect = [{"where": e.where, "metric": e.metric, e.test: e.target} for e in plan.expect]
    config = plan.config | {"name": store.path.name, "expect": expect}
    cached = {
        name: entry
        for each in plan.conditions.values()
        if (name := str(each.settings.get("dataset"))).startswith("<")
        if (entry := find_entry(get_memory_key(each.data_digest)))
    }
    names = plan.get_input_names() - {*NAMES, *cached}
    if isinstance(overrides, Mapping) and "dataset" in overrides:
        names -= {each.settings.get("dataset") for each in plan.conditions.values()}
    config, directory = locate_inputs(store, plan, config, names)
    document = load_document(config, overrides)
    return replace(
        document,
        directory=directory,
        memory_datasets=cached | document.memory_datasets,
    )


def locate_inputs(
    store: StudyStore, plan: Plan, config: dict[str, Any], names: set[str]
) -> tuple[dict[str, Any], Path]:
    """Return `config`, and the first directory from which all of its paths `names` exist.

    A path outside of the config's directory was stored as a file name, and is restored here.
    """
    origin = store.read_origin()
    counts = Counter(path.name for path in origin.inputs)
    paths = {
        p.name: p for p in origin.inputs if p.name in names and counts[p.name] == 1 and p.exists()
    }

    def restore_path(reference: str) -> str:
        name = reference if reference in paths else split_reference(reference)[0]
        return f"{paths[name]}{reference.removeprefix(name)}" if name in paths else reference

    names = names - paths.keys()
    directories = [
        *(path.parent for path in (origin.config, *origin.inputs) if path),
        store.project / plan.config_directory,
        *(Path(), store.path, store.path.parent),
    ]
    for directory in directories:
        if all((directory / name).exists() for name in names):
            return map_paths(restore_path, config), directory
    raise InputError(
        f"{store.path} was run with {', '.join(sorted(names))}, which cannot be found. Run the "
        "command in the directory that holds it, or add --set dataset=PATH."
    )
