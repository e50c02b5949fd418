import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    REPOSITORY,
    list_run_directories,
    read_csv,
    read_stored_metrics,
    run_cli,
    start_cli,
    write_study,
)
from PIL import Image

import dropexp
from dropexp.data.loading import SAMPLE_PATH
from dropexp.study.templates import list_templates


def test_init_run_plot_and_report():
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
        run_cli("plot", "configs/demo.yaml", "--out", name)
        assert Path(name).read_bytes().startswith(start_of_file)
    assert table in run_cli("report", "results/demo").stdout
    assert Path("results/demo/report.html").exists()


def test_sample_is_stratified_and_carries_its_licence():
    with np.load(SAMPLE_PATH) as sample:
        assert list(np.bincount(sample["y"])) == [300] * 10
    assert "Zalando" in (SAMPLE_PATH.parent / "LICENSE").read_text()


def test_init_never_overwrites():
    run_cli("init", "cs231n")
    Path("configs/cs231n.yaml").write_text("mine")
    assert "Kept" in run_cli("init", "cs231n").stdout
    assert Path("configs/cs231n.yaml").read_text() == "mine"
    assert "Did you mean demo?" in run_cli("init", "dmeo", status=2).stderr


@pytest.mark.parametrize(
    "changes", [{"seeds": 2}, {"seeds": 1, "sweep": {}}], ids=["4 runs", "1 run"]
)
def test_metrics_do_not_depend_on_jobs(changes):
    """Large enough that products are cut in two, and shared between threads in the single run."""
    sizes = {"train_size": 300, "val_size": 1500, "hidden": [400], "batch_size": 100, "epochs": 2}
    write_study(dataset="fashion-mnist-sample", **sizes, **changes)
    for jobs in (1, 2):
        run_cli("run", "study.yaml", "--jobs", jobs, "--results", f"jobs{jobs}")
    assert read_stored_metrics("jobs1") == read_stored_metrics("jobs2")


def test_dry_run_trains_and_downloads_nothing():
    write_study(dataset="cifar10")
    assert "Would train 4 of 4 runs" in run_cli("run", "study.yaml", "--dry-run").stdout
    assert sorted(path.name for path in Path().iterdir()) == ["blobs.npz", "study.yaml"]


def test_ineffective_sweep_is_reported():
    write_study(sweep={"momentum": [0.5, 0.9]})
    assert "momentum make no difference" in run_cli("run", "study.yaml", "--dry-run").stderr


def test_paths_are_relative_to_the_study_file(monkeypatch):
    write_study(seeds=1)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    run_cli("run", "../study.yaml")
    assert len(list_run_directories()) == 2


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
def test_bad_input_has_status_2(arguments, words):
    write_study()
    assert words in run_cli(*arguments.split(), status=2).stderr


def run_script(code):
    Path("script.py").write_text(code)
    return subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, check=True
    ).stdout


def test_script_needs_no_main_guard():
    write_study()
    code = "import dropexp\nprint('once')\nprint(len(dropexp.run('study.yaml', jobs=2).metrics))"
    assert run_script(code) == "once\n16\n"


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("dropexp.cli", {"numpy", "rich"}),
        (
            "dropexp.runner.worker, dropexp.mlp.backend",
            {"pandas", "matplotlib", "scipy", "pydantic"},
        ),
        ("dropexp.api", {"pandas", "matplotlib", "distributed"}),
    ],
)
def test_heavy_libraries_are_loaded_only_when_needed(module, heavy):
    assert not heavy & set(run_script(f"import sys, {module}\nprint(*sys.modules)").split())


def test_python_api_matches_cli():
    run_cli("run", write_study())
    config = {"dataset": "blobs.npz", "hidden": 8, "epochs": 3, "sweep": {"keep_ratio": [1, 0.5]}}
    ran, loaded = dropexp.run(config, set={"seeds": 2}, results="other"), dropexp.load("study")
    assert ran.metrics.drop(columns="seconds").equals(loaded.metrics.drop(columns="seconds"))
    assert list(ran.summary["verdict"]) == [
        r["verdict"] for r in read_csv("results/study/summary.csv")
    ]
    assert len(ran.plot().axes) == 4
    assert ran.plot()._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(dropexp.InputError, match="keep_ratio"):
        dropexp.run({"dropout": 0.5})
    with pytest.raises(dropexp.InputError, match="takes a dict"):
        dropexp.run(config, set=["seeds=1"])


def test_templates_equal_the_configs_of_the_repository():
    configs = {path.stem: path.read_bytes() for path in REPOSITORY.glob("configs/*.yaml")}
    assert {name: file.read_bytes() for name, file in list_templates().items()} == configs


def test_run_can_be_silenced_and_reports_progress_to_a_callback(capfd):
    calls = []
    dropexp.run(write_study(), quiet=True, progress=lambda *arguments: calls.append(arguments))
    assert capfd.readouterr() == ("", "")
    assert calls[-1][:2] == ("Training", pytest.approx(1))
