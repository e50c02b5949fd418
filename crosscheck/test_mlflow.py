"""Logs that MLflow writes must import to the means that MLflow reports."""

import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow
import numpy as np
import pytest

import dropexp


def log_run(dropout, seed, status="FINISHED"):
    rng = np.random.default_rng([seed, int(10 * dropout)])
    mlflow.start_run()
    mlflow.log_params({"dropout": dropout, "seed": seed, "hidden": [8, 4]})
    for epoch in range(5):
        metrics = {"epoch": epoch, "val_accuracy": rng.uniform(0.5, 1), "val_loss": rng.uniform()}
        mlflow.log_metrics(metrics, step=50 * epoch)
    mlflow.log_metric("test_accuracy", rng.uniform(0.5, 1))  # at the default step, 0
    mlflow.end_run(status)


@pytest.mark.parametrize("store", ["mlflow.db", "mlruns"])
def test_store_and_csv_import_to_reported_means(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    path = tmp_path / store
    mlflow.set_tracking_uri(f"sqlite:///{path}" if path.suffix else path.as_uri())
    mlflow.set_experiment("dropout")
    for dropout in 0.0, 0.5:
        for seed in range(3):
            log_run(dropout, seed)
        log_run(dropout, 3, "FAILED")
    runs = mlflow.search_runs()
    runs.to_csv("runs.csv", index=False)
    finished = runs[runs["status"] == "FINISHED"].groupby("params.dropout")
    columns = {"val_acc": "val_accuracy", "val_loss": "val_loss", "test_acc": "test_accuracy"}
    for name, source in {"store": store, "table": "runs.csv"}.items():
        summary = dropexp.import_runs(source, name).summary.sort_values("dropout")
        assert summary["n"].tolist() == [3, 3]
        for column, metric in columns.items():
            expected = finished[f"metrics.{metric}"].mean().tolist()
            assert summary[column].tolist() == pytest.approx(expected)
