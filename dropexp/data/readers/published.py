"""The file formats in which CIFAR and MNIST are published.

A reader takes the bytes of a layout's files, test files last, and returns each part's images and
labels. Invalid content raises ValueError, or the error of its library.
"""

import gzip
import io
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from dropexp.core.arrays import Array

Parts = list[tuple[Array, Array]]

CIFAR_PIXELS = 3 * 32 * 32


def reshape_planes(planes: Array) -> Array:
    return planes.reshape(len(planes), 3, 32, 32).transpose(0, 2, 3, 1)


def read_cifar_binary(files: Sequence[bytes], label_bytes: int) -> Parts:
    """A record is its label bytes, the fine label last, then the red, green and blue planes."""
    parts = [np.frombuffer(f, np.uint8).reshape(-1, label_bytes + CIFAR_PIXELS) for f in files]
    return [(reshape_planes(part[:, label_bytes:]), part[:, label_bytes - 1]) for part in parts]


class ArrayUnpickler(pickle.Unpickler):
    """Allows only NumPy's array types, as a pickle can otherwise execute arbitrary code."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("numpy.core.multiarray", "numpy._core.multiarray") and name == "_reconstruct":
            return super().find_class("numpy._core.multiarray", name)
        if module == "numpy" and name in ("ndarray", "dtype"):
            return super().find_class(module, name)
        raise ValueError(f"its pickle asks for {module}.{name}, which is not a NumPy array")


def read_cifar_python(files: Sequence[bytes], labels_key: str) -> Parts:
    parts = []
    for file in files:
        batch = ArrayUnpickler(io.BytesIO(file), encoding="latin1").load()  # written by Python 2
        batch = {k.decode() if isinstance(k, bytes) else k: v for k, v in batch.items()}
        parts.append((reshape_planes(batch["data"]), np.array(batch[labels_key])))
    return parts


def read_idx(files: Sequence[bytes]) -> Parts:
    """Images, labels, images, labels. Each has two zeros, a type, its rank, its shape, its data."""
    arrays: list[Array] = []
    for file in files:
        if file[:3] != b"\0\0\x08":
            raise ValueError("a file is not in the IDX format")
        shape = np.frombuffer(file, ">u4", count=file[3], offset=4).tolist()
        arrays.append(np.frombuffer(file, np.uint8, offset=4 + 4 * len(shape)).reshape(shape))
    return [(x[..., None], y) for x, y in zip(arrays[::2], arrays[1::2], strict=True)]


def read_idx_gzip(files: Sequence[bytes]) -> Parts:
    return read_idx([gzip.decompress(file) for file in files])


def read_keras_npz(files: Sequence[bytes]) -> Parts:
    with np.load(io.BytesIO(files[0])) as arrays:
        return [(arrays[f"x_{part}"][..., None], arrays[f"y_{part}"]) for part in ("train", "test")]
