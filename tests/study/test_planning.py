"""Expansion of a config into conditions, baselines and split sizes."""

from pathlib import Path

import numpy as np
import pytest
from helpers import SCHEMA, make_random_dataset, plan_config, run_cli, run_on_dataset, write_study

import dropexp


def test_ineffective_sweep_is_reported():
    write_study(sweep={"momentum": [0.5, 0.9]})
    assert "momentum make no difference" in run_cli("run", "study.yaml", "--dry-run").stderr


def test_conditions_share_one_validation_size():
    data = make_random_dataset(1000, 2)
    plan = run_on_dataset(data, sweep={"train_size": [50, 880]}, epochs=1, seeds=1)._plan
    assert {each.settings.val_size for each in plan.candidates.values()} == {120}
    with pytest.raises(dropexp.InputError, match="val_size"):
        run_on_dataset(data, sweep={"train_size": [50, 999]})


def test_implicit_test_set_is_reported():
    assert "from 96 to 72" in run_cli("run", write_study(patience=2), "--dry-run").stderr


def test_batch_size_above_train_size_is_a_full_batch():
    run_cli("run", write_study(batch_size=10**9, seeds=1))
    assert dropexp.load()._plan.conditions[0].candidates[0].settings.batch_size == 96


def test_equal_conditions_run_once():
    sweep = [
        {
            "keep_ratio": [1, "1.0", [1, 1], 0.5, [0.5, 0.5]],
            "dropout_scaling": ["inverted", "none"],
        },
        {"l2": [0, "off", "5e-4", 0.0005]},
        {"momentum": [0.1, 0.2], "mc_samples": [9]},
        {"keep_ratio": [0.5], "dropout_epochs": [[1, 25], [1, 99]]},
    ]
    plan = plan_config(hidden=[9, 9], sweep=sweep)
    assert [plan.format_label(each) for each in plan.candidates.values()] == [
        "no regularizer",
        "keep_ratio 0.5",
        "keep_ratio 0.5, dropout_scaling none",
        "l2 0.0005",
    ]


def test_every_setting_with_an_effect_changes_the_id():
    base = {"optimizer": "sgd", "keep_ratio": 0.5, "hidden": [5, 5], "residual": True}
    changes = {
        **dict.fromkeys(("train_size", "val_size", "test_size", "batch_size", "epochs"), 7),
        **dict.fromkeys(("hidden", "eval_every", "mc_samples", "shift", "patience", "folds"), 7),
        **dict.fromkeys(("swa_start", "lookahead", "snapshots"), 7),
        **{"residual": False, "hidden": [7, 7]},
        **{"split": "fixed", "preprocess": "none", "optimizer": "adam", "flip": True},
        **{"dropout_noise": "gaussian", "dropout_scaling": "none", "dropout_epochs": [1, 2]},
        "normalization": "layer",
        **{
            "activation": "gelu",
            "lr_schedule": "cosine",
            "warmup_epochs": 2,
            "class_weight": "balanced",
        },
    }
    names = [name for name, setting in SCHEMA.items() if setting.role != "reader"]
    names.remove("test_split")  # CIFAR-10 has an official test set
    configs = [base, base | {"dataset": "mnist"}, *(base | {n: changes.get(n, 0.3)} for n in names)]
    assert len({id_ for c in configs for id_ in plan_config(**c).candidates}) == len(configs)


@pytest.mark.parametrize(
    ("config", "baselines", "words"),
    [
        (
            {"sweep": {"train_size": [50, 99], "keep_ratio": [0.5, 1]}},
            [1, 1, 3, 3],
            "regularizer off",
        ),
        ({"sweep": {"label_noise": [0, 0.2], "l2": [0, 1]}}, [0, 0, 2, 2], "regularizer off"),
        ({"sweep": {"keep_ratio": [0.5, 0.25]}}, [0, 0], "first"),
        ({"sweep": {"learning_rate": [1, 2]}}, [0, 0], "first"),
        ({"sweep": {"l2": [1, 2], "l1": [1, 2]}, "baseline": {"l2": 2}}, [2, 3, 2, 3], "l2 2.0"),
        ({"sweep": [{"l2": [0, 1]}, {"l2": [1], "epochs": [2]}]}, [0, 0, 0], "first condition"),
        (
            {"l2": 1e-4, "sweep": {"train_size": [50, 99], "keep_ratio": [1, 0.5]}},
            [0, 0, 2, 2],
            "in regularizers alone",
        ),
        ({"sweep": {"l1": [1, 0]}, "tune": {"l2": [1, 2]}}, [1, 1], "but the tuned l2"),
        ({"sweep": {"l1": [1, 0]}, "baseline": {"hidden": 256}}, [1, 1], "regularizer off"),
    ],
)
def test_baseline_is_selected_by_rule(config, baselines, words):
    plan = plan_config(**config)
    assert [point.baseline_index for point in plan.conditions] == baselines
    assert words in plan.baseline_rule


def test_swept_setting_that_only_some_tuned_values_use_is_still_shown():
    config = {"sweep": {"momentum": [0.5, 0.9]}, "tune": {"optimizer": ["adam", "sgd"]}}
    assert plan_config(**config).varying == ["momentum", "optimizer"]


def test_plan_resolves_default_sizes_and_implicit_test_set():
    def sizes(**config):
        settings = plan_config(**config).conditions[0].candidates[0].settings
        return settings.train_size, settings.val_size, settings.test_size, settings.epochs

    write_study()
    assert sizes() == (45_000, 5_000, 0, 25)
    assert sizes(tune={"l2": [0, 1]}, train_size=49_000) == (49_000, 1_000, 10_000, 25)
    assert sizes(dataset="blobs.npz") == (96, 24, 0, 100)
    assert sizes(dataset="blobs.npz", sweep={"patience": [None, 3]}) == (72, 24, 24, 100)


def test_held_out_set_of_one_class_is_rejected_before_training():
    x, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) < 3
    with pytest.raises(
        dropexp.InputError, match=r"validation set of seed \d has one class.*val_size"
    ):
        dropexp.run({"dataset": {"x": x, "y": y.astype(int)}})
    assert not Path("results/study").exists()
