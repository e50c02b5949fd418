"""Output formats of `check`."""

import json
from xml.etree import ElementTree

from helpers import MIXED_EXPECTATIONS, run_cli, write_study


def test_check_renders_each_output_format():
    run_cli("run", write_study(expect=MIXED_EXPECTATIONS, sweep={}, name="a<b"))
    content = json.loads(run_cli("check", "--format", "json", status=1).stdout)
    assert [check["status"] for check in content["checks"]] == ["pass", "fail"]
    [suite] = ElementTree.fromstring(run_cli("check", "--format", "junit", status=1).stdout)
    assert (suite.get("name"), suite.get("tests"), suite.get("failures")) == ("a<b", "2", "1")
    assert [case.find("failure") is not None for case in suite] == [False, True]
