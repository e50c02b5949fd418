"""Evaluation of the `expect` list."""

import shutil

import pytest
from helpers import list_run_directories, run_cli, write_study


def test_check_uses_current_config_without_retraining():
    config = {"seeds": 4, "learning_rate": 0.02, "sweep": {"l2": [0, 100]}}
    holds = {"where": {"l2": 100}, "metric": "train_acc", "is": "lower"}
    run_cli("check", write_study(**config, expect=[holds]), status=3)
    run_cli("run", "study.yaml")
    assert run_cli("check").stdout.startswith("PASS  l2 100.0: train_acc is lower: -0.")

    def check(status, *expect, **changes):
        write_study(**config | changes, expect=list(expect))
        return run_cli("check", status=status).output

    assert "FAIL" in check(1, holds, holds | {"is": "higher"})
    assert "mean 0." in check(0, {"where": {"l2": 0}, "metric": "val_acc", "at_least": 0.5})
    assert check(1, {"metric": "val_acc", "at_most": 0.1}).count("FAIL") == 2
    assert "matches no condition" in check(2, holds | {"where": {"l2": 7}})
    assert "only a baseline" in check(2, holds | {"where": {"l2": 0}})
    assert "nothing to check" in check(2)
    assert "settings changed" in check(3, holds, epochs=4)
    shutil.rmtree(list_run_directories()[0])
    assert "1 run not finished" in check(3, holds)


def test_check_applies_stored_overrides():
    write_study(expect=[{"where": {"keep_ratio": 0.5}, "metric": "gap", "is": "lower"}])
    run_cli("run", "study.yaml", "--set", "seeds=1")
    assert "two seeds or more" in run_cli("check", "study.yaml", status=3).stdout


@pytest.mark.parametrize("changes", [{"sweep": {"patience": [None, 2]}}, {"tune": {"l2": [0, 1]}}])
def test_check_rejects_metric_used_for_selection(changes):
    run_cli("run", write_study(**changes, expect=[{"metric": "val_acc", "is": "higher"}]))
    assert "test_acc" in run_cli("check", status=2).stderr
