"""Detection, exclusion and retraining of damaged runs."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import (
    PASSING_EXPECTATIONS,
    REPOSITORY,
    list_run_directories,
    read_stored_metrics,
    run_cli,
    run_study_cli,
    write_study,
)
from hypothesis import given
from hypothesis import strategies as st

import dropexp
from dropexp.store import runs


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("fault", ["value", "key", "other seed", "other condition"])
def test_edited_or_misplaced_run_is_reported_and_retrained(fault, format):
    config = REPOSITORY / "tests/stores/format-1.yaml"
    if format == 1:
        shutil.copytree(config.with_suffix(""), "results/format-1")
    else:
        run_cli("run", config)
    first, other_seed, other_condition, _ = list_run_directories()
    if fault == "value":
        edit_json(first / "run.json", lambda record: record["final"].update(val_acc=0.99))
    elif fault == "key":
        edit_json(first / "run.json", lambda record: record.update(values=record.pop("final")))
    else:
        shutil.copytree(
            other_seed if fault == "other seed" else other_condition, first, dirs_exist_ok=True
        )
    assert "1 run is damaged" in dropexp.load("format-1").problems[0]
    assert "training 1 run " in run_cli("run", config).stderr


DAMAGES = st.one_of(
    st.sampled_from([b"", b"[]", b"{}", b"null", b"\xff\xfe", b"\0", b'{"format": 1}', None]),
    st.tuples(st.floats(0, 1, exclude_max=True), st.binary(max_size=3), st.integers(0, 3)),
    st.tuples(st.floats(0, 1, exclude_max=True), st.just(b""), st.just(10**9)),
)


def load_without_run(run_directory):
    """Return the summary and problems of the study while `run_directory` is absent."""
    moved_directory = run_directory.rename("removed-run")
    try:
        results = dropexp.load()
        return results.summary, results.problems
    finally:
        moved_directory.rename(run_directory)


def test_run_restores_a_lost_run_list_without_training():
    expected = dropexp.run(write_study()).summary
    Path("results/study/runs.txt").unlink()
    assert "is missing" in run_cli("clean", "--yes", status=2).stderr
    assert "nothing to train" in run_study_cli()
    pd.testing.assert_frame_equal(dropexp.load().summary, expected)


def test_clean_deletes_nothing_while_an_earlier_run_list_is_lost():
    for epochs in 1, 2:
        run_study_cli(epochs=epochs)
    Path("results/study/versions/1/runs.txt").unlink()
    run_study_cli(epochs=2)
    assert "is missing" in run_cli("clean", "--yes", status=2).stderr
    assert len(list_run_directories()) == 8


def test_damaged_file_excludes_at_most_its_run_or_raises_input_error():
    expected = dropexp.run(write_study(expect=PASSING_EXPECTATIONS), save_weights=True).summary
    paths = sorted(path for path in Path("results").rglob("*") if path.is_file())
    expected_without_run = {path: load_without_run(path) for path in list_run_directories()}
    checked = set()

    @given(st.lists(st.tuples(st.sampled_from(paths), DAMAGES), min_size=4, max_size=4))
    def check_damages(damages):
        for path, damage in damages:
            content = path.read_bytes()
            if isinstance(damage, tuple):
                start = int(damage[0] * len(content))
                damage = content[:start] + damage[1] + content[start + damage[2] :]
            if (path, damage) in checked:  # Hypothesis repeats parts of its examples
                continue
            checked.add((path, damage))
            path.unlink() if damage is None else path.write_bytes(damage)
            try:
                results = dropexp.load()
                results.report("md")
                if results.problems and path.name == "runs.txt":
                    assert not results.complete  # until `run` lists the runs again
                    continue
                if results.problems:
                    assert path.parent in expected_without_run, results.problems
                    summary, [problem] = expected_without_run[path.parent]
                    assert problem.startswith("1 run is missing and is excluded")
                    assert results.problems in ([problem], [problem.replace("missing", "damaged")])
                    assert summary["n"].sum() == expected["n"].sum() - 1
                else:
                    summary = expected
                pd.testing.assert_frame_equal(results.summary, summary, check_exact=True)
                assert results.check()[0].status in ("pass", "undecided")
            except dropexp.InputError as error:
                assert str(error).endswith((".", "?"))
            finally:
                path.write_bytes(content)

    check_damages()


@pytest.mark.parametrize("name", ["metrics.csv", "run.json", "held_out.npy", "probes.npz"])
@pytest.mark.parametrize("cut", [True, False], ids=["cut short", "deleted"])
def test_damaged_run_is_reported_excluded_and_retrained(name, cut):
    run_study_cli(sweep={})
    whole, path = read_stored_metrics(), list_run_directories()[0] / name
    if cut:
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    else:
        path.unlink()
    report = json.loads(run_cli("report", "--format", "json").stdout)
    assert "1 run is damaged and is excluded from the means: study, seed 0" in report["notes"][0]
    assert report["summary"][0]["n"] == 1
    assert "damaged 0; done 1" in run_cli("show").stdout
    assert "training 1 run " in run_study_cli(sweep={})
    assert read_stored_metrics() == whole


def test_programming_error_is_not_reported_as_damage(monkeypatch):
    run_study_cli(sweep={})
    monkeypatch.setattr(runs, "format_provenance", lambda record: {}["bug"])
    with pytest.raises(KeyError):
        dropexp.load()
