"""Listing and deleting the runs and outputs that no kept version uses."""

from collections.abc import Iterator

from rich.filesize import decimal as format_size

from dropexp.core.text import format_count, format_path
from dropexp.store.cleaning import delete_paths, find_unused_paths, measure_size
from dropexp.store.history import lock_for_writing, mark_cleaned_versions
from dropexp.store.studies import StudyStore


def clean_study(store: StudyStore, kept_version_count: int | None, deletes: bool) -> Iterator[str]:
    """Yield a line for each unused path and one for their total. Delete them if `deletes`."""
    # Without the lock, a run in progress would look unused.
    with lock_for_writing(store) if deletes else store.hold_lock():
        sizes = {path: measure_size(path) for path in find_unused_paths(store, kept_version_count)}
        for path, size in sizes.items():
            yield f"{format_size(size):>9}  {format_path(path)}"
        if deletes:
            mark_cleaned_versions(store, sizes.keys())
            delete_paths(sizes)
    name = store.path.name
    total = f"{format_count(len(sizes), 'item')}, {format_size(sum(sizes.values()))}"
    if not sizes:
        yield f"{name}: the kept versions use every run and output."
    elif deletes:
        yield f"{name}: deleted {total}."
    else:
        yield f"{name}: no kept version uses {total}. Add --yes to delete them."
