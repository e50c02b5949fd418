"""Importing runs from a table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run_cli, write_study
from scipy import stats

import dropexp


def test_importing_metrics_csv_preserves_means():
    sweep = [{"keep_ratio": [0.5, 1]}, {"patience": [1]}, {"hidden": [[4, 4]]}]
    expected = dropexp.run(write_study(sweep=sweep, epochs=8, learning_rate=0.05)).summary
    run_cli("import", "results/study/metrics.csv", "--name", "copy")
    actual, columns = dropexp.load("copy").summary, ["n", "train_acc", "val_acc", "gap", "val_loss"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns], atol=1e-5)
    assert actual["verdict"][1] == "baseline"
    for command in "plot", "report", "export --to tensorboard --out logs":
        run_cli(*command.split())
    Path("gate.yaml").write_text(
        "name: copy\nexpect: {where: {keep_ratio: 0.5}, metric: val_acc, at_least: 0.2}"
    )
    run_cli("check", "gate.yaml")
    assert (
        "trained runs"
        in run_cli("import", "results/copy/metrics.csv", "--name", "study", status=2).stderr
    )


def test_import_accepts_final_values_percentages_and_unpaired_seeds():
    a, b = [71.5, 72.25, 70.0], [75.0, 77.5, 74.0, 79.0]
    rows = [
        f"{p};{seed};r{seed};{v}"
        for p, start, values in (("0.5", 10, b), ("0", 0, a))
        for seed, v in enumerate(values, start)
    ]
    Path("runs.csv").write_text(
        "\n".join(["Results", "Dropout;Run;Name;Val Accuracy (%)", *rows]).replace(".", ",")
    )
    run_cli("import", "runs.csv", "--rename", "run=seed")
    results, expected = dropexp.load("runs"), stats.ttest_ind(b, a, equal_var=False)
    row = results.summary.iloc[0]
    assert (100 * row["d_val_acc_low"], 100 * row["d_val_acc_high"]) == pytest.approx(
        tuple(expected.confidence_interval())
    )
    assert "Welch" in results.report("md")
    for command in "plot", "report":
        run_cli(command)
    run_cli("report", "--out", "runs.csv", status=2)


def make_sparse_frame():
    rows = [
        {"model": model, "seed": seed, "epoch": epoch, "lr": 0.1 / epoch, name: value}
        for model, epochs in (("new", 3), ("baseline", 2))
        for seed in (1, 2)
        for epoch in range(1, epochs + 1)
        for name, value in (("loss", 1 / epoch), ("val_loss", seed / epoch))
    ]
    return pd.DataFrame(rows).assign(lr=lambda frame: frame["lr"].where(frame["loss"].notna()))


def test_import_accepts_partial_rows_and_unequal_epoch_counts():
    summary = dropexp.import_runs(make_sparse_frame()).summary
    np.testing.assert_allclose(
        summary[["train_loss", "val_loss", "lr"]], [[1 / 3, 0.5, 0.1 / 3], [0.5, 0.75, 0.05]], 1e-6
    )
    assert summary["verdict"][1] == "baseline"


def test_duplicate_rows_and_missing_columns_are_errors():
    frame = make_sparse_frame()
    for table, message in (
        (pd.concat([frame, frame[:1]]), "duplicate"),
        (frame.drop(columns="seed"), "OLD=seed"),
    ):
        with pytest.raises(dropexp.InputError, match=message):
            dropexp.import_runs(table)
    assert not Path("results").exists()
