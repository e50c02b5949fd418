"""Exports, read back with MLflow, with TensorBoard and with `import`."""

import math
import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers import run_cli, write_study
from mlflow import MlflowClient
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import dropexp
from dropexp.logs.base import LoggedRun
from dropexp.logs.exported import apply_export_marks

DIRECTORY = "a?b%41#c"  # URI syntax, which must have no effect on the path


@pytest.fixture(params=["mlflow", "tensorboard"])
def tracker(request):
    if request.param == "mlflow":
        Path(DIRECTORY).mkdir()
        shutil.copy(request.getfixturevalue("empty_database"), DIRECTORY)
    return request.param


def read_mlflow_runs(uri):
    client = MlflowClient(uri)
    for run in client.search_runs([client.get_experiment_by_name("study").experiment_id]):
        curves = {}
        for name in run.data.metrics.keys() & {"epoch", "val_acc", "val_loss", "test_auc"}:
            displayed = run.data.metrics[name]
            history = client.get_metric_history(run.info.run_id, name)
            curves[name] = dict(sorted((metric.step, metric.value) for metric in history))
            assert get_last_value(curves[name]) == pytest.approx(displayed, nan_ok=True)
        yield run.data.params, curves


def read_tensorboard_runs(directory):
    for path in Path(directory).rglob("events*"):
        events = EventAccumulator(str(path.parent)).Reload()
        content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
        hparams = metadata.parse_session_start_info_plugin_data(content).hparams
        yield (
            {name: getattr(value, value.WhichOneof("kind")) for name, value in hparams.items()},
            {
                tag: {e.step: e.value for e in events.Scalars(tag)}
                for tag in events.Tags()["scalars"]
            },
        )


def export_and_read(tracker):
    """Return each run's parameters, and its values by metric and step."""
    location = run_cli("export", "--to", tracker, "--out", DIRECTORY).stdout.strip()
    return list((read_mlflow_runs if tracker == "mlflow" else read_tensorboard_runs)(location))


def get_last_value(curve):
    return curve[max(curve)]


def run_study(**changes):
    return dropexp.run(write_study(test_size=20, **changes), quiet=True, jobs=1)


def assert_import_restores_study(results, key):
    expected = results.summary.set_index(key).sort_index()
    imported = dropexp.import_runs(DIRECTORY, "imported").summary.set_index(key).sort_index()
    assert imported.index.tolist() == expected.index.tolist()
    for column in "n", "diverged", "train_loss", "val_acc", "val_loss", "test_acc", "test_loss":
        assert imported[column].tolist() == pytest.approx(expected[column].tolist(), nan_ok=True)


def test_export_is_complete_and_idempotent(tracker):
    metrics = run_study().metrics.set_index(["keep_ratio", "seed", "epoch"]).sort_index()
    export_and_read(tracker)
    runs = export_and_read(tracker)
    assert len(runs) == 4
    for parameters, curves in runs:
        rows = metrics.loc[float(parameters["keep_ratio"]), int(parameters["seed"])]
        assert curves["val_acc"] == pytest.approx(rows["val_acc"].to_dict(), rel=1e-5)
        assert list(curves["test_auc"]) == [3]
    assert {path.name for path in Path().glob("a*")} == {DIRECTORY}


def test_fractional_epochs_get_distinct_steps(tracker):
    def train_model(context):
        for epoch in 0.25, 0.5, 0.75:
            context.log_metrics(epoch=epoch, val_acc=1 - epoch)

    dropexp.run({"name": "study", "seeds": 1}, trainer=train_model, quiet=True, jobs=1)
    [(_, curves)] = export_and_read(tracker)
    assert curves["val_acc"] == {0: 0.75, 1: 0.5, 2: 0.25}
    assert curves["epoch"] == {0: 0.25, 1: 0.5, 2: 0.75}


def test_early_stopping_ends_with_reported_values(tracker):
    results = run_study(patience=2, epochs=30, learning_rate=0.05)
    runs = export_and_read(tracker)
    means = Counter()
    for parameters, curves in runs:
        losses, epoch = curves["val_loss"], float(parameters["dropexp_reported_epoch"])
        assert list(losses) == list(range(int(epoch) + 4))  # 0, patience, and the reported value
        assert get_last_value(losses) == pytest.approx(losses[epoch], rel=1e-5)
        means[float(parameters["keep_ratio"])] += get_last_value(losses) / 2
    assert means == pytest.approx(results.summary.set_index("keep_ratio")["val_loss"].to_dict())
    assert_import_restores_study(results, "keep_ratio")


def test_superseded_runs_are_marked_until_reported_again(tracker):
    for ratios, expected in ([1.0, 0.5], []), ([1.0, 0.8], [0.5]), ([1.0, 0.5], [0.8]):
        results = run_study(sweep={"keep_ratio": ratios}, seeds=1)
        runs = export_and_read(tracker)
        assert [float(p["keep_ratio"]) for p, _ in runs if "dropexp_superseded" in p] == expected
        assert all(len(curves["val_acc"]) == 4 for _, curves in runs)
    assert_import_restores_study(results, "keep_ratio")


def test_nested_tuning_marks_trials_and_restores_methods(tracker):
    methods = {
        "none": {},
        "dropout": {"tune": {"keep_ratio": {"min": 0.1, "max": 0.95}}},
        "decay": {"tune": {"l2": [0, 100]}},  # its winners are the runs of `none`
    }
    results = run_study(sweep={}, methods=methods, trials=6, epochs=12, learning_rate=0.02)
    parameters = [each for each, _ in export_and_read(tracker)]
    reported = [each for each in parameters if each["dropexp_role"] == "reported"]
    assert Counter(each["method"] for each in reported) == dict.fromkeys(methods, 2)
    assert len({each["keep_ratio"] for each in reported if each["method"] == "dropout"}) == 2
    assert {each["dropexp_role"] for each in parameters} == {"reported", "trial", "pruned trial"}
    assert_import_restores_study(results, "method")


def test_diverged_runs_end_with_nan(tracker):
    results = run_study(optimizer="sgd", sweep={"learning_rate": [0.01, 1e15]})
    for parameters, curves in export_and_read(tracker):
        has_diverged = float(parameters["learning_rate"]) > 1
        assert math.isnan(get_last_value(curves["val_acc"])) == has_diverged
    assert_import_restores_study(results, "learning_rate")


def test_deleted_experiment_reports_restore_command(empty_database):
    client = MlflowClient(f"sqlite:///{Path(shutil.copy(empty_database, '.')).absolute()}")
    client.delete_experiment(id_ := client.create_experiment("study"))
    with pytest.raises(dropexp.InputError, match=f"is deleted.*restore --experiment-id {id_}"):
        run_study(sweep={}, seeds=1).export("mlflow", "mlflow.db")


def test_marks_change_only_exported_runs():
    settings = {"hidden": "[8, 4]", "patience": "off", "l2": 0.1}
    run = LoggedRun("run", "TensorBoard", settings, [])
    assert apply_export_marks(run) is run
    marks = {"dropexp_role": "reported", "dropexp_tuned": "keep_ratio,l2"}
    restored = apply_export_marks(LoggedRun("run", "TensorBoard", settings | marks, []))
    assert (restored.settings, restored.exclusion) == ({"hidden": [8, 4], "patience": None}, "")
