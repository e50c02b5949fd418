"""Named datasets, reduced to a few images, and their cache."""

import gzip
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cifar_files import CIFAR, LABELS, PLANES, assert_is_cifar, build_archive, make_cifar_files
from helpers import run_cli, start_cli, wait_for_exit, write_study

from dropexp.core.errors import InputError
from dropexp.data import sources
from dropexp.data.cache import get_data_directory
from dropexp.data.loading import SAMPLE_PATH
from dropexp.data.named import fetch_dataset, load_named_dataset


def test_sample_is_stratified_and_includes_license():
    with np.load(SAMPLE_PATH) as sample:
        assert list(np.bincount(sample["y"])) == [300] * 10
    assert "Zalando" in (SAMPLE_PATH.parent / "LICENSE").read_text()


def write_files(files, directory=None):
    for name, content in files.items():
        path = Path(directory or get_data_directory(), name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


@pytest.mark.parametrize("layout", ["bin", "py"])
@pytest.mark.parametrize("packed", [False, True])
def test_every_layout_in_data_directory_loads_same_dataset(layout, packed):
    files = make_cifar_files(layout)
    write_files({"cifar-10-any.tar.gz": build_archive(files)} if packed else files)
    assert_is_cifar(load_named_dataset(CIFAR))


def test_cifar100_uses_fine_labels():
    source = replace(sources.CIFAR100, pool_size=50, test_count=10, class_count=10)
    records = np.c_[LABELS // 5, LABELS, PLANES].astype(np.uint8)
    write_files({"cifar-100-binary/train.bin": records[:50].tobytes()})
    write_files({"cifar-100-binary/test.bin": records[50:].tobytes()})
    assert_is_cifar(load_named_dataset(source))


def test_pickle_cannot_run_code():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    write_files(make_cifar_files("py") | {"cifar-10-batches-py/test_batch": pickle.dumps(Trap())})
    with pytest.raises(InputError, match="not a NumPy array"):
        load_named_dataset(CIFAR)
    assert not Path("sprung").exists()


@pytest.mark.parametrize("kept", [0, 100, 3073])
def test_truncated_copy_is_rejected(kept):
    files = make_cifar_files("bin")
    write_files(files | {(name := "cifar-10-batches-bin/data_batch_2.bin"): files[name][:kept]})
    with pytest.raises(InputError, match="cifar-10-batches-bin is not a complete copy"):
        load_named_dataset(CIFAR)


def test_replaced_copy_is_read_again():
    write_files(make_cifar_files("bin", PLANES[::-1]))
    first = load_named_dataset(CIFAR)
    write_files(make_cifar_files("bin"))
    os.utime(get_data_directory() / "cifar-10-batches-bin/test_batch.bin", (1, 1))
    assert load_named_dataset(CIFAR).digest != first.digest
    assert_is_cifar(load_named_dataset(CIFAR))


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-9] + bytes(9), lambda b: b""])
def test_damaged_cache_is_rebuilt(damage, capsys):
    write_files(make_cifar_files("bin"))
    path = load_named_dataset(CIFAR).get_paths()[0]
    path.write_bytes(damage(path.read_bytes()))
    os.utime(path, (1, 1))
    assert_is_cifar(load_named_dataset(CIFAR))
    assert "damaged" in capsys.readouterr().err


def make_idx_files(labels, suffix):
    arrays = (
        PLANES[:50, :784].reshape(50, 28, 28),
        labels[:50],
        PLANES[50:, :784].reshape(10, 28, 28),
        labels[50:],
    )
    files = {}
    for name, array in zip(sources.IDX_FILES, arrays, strict=True):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        content = header + array.astype(np.uint8).tobytes()
        files[name + suffix] = gzip.compress(content) if suffix else content
    return files


@pytest.mark.parametrize(
    ("source_location", "suffix"), [("root", ".gz"), ("root/FashionMNIST/raw", "")]
)
def test_fetch_accepts_torchvision_layout_and_rejects_other_dataset(
    source_location, suffix, monkeypatch
):
    for name in ("mnist", "fashion-mnist"):
        monkeypatch.setitem(
            sources.SOURCES, name, replace(sources.SOURCES[name], pool_size=50, test_count=10)
        )
    write_files(make_idx_files(LABELS, suffix), source_location)
    assert (
        "another data set"
        in run_cli("data", "fetch", "mnist", "--from", source_location, status=2).stderr
    )
    assert (
        "holds no copy"
        in run_cli("data", "fetch", "cifar10", "--from", source_location, status=2).stderr
    )
    run_cli("data", "fetch", "fashion-mnist", "--from", "root")
    x = load_named_dataset(sources.SOURCES["fashion-mnist"]).open_dataset().x
    assert np.array_equal(x.reshape(60, 784), PLANES[:, :784])
    listed = [line.split()[:2] for line in run_cli("data", "list").stdout.splitlines()]
    assert ["fashion-mnist", "ready"] in listed
    assert ["mnist", "not"] in listed


def test_fetch_accepts_keras_mnist():
    x, y = PLANES[:, :784].reshape(60, 28, 28), np.minimum(np.arange(60), 9)
    np.savez("mnist.npz", x_train=x[:50], y_train=y[:50], x_test=x[50:], y_test=y[50:])
    data = fetch_dataset(replace(sources.MNIST, pool_size=50, test_count=10), "mnist.npz")
    assert np.array_equal(data.open_dataset().x[..., 0], x)


def test_two_processes_fill_one_cache():
    write_study(dataset="fashion-mnist-sample", train_size=50, val_size=50, seeds=1)
    for process in [start_cli("run", "study.yaml", "--dry-run") for _ in range(2)]:
        wait_for_exit(process)
    assert len(list(get_data_directory().glob("cache/*/x.npy"))) == 1
    assert not list(get_data_directory().rglob("*.tmp"))
