"""Headlines, notes and warnings in reports."""

import numpy as np
import pandas as pd
from helpers import run_cli, write_study

import dropexp


def test_headline_prefers_a_higher_baseline_to_a_gain_on_a_lower_one():
    means = {(100, 0): 0.5, (100, 0.5): 0.6, (1000, 0): 0.8, (1000, 0.5): 0.7}
    rows = [
        {"width": width, "dropout": rate, "seed": seed, "val_acc": mean + seed * (1 + rate) / 1000}
        for (width, rate), mean in means.items()
        for seed in range(5)
    ]
    results = dropexp.import_runs(pd.DataFrame(rows))
    assert results.summary["verdict"].tolist() == ["baseline", "better", "baseline", "worse"]
    assert "width 1000, no regularizer has the best" in results.headline
    assert (
        "so keep width 1000, no regularizer"
        in results.select_conditions({"width": 1000, "dropout": 0.5}).headline
    )
    assert results.report("csv", columns=["val_acc_sd"]) == results.report(
        "csv", columns=["val_acc"]
    )
    assert "twice" in run_cli("report", "--where=width=100", "--where=width=1000", status=2).stderr


def test_range_edge_is_named_in_every_format_and_off_is_no_edge():
    tune = {"l2": [0, 100], "learning_rate": [1e-6, 0.02]}
    results = dropexp.run(write_study(sweep={}, seeds=1, tune=tune))
    assert "so widen it: the highest learning_rate for study." in results.headline
    for format in "table", "md", "csv", "json", "latex", "html":
        text = " ".join(results.report(format).replace("\\_", "_").split())
        assert "highest learning_rate" in text


def test_report_counts_held_out_copies_of_training_examples():
    x = np.random.default_rng(0).normal(size=(50, 3))
    x[-4:], y = x[:4], np.arange(50) % 2
    np.savez("copies.npz", x_train=x[:40], y_train=y[:40], x_val=x[40:], y_val=y[40:])
    run_cli("run", write_study(dataset="copies.npz", split="fixed"))
    assert (
        "4 of a run's 10 validation examples are exact copies"
        in run_cli("report", "--format", "md").stdout
    )
