"""Never lose, repeat or mix up a run: real processes and real signals."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import (
    list_run_directories,
    read_csv,
    read_stored_metrics,
    run_cli,
    start_cli,
    wait_for_exit,
    wait_until,
    write_study,
)

from dropexp.core import system_resources
from dropexp.runner import pools

LONG = {"epochs": 120, "eval_every": 2, "seeds": 1, "normalization": "batch"}


@pytest.fixture
def running_study(throttle_file):
    """A study that is in progress and has a checkpoint, and its workers."""
    process = start_cli("run", write_study(**LONG), "--jobs", 2, start_new_session=True)
    wait_until(lambda: len(list(Path().glob("results/*/runs/*/*/checkpoint.npz"))) == 2)
    yield process, psutil.Process(process.pid).children()
    process.kill()
    process.communicate()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_equals_an_uninterrupted_study():
    run_cli("run", "study.yaml", "--results", "uninterrupted")
    assert read_stored_metrics() == read_stored_metrics("uninterrupted")
    assert not list(Path().glob("results/*/runs/*/*/checkpoint.npz"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_workers_and_exits_130(running_study, number):
    process, workers = running_study
    os.killpg(process.pid, number)  # as a terminal does
    assert "to resume" in wait_for_exit(process, status=130)
    assert not any(map(is_alive, workers))
    assert "2 runs unfinished" in run_cli("plot", "--kind", "curves").stderr
    assert "0/2" in run_cli("list").stdout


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


def test_killed_workers_run_is_tried_again(running_study, throttle_file):
    process, workers = running_study
    workers[0].kill()
    throttle_file.unlink()
    assert wait_for_exit(process).count("Trying again") == 1
    assert_equals_an_uninterrupted_study()


def test_retries_are_bounded_and_the_others_finish():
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


def limit_resource(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def test_write_error_keeps_finished_runs():
    run_cli("run", write_study(sweep={"epochs": [2]}))
    write_study(sweep={"epochs": [2, 300]})
    full_disk = limit_resource(resource.RLIMIT_FSIZE, 8000)  # the long runs' metrics outgrow this
    assert (
        wait_for_exit(start_cli("run", "study.yaml", **full_disk), status=2).count(
            "Free some space"
        )
        == 1
    )
    assert "training 2 runs" in run_cli("run", "study.yaml").stderr
    assert_equals_an_uninterrupted_study()


def test_read_only_directory_is_reported():
    run_cli("run", write_study())
    for path in (Path("results"), *Path("results").rglob("*")):
        path.chmod(0o555)
    # Root may write anywhere, unless it gives up that right.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*as_user, sys.executable, "-m", "dropexp"]
    done = subprocess.run([*command, "run", write_study(seeds=3)], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "Make it writable" in done.stderr
    assert "keep_ratio 0.5" in subprocess.check_output(
        [*command, "report", "--format", "md"], text=True
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_network_past_ulimit_is_refused():
    write_study(hidden=[9000, 9000])
    process = start_cli("run", "study.yaml", **limit_resource(resource.RLIMIT_AS, 2 * 10**9))
    assert re.search(
        r"needs about 3.\d GB of memory, and 1.\d GB is free", wait_for_exit(process, status=2)
    )


def test_limits_of_nested_cgroups_apply(monkeypatch):
    Path("cgroup/slurm/job/step").mkdir(parents=True)
    Path("cgroup/slurm/job/step/memory.max").write_text("max\n")
    Path("cgroup/slurm/job/memory.max").write_text("200000000\n")
    Path("cgroup/slurm/cpu.max").write_text("50000 100000\n")
    Path("membership").write_text("0::/slurm/job/step\n")
    monkeypatch.setattr(system_resources, "CGROUP_ROOT", Path("cgroup"))
    monkeypatch.setattr(system_resources, "CGROUP_MEMBERSHIP", Path("membership"))
    assert system_resources.count_usable_cores() == 1
    monkeypatch.setattr(pools, "count_usable_cores", lambda: 4)
    assert "on 1 worker." in run_cli("run", write_study()).stderr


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
    config = run_cli("show", "--run", re.search(r"--run (\S+)", errors)[1]).stdout
    assert 'File "sitecustomize.py", line 2' in config
    assert "ZeroDivisionError" in config
