"""Exports, read back with MLflow and TensorBoard."""

from pathlib import Path

import pytest
from helpers import run_cli, write_study

import dropexp


@pytest.fixture
def val_accuracies():
    metrics = dropexp.run(write_study(test_size=20)).metrics
    return {
        key: pytest.approx(rows["val_acc"].tolist())
        for key, rows in metrics.groupby(["keep_ratio", "seed"])
    }


def test_mlflow_export_is_complete_and_idempotent(val_accuracies):
    for _ in range(2):
        uri = run_cli("export", "--to", "mlflow", "--out", "tracking").stdout.strip()
    client = pytest.importorskip("mlflow").MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    assert len(runs) == 4
    for run in runs:
        history = sorted(
            client.get_metric_history(run.info.run_id, "val_acc"), key=lambda m: m.step
        )
        key = float(run.data.params["keep_ratio"]), int(run.data.params["seed"])
        assert [metric.value for metric in history] == val_accuracies[key]
        assert "test_auc" in run.data.metrics


def test_tensorboard_export_is_complete_and_idempotent(val_accuracies):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugins.hparams import metadata

    for _ in range(2):
        run_cli("export", "--to", "tensorboard", "--out", "logs")
    paths = list(Path("logs").rglob("events*"))
    assert len(paths) == 4
    for path in paths:
        events = EventAccumulator(str(path.parent)).Reload()
        content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
        hparams = metadata.parse_session_start_info_plugin_data(content).hparams
        key = hparams["keep_ratio"].number_value, hparams["seed"].number_value
        assert [event.value for event in events.Scalars("val_acc")] == val_accuracies[key]
