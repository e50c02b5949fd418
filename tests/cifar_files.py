"""A 60-image CIFAR-10 in each published file layout."""

import io
import pickle
import tarfile
from dataclasses import replace

import numpy as np

from dropexp.data import sources

PLANES = np.random.default_rng(0).integers(0, 256, (60, 3072), np.uint8)
LABELS = np.arange(60) % 10
IMAGES = PLANES.reshape(60, 3, 32, 32).transpose(0, 2, 3, 1)
CIFAR = replace(sources.CIFAR10, pool_size=50, test_count=10, mirrors=())
ARCHIVE = "cifar-10-binary.tar.gz"


def make_cifar_files(layout, planes=PLANES):
    files = {}
    for i, name in enumerate(sources.CIFAR10_BATCHES):
        x, y = planes[10 * i : 10 * i + 10], LABELS[10 * i : 10 * i + 10]
        if layout == "bin":
            files[f"cifar-10-batches-bin/{name}.bin"] = np.c_[y, x].astype(np.uint8).tobytes()
        else:  # protocol 3 can name the module as NumPy 1 did
            batch = pickle.dumps({b"data": x, b"labels": y.tolist()}, protocol=3)
            files[f"cifar-10-batches-py/{name}"] = batch.replace(b"numpy._core", b"numpy.core")
    return files


def build_archive(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def assert_is_cifar(data):
    dataset = data.open_dataset()
    assert np.array_equal(dataset.x, IMAGES)
    assert np.array_equal(dataset.y, LABELS)
    assert dataset.test_count == 10
