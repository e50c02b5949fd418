"""Incremental training and run identity."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    read_csv,
    read_stored_metrics,
    run_cli,
    run_study_cli,
    snapshot_run_files,
    write_plugin_study,
    write_study,
)


def test_defaults_train_a_small_sorted_imbalanced_table():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [100, 49, 1])
    lines = [
        f"{i},{500 * y + rng.normal(0, 99):.0f},{rng.random():.0f},7,{'abc'[y]}"
        for i, y in enumerate(labels)
    ]
    Path("t.csv").write_text("\n".join([",signal,noise,constant,species", *lines]))
    Path("t.yaml").write_text("dataset: t.csv\nsweep: {keep_ratio: [1, 0.5]}")
    assert run_cli("run", "t.yaml").stderr.count("the labels are species") == 1
    for row in json.loads(run_cli("report", "--format", "json").stdout)["summary"]:
        assert row["val_acc"] > 0.95
        assert row["majority_acc"] == pytest.approx(2 / 3, abs=0.04)
    assert "flip needs images" in run_cli("run", "t.yaml", "--set", "flip=true", status=2).stderr


def test_only_missing_runs_are_trained():
    run_study_cli()
    before = snapshot_run_files()
    assert "nothing to train" in run_study_cli()
    wider = {"sweep": {"keep_ratio": [1, 0.75, 0.5]}}
    assert "Would train 2 of 6" in run_cli("run", write_study(**wider), "--dry-run").stdout
    assert "training 2 runs" in run_study_cli(**wider)
    assert "training 15 runs" in run_study_cli(**wider, seeds=7)
    assert before.items() <= snapshot_run_files().items()


def test_run_leaves_nothing_in_the_temporary_directory(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    run_study_cli(sweep={}, seeds=1)
    run_cli("run", write_plugin_study("0", seeds=1))
    assert list(directory.iterdir()) == []


def test_unused_runs_are_excluded_and_reused():
    run_study_cli()
    first = read_stored_metrics()
    assert "training 4 runs" in run_study_cli(epochs=2)
    assert len(read_stored_metrics()) == 4 * 3
    left_over = run_cli("show", "study").stdout.partition("Left over")[2]
    assert "epochs 3, keep_ratio 0.5" in left_over
    assert "nothing to train" in run_study_cli()
    assert read_stored_metrics() == first


def test_run_id_depends_on_data_content_and_not_file_name():
    run_study_cli()
    shutil.copy("blobs.npz", "renamed.npz")
    assert "nothing to train" in run_study_cli(dataset="renamed.npz")
    data = dict(np.load("blobs.npz"))
    data["x"][0, 0, 0] += 1
    np.savez("blobs.npz", **data)
    assert "training 4 runs" in run_study_cli()
    assert "other data" in run_cli("show").stdout


def test_diverged_run_is_recorded_and_not_retried():
    config = {"optimizer": "sgd", "sweep": {"learning_rate": [0.01, 1e15]}}
    assert "2 runs diverged" in run_study_cli(**config)
    assert "nothing to train" in run_study_cli(**config)
    summary = read_csv("results/study/summary.csv")
    assert [(row["n"], row["diverged"]) for row in summary] == [("2", "0"), ("0", "2")]
    assert "diverged in 2 of 2 seeds" in run_cli("report").stdout
    assert "2 diverged" in run_cli("list").stdout
