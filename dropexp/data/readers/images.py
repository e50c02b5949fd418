"""Image files as one array, at the precision that they were saved with."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dropexp.core.arrays import Array
from dropexp.core.console import track_progress
from dropexp.core.errors import InputError
from dropexp.core.system_resources import require_memory
from dropexp.core.text import format_count, format_list
from dropexp.data.dataset import Dataset, Metadata
from dropexp.data.readers.assembly import assemble_dataset
from dropexp.data.readers.image_directories import ImageListing

Size = Sequence[int] | None  # height and width


def read_low_bytes(path: Path) -> Array:
    """Pillow keeps only the high byte of 16-bit colour. The other byte order yields the low one."""

    def swap_order(raw_mode: str) -> str:
        return raw_mode[:-1] + ("L" if raw_mode.endswith("B") else "B")

    with Image.open(path) as image:
        for index, tile in enumerate(image.tile):
            args = tile.args or ""
            args = swap_order(args) if isinstance(args, str) else (swap_order(args[0]), *args[1:])
            image.tile[index] = tile._replace(args=args)
        return np.asarray(ImageOps.exif_transpose(image))


def decode_image(path: Path, size: Size) -> Array:
    with Image.open(path) as image:
        is_deep_colour = any("RGB;16" in str(tile.args) for tile in image.tile)
        if size:
            image.draft(None, (max(size), max(size)))  # JPEGs decode much faster when scaled
        ImageOps.exif_transpose(image, in_place=True)
        if is_deep_colour:
            pixels = np.asarray(image) + read_low_bytes(path) / 256
        elif image.mode.startswith(("I", "F")):  # 16-bit values get the scale of 8-bit ones
            pixels = np.asarray(image)[..., None] / (256 if image.mode.startswith("I;16") else 1)
        else:
            opaque = image.convert("RGBA" if image.has_transparency_data else "RGB")
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                opaque = Image.alpha_composite(white, opaque).convert("RGB")
            return np.asarray(opaque.resize((size[1], size[0])) if size else opaque)
    planes = [Image.fromarray(plane) for plane in pixels.astype(np.float32).transpose(2, 0, 1)]
    return np.dstack([plane.resize((size[1], size[0])) if size else plane for plane in planes])


def read_image(path: Path, size: Size) -> Array:
    """Return (height, width, 1 or 3), upright, and with transparent pixels white."""
    try:
        return decode_image(path, size)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} cannot be read as an image ({error}). Save it as PNG or JPEG, or remove it."
        ) from None


def read_pixels(paths: Sequence[Path], size: Size) -> Array:
    """Return (images, height, width, 3), as uint8 unless an image has more precision."""
    first = read_image(paths[0], size)
    height, width = first.shape[:2]
    require_memory(
        2 * len(paths) * height * width * 3 * first.itemsize,
        f"Reading {format_count(len(paths), 'image')} of {height}×{width} pixels",
        "Set a smaller image_size, such as 32.",
    )
    x = np.empty((len(paths), height, width, 3), first.dtype)
    with track_progress("Reading images") as update_progress:
        for index, path in enumerate(paths):
            image = read_image(path, size)
            if image.shape[:2] != (height, width):
                raise InputError(
                    f"{path} is {image.shape[0]}×{image.shape[1]} pixels, but {paths[0]} is "
                    f"{height}×{width}. Set image_size, such as `image_size: 32`, to resize all."
                )
            if np.isinf(image).any():
                raise InputError(f"{path} has an infinite pixel value. Replace it with NaN.")
            x = x.astype(np.result_type(x, image), copy=False)
            x[index] = image
            if index % 100 == 0:
                update_progress(index / len(paths), f"{index:,} of {len(paths):,}")
    return x


def read_images(
    root: Path, listing: ImageListing, image_size: int | tuple[int, int] | None
) -> Dataset:
    """Build the data set, with one channel if every image is grey."""
    size = [image_size] * 2 if isinstance(image_size, int) else image_size and list(image_size)
    x = read_pixels(listing.paths, size)
    is_grey = all(np.array_equal(each[..., :2], each[..., 1:], equal_nan=True) for each in x)
    names, y = np.unique(listing.labels, return_inverse=True)
    notes = [
        f"{format_count(len(y), 'grey image' if is_grey else 'colour image')} of "
        f"{x.shape[1]}×{x.shape[2]} pixels, in {len(names)} classes: {format_list(names.tolist())}."
    ]
    if listing.skipped:
        notes.append(f"Skipped, as not a split with classes: {format_list(listing.skipped)}.")
    metadata = Metadata(class_names=names.tolist(), image_size=size)
    x = x[..., :1] if is_grey else x
    return assemble_dataset(str(root), x, y, np.array(listing.split_indices), metadata, notes)
