"""Command output, exit statuses and argument errors."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import read_csv, run_cli, start_cli, wait_for_exit, write_study
from PIL import Image


def test_init_run_plot_and_report(monkeypatch):
    run_cli("init")
    process = start_cli("run", "configs/demo.yaml", "--set", "seeds=2", "--set", "epochs=2")
    table, messages = process.communicate(timeout=60)
    assert process.returncode == 0
    assert "keep_ratio 0.25" in table
    assert "dropexp plot" in messages
    assert "\x1b" not in table + messages

    rows = read_csv("results/demo/metrics.csv")
    assert (
        ",".join(rows[0])
        == "keep_ratio,seed,epoch,train_acc,val_acc,gap,train_loss,val_loss,seconds"
    )
    assert [row["epoch"] for row in rows] == ["0", "1", "2"] * 8
    assert float(rows[2]["val_acc"]) > 0.6
    summary = read_csv("results/demo/summary.csv")
    assert [row["keep_ratio"] for row in summary] == ["1.0", "0.75", "0.5", "0.25"]
    final = [float(row["gap"]) for row in rows[-6:] if row["epoch"] == "2"]
    assert float(summary[-1]["gap"]) == pytest.approx(np.mean(final))
    assert float(summary[-1]["gap_sd"]) == pytest.approx(np.std(final, ddof=1), abs=1e-7)

    run_cli("plot")
    with Image.open("results/demo/gap.png") as image:
        assert np.asarray(image).std() > 10
    for name, start_of_file in ("a.svg", b"<?xml"), ("new/a.PDF", b"%PDF"):
        run_cli("plot", "configs/demo.yaml", "--kind=response", "--out", name)
        assert Path(name).read_bytes().startswith(start_of_file)
    monkeypatch.setattr("dropexp.report.figures.has_history", lambda summary: False)  # for speed
    assert table in run_cli("report", "results/demo").stdout
    assert Path("results/demo/report.html").exists()


def test_init_never_overwrites():
    run_cli("init", "cs231n")
    assert "up to date" in run_cli("init", "cs231n").stdout
    Path("configs/cs231n.yaml").write_text("mine")
    assert "other content" in run_cli("init", "cs231n", status=2).stderr
    assert Path("configs/cs231n.yaml").read_text() == "mine"
    assert "Did you mean demo?" in run_cli("init", "dmeo", status=2).stderr


def test_dry_run_trains_and_downloads_nothing():
    write_study(dataset="cifar10")
    assert "Would train 4 of 4 runs" in run_cli("run", "study.yaml", "--dry-run").stdout
    assert sorted(path.name for path in Path().iterdir()) == ["blobs.npz", "study.yaml"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run nothing.yaml", "dropexp init"),
        ("plot", "no study in results"),
        ("report study.yaml", "dropexp run study.yaml"),
        ("show nothing", "no study nothing"),
        ("data fetch cifar", "Did you mean cifar10?"),
        ("run study.yaml --results blobs.npz", "blobs.npz"),
    ],
)
def test_invalid_input_exits_with_status_2(arguments, words):
    write_study()
    assert words in run_cli(*arguments.split(), status=2).stderr


def test_non_ascii_name_is_supported_in_ascii_locale():
    Path(write_study()).write_text("name: café\ndataset: blobs.npz\nepochs: 1\nseeds: 1", "utf-8")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    status = 2 if sys.platform == "linux" else 0
    wait_for_exit(start_cli("run", "study.yaml", env=environment), status)
