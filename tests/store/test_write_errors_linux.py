"""Write errors from resource limits and file permissions."""

import os
import resource
import subprocess
import sys
from pathlib import Path

from helpers import run_cli, start_cli, wait_for_exit, write_study
from resource_limits import assert_equals_an_uninterrupted_study, limit_resource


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
