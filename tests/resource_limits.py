"""Resource limits for subprocesses. POSIX only."""

import resource
from pathlib import Path

from helpers import read_stored_metrics, run_cli


def assert_equals_an_uninterrupted_study():
    run_cli("run", "study.yaml", "--results", "uninterrupted")
    assert read_stored_metrics() == read_stored_metrics("uninterrupted")
    assert not list(Path().glob("results/*/runs/*/*/checkpoint.npz"))


def limit_resource(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}
