"""Versions of a study, comparisons of two, and the list of all."""

from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from helpers import read_csv, run_cli, snapshot_run_files, write_study
from scipy import stats

import dropexp


@pytest.fixture
def first_summary():
    """Version 1 learns, and version 2 does not."""
    config = write_study(learning_rate=0.05, seeds=4, epochs=5)
    summary = dropexp.run(config, message="first try").summary
    run_cli(
        "run", write_study(learning_rate=1e-6, seeds=4, epochs=5), "-m", "lower rate", "--quiet"
    )
    return summary


def test_earlier_version_opens_without_training_or_changing_the_current_one(first_summary):
    files, current = snapshot_run_files(), read_csv("results/study/summary.csv")
    for name in "study@1", "results/study@1", "study.yaml@1":
        pd.testing.assert_frame_equal(dropexp.load(name).summary, first_summary)
    assert not dropexp.load("study@1").warnings
    assert "versions/1/report.html" in run_cli("report", "study@1").stderr
    assert "done 0-3" in run_cli("show", "study@1").stdout
    assert (snapshot_run_files(), read_csv("results/study/summary.csv")) == (files, current)
    assert "its last is 2" in run_cli("show", "study@3", status=2).stderr
    earlier, later = (run_cli("predict", name, "blobs.npz").stdout for name in ("study@1", "study"))
    assert earlier != later


def test_history_has_a_version_for_each_change_of_the_plan(first_summary):
    run_cli("run", "study.yaml")
    history = run_cli("history").stdout
    assert [line.split()[0] for line in history.splitlines() if "@" in line] == [
        "study@1",
        "study@2",
    ]
    assert all(
        text in history for text in ("first try", "lower rate", "learning_rate: 0.05 → 1e-06")
    )


def test_compare_is_paired_and_gates_regressions(first_summary):
    output = run_cli("compare", "study@1", "study", "--check", status=1).stdout
    assert "Changed: learning_rate" in output
    assert dropexp.compare("study@1", "study").summary["paired"].all()
    run_cli("compare", "study", "study@1", "--check")
    assert set(dropexp.compare("study", "study").summary["verdict"]) == {"no effect"}


def test_compare_uses_welch_for_other_seeds_and_is_undecided_without_a_match():
    a = dropexp.run(write_study("a.yaml", seeds=[0, 1, 2], sweep={}))
    b = dropexp.run(write_study("b.yaml", seeds=[3, 4, 5, 6], sweep={}))
    [row] = dropexp.compare(a, b).summary.itertuples()
    finals = (each.metrics.groupby("seed")["val_acc"].last() for each in (b, a))
    expected = stats.ttest_ind(*finals, equal_var=False).confidence_interval()
    assert (row.paired, [row.low, row.high]) == (False, pytest.approx(list(expected), abs=1e-5))
    dropexp.run(write_study("c.yaml", sweep={"l2": [1, 2]}))
    assert "No conditions match" in run_cli("compare", "a", "c", "--check", status=3).stdout


def test_list_shows_message_and_filters_by_setting(first_summary):
    Path("configs").mkdir()
    write_study("configs/other.yaml", sweep={"l2": [0, 0.1]}, dataset="../blobs.npz")
    run_cli("run", "other")
    for where, name in {"keep_ratio=0.5": "study", "l2=1e-1": "other"}.items():
        _, line = run_cli("list", "--where", where).stdout.splitlines()
        assert line.startswith(name)
        assert line.endswith("lower rate") == (name == "study")


@pytest.mark.parametrize("next_epoch_count", [1, 2])
@pytest.mark.parametrize("step", ["RunList.write_file", "StudyStore.write_plan"])
def test_crash_while_a_version_starts_leaves_no_version(step, next_epoch_count, monkeypatch):
    settings = {"sweep": {}, "seeds": 1}
    expected = dropexp.run(write_study(epochs=1, **settings)).summary
    with monkeypatch.context() as patch:
        patch.setattr(f"dropexp.store.history.{step}", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            dropexp.run(write_study(epochs=2, **settings))
    assert dropexp.run(write_study(epochs=next_epoch_count, **settings)).complete
    assert run_cli("history").stdout.count("study@") == next_epoch_count
    pd.testing.assert_frame_equal(dropexp.load("study@1").summary, expected)


def import_grid(name, **changes):
    rows = product((0, 1), (0, 1), range(5))
    frame = pd.DataFrame(rows, columns=["a", "b", "seed"]).assign(epoch=1)
    frame["val_acc"] = frame.eval("0.6 + 0.05 * seed + 0.02 * a")
    return dropexp.import_runs(frame.assign(**changes), name, settings=["a", "b"])


def test_second_import_is_a_version_and_rounding_is_no_regression():
    import_grid("grid")
    import_grid("grid", val_acc=lambda frame: frame["val_acc"] - 2e-16)
    run_cli("compare", "grid@1", "grid@2", "--check")
    assert "no version 0" in run_cli("show", "grid@0", status=2).stderr


def test_new_divergence_passes_no_gate_and_gives_no_terms():
    import_grid("stable")
    results = import_grid(
        "unstable", val_acc=lambda f: f["val_acc"].mask(f["a"] * f["b"] * f["seed"] > 1)
    )
    assert "0 → 3" in run_cli("compare", "stable", "unstable", "--check", status=3).stdout
    assert results.factors.empty
