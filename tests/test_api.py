"""The public Python API."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import PASSING_EXPECTATIONS, read_csv, run_cli, write_study

import dropexp


def run_script(code):
    Path("script.py").write_text(code)
    return subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, check=True
    ).stdout


def test_script_needs_no_main_guard():
    write_study()
    code = "import dropexp\nprint('once')\nprint(len(dropexp.run('study.yaml', jobs=2).metrics))"
    assert run_script(code) == "once\n16\n"


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("dropexp.cli", {"numpy", "rich"}),
        (
            "dropexp.runner.worker, dropexp.mlp.backend",
            {"pandas", "matplotlib", "scipy", "pydantic"},
        ),
        ("dropexp.api", {"pandas", "matplotlib", "distributed"}),
    ],
)
def test_heavy_libraries_are_loaded_only_when_needed(module, heavy):
    assert not heavy & set(run_script(f"import sys, {module}\nprint(*sys.modules)").split())


def test_python_api_matches_cli():
    run_cli("run", write_study())
    config = {"dataset": "blobs.npz", "hidden": 8, "epochs": 3, "sweep": {"keep_ratio": [1, 0.5]}}
    ran, loaded = dropexp.run(config, set={"seeds": 2}, results="other"), dropexp.load("study")
    assert ran.metrics.drop(columns="seconds").equals(loaded.metrics.drop(columns="seconds"))
    assert list(ran.summary["verdict"]) == [
        r["verdict"] for r in read_csv("results/study/summary.csv")
    ]
    assert len(ran.plot().axes) == 4
    assert ran.plot()._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(dropexp.InputError, match="keep_ratio"):
        dropexp.run({"dropout": 0.5})
    with pytest.raises(dropexp.InputError, match="takes a dict"):
        dropexp.run(config, set=["seeds=1"])


def test_predictions_keep_the_label_type_when_a_command_is_the_first_method():
    methods = {"script": {"command": "echo val_acc=0.0 test_acc=0.0"}, "network": {}}
    results = dropexp.run(write_study(methods=methods, baseline="network", sweep={}, seeds=1))
    assert results.predict(np.zeros((2, 4, 4, 1)))["prediction"].dtype.kind == "i"


def test_run_supports_quiet_mode_and_progress_callback(capfd):
    calls = []
    dropexp.run(write_study(), quiet=True, progress=lambda *arguments: calls.append(arguments))
    assert capfd.readouterr() == ("", "")
    assert calls[-1][:2] == ("Training", pytest.approx(1))


def test_results_remain_usable_after_chdir(monkeypatch):
    run_cli("run", write_study(expect=PASSING_EXPECTATIONS, seeds=1))
    results = dropexp.load("study.yaml")
    monkeypatch.chdir("results")
    assert results.save_plot("filters").exists()
    assert results.check()[0].status == "pass"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({"jobs": jobs}, "jobs cannot be") for jobs in ("2", 1.5, 0, True)),
        ({"config": None}, "config cannot be"),
        ({"results": None}, "results cannot be"),
        ({"set": {"epochs": "many"}}, "^the set argument"),
        ({"config": {"epochs": "many"}}, "^the config dict"),
    ],
)
def test_invalid_python_arguments_are_rejected(arguments, message):
    with pytest.raises(dropexp.InputError, match=message):
        dropexp.run(**{"config": write_study()} | arguments)
