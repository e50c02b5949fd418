"""The layout of an image directory: each file's class and split."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dropexp.core.errors import InputError
from dropexp.core.text import format_list
from dropexp.data.readers.assembly import SPLITS

# Includes formats that Pillow may not read, so that they cause an error instead of being skipped.
IMAGE_NAME = re.compile(r".*\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|p[pgb]m|avif|hei[cf]|dcm)", re.I)
# Matches names such as train, Validation, training_set and seg_test.
SPLIT_NAME = re.compile(r"(?<![a-z])(train|val|test)(ing|id|idation)?(set|data|images)?(?![a-z])")


@dataclass(frozen=True)
class ImageListing:
    """The image files of a directory. The first three lists have one item for each file."""

    paths: list[Path]
    labels: list[str]
    split_indices: list[int]
    skipped: list[str]  # directories that supplied no labelled image


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__")


def list_subdirectories(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if is_visible(path.name) and path.is_dir())


def find_images(directory: Path) -> Iterator[Path]:
    """Yield the images below `directory`. Symlinks are followed, except to a visited directory."""
    visited = {*directory.resolve().parents, *directory.absolute().parents}
    for parent, children, names in os.walk(directory, followlinks=True):
        resolved = Path(parent).resolve()
        if resolved in visited:
            children.clear()
            continue
        visited.add(resolved)
        children[:] = sorted(filter(is_visible, children))
        images = (name for name in sorted(names) if is_visible(name) and IMAGE_NAME.fullmatch(name))
        yield from map(Path(parent).joinpath, images)


def get_split_name(directory: Path) -> str:
    match = SPLIT_NAME.search(directory.name.lower())
    return match[1] if match else ""


def list_class_directories(directory: Path) -> list[Path]:
    children = list_subdirectories(directory)
    is_nested = [child.name for child in children] == [directory.name]  # as unzipping leaves it
    return list_class_directories(children[0]) if is_nested else children


def list_images(root: Path) -> ImageListing:
    """List CLASS/FILE or SPLIT/CLASS/FILE under `root`, without opening any image."""
    top = list_class_directories(root)
    by_split = {split: [each for each in top if get_split_name(each) == split] for split in SPLITS}
    # A class may be named "train", but then it has no class directories of its own.
    if any(map(list_subdirectories, by_split["train"])):
        classes = [
            (directory, index)
            for index, split in enumerate(SPLITS)
            for parent in by_split[split]
            for directory in list_class_directories(parent)
        ]
        skipped = [d.name for d in top if not get_split_name(d) or not list_subdirectories(d)]
    else:
        check_unambiguous(root, top)
        has_no_classes = by_split["train"] and by_split["test"]
        classes, skipped = [] if has_no_classes else [(directory, 0) for directory in top], []
    names = {directory.name for directory, index in classes if index == 0}
    by_casefold = {name.casefold(): name for name in names}
    images = []
    for directory, index in classes:
        label = directory.name
        if label not in names:  # a held-out class may differ in letter case
            label = by_casefold.get(label.casefold(), label)
        images += [(path, label, index) for path in find_images(directory)]
    if len({label for _, label, index in images if index == 0}) < 2:
        raise InputError(
            f"{root} needs a subdirectory of images for each of at least two classes, as in "
            "cats/1.jpg or train/cats/1.jpg."
        )
    paths, labels, split_indices = zip(*images, strict=True)
    return ImageListing(list(paths), list(labels), list(split_indices), skipped)


def check_unambiguous(root: Path, top: list[Path]) -> None:
    """Directories with equal subdirectories may be splits in another language, not classes."""
    inner = {tuple(each.name for each in list_subdirectories(directory)) for directory in top}
    names = inner.pop() if len(inner) == 1 else ()
    if len(top) > 1 and len(names) > 1:
        raise InputError(
            f"{root}: {format_list([directory.name for directory in top])} each hold the "
            f"directories {format_list(names)}, so either could be the classes. Name the outer "
            "ones train and test, or move the images up into them."
        )
