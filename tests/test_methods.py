"""Methods, search spaces and tuning trials."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    REPOSITORY,
    list_run_directories,
    make_blobs,
    read_csv,
    read_study,
    run_cli,
    write_study,
)
from hypothesis import given
from hypothesis import strategies as st

import dropexp
from dropexp.report.notes import describe_tuning
from dropexp.workflows.run import prepare_study

METHODS = {
    "none": {},
    "Dropout": {"tune": {"keep_ratio": {"min": 0.3, "max": 0.95}}},
    "smoothing": {"label_smoothing": 0.1},
}
TUNE = {"learning_rate": {"min": 1e-4, "max": 0.1, "log": True}}


def plan_config(**config):
    return prepare_study(*read_study(config), download=False).plan


def get_values(point, key):
    return [candidate.settings[key] for candidate in point.candidates]


@given(trial_count=st.integers(2, 12))
def test_methods_share_points_and_more_trials_keep_the_earlier_ones(trial_count):
    none, dropout, _ = plan_config(methods=METHODS, tune=TUNE, trials=trial_count).points
    assert get_values(none, "learning_rate") == get_values(dropout, "learning_rate")
    assert set(get_values(none, "keep_ratio")) == {1}
    assert all(0.3 <= value <= 0.95 for value in get_values(dropout, "keep_ratio"))
    [more] = plan_config(methods={"Dropout": METHODS["Dropout"]}, tune=TUNE, trials=16).points
    assert more.candidates[:trial_count] == dropout.candidates
    decades = np.floor(np.log10(get_values(more, "learning_rate"))).tolist()
    assert min(map(decades.count, (-4, -3, -2))) >= 4


def test_integer_ranges_and_sampled_lists():
    [point] = plan_config(tune={"shift": {"min": 1, "max": 3}}).points
    assert sorted(get_values(point, "shift")) == [1, 2, 3]
    [point] = plan_config(tune={"l1": [0, 1, 2], "hidden": [8, 9]}, trials=4).points
    assert len(point.candidates) == 4


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tune": {"l2": {"min": 0, "max": 1, "log": True}}}, "above 0"),
        ({"tune": {"keep_ratio": {"min": 0.5, "max": 2}}}, "at most 1"),
        ({"methods": METHODS, "baseline": "dropuot"}, "Did you mean Dropout"),
        ({"methods": METHODS, "sweep": {"label_smoothing": [0, 0.2]}}, "also swept"),
        ({"methods": ["none"]}, "settings by method name"),
        ({"tune": TUNE, "trials": 10**9}, "limit is 100,000"),
    ],
)
def test_invalid_search_is_rejected(config, message):
    with pytest.raises(dropexp.InputError, match=message):
        plan_config(**config)


@pytest.mark.parametrize(
    ("baseline", "indices"),
    [
        (None, [1, 1, 3, 3]),
        ("L2", [0, 0, 2, 2]),
        ({"l2": 1}, [0, 0, 2, 2]),
        ({"epochs": 1}, [0, 1, 0, 1]),
    ],
)
def test_baseline_with_methods(baseline, indices):
    plan = plan_config(
        methods={"l2": {"l2": 1}, "plain": None}, sweep={"epochs": [1, 2]}, baseline=baseline
    )
    assert [point.baseline_index for point in plan.points] == indices


def test_trials_select_on_their_own_seeds_and_only_winners_are_reported():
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


def test_edge_warning_is_not_given_at_a_natural_bound():
    results = dropexp.run(
        write_study(sweep={}, seeds=1, tune={"l2": [0, 100], "learning_rate": [1e-6, 0.02]})
    )
    [note] = describe_tuning(results._summary)
    assert "learning_rate" in note
    assert "l2" not in note


def test_format_1_study_opens_with_its_own_seeds_as_tune_seeds():
    shutil.copytree(REPOSITORY / "tests/stores/format-1-tune", "results/format-1-tune")
    results = dropexp.load("format-1-tune")
    assert results._plan.tune_seeds == [0, 1]
    assert results.trials["selected"].tolist() == [False, True] * 2


def test_overlapping_tune_seeds_give_full_runs_of_the_winner():
    results = dropexp.run(write_study(sweep={}, tune={"l2": [0, 100]}, tune_seeds=[0, 1]))
    assert (results.complete, results.summary["n"][0], len(results.metrics)) == (True, 2, 8)
    assert "nothing to train" in run_cli("run", "study.yaml").stderr


def test_methods_are_ranked_across_datasets():
    write_study()
    other = make_blobs(seed=1)
    np.savez("other.npz", x=other.x, y=other.y)
    methods = {"plain": {}, "crippled": {"l2": 1000}}
    write_study(sweep={"dataset": ["blobs.npz", "other.npz"]}, methods=methods, learning_rate=0.05)
    ranks = json.loads(dropexp.run("study.yaml").report("json"))["mean_ranks"]
    assert ranks == {"plain": 1, "crippled": 2}
    answers = dropexp.load().headline.split("On ")[1:]
    assert [answer.partition(":")[0] for answer in answers] == ["blobs.npz", "other.npz"]


def test_tuning_works_with_a_trainer_that_only_logs():
    def train_model(context, x: float = 0.0):
        context.log_metrics(val_loss=(x - 0.3) ** 2, test_loss=1 + x + context.seed % 7 / 100)

    config = {"methods": {"fixed": {}, "tuned": {"tune": {"x": {"min": -1, "max": 1}}}}, "seeds": 2}
    assert dropexp.run(config, trainer=train_model).summary["x"][1] == pytest.approx(0.3, abs=0.125)
    assert Path("results/study/trials.csv").exists()
