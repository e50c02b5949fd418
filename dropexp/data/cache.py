"""Data sets as plain arrays on disk, which open in milliseconds and which workers share.

cache/KEY.json    what was read, and from which state of its source files
cache/DIGEST/     the arrays; named by content, so they never change under a running study
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from dropexp.core.console import logger
from dropexp.core.files import hold_lock, replace_atomically, write_atomically
from dropexp.core.version import VERSION
from dropexp.data.dataset import DataInfo, Dataset, Metadata

# Raise the suffix when a reader changes what it makes of the same file and settings.
READER_VERSION = f"{VERSION}-3"


def get_data_directory() -> Path:
    """Return $DROPEXP_DATA_DIR, or else the user's cache directory. It may not exist yet."""
    configured = os.environ.get("DROPEXP_DATA_DIR")
    return Path(configured).expanduser().absolute() if configured else user_cache_path("dropexp")


def get_cache_directory() -> Path:
    return get_data_directory() / "cache"


def compute_file_fingerprint(paths: Iterable[Path]) -> str:
    """Return a hash that changes when any of the files does, without reading them."""
    states = [(str(p), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for p in paths for s in [p.stat()]]
    return hashlib.sha256(repr(states).encode()).hexdigest()


def compute_cache_key(*parts: object, version: str = READER_VERSION) -> str:
    """Return the key of a custom data set. Another `version` may read its files differently."""
    return hashlib.sha256(repr((version, parts)).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class CachedData:
    """A cache entry, small enough to send to workers. The field names are its file's keys."""

    digest: str
    official_test: int
    notes: tuple[str, ...]
    source_stamp: str
    arrays_stamp: str = ""
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def directory(self) -> Path:
        """Of the arrays. Entries with equal content share it."""
        return get_cache_directory() / self.digest

    def get_paths(self) -> list[Path]:
        """Return the file of each array, starting with those of x and y."""
        names = ["x", "y", "duplicate_indices"]
        if self.metadata.get("has_groups"):
            names.append("groups")
        if "time_column" in self.metadata:
            names.append("times")
        return [self.directory / f"{name}.npy" for name in names]

    @cached_property
    def info(self) -> DataInfo:
        """What planning needs. The first access opens the arrays."""
        return self.open_dataset().get_info()

    def open_dataset(self) -> Dataset:
        """Map the arrays read-only. Missing duplicate indices are computed from x on demand."""
        arrays = {
            path.stem: np.asarray(np.load(path, mmap_mode="r"))
            for path in self.get_paths()
            if path.stem != "duplicate_indices" or path.exists()
        }
        return Dataset(
            arrays["x"],
            arrays["y"],
            self.official_test,
            tuple(self.notes),
            self.metadata,
            supplied_groups=arrays.get("groups"),
            cached_duplicates=arrays.get("duplicate_indices"),
            times=arrays.get("times"),
        )

    def is_intact(self) -> bool:
        """Return whether the arrays have `digest`. They are hashed only if their files changed."""
        try:
            existing_paths = filter(Path.exists, self.get_paths())
            is_unchanged = compute_file_fingerprint(existing_paths) == self.arrays_stamp
            return is_unchanged or self.open_dataset().compute_digest() == self.digest
        except OSError, ValueError, EOFError:
            return False


def read_entry(key: str) -> CachedData | None:
    """Return the entry for `key`, whether or not its arrays are intact."""
    try:
        return CachedData(**json.loads((get_cache_directory() / f"{key}.json").read_bytes()))
    except OSError, ValueError, TypeError:
        return None


def find_entry(key: str, fingerprint: str = "") -> CachedData | None:
    """Return the intact entry for `key`. An empty `fingerprint` accepts any source state."""
    data = read_entry(key)
    if not data or fingerprint not in ("", data.source_stamp) or not data.is_intact():
        return None
    if not all(path.exists() for path in data.get_paths()):
        with suppress(OSError):  # a read-only cache works without the derived array
            return write_entry(key, data.open_dataset(), data.source_stamp)
    return data


def write_entry(key: str, dataset: Dataset, fingerprint: str) -> CachedData:
    """Cache `dataset` under `key`. `fingerprint` is the state of its source files."""
    digest = dataset.compute_digest()
    data = CachedData(digest, dataset.test_count, dataset.notes, fingerprint, "", dataset.metadata)
    data.directory.mkdir(parents=True, exist_ok=True)
    paths = data.get_paths()
    if data.is_intact():
        paths = [path for path in paths if not path.exists()]
    if paths:
        arrays = {
            "x": np.ascontiguousarray(dataset.x),
            "y": dataset.y.astype(dataset.task.target_dtype),
            "duplicate_indices": dataset.first_duplicate_indices,
            "groups": dataset.supplied_groups,
            "times": dataset.times,
        }
        for path in reversed(paths):
            with replace_atomically(path) as temporary, temporary.open("wb") as file:
                np.save(file, np.asarray(arrays[path.stem]))
    data = replace(data, arrays_stamp=compute_file_fingerprint(data.get_paths()))
    write_atomically(get_cache_directory() / f"{key}.json", json.dumps(asdict(data)))
    return data


def load_or_build_entry(
    key: str, compute_fingerprint: Callable[[], str], read_dataset: Callable[[], Dataset]
) -> CachedData:
    """Return the entry for `key`. It is built if it is missing, damaged or outdated."""
    if data := find_entry(key, compute_fingerprint()):
        return data
    with hold_lock(
        get_cache_directory() / f"{key}.lock", "Waiting for another dropexp to read the data."
    ):
        fingerprint = compute_fingerprint()
        if data := find_entry(key, fingerprint):
            return data
        if (data := read_entry(key)) and not data.is_intact():
            logger.warning(f"The cached data in {data.directory} is damaged; rebuilding it.")
        dataset = read_dataset()
        # A download has no source files before it is read.
        return write_entry(key, dataset, fingerprint or compute_fingerprint())
