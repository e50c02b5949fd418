"""Protection of every study's inputs and runs against the output options."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dropexp.core.errors import InputError
from dropexp.store.studies import STUDY_FILE, StudyStore, list_studies

# No output has one of these formats, so such a file can only be an input.
INPUT_SUFFIXES = (".yaml", ".yml", ".py", ".npz", ".npy", ".xlsx", ".parquet", ".gz")


def iterate_input_paths(store: StudyStore, directories: Iterable[Path]) -> Iterator[Path]:
    """Yield where the inputs may be. A cloned project has no origin, and only relative paths."""
    origin = store.read_origin()
    yield from filter(None, (origin.config, *origin.inputs))
    with suppress(InputError):
        names = store.read_plan().get_input_names()
        yield from (base / name for base in (store.project, *directories) for name in names)


def is_input(path: Path, input_path: Path) -> bool:
    if input_path.name in (path.name, path.resolve().name):
        return True  # the stored name of a file outside of the project has no directory
    if input_path.is_file():
        return path.samefile(input_path)
    # An image is at least two levels below its data set's directory.
    return input_path.resolve().name in (parent.name for parent in path.resolve().parents[1:])


def check_output_path(path: Path, store: StudyStore, other_inputs: Iterable[Path] = ()) -> None:
    """Raise InputError if writing `path` would replace an input or a stored run of any study."""
    if not path.is_file():
        return
    resolved, other_inputs = path.resolve(), list(other_inputs)
    directories = [Path(), path.parent, *(each.parent for each in other_inputs)]
    studies = dict.fromkeys([store, *list_studies(store.path.parent)])
    inputs = [*other_inputs, *(p for s in studies for p in iterate_input_paths(s, directories))]
    is_stored_run = resolved.name == STUDY_FILE or resolved.match("runs/*/seed-*/*")
    has_input_suffix = resolved.suffix.lower() in INPUT_SUFFIXES
    if is_stored_run or has_input_suffix or any(is_input(path, each) for each in inputs):
        raise InputError(
            f"{path} is an input of a study, and is not overwritten. Choose another file."
        )
