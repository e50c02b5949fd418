import compileall
import ctypes
import gc
import os
import platform

# As in a worker. It must be set before NumPy loads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["NUMPY_MADVISE_HUGEPAGE"] = "0"  # a forked run would copy whole huge pages
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h
WORKER_DIRECTORIES = {"runner", "cli"}


def pytest_configure(config):
    # With PYTHONDONTWRITEBYTECODE, each of several hundred subprocesses would compile the package.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(config.rootpath / "dropexp", quiet=2)
    if platform.libc_ver()[0] == "glibc":  # as MALLOC_VARIABLES does in a worker
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 512 << 20)
    gc.set_threshold(100_000)  # each full collection traverses all imported libraries


def pytest_collection_finish():
    gc.freeze()  # the imported libraries, which neither a forked run nor the exit need collect


@pytest.fixture(autouse=True)
def limit_default_jobs(monkeypatch):
    """Default to `jobs=1` in this process: starting a worker takes longer than most test studies.

    A test of concurrent runs passes `jobs`.
    """
    monkeypatch.setattr("dropexp.runner.pools.count_usable_cores", lambda: 1)


@pytest.fixture(autouse=True)
def train_in_process(request, monkeypatch):
    """Outside of WORKER_DIRECTORIES, a study with one job starts no worker."""
    needs_worker = request.node.get_closest_marker("worker_process")
    if request.path.parent.name not in WORKER_DIRECTORIES and not needs_worker:
        from in_process_pool import create_pool

        monkeypatch.setattr("dropexp.runner.pools.LocalPool", create_pool)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Creating MLflow's tables takes seconds, so the tests of all xdist workers copy one file."""
    from mlflow import MlflowClient
    from sqlalchemy import Engine, event

    # Otherwise, SQLite waits for the disk after each of MLflow's thousands of statements.
    event.listen(Engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
    directory = tmp_path_factory.getbasetemp()
    path = (directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory) / "mlflow.db"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            MlflowClient(f"sqlite:///{path}")
    return path


@pytest.fixture(autouse=True)
def isolate_directories(tmp_path, monkeypatch):
    """Give each test empty working and data directories, and a proxy that blocks the network."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DROPEXP_DATA_DIR", str(tmp_path / "data-directory"))
    for scheme in ("http", "https"):
        monkeypatch.setenv(f"{scheme}_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


THROTTLE_SOURCE = """
import os, time
from dropexp.runner.execution import JobMonitor

report_progress = JobMonitor.report_progress

def report_progress_slowly(self, fraction, *arguments):
    if os.path.exists(os.environ["THROTTLE_FILE"]):
        if fraction < 0.25:
            return
        time.sleep(0.25)
    report_progress(self, fraction, *arguments)

JobMonitor.report_progress = report_progress_slowly
"""


@pytest.fixture
def throttle_file(tmp_path, monkeypatch):
    """While this file exists, runs in subprocesses checkpoint after 25%, and then slow down."""
    directory = tmp_path / "throttle"
    directory.mkdir()
    (directory / "sitecustomize.py").write_text(THROTTLE_SOURCE)
    (path := directory / "enabled").touch()
    monkeypatch.setenv("PYTHONPATH", str(directory))
    monkeypatch.setenv("THROTTLE_FILE", str(path))
    monkeypatch.setenv("DROPEXP_CHECKPOINT_SECONDS", "0.01")
    return path
