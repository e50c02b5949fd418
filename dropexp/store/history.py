"""A study's versions. Each has its own plan, list of runs and source, and never changes."""

import shutil
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dropexp.core.errors import InputError
from dropexp.core.files import write_atomically
from dropexp.store.run_lists import RUN_LIST_FILE, RunList
from dropexp.store.runs import RECORD_FILE
from dropexp.store.schemas import DamagedFileError, read_record
from dropexp.store.studies import STUDY_FILE, StudyStore
from dropexp.study.changes import list_changes
from dropexp.study.plan import Plan

VERSION_FILE = "version.json"


class Version(BaseModel, defer_build=True):
    """The content of version.json: when and why a version was run."""

    date: str = ""
    message: str = ""
    git: dict[str, Any] | None = None
    changes: list[str] = []  # from the previous version
    headline: str = ""  # when its last `run` ended
    is_cleaned: bool = False  # `clean` has deleted some of its runs


def read_version(store: StudyStore, number: int) -> Version:
    """A study from before versions existed has only the date of its runs."""
    with suppress(OSError, ValueError):
        path = store.get_version_directory(number) / VERSION_FILE
        return Version.model_validate_json(path.read_bytes())
    with suppress(StopIteration, DamagedFileError):
        record = read_record(next(store.path.glob(f"runs/*/*/{RECORD_FILE}")))
        return Version(date=record.started, git=record.git)
    return Version()


def write_version(store: StudyStore, number: int, version: Version) -> None:
    (directory := store.get_version_directory(number)).mkdir(parents=True, exist_ok=True)
    write_atomically(directory / VERSION_FILE, version.model_dump_json(indent=1) + "\n")


def check_has_runs(store: StudyStore) -> None:
    """Raise InputError for a version whose numbers can no longer be computed."""
    if store.version and read_version(store, store.version).is_cleaned:
        name = f"{store.path.name}@{store.version}"
        raise InputError(
            f"`dropexp clean` has deleted runs of {name}. `dropexp history` has its answer, and "
            f"`dropexp run {name}` trains it again."
        )


def mark_cleaned_versions(store: StudyStore, deleted: Set[Path]) -> None:
    """Record which versions lose runs when `deleted` is deleted."""
    for number in range(1, store.count_versions()):
        with suppress(OSError):
            run_list = store.open_version(number).create_run_list()
            run_list.read_file()
            if any(directory in deleted for directory, _ in run_list.entries.values()):
                version = read_version(store, number).model_copy(update={"is_cleaned": True})
                write_version(store, number, version)


@contextmanager
def lock_for_writing(store: StudyStore) -> Iterator[None]:
    """Hold the study's lock, with every version's plan and run list complete."""
    with store.hold_lock():
        roll_back_interrupted_version(store)
        write_missing_run_lists(store)
        yield


def roll_back_interrupted_version(store: StudyStore) -> None:
    """Undo a `start_version` that archived the current version, and crashed before its plan."""
    number = store.count_versions()
    if store.get_version_directory(number).exists():  # its version.json is written last
        return
    archive = store.get_version_directory(number - 1)
    with suppress(FileNotFoundError):  # the first version
        if (archive / STUDY_FILE).read_bytes() == (store.path / STUDY_FILE).read_bytes():
            write_atomically(store.path / RUN_LIST_FILE, (archive / RUN_LIST_FILE).read_bytes())
            (archive / STUDY_FILE).unlink()


def write_missing_run_lists(store: StudyStore) -> None:
    """Fix the runs of versions that name none, before a new run could match them too."""
    for number in range(1, store.count_versions() + 1):
        version = store.open_version(number)
        with suppress(InputError):  # a new or damaged study
            if not version.create_run_list().path.exists():
                plan = version.read_plan()
                if not plan.has_run_list:  # else it is lost, and an empty one would hide that
                    version.read_run_list(plan).write_file()


def list_version_changes(
    store: StudyStore, plan: Plan, runs: RunList, changed_files: Sequence[str]
) -> list[str]:
    """Return why `plan` with `runs` cannot continue the current version, if it cannot."""
    try:
        stored = store.read_plan()
    except InputError:  # a new or damaged study
        return []
    earlier = store.read_run_list(stored).read_finished_runs()
    has_other_runs = any(
        runs.entries.get(key, [None])[0] != r.directory for key, r in earlier.items()
    )
    changes = list_changes(stored, plan, changed_files)
    return changes or (["other runs of the same settings"] if has_other_runs else [])


def archive_version(store: StudyStore, number: int) -> None:
    """Copy the current version to versions/N. Its study.json, which comes last, commits that."""
    directory = store.get_version_directory(number)
    write_version(store, number, read_version(store, number))
    with suppress(FileNotFoundError):
        shutil.copyfile(store.path / RUN_LIST_FILE, directory / RUN_LIST_FILE)
    if store.code_directory.is_dir():
        shutil.copytree(store.code_directory, directory / "code", dirs_exist_ok=True)
    write_atomically(directory / STUDY_FILE, (store.path / STUDY_FILE).read_bytes())


def start_version(
    store: StudyStore,
    plan: Plan,
    runs: RunList,
    changed_files: Sequence[str] = (),
    message: str = "",
    git: dict[str, Any] | None = None,
) -> None:
    """Write `plan` and `runs`, as a new version unless they only add to the current one.

    The caller entered `lock_for_writing` before it stored any run.
    """
    number, is_new = store.count_versions(), not store.exists()
    changes = list_version_changes(store, plan, runs, changed_files)
    if changes:
        store.remove_figures()
        archive_version(store, number)
        number += 1
    runs.write_file()
    store.write_plan(plan)
    if changes or is_new:
        date = datetime.now(UTC).isoformat(timespec="seconds")
        write_version(store, number, Version(date=date, message=message, git=git, changes=changes))
    elif message and message not in (version := read_version(store, number)).message.split("; "):
        version.message = "; ".join(filter(None, [version.message, message]))
        write_version(store, number, version)


def record_headline(store: StudyStore, headline: str) -> None:
    """Store the current version's answer, so that `history` need not analyse it again."""
    version = read_version(store, number := store.count_versions())
    if version.headline != headline:
        write_version(store, number, version.model_copy(update={"headline": headline}))
