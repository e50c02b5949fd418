"""Compatibility with the stored formats of earlier releases."""

import io
import os
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import REPOSITORY, run_cli, run_study_cli

import dropexp
from dropexp.core.version import METRIC_VERSIONS

UPGRADE_STEP = ("--set", "preprocess=standardize")
STORES = REPOSITORY / "tests/stores"
FORMAT_2_NAMES = ["format-2-trainer", "format-2-import", "format-2-sequential", "format-2-tune"]
FORMAT_3_NAMES = ["format-3-tune", "format-3-command", "format-3-regression"]
PLOTTED_NAMES = ["format-1-tune", "format-2-import", "format-3-tune"]  # figures are slow
UNREPRODUCIBLE_NAMES = ["format-1-table", "format-1-tune"]


def copy_store(name):
    """Copy the study `name` to results/, and the configs and inputs to the working directory."""
    shutil.copytree(STORES / name, Path("results", name))
    for path in STORES.glob("*.*"):
        shutil.copy(path, path.name)


def read_run_files(study_directory):
    runs_directory = Path(study_directory, "runs")
    paths = [path for path in runs_directory.rglob("*") if path.is_file()]
    assert paths
    return {path.relative_to(runs_directory): path.read_bytes() for path in paths}


def assert_summary_is_unchanged(summary, name):
    expected = pd.read_csv(STORES / name / "summary.csv")
    actual = summary[list(expected)].copy()
    for frame in actual, expected:
        frame["baseline"] = frame["baseline"].str.partition(" (")[0]  # without tuned values
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=0, atol=1e-8)


def test_format_1_study_opens_with_its_own_seeds_as_tune_seeds():
    shutil.copytree(STORES / "format-1-tune", "results/format-1-tune")
    results = dropexp.load("format-1-tune")
    assert results._plan.tune_seeds == [0, 1]
    assert results.trials["selected"].tolist() == [False, True] * 2


@pytest.mark.parametrize("pattern", ["study.json", "runs/*/seed-1/run.json"])
def test_newer_format_is_rejected(pattern):
    run_study_cli(sweep={})
    [path] = Path("results/study").glob(pattern)
    path.write_text(path.read_text().replace('"format": 4', '"format": 5'))
    newer = path.read_text()
    for command in (["run", "study.yaml"], ["report"], ["show"]):
        assert "Upgrade dropexp" in run_cli(*command, status=2).stderr
    assert "Upgrade dropexp" in run_cli("list").stdout
    assert path.read_text() == newer


@pytest.mark.parametrize("name", ["format-1-tune", "format-1-patience", "format-1-table"])
def test_format_1_store_opens_with_its_values(name):
    shutil.copytree(STORES / name, f"results/{name}")
    results = dropexp.load(name)
    assert results.complete
    for table, frame in ("summary", results.summary), ("metrics", results.metrics):
        stored = pd.read_csv(f"results/{name}/{table}.csv")
        columns = list(stored.filter(regex="^(train|val|test|best|learning|seed$|epoch|n$)"))
        pd.testing.assert_frame_equal(frame[columns], stored[columns], check_dtype=False)


def test_format_2_store_opens_with_its_values_ids_and_weights():
    shutil.copytree(STORES / "format-2", "results/format-2")
    results = dropexp.load("format-2")
    for table in "summary", "metrics", "trials":
        stored = pd.read_csv(f"results/format-2/{table}.csv")
        pd.testing.assert_frame_equal(
            getattr(results, table)[list(stored)], stored, check_dtype=False
        )
    expected = pd.read_csv(STORES / "format-2-predictions.csv")
    actual = results.predict(STORES / "format-2.csv")
    np.testing.assert_allclose(actual.iloc[:, 1:], expected.iloc[:, 1:], atol=1e-5)
    ids = list(results._plan.candidates)
    # AUC decides, and format 2 computed it from rounded probabilities.
    runs = results._store.read_run_list(results._plan).read_finished_runs().values()
    new_plan = replace(results._plan, metric_version=METRIC_VERSIONS["auc"])
    assert runs
    assert not any(run.has_metric(new_plan) for run in runs)
    # Groups are now stratified by their class counts, which gives other ids.
    run_cli("run", STORES / "format-2.yaml", *UPGRADE_STEP)
    assert set(dropexp.load("format-2")._plan.candidates).isdisjoint(ids)
    pd.testing.assert_frame_equal(dropexp.load("format-2@1").summary, results.summary)


def test_shared_search_of_format_2_needs_no_training_with_explicit_tune_seeds():
    shutil.copytree(STORES / "format-2-tune", "results/format-2-tune")
    expected = dropexp.load("format-2-tune").summary
    results = dropexp.run(
        STORES / "format-2-tune.yaml",
        set={"tune_seeds": 2, "prune": False, "preprocess": "standardize"},
    )
    pd.testing.assert_frame_equal(results.summary[list(expected)], expected)


def test_committed_store_of_format_1_opens_and_keeps_its_ids():
    shutil.copytree(STORES / "format-1", "results/format-1")
    results = dropexp.load("format-1")
    assert list(results._plan.candidates) == ["afd1a416be23545a", "ada909f84da1ab9a"]
    assert list(results.summary["n"]) == [2, 2]
    assert list(results.summary["test_acc"]) == [0.16, 0.11]
    assert len(results.metrics) == 12
    assert results.plot("filters").axes
    assert [each.status for each in results.check()] == ["pass"]
    config = STORES / "format-1.yaml"
    assert "nothing to train" in run_cli("run", config).stderr


def test_format_1_runs_are_retrained_only_for_missing_deciding_metric():
    shutil.copytree(STORES / "format-1", "results/format-1")
    config = STORES / "format-1.yaml"
    assert "nothing to train" in run_cli("run", config, "--set", "metric=loss").stderr
    assert dropexp.load().summary["test_auc"].isna().all()
    assert "training 4 runs" in run_cli("run", config, "--set", "metric=auc").stderr
    assert dropexp.load().summary["test_auc"].notna().all()


@pytest.mark.parametrize("name", FORMAT_2_NAMES)
def test_format_2_store_opens_with_its_summary(name):
    copy_store(name)
    assert_summary_is_unchanged(dropexp.load(name).summary, name)
    csv_report = run_cli("report", name, "--format", "csv").stdout
    assert_summary_is_unchanged(pd.read_csv(io.StringIO(csv_report)), name)
    assert_summary_is_unchanged(pd.read_csv(Path("results", name, "summary.csv")), name)


def write_new_examples(name):
    """Return a file of examples like those of the study's data set."""
    dataset = yaml.safe_load(Path(f"{name}.yaml").read_text())["dataset"]
    np.savez("images.npz", x=np.full((2, 28, 28, 1), 200, np.uint8))
    return dataset if dataset.endswith(".csv") else "images.npz"


@pytest.mark.parametrize("name", sorted(path.parent.name for path in STORES.glob("*/study.json")))
def test_earlier_format_opens_whole_in_every_command(name):
    copy_store(name)
    results = dropexp.load(name)
    assert (results.complete, results.problems) == (True, [])
    assert re.search(rf"^{name} .* (\d+)/\1 ", run_cli("list").stdout, re.MULTILINE)
    assert "done" in run_cli("show", name).stdout
    run = next(Path("results", name, "runs").glob("*/seed-0"))
    assert run_cli("show", name, "--run", f"{run.parent.name}/0").stdout
    assert run_cli("history", name).stdout.startswith(f"{name}@1  202")
    for format in "table", "md", "json", "latex":
        assert results.summary["verdict"].iloc[-1] in results.report(format)
    if name in PLOTTED_NAMES:
        assert results.summary["verdict"].iloc[-1] in results.report("html")
        run_cli("plot", name, "--out", "plot.svg")
        assert "<svg" in Path("plot.svg").read_text("utf-8")
    config = Path(f"{name}.yaml").read_text().partition("expect:")[0]
    column = "val_rmse" if "regression" in name else "val_acc"
    Path(f"{name}.yaml").write_text(f"{config}expect: {{metric: {column}, at_least: 0}}")
    is_stale = name == "format-1-table"  # its table is encoded differently now
    run_cli("check", f"{name}.yaml", status=3 if is_stale else 0)
    run_cli("export", name, "--to", "tensorboard", "--out", "events")
    assert len(list(Path("events").rglob("*tfevents*"))) >= results.summary["n"].sum()
    copy = name if "import" in name else "merged"  # imported runs cannot be merged
    if copy != name:
        merged = dropexp.merge([name], copy)
        pd.testing.assert_frame_equal(merged.summary, results.summary)
    assert (dropexp.compare(name, copy).summary["difference"] == 0).all()
    assert "use every run" in run_cli("clean", name, "--yes").stdout
    pd.testing.assert_frame_equal(dropexp.load(name).summary, results.summary)
    assert read_run_files(Path("results", name)) == read_run_files(STORES / name)
    if "hidden:" in config and name not in UNREPRODUCIBLE_NAMES:
        prediction = run_cli("predict", name, write_new_examples(name))
        assert prediction.stdout.startswith("prediction")
        assert "new networks" not in prediction.stderr


@pytest.mark.parametrize("name", [*UNREPRODUCIBLE_NAMES, "format-2"])
def test_unreproducible_study_without_weights_predicts_after_the_named_remedy(name):
    """Later releases encode the table, share the test set or split the groups differently."""
    copy_store(name)
    for path in Path("results").rglob("weights.npz"):
        path.unlink()
    expected, examples = dropexp.load(name).summary, write_new_examples(name)
    message = run_cli("predict", name, examples, status=2).stderr
    assert f"`dropexp run results/{name} --save-weights`" in message
    study = f"{name}.yaml" if "run the study's config" in message else f"results/{name}"
    run_cli("run", study, "--save-weights")
    assert run_cli("predict", name, examples).stdout.startswith("prediction")
    pd.testing.assert_frame_equal(dropexp.load(f"{name}@1").summary, expected)


def test_format_2_trainer_trains_again_and_keeps_its_first_version():
    copy_store(name := "format-2-trainer")
    assert "Trained 4 runs" in run_cli("run", f"results/{name}").stderr
    assert_table_is_unchanged(dropexp.load(f"{name}@1").summary, STORES / name / "summary.csv")


def test_run_on_format_2_store_trains_nothing_and_preserves_run_files():
    copy_store(name := "format-2-sequential")
    assert "nothing to train" in run_cli("run", f"results/{name}").stderr
    assert "nothing to train" in run_cli("run", f"{name}.yaml", *UPGRADE_STEP).stderr
    columns = ["n", "val_acc", "d_val_acc"]  # a new plan has other shares of alpha
    expected = pd.read_csv(STORES / name / "summary.csv")[columns]
    pd.testing.assert_frame_equal(dropexp.load(name).summary[columns], expected)
    assert read_run_files(Path("results", name)) == read_run_files(STORES / name)


def test_imported_format_2_store_passes_its_expectation():
    copy_store("format-2-import")
    assert [check.status for check in dropexp.load("format-2-import.yaml").check()] == ["pass"]


def assert_table_is_unchanged(actual, expected_path):
    expected = pd.read_csv(expected_path)
    pd.testing.assert_frame_equal(
        actual[list(expected)], expected, check_dtype=False, rtol=0, atol=1e-8
    )


@pytest.mark.parametrize("name", FORMAT_3_NAMES)
def test_format_3_store_opens_without_its_inputs_and_preserves_its_tables(name):
    shutil.copytree(STORES / name, Path("results", name))
    results = dropexp.load(name)
    assert (results.complete, results.problems) == (True, [])
    for path in (STORES / name).glob("*.csv"):
        assert_table_is_unchanged(getattr(results, path.stem), path)


@pytest.mark.parametrize("name", FORMAT_3_NAMES)
def test_run_on_format_3_store_trains_nothing_and_preserves_run_files(name, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # `python`
    copy_store(name)
    upgrade_step = ["--keep-runs"] if name == "format-3-command" else []
    for arguments in [f"results/{name}", *upgrade_step], [f"{name}.yaml"]:
        assert "nothing to train" in run_cli("run", *arguments).stderr
        assert_table_is_unchanged(dropexp.load(name).summary, STORES / name / "summary.csv")
    assert read_run_files(Path("results", name)).items() >= read_run_files(STORES / name).items()


def test_each_version_of_format_3_command_store_has_its_own_runs(monkeypatch):
    name = "format-3-command"
    copy_store(name)
    assert dropexp.load(f"{name}@1").complete
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    assert "Trained 4 runs" in run_cli("run", f"{name}.yaml").stderr
    first, second = (dropexp.load(f"{name}@{version}") for version in (1, 2))
    assert (first.complete, second.complete) == (True, True)
    assert_table_is_unchanged(first.summary, STORES / f"{name}-version-1.csv")
    assert_table_is_unchanged(second.summary, STORES / name / "summary.csv")
    assert "First script" in run_cli("history", name).stdout


def test_format_3_regression_store_predicts_with_its_saved_weights():
    name = "format-3-regression"
    copy_store(name)
    actual = dropexp.load(name).predict(f"{name}.csv")
    expected = pd.read_csv(STORES / "format-3-predictions.csv")
    np.testing.assert_allclose(actual[list(expected)], expected, atol=1e-5)
    assert read_run_files(Path("results", name)) == read_run_files(STORES / name)
