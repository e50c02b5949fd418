"""Memory and CPU limits from ulimit and cgroups."""

import re
import resource
import sys
from pathlib import Path

import pytest
from helpers import run_cli, start_cli, wait_for_exit, write_study
from resource_limits import limit_resource

from dropexp.core import system_resources
from dropexp.runner import pools


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_network_exceeding_memory_ulimit_is_rejected():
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
