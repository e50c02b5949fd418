"""Signals, retries and concurrent invocations, in subprocesses."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import (
    is_alive,
    list_run_directories,
    read_csv,
    run_cli,
    start_cli,
    wait_for_exit,
    wait_until,
    write_study,
)
from resource_limits import assert_equals_an_uninterrupted_study

LONG_RUN_SETTINGS = {"epochs": 120, "eval_every": 2, "seeds": 1, "normalization": "batch"}


@pytest.fixture
def running_study(throttle_file):
    """Yield a running study process that has a checkpoint, and its worker processes."""
    process = start_cli(
        "run", write_study(**LONG_RUN_SETTINGS), "--jobs", 2, start_new_session=True
    )
    wait_until(lambda: len(list(Path().glob("results/*/runs/*/*/checkpoint.npz"))) == 2)
    yield process, psutil.Process(process.pid).children()
    process.kill()
    process.communicate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_workers_and_exits_130(running_study, number):
    process, workers = running_study
    os.killpg(process.pid, number)  # as a terminal does
    assert "to resume" in wait_for_exit(process, status=130)
    assert not any(map(is_alive, workers))
    assert "2 runs are unfinished" in run_cli("plot", "--kind", "curves").stderr
    assert "0/2" in run_cli("list").stdout


def test_signal_inside_a_finalizer_prints_no_traceback():
    source = """
import signal, sys, types, weakref
def app(prog_name):
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
sys.modules["dropexp.cli"] = types.SimpleNamespace(app=app)
from dropexp.__main__ import main
main()
"""
    process = subprocess.Popen([sys.executable, "-c", source], stderr=subprocess.PIPE, text=True)
    assert "to resume" in wait_for_exit(process, status=130)


def test_sigkill_stops_workers_and_runs_resume(running_study, throttle_file):
    process, workers = running_study
    process.kill()
    wait_until(lambda: not any(map(is_alive, workers)))
    throttle_file.unlink()
    early = [read_csv(directory / "metrics.csv") for directory in list_run_directories()]
    assert all(1 < len(rows) < 61 for rows in early)
    run_cli("run", "study.yaml")
    # Times never repeat, so the first rows were kept and not trained again.
    assert [read_csv(f / "metrics.csv")[:2] for f in list_run_directories()] == [
        rows[:2] for rows in early
    ]
    assert_equals_an_uninterrupted_study()


def test_run_is_retried_after_worker_is_killed(running_study, throttle_file):
    process, workers = running_study
    workers[0].kill()
    throttle_file.unlink()
    assert wait_for_exit(process).count("Trying again") == 1
    assert_equals_an_uninterrupted_study()


def test_retries_are_bounded_and_other_runs_finish():
    process = start_cli("run", write_study(sweep={"epochs": [100_000, 2]}, seeds=1), "--jobs", 1)
    killed = set()

    def new_workers():
        with suppress(psutil.NoSuchProcess):
            children = set(psutil.Process(process.pid).children()) - killed
            return [each for each in children if "dropexp.runner.worker" in each.cmdline()]

    for _ in range(3):
        killed.add(worker := wait_until(new_workers)[0])
        worker.kill()
    assert "epochs 100000, seed 0 failed 3 times" in wait_for_exit(process, status=1)
    statuses = {
        json.loads((directory / "run.json").read_text())["status"]
        for directory in list_run_directories()
    }
    assert statuses == {"failed", "done"}


def test_concurrent_invocations_train_once(running_study, throttle_file):
    second = start_cli("run", "study.yaml")
    assert "Waiting" in second.stderr.readline()
    throttle_file.unlink()
    assert "Trained 2 runs" in wait_for_exit(running_study[0])
    errors = wait_for_exit(second)
    assert "nothing to train" in errors

    assert_equals_an_uninterrupted_study()


def test_exception_fails_the_run_once_and_keeps_its_traceback(tmp_path, monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(
        "import dropexp.mlp.nn.optimizers as module\nmodule.SGD.update_block = lambda *_: 1 / 0"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    write_study(seeds=1, sweep={"optimizer": ["adam", "sgd"]})
    errors = run_cli("run", "study.yaml", status=1).stderr
    assert "Trying again" not in errors
    assert [row["n"] for row in read_csv("results/study/summary.csv")] == ["1", "0"]
    config = run_cli("show", "--run", re.search(r"--run (\S+)`", errors)[1]).stdout
    assert 'File "sitecustomize.py", line 2' in config
    assert "ZeroDivisionError" in config
