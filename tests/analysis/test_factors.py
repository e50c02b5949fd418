"""Main effects, interactions and ablations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import plan_config, run_cli, write_study
from scipy import stats
from simulation import measure_factor_rates

import dropexp


def import_grid(interaction, unpaired=False):
    rng = np.random.default_rng(0)
    rows = [
        {"dropout": a, "decay": b, "size": c, "seed": seed + unpaired * 10 * (a + 2 * b)}
        | {"val_acc": 0.5 + 0.04 * a + 0.03 * b + interaction * a * b + rng.normal(0, 0.002)}
        for a, b, c, seed in product((1, 0), (0, 1), (8, 16, 32), range(4))
    ]
    frame = pd.DataFrame(rows)
    return frame, dropexp.import_runs(frame, "grid", settings=["dropout", "decay", "size"])


def test_terms_equal_t_tests_of_seed_contrasts():
    frame, results = import_grid(-0.03)
    means = frame.pivot_table("val_acc", "seed", ["dropout", "decay"])
    contrasts = {
        "dropout 1": means[1].mean(axis=1) - means[0].mean(axis=1),
        "dropout 1 x decay 1": means[1, 1] - means[1, 0] - means[0, 1] + means[0, 0],
    }
    factors = results.factors.set_index("term")
    assert len(factors) == 4 + 5
    for term, values in contrasts.items():
        expected = [values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()]
        assert factors.loc[term, ["effect", "low", "high"]].tolist() == pytest.approx(
            expected, abs=1e-7
        )
    assert pd.read_csv("results/grid/factors.csv").equals(results.factors)
    for format in "table", "md", "latex", "json":
        assert "dropout 1 x decay 1" in results.report(format, details=True)
    assert len(results.plot("interaction").axes) == 3
    assert results.select_conditions({"size": 8, "decay": 0}).factors.empty


@pytest.mark.parametrize("unpaired", [False, True])
@pytest.mark.parametrize(
    ("interaction", "words"),
    [(0, "add up"), (-0.03, "substitute"), (-0.08, "conflict"), (0.03, "do better together")],
)
def test_sentence_names_the_relation(interaction, words, unpaired):
    assert f"dropout 1 and decay 1 {words}" in import_grid(interaction, unpaired)[1].report("md")


def test_false_terms_are_rare_and_intervals_cover():
    false_rate, coverage = measure_factor_rates(5, 100)
    assert false_rate <= 0.05
    assert coverage >= 0.93


def test_ablation_ranks_ingredients_by_cost():
    def train_model(context, small: float = 0.0, large: bool = False, unused: int = 0):
        noise = np.random.default_rng([context.seed, unused]).normal(0, 0.001)
        context.log_metrics(1, val_acc=0.5 + 0.02 * small + 0.1 * large + noise)

    config = {"small": 1.0, "large": True, "unused": 3, "seeds": 3}
    results = dropexp.run(config | {"ablate": ["small", "unused", "large"]}, trainer=train_model)
    assert results.summary["method"].tolist()[::2] == ["full", "without unused", "all off"]
    assert "accuracy: large by 10.0 points (10.0 to 10.0); small by 2.0" in results.headline
    assert "Removing unused is not shown to change validation accuracy." in results.headline


def test_ablation_searches_again_for_each_condition_and_continues_from_its_directory():
    tune = {"l2": [0.01, 0.1], "learning_rate": [0.01, 0.02]}
    run_cli("run", write_study(sweep={}, seeds=1, patience=2, tune=tune, ablate=["l2", "patience"]))
    counts = dropexp.load("study").trials.groupby("method", sort=False).size()
    assert counts.tolist() == [4, 2, 4, 2]
    assert not dropexp.load("study").warnings
    assert "nothing to train" in run_cli("run", "results/study").stderr


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"ablate": ["mixup"]}, "mixup is off in the full recipe"),
        ({"ablate": ["mixupp"]}, "Did you mean mixup"),
        ({"ablate": ["learning_rate"]}, "which value turns learning_rate off"),
        ({"ablate": ["l2"], "sweep": {"l2": [1, 2]}}, "also swept"),
        ({"ablate": ["l2"], "l2": 1, "methods": {"a": {}}}, "writes the methods"),
        ({"tune": {"block_keep_ratio": [0.5, 0.8]}}, "needs skip connections"),
    ],
)
def test_invalid_ablation_or_space_is_rejected(config, message):
    with pytest.raises(dropexp.InputError, match=message):
        plan_config(**config)


def test_search_skips_invalid_combinations():
    tune = {"residual": [False, True], "block_keep_ratio": ["off", 0.5]}
    assert len(plan_config(hidden=[8, 8], tune=tune).candidates) == 3
