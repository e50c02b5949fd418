"""Detection of results whose config or data has changed."""

import shutil
from pathlib import Path

import numpy as np
from helpers import make_blobs, run_cli, write_study

import dropexp


def test_second_config_of_the_same_name_is_rejected():
    for name, epochs in ("a", 2), ("b", 3):
        Path(name).mkdir()
        write_study(f"{name}/s.yaml", dataset="../blobs.npz", epochs=epochs, seeds=1)
    run_cli("run", "a/s.yaml")
    for command in "run", "report":
        assert str(Path("a/s.yaml")) in run_cli(command, "b/s.yaml", status=2).stderr
    assert dropexp.load("a/s.yaml").metrics["epoch"].max() == 2
    Path("a/s.yaml").unlink()
    run_cli("run", "b/s.yaml")


def test_changed_data_is_reported_and_old_figures_are_removed():
    run_cli("run", write_study(seeds=1))
    derived = [Path("results/study", name) for name in ("gap.png", "report.html")]
    for path in derived:
        path.touch()
    run_cli("run", "study.yaml")
    assert all(path.exists() for path in derived)
    run_cli("run", write_study(seeds=1, sweep={}))
    assert not any(path.exists() for path in derived)
    other = make_blobs(seed=1)
    np.savez("blobs.npz", x=other.x, y=other.y)
    for command in ["plot"], ["report", "--format", "csv"]:
        assert "data of study has changed" in run_cli(*command).stderr


ANY_ACCURACY = {"metric": "val_acc", "at_least": 0}


def test_changed_settings_or_data_mark_results_stale():
    run_cli("run", write_study(expect=[ANY_ACCURACY]))
    assert "has changed" not in run_cli("report", "--format", "csv").stderr
    write_study(expect=[ANY_ACCURACY], epochs=9)
    assert "has changed" in run_cli("report", "--format", "csv").stderr
    write_study(expect=[ANY_ACCURACY])
    other = make_blobs(seed=1)
    np.savez("blobs.npz", x=other.x, y=other.y)
    assert "its data changed" in run_cli("check", status=3).stdout
    Path("blobs.npz").unlink()
    run_cli("check")


def test_copy_of_a_project_checks_its_own_config(monkeypatch):
    Path("first").mkdir()
    monkeypatch.chdir("first")
    run_cli("run", write_study(expect=[ANY_ACCURACY]))
    monkeypatch.chdir(shutil.copytree(".", "../second"))
    write_study(expect=[{"metric": "val_acc", "at_most": 0}])
    run_cli("check", status=1)
