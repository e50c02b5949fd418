"""A named data set: from the cache, else from the data directory, else from the network."""

from pathlib import Path

from dropexp.core.errors import InputError
from dropexp.core.files import hold_lock
from dropexp.core.text import redact_url
from dropexp.data import cache
from dropexp.data.copies import LocalCopy, find_copies, read_first_valid_copy
from dropexp.data.dataset import Dataset
from dropexp.data.sources import Source
lazy from dropexp.data.download import download_source


def find_local_copies(source: Source) -> list[LocalCopy]:
    return list(find_copies(source, cache.get_data_directory()))


def compute_local_fingerprint(source: Source) -> str:
    """Return a hash that changes when a copy in the data directory is replaced."""
    paths = [path for copy in find_local_copies(source) for path in copy.get_paths()]
    return cache.compute_file_fingerprint(paths) if paths else ""


def read_download(source: Source, url: str | None = None) -> Dataset:
    directory = cache.get_data_directory() / source.name
    download_source(source, directory, url)
    return read_first_valid_copy(source, list(find_copies(source, directory)))


def load_named_dataset(source: Source) -> cache.CachedData:
    """Return the cache entry. Without one, read a local copy, or else download the files."""

    def read_dataset() -> Dataset:
        copies = find_local_copies(source)
        return read_first_valid_copy(source, copies) if copies else read_download(source)

    return cache.load_or_build_entry(
        source.name, lambda: compute_local_fingerprint(source), read_dataset
    )


def fetch_dataset(source: Source, origin: str) -> cache.CachedData:
    """Take the data set from another mirror, or from a copy anywhere on the disk."""
    with hold_lock(
        cache.get_cache_directory() / f"{source.name}.lock", "Waiting for another dropexp."
    ):
        if origin.lower().startswith(("http://", "https://")):
            dataset = read_download(source, origin)
        elif copies := list(find_copies(source, Path(origin).expanduser())):
            dataset = read_first_valid_copy(source, copies)
        else:
            raise InputError(
                f"{redact_url(origin)} holds no copy of {source.name}. Give its archive, or the "
                f"directory with "
                f"{' or with '.join(', '.join(layout.files) for layout in source.layouts)}."
            )
        return cache.write_entry(source.name, dataset, compute_local_fingerprint(source))


def get_dataset_status(source: Source) -> tuple[str, str]:
    """Return the state and the path of a named data set on this machine."""
    if data := cache.find_entry(source.name, compute_local_fingerprint(source)):
        return "ready", str(data.directory)
    if (data := cache.read_entry(source.name)) and not data.is_intact():
        return "damaged; fetch it again", str(data.directory)
    if copies := find_local_copies(source):
        return "found, not read yet", str(copies[0].path)
    return "not downloaded", ""


def is_on_disk(source: Source) -> bool:
    """Return whether `source` can be loaded without a download."""
    return bool(find_local_copies(source) or cache.find_entry(source.name))
