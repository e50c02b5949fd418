"""The registered readers, and the search for their runs in a file or below a directory."""

from contextlib import suppress
from pathlib import Path

from dropexp.logs.base import FileTree, LocatedRun, LoggedRow, LoggedRun, LogReader
from dropexp.logs.files import READ_ERRORS, RunFileReader, has_counter, is_log_file, read_rows
from dropexp.logs.huggingface import HuggingFaceReader, read_trainer_rows
from dropexp.logs.lightning import LightningReader
from dropexp.logs.mlflow import MlflowReader
from dropexp.logs.paths import build_sort_key, complete_run, list_files
from dropexp.logs.ray import RayReader
from dropexp.logs.tensorboard import TensorBoardReader, build_rows, read_event_logs

# In order of precedence. What none of them recognizes is a table, with a layout of `layouts.py`.
READERS: tuple[type[LogReader], ...] = (
    MlflowReader,
    RayReader,
    LightningReader,
    HuggingFaceReader,
    RunFileReader,
    TensorBoardReader,
)


def read_logs(path: Path) -> list[LoggedRun]:
    """Return the runs in a file, a store or a directory tree. A table of runs gives none."""
    for reader in READERS:
        if runs := reader().read_source(path):
            return runs
    if path.is_dir():
        root = path.resolve()
        return find_runs(root, list_files(root))
    # A log such as metrics.csv stands for its run directory, if that has the expected layout.
    layouts = {reader.layout for reader in READERS if reader.log_name == path.name}
    if not (layouts and path.is_file()):
        return []
    directory = path.parent.resolve()
    names = [path.name, *(name for reader in READERS for name in reader.sibling_names)]
    files = [directory / name for name in names if (directory / name).is_file()]
    return [run for run in find_runs(directory, {directory: files}) if run.layout in layouts]


def find_runs(root: Path, tree: FileTree) -> list[LoggedRun]:
    """Return the runs in natural order. `tree` lists each directory before its subdirectories."""
    readers = [reader() for reader in READERS]
    directory_runs: list[LocatedRun] = []
    claimed: set[Path] = set()  # run directories, and those below them
    for directory, paths in tree.items():
        if directory.parent in claimed:
            claimed.add(directory)
            continue
        for reader in readers:
            if located_run := reader.read_run_directory(directory, paths):
                directory_runs.append(located_run)
                claimed.add(directory)
                break

    unclaimed = {directory: paths for directory, paths in tree.items() if directory not in claimed}
    other_runs: list[LocatedRun] = []
    for reader in readers:
        # Among runs of one name the last prevails, so a reader with precedence goes last.
        other_runs = reader.read_unclaimed(unclaimed) + other_runs

    located_runs = directory_runs + other_runs
    for path, run in located_runs:
        complete_run(run, path, root)
    return sorted((run for _, run in located_runs), key=lambda run: build_sort_key(run.name))


def read_run_logs(directory: Path) -> dict[str, list[LoggedRow]]:
    """Return the rows of one run, which may still be writing, by path relative to `directory`."""
    root = directory.resolve()
    tree = list_files(root)
    logs = {}
    for path in (path for paths in tree.values() for path in paths if is_log_file(path)):
        with suppress(*READ_ERRORS):
            logs[path.relative_to(root).as_posix()] = read_rows(path)
    results = {name: rows for name, rows in logs.items() if rows and not has_counter(rows)}
    history = {name: rows for name, rows in logs.items() if has_counter(rows)}
    trainer_rows = [] if history else read_trainer_rows(tree)
    if trainer_rows:
        history = {HuggingFaceReader.log_name: trainer_rows}
    if not history:
        events = [row for log in read_event_logs(tree).values() for row in build_rows(log.scalars)]
        history = {"TensorBoard event files": events} if events else {}
    return history | results
