"""From a config to a plan: parsing it, loading its code and its data, and resolving it."""

import glob
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dropexp.backends.base import Backends, combine_capabilities
from dropexp.backends.code.bundles import Bundle
from dropexp.backends.code.digests import CodeVersion, compute_digest
from dropexp.core.errors import InputError
from dropexp.runner.jobs import RunOptions
from dropexp.runner.pools import Pool, open_pool, pack_backend
from dropexp.store.restoration import restore_document
from dropexp.store.studies import StudyStore
from dropexp.study.datasets import StudyData, check_held_out_sets
from dropexp.study.definition import Study, parse_study
from dropexp.study.document import Config, Document, load_document
from dropexp.study.notes import list_planning_notes
from dropexp.study.paths import make_portable
from dropexp.study.plan import DECLARED_FILES_KEY, InputState, Plan
from dropexp.study.planning import build_plan
from dropexp.study.resolution import resolve_study
from dropexp.workflows.backend_selection import create_backends
from dropexp.workflows.lookup import locate_study


@dataclass(frozen=True)
class PreparedStudy:
    """A plan together with the data and the code that its runs need."""

    study: Study
    backends: Backends
    data: StudyData
    plan: Plan
    notes: list[str]  # to log before training
    memory_per_run: int
    declared_paths: list[Path]  # of `inputs`
    restored_from: StudyStore | None = None  # if it does not come from a config
    is_version: bool = False  # so that it must have the inputs that it ran with

    @property
    def bundles(self) -> list[Bundle]:
        return [bundle for backend in self.backends.values() for bundle in backend.bundles]

    def open_pool(self, options: RunOptions, project: Path) -> Pool:
        """Return the workers. `project` is the directory whose files all count as inputs."""
        data = {each.digest: each for each in self.data.loaded.values()}
        packed = {key: pack_backend(backend, project) for key, backend in self.backends.items()}
        uses_library_threads = all(each.uses_library_threads for each in self.backends.values())
        return open_pool(packed, data, options, self.memory_per_run, uses_library_threads)


def list_input_patterns(study: Study) -> list[str]:
    patterns = study.code.get("inputs") or []
    return list(map(str, patterns if isinstance(patterns, list) else [patterns]))


def find_declared_paths(study: Study) -> list[Path]:
    """Return the files that match `inputs`."""
    directory, paths = study.document.directory.resolve(), list[Path]()
    for pattern in list_input_patterns(study):
        path = Path(pattern).expanduser()
        if (directory / path).is_dir():
            path /= "**"
        names = glob.glob(str(path), root_dir=directory, recursive=True)  # noqa: PTH207
        matches = (Path(os.path.normpath(directory / name)) for name in sorted(names))
        files = [each for each in matches if each.is_file() and "__pycache__" not in each.parts]
        if not files:
            raise InputError(
                f"{study.get_location('inputs')}: no file matches {pattern}. Paths are relative to "
                "the study file."
            )
        paths += files
    return list(dict.fromkeys(paths))


def resolve_code(
    study: Study, backends: Backends, stored: InputState, keep_runs: bool
) -> InputState:
    """Return the digests for the ids. With `keep_runs`, edited code keeps its stored digest."""
    versions = {k: v for backend in backends.values() for k, v in backend.code_versions.items()}
    if patterns := list_input_patterns(study):
        digest = compute_digest(make_portable({"dataset": patterns}))
        versions["inputs"] = CodeVersion(digest, digest)
    code, aliases = {}, {}
    for name, (id_digest, content_digest) in versions.items():
        kept = stored.code.get(name) if keep_runs else stored.code_aliases.get(content_digest)
        code[name] = kept or id_digest
        if code[name] != id_digest:
            aliases[content_digest] = code[name]
    return replace(stored, code=code, code_aliases=aliases)


def parse_document(document: Document) -> tuple[Study, Backends]:
    """Return the study and its backends. This executes the study's trainer or plug-in files."""
    backends = create_backends(document)
    schemas = {key: backend.schema for key, backend in backends.items()}
    return parse_study(document, schemas, combine_capabilities(backends)), backends


def find_stored_study(config: Config, results: Path) -> StudyStore | None:
    """Return the study that `config` names as a directory or as STUDY@VERSION, if it does."""
    if not isinstance(config, str | os.PathLike):
        return None
    path = Path(config).expanduser()
    if StudyStore(path).exists():
        return StudyStore(path.resolve())
    if re.search(r"@\d+$", path.name) and not path.is_file():
        return locate_study(path, results)[0]
    return None


def prepare_run(
    config: Config,
    overrides: Mapping[str, Any] | None,
    results: Path,
    download: bool = True,
    keep_runs: bool = False,
    **code: Any,
) -> tuple[PreparedStudy, StudyStore]:
    """Return the plan and the store for a study file, a dict or a study directory.

    `code` holds the `trainer` and `plugins` that were passed from Python.
    """
    if stored := find_stored_study(config, results):
        is_version = not StudyStore(Path(str(config)).expanduser()).exists()
        prepared = prepare_stored_study(stored, overrides, is_version, download, keep_runs, **code)
        return prepared, StudyStore(stored.path)
    if isinstance(config, str | os.PathLike) and not Path(config).expanduser().is_file():
        shipped = Path("configs", f"{config}.yaml")
        config = shipped if shipped.is_file() else config
    study, backends = parse_document(load_document(config, overrides).add_code(**code))
    store = StudyStore(results / study.name)
    store.check_writable()
    store.check_owner(study.document.path)
    prepared = prepare_study(study, backends, download, store, keep_runs)
    directory = study.document.directory.resolve()
    relative = (
        directory.relative_to(store.project) if directory.is_relative_to(store.project) else Path()
    )
    return replace(
        prepared, plan=replace(prepared.plan, config_directory=relative.as_posix())
    ), store


def prepare_stored_study(
    store: StudyStore,
    overrides: Mapping[str, Any] | None = None,
    prefers_kept: bool = True,
    download: bool = True,
    keep_runs: bool = False,
    **code: Any,
) -> PreparedStudy:
    """Resolve a stored study again, on the data that it ran with.

    With `prefers_kept`, it has its own source in place of files that were edited since.
    """
    stored = store.read_plan()
    prepared = prepare_study(
        *parse_document(restore_document(store, stored, overrides, prefers_kept).add_code(**code)),
        download,
        store,
        keep_runs,
    )
    digests = {candidate.data_digest for candidate in stored.candidates.values()}
    if any(data.digest not in digests for data in prepared.data.loaded.values()):
        raise InputError(
            f"The data that was found for {stored.name} is not the data that it ran with, or an "
            "earlier dropexp read it differently. Add --set dataset=PATH for the original, or run "
            "the study's config to train on this data."
        )
    overrides = stored.overrides | prepared.plan.overrides
    plan = replace(prepared.plan, overrides=overrides, config_directory=stored.config_directory)
    return replace(prepared, plan=plan, restored_from=store, is_version=prefers_kept)


def prepare_study(
    study: Study,
    backends: Backends,
    download: bool = True,
    store: StudyStore | None = None,
    keep_runs: bool = False,
) -> PreparedStudy:
    """Return the plan, with the ids that --keep-runs gave the runs in `store`."""
    stored, declared_paths = None, find_declared_paths(study)
    with suppress(InputError):  # a new or damaged study
        stored = store.read_plan() if store else None
    inputs = resolve_code(study, backends, stored.inputs if stored else InputState(), keep_runs)
    data = StudyData(study)
    resolution = resolve_study(study, data, backends, inputs.code)  # validates before any download
    if download:
        data.download_missing_datasets()
    constants = data.compute_column_digests()
    if declared_paths:
        directory = study.document.directory.resolve()
        names = [
            p.relative_to(directory) if p.is_relative_to(directory) else Path(p.name)
            for p in declared_paths
        ]
        constants[DECLARED_FILES_KEY] = compute_digest([each.as_posix() for each in names])
    plan = replace(build_plan(resolution), inputs=replace(inputs, constants=constants))
    if stored and inputs.code_aliases:
        ids = {id_ for id_, candidate in plan.candidates.items() if candidate.uses_code}
        if keep_runs and ids.isdisjoint(stored.candidates):  # there is no run to keep
            return prepare_study(study, backends, download)
    check_held_out_sets(plan, data)
    notes = list_planning_notes(resolution, plan)
    return PreparedStudy(
        study, backends, data, plan, notes, resolution.memory_per_run, declared_paths
    )
