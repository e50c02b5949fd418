"""The runs that a version names. They are all that its tables and figures are computed from."""

import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from dropexp.core.files import write_atomically
from dropexp.core.records import RunStatus
from dropexp.store.runs import RUN_NAME, Run, RunKey, get_first_directory, read_run

RUN_LIST_FILE = "runs.txt"
NO_RESULT = "-"  # in place of a checksum: the run is in progress, or its result is not accepted
LINE = re.compile(rf"^([0-9a-f]{{16}})/({RUN_NAME.pattern}) (?P<checksum>\d+|-)\r?\n", re.MULTILINE)


def compute_result_checksum(final: Mapping[str, float] | None) -> str:
    if final is None:
        return NO_RESULT
    values = sorted((name, float(value)) for name, value in final.items())
    return str(zlib.crc32(repr(values).encode()))


def format_line(directory: Path, checksum: str) -> str:
    return f"{directory.parent.name}/{directory.name} {checksum}\n"


class RunList:
    """A line of its file is "ID/DIRECTORY CHECKSUM", and the last one of an id and seed counts.

    The checksum is of the final values, so that no other run can take a deleted run's directory.
    """

    def __init__(self, study: Path, path: Path, runs: Iterable[Run] = ()) -> None:
        self.study, self.path = study, path
        self.cache = {run.key: run for run in runs}
        self.entries = {
            key: (run.directory, compute_result_checksum(run.final if run.is_finished else None))
            for key, run in self.cache.items()
        }

    def read_file(self) -> None:
        for line in LINE.finditer(self.path.read_text("utf-8", errors="replace")):
            directory = self.study / "runs" / line[1] / line[2]
            self.entries[line[1], int(line[3])] = directory, line["checksum"]

    def write_file(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lines = (format_line(*self.entries[key]) for key in sorted(self.entries))
        write_atomically(self.path, "".join(lines))

    def add_run(self, directory: Path, seed: int, final: Mapping[str, float] | None) -> None:
        """Name the run in `directory`, whose result counts if it has these `final` values."""
        key = directory.parent.name, seed
        self.entries[key] = directory, compute_result_checksum(final)
        self.cache.pop(key, None)
        with self.path.open("ab") as file:
            file.write(format_line(*self.entries[key]).encode())

    def read_run(self, candidate_id: str, seed: int) -> Run:
        """Return the named run in any state, or a missing one."""
        key = candidate_id, seed
        if key not in self.entries:
            return Run(get_first_directory(self.study, *key), seed, RunStatus.MISSING)
        if key not in self.cache:
            directory, checksum = self.entries[key]
            run = read_run(directory, seed)
            is_other = run.is_finished and checksum != compute_result_checksum(run.final)
            self.cache[key] = run.mark_outdated() if is_other else run
        return self.cache[key]

    def read_finished_runs(self) -> dict[RunKey, Run]:
        """Return the named runs that have a result."""
        runs = {key: self.read_run(*key) for key in self.entries}
        return {key: run for key, run in runs.items() if run.is_finished}
