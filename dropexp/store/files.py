"""The project's files as a study sees them: portable names, and digests of their content."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from dropexp.backends.code.digests import compute_digest, compute_file_digest
from dropexp.backends.tracer.sitecustomize import format_state
from dropexp.core.files import write_atomically
from dropexp.store.studies import StudyStore
from dropexp.study.document import Checkout

ABSENT = "absent"  # in place of a digest
PRESENT = "present"  # it exists, and its content does not matter
EXTERNAL_PREFIX = "external-"
# A file that is younger could change again without a new time, on a coarse file system.
MIN_CACHED_AGE_NS = 2_000_000_000


class ProjectFiles:
    """A file of the project is named by its path from `directory`, where the study's file is.

    The directory of any other file has a digest for a name, and its path stays on this machine.
    Paths are text here, as pathlib would take seconds for a data set's files.
    """

    def __init__(
        self, store: StudyStore, directory: Path, checkout: Checkout | None = None
    ) -> None:
        self.store, self.directory, self.checkout = store, directory.resolve(), checkout
        self.original = checkout.original if checkout else self.directory
        self.root = store.project if self.original.is_relative_to(store.project) else self.original
        self.prefixes: dict[str, str] = {}  # of the names in a directory, by its path
        self.external: dict[str, list[str]] = {}  # its relative and absolute path, by prefix
        self.cache: dict[str, list[str]] = {}  # the state and the digest, by path
        self.cache_path = store.get_local_path("files")
        with suppress(OSError, ValueError, TypeError):
            self.external, self.cache = map(dict, json.loads(self.cache_path.read_bytes()))
        self.has_new_digests, self.saved_external_count = False, len(self.external)

    def get_prefix(self, directory: str) -> str:
        """Return what the names of the files in `directory` begin with."""
        if directory not in self.prefixes:
            path = Path(directory)
            is_in_checkout = self.checkout and path.is_relative_to(self.checkout.root)
            start = self.directory if is_in_checkout else self.original
            relative = Path(os.path.relpath(path, start)).as_posix()
            if is_in_checkout or path.is_relative_to(self.root):
                prefix = f"{relative}/".removeprefix("./")
            else:
                prefix = f"{EXTERNAL_PREFIX}{compute_digest(relative)[:8]}/"
                self.external[prefix] = [relative, directory]
            self.prefixes[directory] = prefix
        return self.prefixes[directory]

    def get_name(self, path: str | Path) -> str:
        """Return the name of an absolute, normalized path."""
        directory, _, name = os.fspath(path).rpartition(os.sep)
        return self.get_prefix(directory or os.sep) + name

    def get_path(self, name: str) -> str:
        """Return a path that does not exist for an external file that this machine never saw."""
        if not name.startswith(("../", EXTERNAL_PREFIX)):
            return f"{self.directory}{os.sep}{name}"
        prefix = name[: name.find("/") + 1]
        if prefix not in self.external:
            return os.path.normpath(f"{self.directory}/{name}")
        relative, absolute = self.external[prefix]
        moved = os.path.normpath(f"{self.original}/{relative}/{name.removeprefix(prefix)}")
        is_moved = os.path.exists(moved)  # with the project
        return moved if is_moved else os.path.join(absolute, name.removeprefix(prefix))

    def find_digest(self, path: str, state: str | None = None) -> str | None:
        """Return the digest of the file's content, ABSENT, or PRESENT for a directory.

        With `state`, return the digest of that earlier content, or None if it is not known.
        """
        cached_state, digest = self.cache.get(path, ("", ""))
        if state == cached_state:
            return digest
        try:
            status = os.stat(path)
            if state not in (None, format_state(status)):
                return None
            if not S_ISREG(status.st_mode):
                return PRESENT
            if format_state(status) != cached_state:
                digest = compute_file_digest(path)
                if time.time_ns() - status.st_ctime_ns > MIN_CACHED_AGE_NS:
                    self.cache[path], self.has_new_digests = [format_state(status), digest], True
        except OSError, ValueError:
            return None if state else ABSENT
        return digest

    def save_cache(self) -> None:
        """Keep the digests, so that the next command reads only the files that have changed."""
        if self.has_new_digests or len(self.external) != self.saved_external_count:
            write_atomically(self.cache_path, json.dumps([self.external, self.cache]))
            self.has_new_digests, self.saved_external_count = False, len(self.external)
