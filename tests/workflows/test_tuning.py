"""Tuning trials and the runs of the selected candidates."""

import json
from pathlib import Path

import pytest
from helpers import METHODS, TUNE, list_run_directories, read_csv, run_cli, write_study

import dropexp


def test_trials_use_tune_seeds_and_only_selected_candidates_are_reported():
    results = dropexp.run(write_study(sweep={}, methods=METHODS, tune=TUNE, trials=3))
    for directory in list_run_directories():
        record = json.loads((directory / "run.json").read_text())
        is_trial = record["seed"] not in (0, 1)
        assert (len(read_csv(directory / "metrics.csv")), "test_acc" in record["final"]) == (
            (1, False) if is_trial else (4, True)
        )
    assert len(list_run_directories()) == 3 * (3 * 2 + 2)
    trials = results.trials
    assert len(read_csv("results/study/trials.csv")) == len(trials) == 9
    winners = (
        trials.sort_values(["val_acc", "val_loss"], ascending=[False, True])
        .groupby("method")
        .head(1)
    )
    assert winners["selected"].all()
    summary = results.summary.set_index("method")
    assert (
        summary["learning_rate"][winners["method"]] == winners["learning_rate"].to_numpy()
    ).all()
    assert set(results.metrics["seed"]) == {0, 1}
    for format in "table", "md", "csv", "json", "latex", "html":
        assert str(summary["keep_ratio"]["Dropout"]) in results.report(format)

    rebased = json.loads(run_cli("report", "--format", "json", "--baseline", "dropout").stdout)[
        "summary"
    ]
    assert rebased[1]["verdict"] == "baseline"
    assert rebased[0]["d_test_acc_low"] == pytest.approx(-summary["d_test_acc_high"]["Dropout"])
    assert "training 6 runs" in run_cli("run", "study.yaml", "--set", "trials=4").stderr


def test_overlapping_tune_seeds_give_full_runs_of_selected_candidate():
    results = dropexp.run(write_study(sweep={}, tune={"l2": [0, 100]}, tune_seeds=[0, 1]))
    assert (results.complete, results.summary["n"][0], len(results.metrics)) == (True, 2, 8)
    assert "nothing to train" in run_cli("run", "study.yaml").stderr


def test_tuning_works_with_a_trainer_that_only_logs():
    def train_model(context, x: float = 0.0):
        context.log_metrics(val_loss=(x - 0.3) ** 2, test_loss=1 + x + context.seed % 7 / 100)

    config = {"methods": {"fixed": {}, "tuned": {"tune": {"x": {"min": -1, "max": 1}}}}, "seeds": 2}
    assert dropexp.run(config, trainer=train_model).summary["x"][1] == pytest.approx(0.3, abs=0.125)
    assert Path("results/study/trials.csv").exists()
