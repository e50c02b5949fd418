"""A study's directory, and the results directory that holds the studies."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from dropexp.core.errors import InputError, suggest_name
from dropexp.core.files import hold_lock, try_lock, write_atomically
from dropexp.core.text import format_path
from dropexp.store.migrations import is_run_of_unlisted_version
from dropexp.store.origin import Origin, read_origin, serialize_origin
from dropexp.store.run_lists import RUN_LIST_FILE, RunList
from dropexp.store.runs import LOCAL_DIRECTORY, Run, RunKey, list_run_directories, read_run
from dropexp.store.schemas import DamagedFileError, read_plan, serialize_plan
from dropexp.study.definition import parse_name, validate_name
from dropexp.study.document import load_document
from dropexp.study.plan import Plan

STUDY_FILE = "study.json"
FIGURE_KINDS = (
    *("gap", "curves", "loss", "effects", "response", "calibration"),
    *("tuning", "heatmap", "filters", "activations", "confusion", "residuals", "interaction"),
)


@dataclass(frozen=True)
class StudyStore:
    """The directory of one study, opened at one version."""

    path: Path
    version: int | None = None  # an earlier one, whose plan replaces the current one

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", self.path.absolute())  # independent of a later chdir

    def exists(self) -> bool:
        """Return whether a study has been run or imported here."""
        return (self.path / STUDY_FILE).exists()

    def get_local_path(self, suffix: str) -> Path:
        return self.path.parent / LOCAL_DIRECTORY / f"{self.path.name}.{suffix}"

    @property
    def project(self) -> Path:
        """The parent of the results directory."""
        return self.path.resolve().parent.parent

    def get_version_directory(self, number: int) -> Path:
        return self.path / "versions" / str(number)

    def count_versions(self) -> int:
        """The plans of all versions but the current one are archived."""
        return next(
            n for n in count(1) if not (self.get_version_directory(n) / STUDY_FILE).exists()
        )

    def open_version(self, number: int) -> StudyStore:
        """Return the store at that version, counted from 1, or raise InputError."""
        current = self.count_versions()
        if not 1 <= number <= current:
            raise InputError(
                f"{self.path.name} has no version {number}; its last is {current}. "
                "`dropexp history` lists them."
            )
        return StudyStore(self.path, None if number == current else number)

    @property
    def plan_directory(self) -> Path:
        """It holds study.json, and the tables and figures of that plan."""
        return self.get_version_directory(self.version) if self.version else self.path

    def get_figure_path(self, kind: str) -> Path:
        """Return where `plot` saves this kind of figure by default."""
        return self.plan_directory / f"{kind}.png"

    @property
    def code_directory(self) -> Path:
        return self.plan_directory / "code"

    @property
    def report_path(self) -> Path:
        return self.plan_directory / "report.html"

    def hold_lock(self) -> AbstractContextManager[None]:
        """Wait until no other process writes to the study."""
        message = f"Waiting for another dropexp that runs {self.path}."
        return hold_lock(self.get_local_path("lock"), message)

    def try_lock(self) -> AbstractContextManager[bool]:
        """Yield whether no other process writes to the study, without waiting."""
        return try_lock(self.get_local_path("lock"))

    def read_plan(self) -> Plan:
        """Return this version's plan in the current format, or raise InputError."""
        try:
            return read_plan(self.plan_directory / STUDY_FILE, self.read_origin())
        except DamagedFileError:
            raise InputError(
                f"{self.plan_directory / STUDY_FILE} is damaged. "
                "`dropexp run` on the study's config writes "
                "it again and keeps the runs."
            ) from None

    def get_revision(self) -> list[object]:
        """Return a value that changes whenever `run` starts or ends."""
        paths = self.path / STUDY_FILE, self.path / "summary.csv"
        return [(path.stat().st_ino, path.stat().st_mtime_ns) for path in paths if path.exists()]

    def check_owner(self, config: Path | None) -> None:
        """Reject `config` if the study of its name was run from another file that still exists."""
        owner = self.read_origin().config
        if not (config and owner and self.exists() and owner.is_file()) or owner.samefile(config):
            return
        with suppress(InputError):
            if parse_name(load_document(owner, self.read_origin().overrides)) != self.path.name:
                return  # that file has been given another name since
        raise InputError(
            f"The study {self.path.name} in {format_path(self.path.parent)} belongs to "
            f"{format_path(owner)}. Give {config} another `name:`, or use another --results."
        )

    def remove_figures(self) -> None:
        """Remove the figures and the page that `plot` and `report` wrote for earlier results."""
        for path in (*map(self.get_figure_path, FIGURE_KINDS), self.report_path):
            path.unlink(missing_ok=True)

    def check_writable(self, can_train: bool = True) -> None:
        """Reject a newer format, runs of the other kind, and files that are not a study."""
        with suppress(DamagedFileError):
            if read_plan(self.path / STUDY_FILE, Origin()).capabilities.can_train == can_train:
                return
            raise InputError(
                f"{format_path(self.path)} holds {'imported' if can_train else 'trained'} runs, "
                "which this would replace. Choose another name."
            )
        has_runs = any(self.path.glob("runs/*/seed-*")) or (self.path / RUN_LIST_FILE).exists()
        if any(self.path.glob("[!.]*")) and not has_runs:
            raise InputError(
                f"{self.path} holds files that are not a dropexp study. Move them, or choose "
                "another name or --results directory."
            )

    def write_plan(self, plan: Plan) -> None:
        """Write `plan` to study.json. The caller holds the lock."""
        self.path.mkdir(parents=True, exist_ok=True)
        path, content = self.path / STUDY_FILE, serialize_plan(plan).encode()
        if not path.is_file() or path.read_bytes() != content:
            self.remove_figures()
        write_atomically(path, content)
        write_atomically(self.path.parent / LOCAL_DIRECTORY / "last", os.fsencode(self.path.name))

    def write_origin(self, origin: Origin) -> None:
        """Store the local paths, outside of the study's directory."""
        earlier = self.read_origin()  # earlier versions need theirs
        origin.paths = earlier.paths | origin.paths
        origin.commands = earlier.commands | origin.commands
        write_atomically(self.get_local_path("origin"), serialize_origin(origin, self.project))

    def update_overrides(self, overrides: Mapping[str, Any]) -> None:
        """Add to the `--set` values with which the study's file is compared."""
        if (origin := self.read_origin()).config:
            self.write_origin(
                origin.model_copy(update={"overrides": {**origin.overrides, **overrides}})
            )

    def read_origin(self) -> Origin:
        """Return the local paths. They are empty in a clone."""
        return read_origin(self.get_local_path("origin"), self.project)

    def read_runs(self, ids: Iterable[str] | None = None) -> dict[RunKey, list[Run]]:
        """Return all runs of each id and seed, oldest first, even those that no version names."""
        root = self.path / "runs"
        directories = sorted(root.glob("*")) if ids is None else [root / id_ for id_ in ids]
        return {
            (directory.name, seed): [read_run(path, seed) for path in paths]
            for directory in directories
            for seed, paths in list_run_directories(directory).items()
        }

    def create_run_list(self, runs: Iterable[Run] = ()) -> RunList:
        """Return a list of `runs` for this version, which is not written yet."""
        return RunList(self.path, self.plan_directory / RUN_LIST_FILE, runs)

    def read_run_list(self, plan: Plan) -> RunList:
        """Return the runs of this version, whose plan is `plan`."""
        run_list = self.create_run_list()
        if run_list.path.is_file():
            run_list.read_file()
        elif not plan.has_run_list:
            run_list = self.create_run_list(self.iterate_unlisted_runs(plan))
        return run_list

    def iterate_unlisted_runs(self, plan: Plan) -> Iterator[Run]:
        for key, runs in self.read_runs(plan.candidates).items():
            matching = (
                r for r in reversed(runs) if is_run_of_unlisted_version(r.inputs, plan.inputs)
            )
            run = next(matching, runs[-1].mark_outdated())
            if plan.includes_run(key):
                yield run if run.has_metric(plan) else run.mark_outdated()

    def write_tables(self, tables: dict[str, str]) -> None:
        """Write NAME.csv for each table, and remove the optional ones that are absent."""
        for name, text in tables.items():
            write_atomically(self.plan_directory / f"{name}.csv", text)
        for name in {"trials", "factors"} - tables.keys():
            (self.plan_directory / f"{name}.csv").unlink(missing_ok=True)


def list_studies(results: Path) -> list[StudyStore]:
    """Return the studies in `results`, sorted by name."""
    return [StudyStore(path.parent) for path in sorted(results.glob(f"*/{STUDY_FILE}"))]


def find_last_study(results: Path) -> StudyStore:
    """Return the study that ran last on this machine, or else the newest one."""
    with suppress(OSError, ValueError, InputError):
        name = os.fsdecode((results / LOCAL_DIRECTORY / "last").read_bytes())
        last = StudyStore(results / validate_name(name, "last"))
        if last.exists():
            return last
    studies = list_studies(results)
    if not studies:
        raise InputError(
            f"There is no study in {results}{os.sep} yet. Start with `dropexp run CONFIG`."
        )
    return max(studies, key=lambda study: (study.path / STUDY_FILE).stat().st_mtime)


def find_study(results: Path, name: str) -> StudyStore:
    """Return the study with the name or the directory path `name`, which may end in @VERSION."""
    for path in (results / name, Path(name).expanduser()):
        if StudyStore(path).exists():
            return StudyStore(path if path.name not in ("", "..") else path.resolve())
    if match := re.fullmatch(r"(.+)@(\d{1,9})", name):
        return find_study(results, match[1]).open_version(int(match[2]))
    names = [study.path.name for study in list_studies(results)]
    hint = suggest_name(name, names) if names else "Start with `dropexp run CONFIG`."
    raise InputError(f"There is no study {name} in {results}{os.sep}. {hint}")
