"""Metrics are independent of the job count."""

import pytest
from helpers import read_stored_metrics, run_cli, write_study


@pytest.mark.parametrize(
    "changes", [{"seeds": 2}, {"seeds": 1, "sweep": {}}], ids=["4 runs", "1 run"]
)
def test_metrics_do_not_depend_on_jobs(changes):
    """The layer sizes make matrix products split across threads when only one run trains."""
    sizes = {"train_size": 300, "val_size": 1500, "hidden": [400], "batch_size": 100, "epochs": 2}
    write_study(dataset="fashion-mnist-sample", **sizes, **changes)
    for jobs in (1, 2):
        run_cli("run", "study.yaml", "--jobs", jobs, "--results", f"jobs{jobs}")
    assert read_stored_metrics("jobs1") == read_stored_metrics("jobs2")


def test_default_job_count_equals_core_count(monkeypatch):
    monkeypatch.setattr("dropexp.runner.pools.count_usable_cores", lambda: 2)
    assert "on 2 workers." in run_cli("run", write_study()).stderr
