"""The files that a study's runs have read: their portable names, digests and kept sources."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dropexp.backends.code.auditing import InputFile
from dropexp.backends.code.digests import compute_digest, compute_file_digest
from dropexp.core.files import write_atomically
from dropexp.store.studies import StudyStore, iterate_superseded_runs
from dropexp.study.plan import Candidate, InputState, Plan, get_columns_key


class InputRegistry:
    """A file below `directory` is named by its relative path. Other paths stay on this machine."""

    def __init__(self, store: StudyStore, directory: Path) -> None:
        self.store, self.directory = store, directory.resolve()
        self.external: dict[str, str] = {}  # paths by name
        self.column_digests: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError):
            self.external = dict(json.loads(store.get_local_path("inputs").read_bytes()))

    def get_name(self, path: Path) -> str:
        if path.is_relative_to(self.store.code_directory.resolve()):
            return path.relative_to(self.store.code_directory.resolve()).as_posix()
        if path.is_relative_to(self.directory):
            return path.relative_to(self.directory).as_posix()
        name = f"external-{compute_digest(os.path.relpath(path, self.directory))[:8]}/{path.name}"
        self.external[name] = str(path)
        return name

    def get_path(self, name: str) -> Path:
        return Path(self.external.get(name) or self.directory / name)

    def save_paths(self) -> None:
        if self.external:
            write_atomically(self.store.get_local_path("inputs"), json.dumps(self.external))

    def describe_inputs(
        self, candidate: Candidate, files: Mapping[Path, InputFile]
    ) -> dict[str, Any]:
        """Return the fields of a run's record."""
        known_count = len(self.external)
        named = {self.get_name(path): each for path, each in files.items()}
        if len(self.external) > known_count:
            self.save_paths()
        key = get_columns_key(candidate.data_digest)
        columns = {key: self.column_digests[key]} if key in self.column_digests else {}
        return {
            "inputs": {name: each.digest for name, each in named.items()} | columns,
            "modified_inputs": [name for name, each in named.items() if each.is_modified],
        }

    def compute_digests(self, names: Iterable[str]) -> dict[str, str]:
        """A file that is absent, as on a reviewer's machine, cannot be compared."""
        digests = ((name, compute_file_digest(self.get_path(name))) for name in names)
        return {name: digest for name, digest in digests if digest}

    def find_changes(self, plan: Plan) -> list[str]:
        current = self.compute_digests(plan.inputs.digests)
        return [name for name in current if current[name] != plan.inputs.digests[name]]

    def read_state(self, plan: Plan, sources: Iterable[Path], keep_runs: bool) -> InputState:
        """Return `plan.inputs` with the current digests of `sources` and of all recorded files."""
        ids = {each.id for each in plan.candidates.values() if each.uses_code or keep_runs}
        runs = (
            [self.store.read_run(*key) for key in self.store.list_runs() if key[0] in ids]
            if ids
            else []
        )
        earlier_runs = [
            r for run in runs if run.modified_inputs for r in iterate_superseded_runs(run)
        ]
        counts = Counter(name for run in runs for name in run.inputs)
        counts.update(name for run in earlier_runs for name in run.modified_inputs)
        modified = Counter(name for run in runs + earlier_runs for name in run.modified_inputs)
        # A file that changes during every run is an output. An edit by hand affects only a few.
        names = [name for name, count in counts.items() if not modified[name] == count > 1]
        digests = self.compute_digests([*names, *map(self.get_name, sources)]) | self.column_digests
        earlier = plan.inputs
        kept = {
            n: old
            for n, old in earlier.kept.items()
            if keep_runs or digests.get(n) == earlier.digests.get(n)
        }
        if keep_runs:
            for name, digest in {
                *earlier.digests.items(),
                *(i for r in runs for i in r.inputs.items()),
            }:
                if digests.get(name, digest) != digest:
                    kept[name] = sorted({*kept.get(name, ()), digest})
        return replace(earlier, digests=dict(sorted(digests.items())), kept=kept)

    def write_sources(
        self, plan: Plan, sources: Mapping[Path, str], others: Mapping[str, str]
    ) -> None:
        """Keep the Python files of the user's code in the study, and no other file."""
        files = {name: text.encode() for name, text in others.items()}
        files |= {self.get_name(path): text.encode() for path, text in sources.items()}
        for name in plan.inputs.digests.keys() - files.keys():
            with suppress(OSError):
                files |= {name: self.get_path(name).read_bytes()} if name.endswith(".py") else {}
        self.save_paths()
        if not any(path.is_relative_to(self.store.code_directory.resolve()) for path in sources):
            shutil.rmtree(self.store.code_directory, ignore_errors=True)
            for name, content in files.items():
                (path := self.store.code_directory / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)
