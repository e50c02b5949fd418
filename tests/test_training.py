import numpy as np
import pytest
from helpers import create_trainer, get_metrics, make_blobs, make_settings, run_trainer
from hypothesis import given
from hypothesis import strategies as st

from dropexp.data.dataset import Dataset
from dropexp.data.splits import draw_split, prepare_splits
from dropexp.mlp.training.artifacts import export_weights
from dropexp.mlp.training.checkpoints import create_checkpoint, restore_checkpoint
from dropexp.mlp.training.subspace import SubspaceAffine


@pytest.mark.parametrize("optimizer", ["adam", "sgd", "rmsprop"])
@pytest.mark.parametrize("hidden", [(), (16,), (16, 16, 16)])
def test_training_converges_in_float32(optimizer, hidden):
    trainer = run_trainer(make_blobs(noise=0.5), optimizer=optimizer, hidden=hidden, epochs=20)
    assert trainer.state.history[-1]["val_acc"] > 0.9
    assert trainer.model.network.values.dtype == np.float32


def test_metrics_are_plain_and_in_evaluation_mode():
    trainer = run_trainer(keep_ratio=0.5, label_smoothing=0.2, l2=0.1, flip=True, hidden=(9,))
    w, x, y = export_weights(trainer), trainer.splits.x[:60], trainer.splits.y[:60]
    logits = np.maximum(x @ w["W1"] + w["b1"], 0) @ w["W2"] + w["b2"]
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    last = trainer.state.history[-1]
    assert last["train_acc"] == np.mean(logits.argmax(axis=1) == y)
    assert last["train_loss"] == pytest.approx(-np.log(probabilities[np.arange(60), y]).mean())
    assert last["gap"] == last["train_acc"] - last["val_acc"]


def test_conditions_with_one_seed_are_paired():
    plain, dropped, other = create_trainer(), create_trainer(keep_ratio=0.5), create_trainer(seed=1)
    assert np.array_equal(plain.model.network.values, dropped.model.network.values)
    assert np.array_equal(plain.splits.rows, dropped.splits.rows)
    list(dropped.iterate_steps())
    assert np.array_equal(*(np.concatenate(each.draw_batches(3)) for each in (plain, dropped)))
    assert not np.array_equal(plain.model.network.values, other.model.network.values)
    assert not np.array_equal(plain.splits.rows, other.splits.rows)


def test_epoch_is_one_shuffled_pass_with_its_short_batch():
    first, second = (create_trainer().draw_batches(epoch) for epoch in (1, 2))
    assert list(map(len, first)) == [16, 16, 16, 12]
    assert sorted(np.concatenate(first)) == list(range(60))
    assert not np.array_equal(first[0], second[0])


def test_eval_every_only_leaves_out_rows():
    every = get_metrics(run_trainer(epochs=5, keep_ratio=0.5, mc_samples=2))
    some = get_metrics(run_trainer(epochs=5, keep_ratio=0.5, mc_samples=2, eval_every=2))
    assert some == [every[epoch] for epoch in (0, 2, 4, 5)]


def test_lr_decay_starts_after_the_first_epoch():
    plain, decayed = get_metrics(run_trainer()), get_metrics(run_trainer(lr_decay=1e-12))
    assert decayed[1] == plain[1]
    assert decayed[4][1:] == pytest.approx(decayed[1][1:])


def test_diverged_run_stops_and_has_no_final_values():
    trainer = run_trainer(optimizer="sgd", learning_rate=1e12, epochs=50)
    assert len(trainer.state.history) < 50
    assert trainer.finish_run().final == {}


def test_early_stopping_ends_with_its_best_network():
    trainer = run_trainer(patience=3, epochs=200, test_size=20)
    history, final = trainer.state.history, trainer.finish_run().final
    best = max(history[1:], key=lambda row: row["val_acc"])
    assert history[-1]["epoch"] == best["epoch"] + 3
    assert (final["epoch"], final["val_loss"], final["gap"]) == (
        best["epoch"],
        best["val_loss"],
        best["gap"],
    )
    assert (
        final["test_loss"]
        == run_trainer(epochs=best["epoch"], test_size=20).finish_run().final["test_loss"]
    )


NOISY = {"keep_ratio": 0.7, "normalization": "batch", "mixup": 0.3, "patience": 2, "epochs": 6}
IN_SPAN = {"optimizer": "sgd", "hidden": (64,), "train_size": 30, "epochs": 6}


@given(batches=st.integers(1, 11), changes=st.sampled_from([NOISY, IN_SPAN]))
def test_checkpoint_at_any_batch_changes_nothing(batches, changes):
    data = make_blobs(shape=(8, 8, 1))
    stopped, resumed = create_trainer(data, **changes), create_trainer(data, **changes)
    list(zip(range(batches), stopped.iterate_steps(), strict=False))
    restore_checkpoint(resumed, create_checkpoint(stopped))
    assert resumed.model.optimizer.step_count == batches
    list(resumed.iterate_steps())
    uninterrupted = run_trainer(data, **changes)
    assert get_metrics(resumed) == get_metrics(uninterrupted)
    assert np.array_equal(resumed.model.network.values, uninterrupted.model.network.values)


def test_damaged_checkpoint_is_rejected():
    assert not restore_checkpoint(create_trainer(), create_checkpoint(run_trainer())[:-50])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"keep_ratio": 0.5, "mc_samples": 3, "label_noise": 0.2},
        {"l2": 0.3, "weight_decay": 0.5, "label_smoothing": 0.1},
        {"mixup": 0.4, "normalization": "batch", "preprocess": "center"},
        {"patience": 2, "test_size": 20, "hidden": (64, 8), "normalization": "layer"},
    ],
)
def test_subspace_training_matches_dense_training(changes, monkeypatch):
    data = make_blobs(shape=(8, 8, 1), noise=4)
    data.x[:40] = data.x[40:80]  # duplicates lower the rank
    fast = run_trainer(data, **IN_SPAN | changes)
    monkeypatch.setattr("dropexp.mlp.training.trainer.should_use_subspace", lambda *_: False)
    plain = run_trainer(data, **IN_SPAN | changes)
    assert isinstance(fast.model.network.layers[0], SubspaceAffine)
    assert not isinstance(plain.model.network.layers[0], SubspaceAffine)
    np.testing.assert_allclose(get_metrics(fast), get_metrics(plain), atol=1e-5)
    np.testing.assert_allclose(export_weights(fast)["W1"], export_weights(plain)["W1"], atol=1e-5)
    losses = (each.finish_run().held_out["loss"] for each in (fast, plain))
    np.testing.assert_allclose(*losses, atol=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        *({"optimizer": "adam"}, {"optimizer": "rmsprop"}, {"l1": 0.1}, {"max_norm": 1.0}),
        *({"input_keep_ratio": 0.5}, {"weight_keep_ratio": 0.5}, {"input_noise": 0.1}),
        *({"flip": True}, {"shift": 1}, {"train_size": 60}),
    ],
)
def test_subspace_is_skipped_if_inexact_or_slower(changes):
    layers = create_trainer(make_blobs(shape=(8, 8, 1)), **IN_SPAN | changes).model.network.layers
    assert not any(isinstance(layer, SubspaceAffine) for layer in layers)


@given(
    counts=st.lists(st.integers(1, 80), min_size=2, max_size=5).filter(lambda c: sum(c) >= 30),
    seed=st.integers(0, 100),
)
def test_splits_of_sorted_data_are_disjoint_stratified_and_nested(counts, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    data, n = Dataset(np.zeros((len(y), 1)), y), len(y)
    sizes = {"val_size": n // 4, "test_size": n // 5}
    train, val, test = draw_split(data, make_settings(train_size=n // 2, **sizes), seed)
    assert len({*train, *val, *test}) == n // 2 + n // 4 + n // 5
    assert set(y[train]) == set(y)
    for rows in (train, val, test):
        fractions = np.bincount(y[rows], minlength=len(counts))
        assert np.abs(fractions - np.array(counts) * len(rows) / n).max() < len(counts)
    fewer, same_val, _ = draw_split(data, make_settings(train_size=n // 3, **sizes), seed)
    assert set(fewer) < set(train)
    assert np.array_equal(val, same_val)


def test_fixed_split_is_first_and_last_unless_the_data_is_sorted():
    settings = make_settings(train_size=30, val_size=12, test_size=5, split="fixed")
    data = make_blobs()
    train, val, test = draw_split(Dataset(data.x, data.y, test_count=20), settings, seed=3)
    assert [*train, *val, *test] == [*range(30), *range(88, 100), *range(100, 105)]
    ordered = Dataset(data.x, np.sort(data.y))
    train, val, _ = draw_split(ordered, settings, seed=3)
    assert list(np.bincount(ordered.y[val])) == [4, 4, 4]
    assert np.array_equal(train, draw_split(ordered, settings, seed=4)[0])


def test_preprocessing_and_filling_use_the_training_examples_alone():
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
