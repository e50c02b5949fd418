"""The inputs of one running job: from the tracer's records, and from the paths that it names."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dropexp.backends.base import RunFiles
from dropexp.backends.tracer import Access
from dropexp.store.files import ABSENT, PRESENT
from dropexp.store.inputs import (
    CREATED,
    EDITED,
    LISTED,
    MODIFIED,
    WRITTEN,
    InputChecker,
    get_prefix,
    hash_output_name,
    is_content,
)
from dropexp.store.sources import SourceKeeper
from dropexp.store.writers import RunWriter

PYTHON = ":python"  # among the traced inputs, once a Python process has started
Values = dict[str, str]  # by name


@dataclass
class StudyInputs:
    """What the traces of all of a study's jobs share."""

    checker: InputChecker
    sources: SourceKeeper
    declared: Sequence[Path]  # by `inputs`
    module_digests: Mapping[str, str]  # of the text that workers execute, by path
    directories: dict[Path, Values] = field(default_factory=dict)
    known_accesses: dict[Access, tuple[str, str]] = field(default_factory=dict)  # of earlier runs

    def describe_file(self, path: str, state: str | None = None) -> tuple[str, str]:
        """Return the name and the digest of a file that a run reads."""
        name = self.checker.files.get_name(path)
        digest = self.checker.files.find_digest(path, state)
        if digest and is_content(digest) and not self.checker.is_ignored(name):
            self.checker.digests.setdefault(name, digest)
        return name, digest or EDITED

    def keep_sources(self, values: Values) -> None:
        """Copy the source files among a run's inputs to code/."""
        for name, value in values.items():
            if is_content(value):
                self.sources.keep_source(name)

    def iterate_directory(self, root: Path) -> Iterator[tuple[str, str]]:
        for directory, subdirectories, file_names in os.walk(root):
            prefix = self.checker.files.get_prefix(directory)
            subdirectories[:] = (
                n for n in subdirectories if not self.checker.is_ignored(prefix + n)
            )
            yield prefix, LISTED
            yield from ((prefix + name, PRESENT) for name in subdirectories)
            yield from (self.describe_file(os.path.join(directory, name)) for name in file_names)

    def describe_paths(self, paths: Iterable[Path]) -> Values:
        """A directory counts as it was at first, without what runs have added since."""
        values: Values = {}
        for path in paths:
            if path not in self.directories and path.is_dir():
                self.directories[path] = dict(self.iterate_directory(path))
            values |= self.directories.get(path) or [self.describe_file(str(path))]
        return {name: each for name, each in values.items() if not self.checker.is_ignored(name)}


class RunTrace:
    """Collects one run's inputs, and stores them as they arrive."""

    def __init__(self, study: StudyInputs, run_files: RunFiles, writer: RunWriter) -> None:
        self.study, self.checker = study, study.checker
        self.run_files, self.writer = run_files, writer
        self.start_time = time.time_ns()
        self.parts: dict[str, Values] = {"fallback": {}, "named": {}, "traced": {}, "declared": {}}
        for part, values in writer.read_trace():
            self.parts[part] |= values
        earlier = self.combine_parts()
        if not earlier or self.checker.find_changes(earlier):
            writer.discard_progress()
            self.parts = {part: {} for part in self.parts}
        study.keep_sources(self.parts["traced"])  # of an interrupted attempt
        self.add_values("declared", study.describe_paths(study.declared))
        for part, paths in ("named", run_files.named), ("fallback", run_files.fallback):
            values = study.describe_paths(paths)
            self.add_values(
                part, {k: v for k, v in values.items() if not self.checker.is_output(k)}
            )

    def add_values(self, part: str, values: Values) -> None:
        if values:
            self.parts[part] |= values
            self.writer.append_trace([part, values])
            if part != "fallback":  # which may turn out to be unrelated, and may hold secrets
                self.study.keep_sources(values)

    def add_accesses(self, accesses: Iterable[Access]) -> None:
        traced, added, known = self.parts["traced"], Values(), self.study.known_accesses
        for access in accesses:
            name, value = known.get(access, ("", None))
            if not value or traced.get(name, PRESENT) != PRESENT:
                name, value = self.convert_access(access, traced)
                if not value or self.checker.is_ignored(name):
                    continue
                is_unchanged = access.kind == "read" and value == self.checker.digests.get(name)
                if value == PRESENT or is_unchanged:
                    known[access] = name, value
            traced[name] = added[name] = value
        self.add_values("traced", added)

    def convert_access(self, access: Access, traced: Values) -> tuple[str, str | None]:
        """Return the name and its new value, or None if the run's earlier value stands."""
        kind, state, path = access
        if kind == "python":
            return PYTHON, WRITTEN
        if kind == "listed":
            return self.checker.files.get_prefix(path), LISTED
        name = self.checker.files.get_name(path)
        earlier = traced.get(name)
        if kind == "write":
            self.checker.digests.pop(name, None)
            return name, WRITTEN
        if kind == "module":
            is_used = Path(path) in self.run_files.modules  # not of a plug-in that is off
            return name, self.study.module_digests[path] if is_used and not earlier else None
        if kind != "read" or earlier == WRITTEN or self.checker.is_ignored(name):
            return name, None if earlier else kind
        is_new = self.start_time < int(state.split(":")[1]) <= time.time_ns()
        is_repeated = earlier and is_content(earlier)
        if is_new and not is_repeated and not path.endswith(".py"):  # as by torch.save
            self.checker.digests.pop(name, None)
            return name, CREATED + (self.checker.files.find_digest(path, state) or "")
        digest = self.study.describe_file(path, state)[1]
        return name, EDITED if is_repeated and earlier != digest else digest

    def combine_parts(self) -> Values:
        traced = dict(self.parts["traced"])
        fallback = {} if traced.pop(PYTHON, None) else self.parts["fallback"]
        written = {get_prefix(name) for name, value in traced.items() if value == WRITTEN}
        read = {get_prefix(name) for name, value in traced.items() if is_content(value)}
        # A named directory that the run writes to is for outputs. So is a listed one that it does
        # not read, as where a logger looks for the next free version number.
        named_prefixes = (name for name, value in self.parts["named"].items() if value == LISTED)
        outputs = tuple(p for p in named_prefixes if any(each.startswith(p) for each in written))
        named = {k: v for k, v in self.parts["named"].items() if not k.startswith(outputs)}
        inputs = fallback | named
        unread = written - read
        for name, value in traced.items():
            is_entry = value in (LISTED, PRESENT)
            if not (is_entry and (name in inputs or get_prefix(name) in unread)):
                inputs[name] = value
        return inputs | self.parts["declared"]

    def finish_inputs(self, run_files: RunFiles) -> Values:
        """Return the inputs, with the changes that were not traced. `run_files` are as of now."""
        inputs, files = self.combine_parts(), self.checker.files
        added = {files.get_name(path) for path in run_files.named if path.is_file()}
        if PYTHON not in self.parts["traced"]:
            self.study.keep_sources(self.parts["fallback"])
            added.update(map(files.get_name, run_files.fallback))
        for name, value in list(inputs.items()):
            path = files.get_path(name)
            if value == LISTED:
                added.update(self.checker.list_entries(name))
            elif value == ABSENT:
                if os.path.exists(path) and not name.endswith(".py"):
                    added.add(name)
            elif not is_content(value):
                if not os.path.exists(path):  # a temporary file
                    del inputs[name]
            elif not (name.endswith(".py") or files.find_digest(path) == value):
                is_read = name in self.parts["traced"] or name in self.parts["declared"]
                inputs[name] = EDITED if is_read else MODIFIED + get_modification_time(path)
        for name in added:
            if inputs.get(name, ABSENT) == ABSENT and not self.checker.is_ignored(name):
                self.checker.digests.pop(name, None)
                inputs[name] = CREATED
        for name, value in list(inputs.items()):
            if value == WRITTEN and inputs.get(get_prefix(name)) != LISTED:
                inputs[hash_output_name(name)] = inputs.pop(name)
        return inputs


def get_modification_time(path: str) -> str:
    with suppress(OSError):
        return str(os.stat(path).st_mtime_ns)
    return ABSENT
