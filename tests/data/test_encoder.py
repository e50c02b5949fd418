"""Encoding, imputation and standardization of features."""

import numpy as np
import pytest
from helpers import make_blobs, make_random_dataset, make_settings, run_on_dataset

from dropexp.data.dataset import Dataset
from dropexp.data.splits import prepare_splits


def encode_column(values, categories=None, **metadata):
    column = {"name": "a", "categories": categories, "is_verbatim": False, "decimal": "."}
    x = np.array(values, float)[:, None]
    data = Dataset(x, np.arange(len(x)) % 2, metadata={"columns": [column], **metadata})
    settings = make_settings(train_size=len(x) - 2, val_size=2, split="fixed")
    return prepare_splits(data, settings, 0)


def test_indicators_are_not_standardized_and_come_from_training_rows():
    splits = encode_column([0, 0, 0, 1, 2, 0], ["red", "blue", "unseen"])
    assert splits.x.tolist() == [[1, 0], [1, 0], [1, 0], [0, 1], [0, 0], [1, 0]]
    assert splits.encoder.get_feature_names() == ["a=red", "a=blue"]
    assert encode_column([0, 0, 0, 1, 1, 0], indicators=[0]).x.ravel().tolist() == [
        0,
        0,
        0,
        1,
        1,
        0,
    ]


def test_rare_categories_are_pooled():
    names = list(map(str, range(1000)))
    assert encode_column([0] * 9 + [*range(1000)], names).encoder.get_feature_names() == ["a=0"]
    assert encode_column([*range(1000)] * 7, names).x.shape[1] == 256


def test_rounding_noise_is_a_constant_column():
    frame = make_random_dataset(200, 1)
    frame["k"] = np.where(frame["label"], 0.1 + 0.2, 0.3)
    assert run_on_dataset(frame).summary["val_acc"][0] < 0.65


def test_preprocessing_and_imputation_use_only_training_examples():
    x = np.array([[1, 5, np.nan], [3, 5, 4], [np.nan, 5, 8], [1000, 9, np.nan]], np.float32)
    data, sizes = Dataset(x, np.array([0, 1, 0, 1])), {"train_size": 3, "val_size": 1}
    centred = prepare_splits(data, make_settings(split="fixed", preprocess="center", **sizes), 0).x
    assert centred.tolist() == [[-1, 0, 0], [1, 0, -2], [0, 0, 2], [998, 4, 0]]
    standard = prepare_splits(data, make_settings(split="fixed", **sizes), 0).x
    assert standard[:3].std(axis=0) == pytest.approx([1, 0, 1])
    assert np.isfinite(standard).all()


def test_images_are_standardized_by_channel():
    data = make_blobs(shape=(4, 4, 3))
    data.x[..., 1] = 50 + 10 * data.x[..., 1]
    images = (
        prepare_splits(data, make_settings(train_size=60, val_size=9), 0).x[:60].reshape(60, 16, 3)
    )
    assert images.mean(axis=(0, 1)) == pytest.approx([0, 0, 0], abs=1e-5)
    assert images.std(axis=(0, 1)) == pytest.approx([1, 1, 1], rel=1e-4)
    assert images.mean(axis=0).std() > 0.1  # single pixels keep their own means
