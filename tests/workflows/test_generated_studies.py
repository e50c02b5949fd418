"""Properties of every valid study, through the CLI, the public API and the documented files.

`make soak` sets GENERATED_STUDY_COUNT. A test's id starts with the index of its study.
"""

import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run_cli
from study_generator import get_backend_and_task, write_generated_study

import dropexp

SOAK_STUDY_COUNT = int(os.environ.get("GENERATED_STUDY_COUNT", 0))
QUICK_INDICES = (0, 2, 7, 29)  # each backend once, and each task twice
PLOT_KINDS = ("gap", "curves", "loss", "effects")


def read_tables(results_directory):
    """Return the stored tables as text cells, without the columns that differ between repeats."""
    tables = {}
    for path in Path(results_directory, "study").glob("*.csv"):
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        tables[path.name] = table.filter(regex="^(?!seconds|overrides)").to_dict("list")
    assert {"metrics.csv", "summary.csv"} <= tables.keys()
    return tables


def assert_reading_commands_work(index, results):
    for command in "show", "history", "list":
        assert run_cli(command).stdout
    for format in "text", "json", "junit":
        assert run_cli("check", "--format", format).stdout
    assert "\\begin{tabular}" in run_cli("report", "--format", "latex").stdout
    assert run_cli("compare", "study", "study").stdout

    # Figures cost more than training, so the quick form draws one for each study.
    is_quick = not SOAK_STUDY_COUNT
    for kind in [PLOT_KINDS[index // 2 % len(PLOT_KINDS)]] if is_quick else PLOT_KINDS:
        if kind == "loss" and "val_loss" not in results.metrics:  # the script logs none
            assert "No run has loss" in run_cli("plot", "--kind", kind, status=2).stderr
        else:
            run_cli("plot", "--kind", kind, "--out", f"{kind}.svg")
            assert "<svg" in Path(f"{kind}.svg").read_text("utf-8")
    if not is_quick:
        assert run_cli("report").stdout
        assert "<table" in Path("results/study/report.html").read_text("utf-8")
        run_cli("export", "--to", "tensorboard", "--out", "events")
        assert list(Path("events").rglob("*tfevents*"))


def assert_outputs_agree(study, results):
    report = json.loads(run_cli("report", "--format", "json").stdout)
    summary = pd.DataFrame(report["summary"])
    column = f"{report['held_out']}_{report['metric']}"
    assert len(summary) == study.condition_count
    assert (summary["verdict"] == "baseline").sum() == 1
    compared = summary[summary["verdict"] != "baseline"]
    assert compared[f"d_{column}"].notna().all()
    assert len(report["findings"]) == len(compared)

    printed_csv = pd.read_csv(io.StringIO(run_cli("report", "--format", "csv").stdout))
    for frame in results.summary, printed_csv, pd.read_csv("results/study/summary.csv"):
        assert frame["verdict"].tolist() == summary["verdict"].tolist()
        for name in "n", column, f"d_{column}":
            np.testing.assert_allclose(frame[name], summary[name].astype(float), atol=1e-8)

    headline = report["headline"]
    assert headline == results.headline
    assert not re.search(r"\b(None|nan)\b|Nothing is compared|no answer", headline)
    if not (compared["verdict"] == "better").any():
        assert not re.search(r"Use .*: it (raises|lowers)", headline)
    elif "ablate" not in study.config:
        assert not re.search("No (method|setting) (gains|lowers|improves)|too few", headline)
    assert " ".join(headline.split()) in " ".join(results.report("table").split())

    markdown = run_cli("report", "--format", "md", "--columns", column).stdout
    table = re.search(r"(^\|.*\n)+", markdown, re.MULTILINE)[0]
    scale = 100 if "(%)" in table else 1
    for line, mean in zip(table.splitlines()[2:], summary[column], strict=True):
        printed = re.search(r"\d+\.(\d+)(?= ±)", line)
        assert float(printed[0]) == pytest.approx(scale * mean, abs=0.501 * 0.1 ** len(printed[1]))


def assert_predictions_reproduce_validation_score(study, results):
    condition = results.select_conditions(study.network_condition)
    scores = []
    for seed in condition.metrics["seed"].unique():
        # All conditions share a seed's split. Commands and pruned trials record no examples.
        paths = Path("results/study/runs").glob(f"*/seed-{seed}/held_out.npy")
        held_out = max(map(np.load, paths), key=len)
        rows = held_out["row"][~held_out["test"]]
        inputs = study.inputs.take(rows, axis=0)
        predictions = results.predict(inputs, study.network_condition, seed=int(seed))
        predicted, labels = predictions["prediction"].to_numpy(), study.labels[rows]
        if study.task == "classification":
            scores.append(np.mean(predicted == labels))
        else:
            scores.append(np.sqrt(np.mean((predicted - labels) ** 2)))
    [expected] = condition.summary["val_acc" if study.task == "classification" else "val_rmse"]
    assert np.mean(scores) == pytest.approx(expected, abs=1e-5)


def assert_parallel_runs_merge_to_equal_tables(study):
    """One part has the last seed. Sequential seeds cannot be divided, so they are one part."""
    seeds = study.config["seeds"]
    seeds = list(range(seeds)) if isinstance(seeds, int) else seeds
    parts = [seeds] if isinstance(seeds, dict) else [seeds[:-1], seeds[-1:]]
    for index, (part, jobs) in enumerate(zip(parts, (2, 1), strict=False)):
        options = ["--set", f"seeds={part}", "--jobs", jobs, "--results", f"part-{index}"]
        run_cli("run", "study.yaml", *options)
    run_cli("merge", *sorted(Path().glob("part-*/study")), "--into", "study", "--results", "merged")
    assert read_tables("merged") == read_tables("results")


@pytest.mark.parametrize(
    "index",
    range(SOAK_STUDY_COUNT) or QUICK_INDICES,
    ids=lambda index: "-".join([str(index), *get_backend_and_task(index)]),
)
def test_generated_study_is_consistent_and_reproducible(index):
    study = write_generated_study(index)
    print(Path("study.yaml").read_text())  # shown on failure
    # Without saved weights, `predict` trains them.
    results = dropexp.run("study.yaml", jobs=1, quiet=True, save_weights=index % 3 > 0)
    assert (results.complete, results.problems) == (True, [])
    assert "nothing to train" in run_cli("run", "study.yaml").stderr
    assert_reading_commands_work(index, results)
    assert_parallel_runs_merge_to_equal_tables(study)
    if study.network_condition:
        assert_predictions_reproduce_validation_score(study, results)
    assert_outputs_agree(study, results)
