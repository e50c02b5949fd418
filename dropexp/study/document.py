"""A study's file or dict with its overrides applied, before any value is interpreted."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from dropexp.backends.code.sources import compute_file_digests, list_code_files
from dropexp.core.errors import InputError
from dropexp.data.loading import COMPRESSION_SUFFIXES, TABLE_SUFFIXES, find_dataset_name
from dropexp.study.yaml_loader import Section, convert_python, normalize_key, parse_yaml, read_yaml

Config = str | Path | Mapping[str, Any]


class Assignments(dict[str, Any]):
    """Overrides from the command line, which messages attribute to the option."""


class Checkout(NamedTuple):
    """A mirror of the project with the kept source of a version, in which that version runs."""

    root: Path
    original: Path  # the directory of the study's file


@dataclass(frozen=True)
class Document:
    """A study's uninterpreted keys and values, and where they came from."""

    root: Section
    path: Path | None  # None for a dict
    overrides: dict[str, Any]
    directory: Path  # the base of relative paths
    memory_datasets: dict[str, Any]  # DataFrames and dicts of arrays, by their name in `root`
    code_objects: dict[str, Any] = field(default_factory=dict)  # functions and classes, likewise
    checkout: Checkout | None = None  # that holds `directory`

    @property
    def source_name(self) -> str:
        return str(self.path or "the config dict")

    def get_location(self, key: str) -> str:
        """Return text such as "sweep.yaml, line 3", with which an error begins."""
        return self.root.locations.get(key, self.source_name)

    def get_code_references(self) -> tuple[str | None, list[str]]:
        """Return the `trainer` and the `plugins`."""
        trainer, plugins = self.root.get("trainer"), self.root.get("plugins") or []
        plugins = [plugins] if isinstance(plugins, str) else plugins
        if not isinstance(trainer, str | None):
            raise InputError(f"{self.get_location('trainer')}: trainer takes FILE:FUNCTION.")
        if not isinstance(plugins, list) or not all(isinstance(each, str) for each in plugins):
            raise InputError(
                f"{self.get_location('plugins')}: plugins takes a list of files or modules."
            )
        return trainer, list(dict.fromkeys(plugins))

    def list_code_files(self) -> list[str]:
        """Return the paths of all trainers and plug-ins, as they are written."""
        trainer, plugins = self.get_code_references()
        trainers = [trainer, *(body.get("trainer") for body in self.get_method_sections().values())]
        return list_code_files([*filter(None, trainers), *plugins])

    def get_method_sections(self) -> dict[str, Section]:
        """Return each method that has keys, by its name as it is written."""
        methods = self.root.get("methods")
        methods = methods if isinstance(methods, Section) else Section()
        return {
            methods.spellings.get(k, k): body
            for k, body in methods.items()
            if isinstance(body, Section)
        }

    def compute_code_digests(self) -> list[str]:
        """Return a digest of the text of the trainer, or of each plug-in."""
        trainer, plugins = self.get_code_references()
        return compute_file_digests(filter(None, [trainer, *plugins]), self.directory)

    def add_code(self, trainer: Any = None, plugins: Sequence[Any] = ()) -> Document:
        """Return the document with functions, classes or references from Python, as overrides."""
        objects, overrides = dict(self.code_objects), dict[str, Any]()

        def create_reference(value: Any) -> str:
            if isinstance(value, str | os.PathLike):
                return os.fspath(value)
            reference = f"<{getattr(value, '__name__', type(value).__name__)}>"
            if objects.setdefault(reference, value) is not value:
                raise InputError(f"Two plug-ins are named {reference}. Rename one.")
            return reference

        if trainer is not None:
            overrides["trainer"] = create_reference(trainer)
        if plugins:
            added = plugins if isinstance(plugins, list | tuple) else [plugins]
            overrides["plugins"] = [*self.get_code_references()[1], *map(create_reference, added)]
        for key, value in overrides.items():
            self.root.set_item(key, value, f"the {key} argument")
        return replace(self, overrides=self.overrides | overrides, code_objects=objects)


def load_document(config: Config, overrides: Mapping[str, Any] | None = None) -> Document:
    """Read a study file or a dict, and apply `overrides`, whose keys may be dotted."""
    if not isinstance(config, str | os.PathLike | Mapping):
        raise InputError(
            f"config cannot be {config!r:.60}. It takes a study file's path, or a dict."
        )
    location = "--set" if isinstance(overrides, Assignments) else "the set argument"
    path = None if isinstance(config, Mapping) else Path(config).expanduser()
    if path and path.suffix.lower() in {".npz", *TABLE_SUFFIXES, *COMPRESSION_SUFFIXES} - {".txt"}:
        raise InputError(
            f"{path} is data, and not a study. To write a study for it, run "
            f"`dropexp init {shlex.quote(str(path))}`"
        )
    datasets: dict[str, Any] = {}
    root = (
        read_yaml(path)
        if path
        else convert_python(extract_datasets(config, datasets), "the config dict")
    )
    directory = path.parent if path else Path()
    if overrides and not (
        isinstance(overrides, Mapping) and all(isinstance(k, str) for k in overrides)
    ):
        raise InputError('set takes a dict, such as {"seeds": 1}.')
    applied = {}
    for key, value in extract_datasets(overrides or {}, datasets).items():
        value = convert_python(value, location)
        applied[key] = resolve_paths(value, directory) if key.endswith("dataset") else value
        apply_override(root, key, convert_python(applied[key], location), location)
    return Document(root, path, applied, directory, datasets)


def extract_datasets(value: Any, datasets: dict[str, Any], key: str = "", depth: int = 0) -> Any:
    """Move in-memory data from `value` into `datasets`, and leave a name in its position."""
    if key.endswith("dataset") and (isinstance(value, Mapping) or hasattr(value, "columns")):
        name = f"<{'arrays' if isinstance(value, Mapping) else 'DataFrame'} {len(datasets) + 1}>"
        datasets[name] = value
        return name
    if isinstance(value, Mapping) and depth < 3:
        return {k: extract_datasets(item, datasets, str(k), depth + 1) for k, item in value.items()}
    if isinstance(value, list | tuple) and depth < 4:
        return [extract_datasets(item, datasets, key, depth + 1) for item in value]
    return value


def parse_assignments(assignments: Sequence[str], option: str = "--set") -> dict[str, Any]:
    """Return the values of KEY=VALUE arguments. Each value is YAML."""
    values = Assignments()
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (equals and key.strip()):
            raise InputError(f"{option} {assignment}: write KEY=VALUE, such as {option} epochs=10.")
        if key in values and option != "--set":
            raise InputError(f"{option} has {key} twice, and a condition has one value. Keep one.")
        is_comma = text.strip() == ","  # for `decimal`; it is not valid YAML without quotes
        values[key] = (
            "," if is_comma else parse_yaml(text, f"{option} {key}", has_line_numbers=False)
        )
    return values


def resolve_paths(value: Any, directory: Path) -> Any:
    """Resolve a path that does not exist in `directory` against the working directory."""
    if isinstance(value, list):
        return [resolve_paths(item, directory) for item in value]
    is_path = isinstance(value, str) and not find_dataset_name(value)
    if is_path and not (directory / value).exists() and Path(value).exists():
        return str(Path(value).absolute())
    return value


def apply_override(root: Section, dotted_key: str, value: Any, location: str) -> None:
    *parent_keys, key = map(normalize_key, dotted_key.split("."))
    if not parent_keys:
        remove_from_grids(root, key)
    parent: Any = root
    for parent_key in parent_keys:
        if isinstance(parent, Section) and parent.get(parent_key) is None:
            parent.set_item(parent_key, Section(), location)
        parent = parent[get_container_key(parent, parent_key, f"{location} {dotted_key}")]
    if isinstance(parent, Section):
        parent.set_item(key, value, location)
    else:
        parent[get_container_key(parent, key, f"{location} {dotted_key}")] = value


def get_container_key(parent: Any, key: str, location: str) -> Any:
    if isinstance(parent, Section):
        return key
    if not isinstance(parent, list):
        raise InputError(f"{location}: a single value has no {key}. Set it as a whole.")
    if not key.isdecimal() or int(key) >= len(parent):
        raise InputError(
            f"{location}: the value before {key} is a list. Give an index from 0 to "
            f"{len(parent) - 1}, as in sweep.0.keep_ratio."
        )
    return int(key)


def remove_from_grids(root: Section, key: str) -> None:
    """Remove the lists that would take precedence over a single value for `key`."""
    sweep = root.get("sweep")
    for grid in [*(sweep if isinstance(sweep, list) else [sweep]), root.get("tune")]:
        if isinstance(grid, Section):
            grid.pop(key, None)
