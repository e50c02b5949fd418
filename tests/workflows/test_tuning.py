"""Tuning trials and the runs of the selected candidates."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import (
    METHODS,
    TUNE,
    list_run_directories,
    read_csv,
    read_stored_metrics,
    run_cli,
    write_study,
)

import dropexp


def test_trials_use_tune_seeds_and_only_selected_candidates_are_reported():
    results = dropexp.run(write_study(sweep={}, methods=METHODS, tune=TUNE, trials=3, tune_seeds=2))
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
    assert '"Dropout" as selected (' in results.findings[0]
    assert "keep_ratio" in results.findings[0].partition(")")[0]
    for format in "table", "md", "csv", "json", "latex", "html":
        assert str(summary["keep_ratio"]["Dropout"]) in results.report(format, details=True)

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


NESTED = {"sweep": {}, "tune": TUNE, "trials": 6, "epochs": 8, "eval_every": 8}


def test_each_seed_reports_the_winner_of_its_own_search():
    results = dropexp.run(
        write_study(**NESTED, methods={"none": {}, "dropout": METHODS["Dropout"]})
    )
    trials = results.trials
    assert set(trials["epochs_trained"]) == {2, 4, 8}
    assert (trials["pruned"] == (trials["epochs_trained"] < 8)).all()
    ranked = trials[~trials["pruned"]].sort_values(["val_acc", "val_loss"], ascending=[False, True])
    winners = ranked.groupby(["method", "seed"]).head(1).sort_index()
    assert winners.equals(trials[trials["selected"]])
    columns, final = ["method", "seed", "learning_rate"], results.metrics.query("epoch == 8")
    assert final[columns].to_numpy().tolist() == winners[columns].to_numpy().tolist()
    assert final["val_acc"].tolist() == pytest.approx(winners["val_acc"].tolist(), abs=1e-6)
    medians = winners.groupby("method", sort=False)["learning_rate"].median()
    assert results.summary["learning_rate"].tolist() == pytest.approx(medians.tolist())
    assert results.findings[0].startswith('"dropout" changes')
    assert len(results.predict("blobs.npz", {"method": "dropout"})) == 120
    assert not dropexp.run("study.yaml", set={"prune": False}).trials["pruned"].any()


@pytest.mark.parametrize("options", [{}, {"tune_seeds": 2}, {"patience": 3, "eval_every": 1}])
def test_pruned_search_is_independent_of_jobs_and_of_lost_runs(options):
    write_study(**NESTED | options, seeds=1)
    expected = dropexp.run("study.yaml", jobs=1, results="serial").trials
    assert expected["pruned"].any()
    assert dropexp.run("study.yaml", jobs=3).trials.equals(expected)
    for directory in list_run_directories()[::2]:
        shutil.rmtree(directory)
    assert dropexp.run("study.yaml", jobs=1).trials.equals(expected)
    assert read_stored_metrics() == read_stored_metrics("serial")


def test_nested_halves_merge_into_the_whole():
    whole = dropexp.run(write_study(**NESTED), results="whole")
    for seed in 0, 1:
        dropexp.run("study.yaml", set={"seeds": [seed]}, results=f"half-{seed}")
    merged = dropexp.merge(["half-0/study", "half-1/study"], "study")
    assert merged.complete
    assert merged.trials.equals(whole.trials)


def test_trainer_is_pruned_and_its_winner_is_not_trained_again():
    def train_model(context, x: float = 0.0):
        for epoch in range(1, 9):
            with Path("calls").open("a") as file:
                file.write(f"{x} {epoch}\n")
            try:
                context.log_metrics(epoch, val_acc=x, test_acc=x / 2)
            except Exception:
                continue

    config = {"tune": {"x": [0.5, 0.4, 0.7, 0.6, 0.1]}, "seeds": 1}
    results = dropexp.run(config, trainer=train_model, jobs=1)
    assert results.trials["epochs_trained"].tolist() == [8, 2, 8, 8, 2]
    assert len(Path("calls").read_text().splitlines()) == 28
    assert results.summary[["x", "test_acc"]].to_numpy().tolist() == [[0.7, 0.35]]


def test_tuning_ties_are_broken_by_loss():
    def train_model(context, x: float = 0.0):
        context.log_metrics(val_acc=0.9, val_loss=x)

    config = {"tune": {"x": [0.4, 0.3, 0.5]}, "seeds": 1}
    assert dropexp.run(config, trainer=train_model, jobs=1).summary["x"][0] == 0.3


def test_metric_that_a_search_selected_on_gives_no_verdict():
    def train_model(context, x: float = 0.0):
        context.log_metrics(val_acc=0.5 + x + context.seed * x / 100)

    config = {"methods": {"none": {}, "tuned": {"tune": {"x": [0.1, 0.2]}}}, "seeds": 3}
    results = dropexp.run(config, trainer=train_model, jobs=1)
    assert results.summary["verdict"][1] == "no verdict"
    assert "Log test_acc" in results.headline
