"""Finding a named data set's files on disk, and validating their shape and classes."""

import pickle
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from dropexp.core.errors import InputError
from dropexp.data.dataset import Dataset
from dropexp.data.readers.published import Parts
from dropexp.data.sources import Layout, Source

# What a truncated or unrelated file makes the readers and their libraries raise.
READ_ERRORS = (
    *(ValueError, EOFError, KeyError, IndexError, TypeError, AttributeError, OSError),
    *(pickle.UnpicklingError, tarfile.TarError, zipfile.BadZipFile, zlib.error),
)
ARCHIVES = (".tar", ".tar.gz", ".tgz")


@dataclass(frozen=True)
class LocalCopy:
    """Files on disk that have the names of a named data set's. Their content is not validated."""

    path: Path  # a directory, or an archive
    layout: Layout | None  # an archive's is known only once it is opened

    def get_paths(self) -> list[Path]:
        return [self.path / name for name in self.layout.files] if self.layout else [self.path]


def find_copies(source: Source, root: Path) -> Iterator[LocalCopy]:
    """Yield the copies under `root`. Unpacked ones come first, as they are faster to read."""
    if root.is_file():
        layout = next((each for each in source.layouts if root.name in each.files), None)
        yield LocalCopy(root.parent, layout) if layout else LocalCopy(root, None)
        return
    matches = [path for pattern in source.search_patterns for path in sorted(root.glob(pattern))]
    for directory in (*matches, root):
        for layout in source.layouts:
            copy = LocalCopy(directory, layout)
            if all(path.is_file() for path in copy.get_paths()):
                yield copy
    yield from (LocalCopy(path, None) for path in matches if path.name.endswith(ARCHIVES))


def read_first_valid_copy(source: Source, copies: Sequence[LocalCopy]) -> Dataset:
    """Return the data of the first valid copy."""
    errors = []
    for copy in copies:
        try:
            return validate_parts(source, read_parts(source, copy))
        except READ_ERRORS as error:
            errors.append(f"{copy.path} is not a complete copy of {source.name}: {error}.")
    raise InputError(f"{' '.join(errors)} Replace it, or move it away to download the data again.")


def read_parts(source: Source, copy: LocalCopy) -> Parts:
    if copy.layout:
        return copy.layout.read([path.read_bytes() for path in copy.get_paths()])
    expected_names = {name for layout in source.layouts for name in layout.files}
    files = {}
    if not tarfile.is_tarfile(copy.path):
        raise ValueError("it is not a tar archive")
    with tarfile.open(copy.path) as archive:  # read in memory: nothing is extracted
        for member in archive:
            name = PurePosixPath(member.name).name
            if name in expected_names and (file := archive.extractfile(member)):
                files[name] = file.read()
    for layout in source.layouts:
        if files.keys() >= set(layout.files):
            return layout.read([files[name] for name in layout.files])
    raise ValueError(f"it lacks some of {', '.join(source.layouts[0].files)}")


def validate_parts(source: Source, parts: Parts) -> Dataset:
    x, y = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    expected = (source.pool_size + source.test_count, *source.shape)
    if x.shape != expected or x.dtype != np.uint8 or y.shape != expected[:1]:
        raise ValueError(f"it holds {x.shape} pixels and {len(y)} labels, not {expected} pixels")
    counts = np.bincount(y)
    if len(counts) != source.class_count or (counts.min() == counts.max()) != source.is_balanced:
        raise ValueError("its classes are those of another data set")
    return Dataset(x, y, source.test_count)
