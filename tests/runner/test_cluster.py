"""A Dask scheduler and workers on loopback that share no directory with the study."""

import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from distributed import Client
from helpers import (
    REPOSITORY,
    TUNE,
    find_free_port,
    read_stored_metrics,
    run_cli,
    start_cli,
    wait_for_exit,
    wait_until,
    write_plugin_study,
    write_study,
)

import dropexp


class Cluster:
    """A scheduler and its workers, whose working and data directory is `home`."""

    def __init__(self, home):
        self.home, self.processes, port = home, [], find_free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.start_process("scheduler", "--port", str(port))

    def start_process(self, *arguments, **variables):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        variables |= {"DROPEXP_DATA_DIR": str(self.home), "OPENBLAS_NUM_THREADS": "2"}
        variables |= {"DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False"}  # which would unpause
        variables |= dict.fromkeys(["http_proxy", "https_proxy"], "http://127.0.0.1:1")
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *local],
            cwd=self.home,
            env=os.environ | variables,
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process

    def start_worker(self, thread_count=1, **variables):
        options = ["--nthreads", str(thread_count), "--no-nanny"]
        return self.start_process("worker", self.address, *options, **variables)

    def wait_for_workers(self, count):
        with Client(self.address, timeout=60) as client:
            wait_until(lambda: len(client.nthreads()) == count)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One worker with two threads. Starting it is slow, so a test leaves it as it found it."""
    with closing(Cluster(tmp_path_factory.mktemp("worker-directory"))) as cluster:
        cluster.start_worker(thread_count=2)
        cluster.wait_for_workers(1)
        yield cluster


@contextmanager
def add_worker(cluster, **variables):
    """Yield the process of a second worker, which has one thread."""
    process = cluster.start_worker(**variables)
    try:
        cluster.wait_for_workers(2)
        yield process
    finally:
        process.kill()
        cluster.wait_for_workers(1)


@pytest.fixture
def empty_cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("worker-directory"))) as cluster:
        yield cluster


def test_lost_worker_does_not_change_metrics(empty_cluster, throttle_file):
    workers = [empty_cluster.start_worker() for _ in range(2)]
    empty_cluster.wait_for_workers(2)
    write_study(
        dataset="fashion-mnist-sample",
        train_size=300,
        val_size=200,
        hidden=[200],
        epochs=10,
        seeds=1,
        batch_size=50,
    )
    process = start_cli("run", "study.yaml", "--scheduler", empty_cluster.address)
    wait_until(lambda: len(list(Path().glob("results/*/runs/*/*/checkpoint.npz"))) == 2)
    workers[0].kill()
    throttle_file.unlink()
    assert "left the cluster. Trying again" in wait_for_exit(process)
    run_cli("run", "study.yaml", "--results", "local")
    assert read_stored_metrics() == read_stored_metrics("local")
    assert not list(empty_cluster.home.iterdir())


def test_paused_worker_does_not_stall_studies_with_or_without_user_code(cluster):
    def pause_worker(dask_worker):
        if dask_worker.state.nthreads == 1:
            dask_worker.status = type(dask_worker.status).paused

    with add_worker(cluster):
        with Client(cluster.address) as client:
            client.run(pause_worker)
        assert dropexp.run(write_study(), scheduler=cluster.address).complete
        config = write_plugin_study("0", name="plugin")
        assert dropexp.run(config, scheduler=cluster.address).complete


def test_user_code_arrives_without_its_files(cluster):
    shutil.copytree(REPOSITORY / "examples", "examples")
    overrides = {"seeds": 1, "epochs": 1, "val_size": 100}
    for config in "examples/plugins.yaml", "examples/sklearn.yaml":
        results = dropexp.run(
            config,
            set=overrides,
            scheduler=cluster.address,
            progress=lambda *_: [path.unlink() for path in Path().glob("examples/cut*.py")],
        )
        assert results.complete


def test_pruned_search_on_cluster_equals_local_search(cluster):
    config = write_study(tune=TUNE, trials=4, epochs=8)
    remote = dropexp.run(config, scheduler=cluster.address)
    local = dropexp.run(config, results="local")
    assert remote.complete
    assert remote.trials["pruned"].any()
    assert remote.trials.equals(local.trials)
    assert read_stored_metrics() == read_stored_metrics("local")


def test_worker_with_different_version_is_rejected(cluster, tmp_path):
    shutil.copytree(REPOSITORY / "dropexp", "other/dropexp")
    Path("other/dropexp/core/version.py").write_text('VERSION = "0.0.1"\nTRAINING_VERSION = 1\n')
    with add_worker(cluster, PYTHONPATH=str(tmp_path / "other")):
        result = run_cli("run", write_study(), "--scheduler", cluster.address, status=2)
    assert "has 0.0.1" in result.stderr


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}"])
def test_unreachable_scheduler_prints_one_error(address, monkeypatch):
    monkeypatch.setattr("dropexp.runner.cluster.CONNECT_TIMEOUT_SECONDS", 0.2)
    result = run_cli(
        "run", write_study(), "--scheduler", address.format(find_free_port()), status=2
    )
    assert result.stderr.startswith("error: No Dask scheduler answers")


def test_studies_on_one_threaded_worker_keep_their_own_modules_and_commands(cluster):
    source = """
import time
def train_model(context):
    time.sleep(0.3)
    import helper
    context.log_metrics(epoch=1, val_acc=helper.VALUE)
"""

    def run_study(value):
        (directory := Path(str(value))).mkdir()
        (directory / "helper.py").write_text(f"VALUE = {value}")
        (directory / "train.py").write_text(source)
        (directory / "study.yaml").write_text("trainer: train.py:train_model\nseeds: 3")
        return start_cli("run", "study.yaml", "--scheduler", cluster.address, cwd=directory)

    for value, process in [(value, run_study(value)) for value in (0.25, 0.75)]:
        wait_for_exit(process)
        results = dropexp.load("study", results=f"{value}/results")
        assert results.summary["val_acc"].tolist() == [value]
    command = {"command": "echo val_acc=0.5{seed}", "seeds": 2}
    assert dropexp.run(command, scheduler=cluster.address).metrics["val_acc"].tolist() == [
        0.5,
        0.51,
    ]
