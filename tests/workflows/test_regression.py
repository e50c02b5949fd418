"""Regression from a table to verdicts, figures and predictions."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import list_run_directories, make_blobs, make_settings, run_cli, write_study
from sklearn.metrics import f1_score, root_mean_squared_error

import dropexp
from dropexp.core.metrics import METRICS
from dropexp.core.predictions import ValuePredictions
from dropexp.core.settings import Settings
from dropexp.core.tasks import Regression
from dropexp.data.readers.arrays import read_arrays
from dropexp.data.readers.columns import read_table
from dropexp.data.splitters import draw_split

CONFIG = {"hidden": [16], "epochs": 12, "learning_rate": 0.02, "seeds": 3}


def make_table(row_count=200, scale=1.0, offset=0.0):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    signal = frame["a"] + np.abs(frame["b"]) + rng.normal(0, 0.3, row_count)
    return frame.assign(target=offset + scale * signal)


def run_table(frame, **changes):
    return dropexp.run(CONFIG | {"dataset": frame} | changes, jobs=1, quiet=True)


def read_frame(frame, **changes):
    return read_table(frame, Settings(make_settings(**changes)))


def test_table_gets_verdicts_reports_figures_and_checks():
    make_table().to_csv("table.csv", index=False)
    expect = [{"where": {"l2": 5}, "metric": "val_rmse", "is": "higher"}]
    config = write_study(**CONFIG, dataset="table.csv", sweep={"l2": [0, 5]}, expect=expect)
    assert "worse (underfits)" in run_cli("run", config, "-j", 1).stdout
    results = dropexp.load("study")
    assert results.summary["val_rmse"][0] < 0.5 * results.summary["floor_rmse"][0]
    assert not [name for name in (*results.summary, *results.metrics) if "acc" in name]
    for format in "table", "md", "latex", "json":
        assert "accuracy" not in results.report(format)
    assert results.plot("gap").axes[0].get_ylabel() == "training RMSE"
    assert len(results.plot("residuals").axes[0].lines[0].get_xdata()) == 3 * 40
    assert results.plot("calibration").axes[0].lines[1].get_ydata()[8] == pytest.approx(90, abs=8)
    assert "--kind residuals" in run_cli("plot", "--kind", "confusion", status=2).stderr
    run_cli("check", config)
    run_cli("gradcheck", config, "--set", "mixup=0.4", "--set", "normalization=batch")


def test_results_scale_with_the_unit_of_the_target():
    columns, values = ["val_rmse", "val_mae", "d_val_rmse", "d_val_rmse_low"], []
    for scale, offset in (1, 0), (1e-6, 0), (1e9, 0), (1, 1e9):
        results = run_table(make_table(100, scale, offset), sweep={"l2": [0, 1]}, epochs=3, seeds=2)
        values.append(results.summary.loc[1, columns].to_numpy(float) / scale)
        np.testing.assert_allclose(values[-1], values[0], rtol=1e-3)


def test_prediction_reproduces_run_and_has_calibrated_std():
    frame = make_table(400, 1000, 1e9)
    options = {"keep_ratio": 0.8, "mc_samples": 20, "patience": 3, "metric": "nll", "seeds": 1}
    results = run_table(frame, **options)
    records = np.load(list_run_directories()[0] / "held_out.npy")
    test = frame.iloc[records["row"][records["test"]]]
    results.write_predictions(test, "out.csv")
    values, stds = pd.read_csv("out.csv")[["prediction", "prediction_std"]].to_numpy().T
    expected = results.summary.loc[0, ["test_rmse", "test_nll"]].tolist()
    nll = METRICS["nll"].compute_value(ValuePredictions(values, test["target"].to_numpy(), stds**2))
    assert [root_mean_squared_error(test["target"], values), nll] == pytest.approx(expected, 1e-4)
    assert np.ptp(stds) > 0
    assert np.std((test["target"] - values) / stds) == pytest.approx(1, abs=0.3)
    assert len(results.predict(frame.iloc[[0] * 1203]).drop_duplicates()) == 1


def test_equal_rows_get_equal_classes_with_monte_carlo_dropout():
    results = dropexp.run(write_study(sweep={}, seeds=1, keep_ratio=0.5, mc_samples=2))
    assert len(results.predict(make_blobs().x[[0] * 203]).drop_duplicates()) == 1


def test_noise_variance_ignores_test_targets():
    val, test = (ValuePredictions(np.zeros(4), np.full(4, error)) for error in (2.0, 9.0))
    assert Regression(0, 1).calibrate_predictions({"val": val, "test": test})["test"].variances == 4


def test_trainer_and_search_use_the_unit_of_the_target():
    def train_model(context, ridge: float = 0.0):
        x, mean = context.x_train, context.y_train.mean()
        weights = np.linalg.solve(x.T @ x + ridge * np.eye(3), x.T @ (context.y_train - mean))
        context.evaluate_model(lambda x: x @ weights + mean)

    config = {"dataset": make_table(scale=100, offset=50), "tune": {"ridge": [1e4, 1]}, "seeds": 2}
    summary = dropexp.run(config, trainer=train_model, jobs=1).summary
    assert summary["ridge"][0] == 1
    assert summary["test_rmse"][0] == pytest.approx(67, abs=15)  # |b| and the noise remain


def test_logged_f1_wins_over_builtin_f1():
    def train_model(context):
        for epoch in 1, 2:
            context.evaluate_model(lambda x: np.full((len(x), 3), 1 / 3), epoch)
            context.log_metrics(epoch, val_f1=0.125)

    data = make_blobs()
    results = dropexp.run(
        {"dataset": {"x": data.x, "y": data.y}, "seeds": 1, "metric": "f1", "test_size": 0},
        trainer=train_model,
    )
    assert results.summary["val_f1"].tolist() == [0.125]
    assert "train_f1" not in {*results.summary, *results.metrics}


def test_confusion_matrix_and_f1_come_from_the_same_predictions():
    results = dropexp.run(write_study(sweep={}, seeds=1, metric="f1"))
    records = np.load(list_run_directories()[0] / "held_out.npy")
    expected = f1_score(records["label"], records["prediction"], average="macro")
    assert results.summary["val_f1"][0] == pytest.approx(expected)
    matrix = results.plot("confusion").axes[0].images[0].get_array()
    assert np.diag(matrix).mean() == pytest.approx(100 * results.summary["val_balanced_acc"][0])
    assert 11_000 * records.itemsize < 499_000


def test_splits_are_stratified_by_quantile():
    dataset = read_frame(make_table(1000).sort_values("target"))
    for split in "per_seed", "fixed":
        settings = make_settings(train_size=600, val_size=200, test_size=200, split=split)
        for rows in draw_split(dataset, settings, 0):
            assert np.bincount(rows // 50) == pytest.approx([len(rows) / 20] * 20, abs=1)


def test_whole_numbers_are_ambiguous_until_task_is_set():
    frame = make_table(600, 5).round({"target": 0})
    with pytest.raises(dropexp.InputError, match="`task: regression` or"):
        read_frame(frame)
    assert read_frame(frame, task="regression").y.tolist() == frame["target"].tolist()
    assert read_frame(frame, task="classification").class_count == frame["target"].nunique()
    arrays = {"x": frame[["a"]].to_numpy(), "y": np.arange(600) % 100}
    assert read_arrays(arrays, "arrays").class_count == 100


def test_whole_numbers_that_mostly_occur_once_are_a_regression_target():
    frame = make_table(600, 200).round({"target": 0})
    assert read_frame(frame).y.tolist() == frame["target"].tolist()
    with pytest.raises(dropexp.InputError, match="`task: regression` or"):
        read_frame(frame.assign(target=np.arange(600) // 2))


@pytest.mark.parametrize("digits", [9, 1, 0])
def test_target_in_other_units_is_rejected(digits):
    frame = make_table(scale=8)
    with pytest.raises(dropexp.InputError, match="other units"):
        read_frame(frame.assign(fahrenheit=(1.8 * frame["target"] + 32).round(digits)))
    noise = np.random.default_rng(1).normal(size=len(frame))
    assert read_frame(frame.assign(estimate=frame["target"] + 0.4 * noise)).x.shape[1] == 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label_smoothing": 0.1}, "label_smoothing needs classes"),
        ({"label_noise": 0.1}, "label_noise needs classes"),
        ({"class_weight": "balanced"}, "class_weight needs classes"),
        ({"metric": "auc"}, "auc is not a metric of regression"),
        ({"expect": [{"metric": "gap", "at_most": 1}]}, "acc is not a metric of regression"),
        ({"task": "classification"}, "not a classification task"),
        ({"dataset": "fashion-mnist-sample", "task": "regression"}, "has classes"),
        ({"dataset": "fashion-mnist-sample", "metric": "rmse"}, "or set `task`"),
    ],
)
def test_setting_of_the_other_task_is_rejected(changes, message):
    with pytest.raises(dropexp.InputError, match=message):
        run_table(make_table(), **changes)


def test_mistyped_target_is_located():
    frame = make_table().astype({"target": str})
    frame.loc[7, "target"] = "1.5kg"
    with pytest.raises(dropexp.InputError, match=r"1\.5kg"):
        read_frame(frame)


def test_recent_regularizers_combine_and_predict_as_evaluated():
    options = {"swa_start": 3, "lookahead": 3, "snapshots": 3, "residual": True, "cutout": 0.3}
    options |= {"block_keep_ratio": 0.8, "cutmix": 0.2, "adversarial": 0.05, "sam": 0.05}
    options |= {"normalization": "batch", "keep_ratio": 0.9, "mc_samples": 3, "patience": 2}
    frame = make_table()
    results = run_table(frame, **options, hidden=[8, 8], seeds=1)
    records = np.load(list_run_directories()[0] / "held_out.npy")
    predictions = results.predict(frame.iloc[records["row"]])["prediction"]
    np.testing.assert_allclose(predictions, records["target"] - records["residual"], atol=1e-5)


def test_different_targets_are_not_compared():
    sweep = {"dataset": [make_table(60), make_table(60, scale=100)]}
    summary = dropexp.run(CONFIG | {"sweep": sweep, "epochs": 1}).summary
    assert summary["verdict"].tolist() == ["baseline"] * 2


def test_command_method_is_compared_on_the_data_of_its_baseline():
    Path("train.py").write_text(
        "import sys\nprint(f'val_rmse=9.{sys.argv[1]} test_rmse=9.{sys.argv[1]}')"
    )
    methods = {"network": {}, "script": {"command": f'"{sys.executable}" train.py {{seed}}'}}
    results = run_table(make_table(), methods=methods, test_size=40)
    assert list(results.summary["verdict"]) == ["baseline", "worse"]
    assert results.headline.startswith('No method improves test RMSE, so keep "network"')
    assert results.report("latex").count(r"\textbf{9.") == 0  # it is not the best of its own data
