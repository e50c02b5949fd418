"""Importing runs from a table."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import make_blobs, run_cli, write_study
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV

import dropexp


def test_importing_metrics_csv_preserves_means():
    sweep = [{"keep_ratio": [0.5, 1]}, {"eval_every": [3]}, {"hidden": [[4, 4]]}]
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


def make_frame(epoch_count=1, seed_count=5, **columns):
    """Dropout 0.5 is five points better. A column is a function of the frame."""
    index = pd.MultiIndex.from_product(
        [[0.0, 0.5], range(seed_count), range(epoch_count)], names=["dropout", "seed", "epoch"]
    )
    frame = index.to_frame(index=False)
    noise = np.random.default_rng(0).normal(0, 0.003, len(frame))
    frame["val_acc"] = 0.7 + frame["dropout"] / 10 + frame["epoch"] / 100 + noise
    return frame.assign(**columns)


def import_csv(frame, *options, status=0, **csv_options):
    frame.to_csv("runs.csv", index=False, **csv_options)
    output = run_cli("import", "runs.csv", *options, status=status).stderr
    return output if status else (dropexp.load("runs").summary, output)


def test_different_rows_of_one_run_and_first_epoch_are_an_error():
    frame = make_frame(3)
    message = import_csv(pd.concat([frame, frame[:1].assign(val_acc=0.1)]), status=2)
    assert "row 32 is a duplicate" in message
    assert "dropexp import runs.csv --settings" in message
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        *((name, "worse") for name in ("valid_logloss", "val_mape", "test/FID", "val_rmsle")),
        *((name, "better") for name in ("val_neg_log_loss", "val_sparse_categorical_accuracy")),
    ],
)
def test_direction_of_a_known_metric_name(name, verdict):
    summary, _ = import_csv(make_frame().rename(columns={"val_acc": name}))
    assert summary["verdict"][1] == verdict


def test_unknown_direction_is_an_error_whose_command_works():
    frame = make_frame().rename(columns={"val_acc": "val_regret"})
    command = import_csv(frame, status=2).splitlines()[-1].split()
    assert command[3:] == ["--direction", "DIRECTION"]
    for direction, verdict in ("minimize", "worse"), ("maximize", "better"):
        assert import_csv(frame, *command[3:-1], direction)[0]["verdict"][1] == verdict


def test_stored_study_of_unknown_direction_has_differences_and_no_verdict():
    frame = make_frame().rename(columns={"val_acc": "val_regret"})
    results = dropexp.import_runs(frame, direction="minimize")
    results._store.write_plan(replace(results._plan, direction=0))
    row = dropexp.load().summary.iloc[1]
    assert (row["verdict"], row["d_val_regret"]) == ("no verdict", pytest.approx(0.05, abs=0.01))


def test_best_epoch_is_never_selected():
    frame = make_frame(6, patience=lambda frame: 10 * frame["dropout"])
    frame.loc[frame["epoch"] == 2, "val_acc"] = 0.99
    summary, _ = import_csv(frame)
    assert summary["val_acc"].tolist() == pytest.approx([0.75, 0.8], abs=0.01)


@pytest.mark.parametrize("nan_text", ["nan", ""])
def test_run_whose_loss_ends_as_nan_has_diverged(nan_text):
    frame = make_frame(4, val_loss=lambda f: 1 - f["val_acc"], lr=lambda f: 0.9 ** f["epoch"])
    frame.loc[frame.eval("dropout > 0 and seed < 2 and epoch > 1"), "val_loss"] = np.nan
    summary, _ = import_csv(frame, na_rep=nan_text)
    assert summary[["n", "diverged"]].to_numpy().tolist() == [[5, 0], [3, 2]]
    assert summary["verdict"][1] != "better"


def test_crashed_run_is_left_out_and_named():
    frame = make_frame(state="finished", epoch=7)
    frame.loc[7, ["state", "epoch", "val_acc"]] = "crashed", 1, 0.1
    summary, output = import_csv(frame)
    assert (summary["n"].tolist(), summary["verdict"][1]) == ([5, 4], "better")
    assert "Left out, crashed: row 9" in output
    assert "Left out, crashed" in dropexp.load("runs").report("md")


@pytest.mark.parametrize("empty_columns", [{}, {"val_accuracy": np.nan}])
def test_metric_without_a_split_gives_no_verdict_unless_it_is_declared(empty_columns):
    frame = make_frame(3).rename(columns={"val_acc": "accuracy"}).assign(**empty_columns)
    summary, _ = import_csv(frame)
    assert summary["verdict"][1] in ("no verdict", "unclear")
    assert "val_acc" not in summary
    if not empty_columns:
        assert import_csv(frame, "--metric", "accuracy")[0]["verdict"][1] == "better"


@pytest.mark.parametrize(("rows", "expected"), [([7], "row 9"), (list(range(5, 10)), "row ")])
def test_mixed_scales_are_an_error(rows, expected):
    frame = make_frame()
    frame.loc[rows, "val_acc"] *= 100
    assert expected in import_csv(frame, status=2)


def test_best_columns_need_a_declaration():
    frame = make_frame().rename(columns={"val_acc": "best_test_acc"})
    assert "--rename best_test_acc=test_acc" in import_csv(frame, status=2)


@pytest.mark.parametrize("is_plateau", [False, True])
def test_resumed_run_takes_the_last_row_of_an_epoch(is_plateau):
    frame = make_frame(6, lr=lambda f: 0.5 ** (f["epoch"] // 3 if is_plateau else f["epoch"]))
    resumed = frame[-3:].assign(val_acc=0.9, lr=0.001)
    summary, _ = import_csv(pd.concat([frame, resumed]))
    assert summary["n"].tolist() == [5, 5]
    assert dropexp.load("runs").metrics["val_acc"].tolist()[-4:] == pytest.approx(
        [0.77, 0.9, 0.9, 0.9], abs=0.01
    )


def test_step_rows_and_rows_without_an_epoch_are_merged():
    frame = make_frame(3, step=lambda frame: 10 * frame["epoch"] + 9)
    steps = frame.drop(columns="val_acc").assign(
        step=frame["step"] - 5, train_loss_step=frame["val_acc"]
    )
    monitor = frame.drop(columns=["val_acc", "epoch"]).assign(step=frame["step"] - 9, lr=0.001)
    table = pd.concat([monitor, steps, frame]).sort_values(["dropout", "seed", "step"])
    summary, _ = import_csv(table)
    assert (summary["n"].tolist(), summary["verdict"][1]) == ([5, 5], "better")
    assert len(dropexp.load("runs").metrics) == 30
    assert len(import_csv(table.query("seed == 0 and dropout == 0"))[0]) == 1


def test_runs_without_seeds_get_welchs_interval_and_identical_ones_count_once():
    frame = make_frame().drop(columns=["seed", "epoch"])
    summary, output = import_csv(pd.concat([frame, frame[:2]]))
    expected = stats.ttest_ind(frame["val_acc"][5:], frame["val_acc"][:5], equal_var=False)
    assert summary["d_val_acc_low"][1] == pytest.approx(expected.confidence_interval().low)
    assert "repeated identically" in output


def test_trials_without_seeds_are_conditions_of_one_run():
    frame = make_frame(number=range(10), dropout=np.linspace(0.1, 0.5, 10))
    assert import_csv(frame.drop(columns=["seed", "epoch"]))[0]["n"].tolist() == [1] * 10


def test_column_that_may_be_a_setting_or_a_metric_is_an_error_whose_command_works():
    frame = make_frame(margin=np.linspace(0.1, 0.5, 10)).drop(columns=["seed", "epoch"])
    command = import_csv(frame, status=2).splitlines()[-1].split()
    assert command[3:] == ["--settings", "dropout"]
    assert import_csv(frame, *command[3:])[0]["n"].tolist() == [5, 5]


def test_folds_are_one_run():
    frame = make_frame().rename(columns={"seed": "fold"})
    summary, _ = import_csv(frame)
    assert (summary["n"].tolist(), summary["verdict"][1]) == ([1, 1], "unclear")
    assert summary["val_acc"][0] == pytest.approx(frame["val_acc"][:5].mean())


def test_infinite_setting_is_imported():
    summary, _ = import_csv(make_frame(clip=lambda f: np.where(f["dropout"], 1.0, np.inf)))
    assert summary["clip"].tolist() == ["inf", 1.0]


@pytest.mark.parametrize(
    ("names", "others", "options"),
    [
        (
            ["params.dropout", "params.seed", "metrics.val_accuracy"],
            {"run_id": list("abcdefghij"), "metrics.train_accuracy": np.linspace(1, 0.9, 10)},
            [],
        ),
        (
            ["config/dropout", "config/seed", "val_acc"],
            {"trial_id": list("abcdefghij"), "training_iteration": 1, "time_total_s": range(10)},
            [],
        ),
        (
            ["params_dropout", "user_attrs_seed", "value"],
            {"number": range(10), "state": "COMPLETE"},
            ["--direction", "maximize"],
        ),
        (
            ["dropout", "seed", "val/acc"],
            {"Name": list("abcdefghij"), "Runtime": range(10), "State": "finished"},
            [],
        ),
    ],
    ids=["mlflow", "ray", "optuna", "wandb"],
)
def test_table_layout(names, others, options):
    frame = make_frame().drop(columns="epoch").set_axis(names, axis="columns").assign(**others)
    summary, _ = import_csv(frame, *options)
    assert summary[["dropout", "n", "verdict"]].to_numpy().tolist() == [
        [0, 5, "baseline"],
        [0.5, 5, "better"],
    ]


def test_cv_results_decide_by_the_mean_test_score():
    data = make_blobs()
    search = GridSearchCV(RidgeClassifier(), {"alpha": [1e6, 1.0]}, scoring="f1_macro")
    search.fit(data.x.reshape(120, -1), data.y)
    results = dropexp.import_runs(pd.DataFrame(search.cv_results_))
    assert results.summary["test_score"].tolist() == pytest.approx(
        search.cv_results_["mean_test_score"]
    )
    assert re.search(
        rf"(Use|Keep) alpha {search.best_params_['alpha']:.0f}[.0]*, the best estimate",
        results.headline,
    )


@given(
    epoch_count=st.integers(1, 6),
    seed_count=st.integers(2, 4),
    order=st.sampled_from([["dropout", "seed"], ["epoch"], ["seed", "epoch"]]),
    has_seed=st.booleans(),
)
def test_schedule_is_never_a_setting_in_any_row_order(epoch_count, seed_count, order, has_seed):
    frame = make_frame(epoch_count, seed_count, lr=lambda f: 0.5 ** f["epoch"], width=8)
    frame = frame.sort_values(order, kind="stable").rename(
        columns={} if has_seed else {"seed": "run"}
    )
    results = dropexp.import_runs(frame)
    assert (results._plan.swept, results.summary["n"].tolist()) == (["dropout"], [seed_count] * 2)


@pytest.mark.parametrize("pattern", ["{}/seed={}/log.csv", "{}.csv"])
def test_several_paths_with_equal_settings_are_separate_conditions(pattern):
    for (dropout, seed), rows in make_frame(2, 3).groupby(["dropout", "seed"]):
        path = Path(pattern.format("new" if dropout else "baseline", seed))
        path.parent.mkdir(parents=True, exist_ok=True)
        rows.drop(columns="dropout").to_csv(path, mode="a", header=not path.exists(), index=False)
    sources = [pattern.partition("/")[0].format(name) for name in ("new", "baseline")]
    summary = dropexp.import_runs(sources).summary
    assert summary[["path", "n", "verdict"]].to_numpy().tolist() == [
        ["new", 3, "better"],
        ["baseline", 3, "baseline"],
    ]


def test_tuple_in_a_setting_stays_text():
    frame = make_frame(layers=lambda frame: np.where(frame["dropout"], "(64, 32)", "(30,)"))
    assert import_csv(frame)[0]["layers"].tolist() == ["(30,)", "(64, 32)"]


@pytest.mark.parametrize(
    ("baseline", "gain", "verdict"),
    [([0.91, 0.93], 0.01, "unclear"), ([0.71, 0.72, 0.74], 0.1, "better")],
)
def test_tied_differences_have_the_variance_of_rounding(baseline, gain, verdict):
    rows = [
        {"dropout": rate, "seed": seed, "val_acc": float(np.float32(value + shift))}
        for rate, shift in ((0, 0), (0.5, gain))
        for seed, value in enumerate(baseline)
    ]
    row = dropexp.import_runs(pd.DataFrame(rows), name="ties").summary.iloc[1]
    seed_count = len(baseline)
    margin = stats.t.ppf(0.975, seed_count - 1) * 0.01 / np.sqrt(6 * seed_count)
    assert row["d_val_acc_high"] == pytest.approx(gain + margin, rel=1e-4)
    assert row["verdict"] == verdict
