"""Display names, an ablation's check marks, and the method paragraph."""

import shutil
import sys
from pathlib import Path

import pytest
from helpers import read_csv, run_cli, write_study

import dropexp
from dropexp.report.latex import escape_text

METHODS = {"none": {}, "dropout": {"keep_ratio": 0.5}, "decay": {"l2": 0.01}}


def test_labels_rename_conditions_without_training_or_a_new_version():
    dropexp.run(write_study(sweep={}, methods=METHODS), jobs=1)
    summary_text = Path("results/study/summary.csv").read_text()
    labels = {"Dropout": "*Ours* <b>&", "none": "No"}
    results = dropexp.run(write_study(sweep={}, methods=METHODS, labels=labels))
    assert Path("results/study/summary.csv").read_text() == summary_text  # with its timings
    assert read_csv("results/study/summary.csv")[1]["baseline"] == "none"
    assert "@2" not in run_cli("history").stdout
    markdown = results.report("md", where={"method": "dropout"})
    assert r"| \*Ours\* \<b\>\& |" in markdown
    assert "for 2 comparisons" in markdown
    assert "shows 1 of the 3 conditions" in markdown
    for text in "one hidden layer of 8 units", "For “decay” we set l2 0.01.", "NumPy":
        assert text in markdown
        assert text in results.report("latex")
    Path("study.yaml").unlink()
    run_cli("run", shutil.copytree("results/study", "results/copy"))
    assert "\n| No |" in dropexp.load("results/copy").report("md")


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["a"], "labels cannot be"), ({"dropout": "decay"}, "both dropout and decay")],
)
def test_invalid_or_ambiguous_labels_are_rejected(labels, message):
    config = write_study(sweep={}, methods=METHODS, labels=labels)
    assert message in run_cli("run", config, status=2).stderr


def test_label_that_matches_no_condition_gets_a_warning():
    config = write_study(labels={"keep_ratio 0.5": "Half", "no regulariser": "Plain"})
    errors = run_cli("run", config, "--dry-run").stderr
    assert "no regularizer?" in errors
    assert "label for keep_ratio" not in errors


@pytest.mark.usefixtures("omit_page_figures")
def test_ablation_table_has_a_check_mark_for_each_ingredient():
    config = write_study(sweep={}, keep_ratio=0.5, l2=0.01, ablate=["keep_ratio", "l2"], seeds=1)
    results = dropexp.run(config, jobs=1)
    assert results.report("html").count('<td class="ingredient">✓') == 4
    markdown = results.report("md")
    for row in (
        "| Condition | keep_ratio | l2 |",
        "| full | ✓ | ✓ |",
        "| without keep_ratio |  | ✓ |",
        "| without l2 | ✓ |  |",
        "| all off |  |  |",
        "Each condition has 1 seed.",
        "For “full” we set keep_ratio 0.5, l2 0.01.",
    ):
        assert row in markdown


def test_command_keeps_its_labels_setting_and_claims_no_library_versions():
    Path("train.py").write_text("import sys\nprint('epoch=1 val_acc=' + sys.argv[1])")
    command = [sys.executable, "train.py", "{labels}"]
    markdown = dropexp.run({"command": command, "labels": 0.5, "seeds": 1}).report("md")
    assert "with labels 0.5" in markdown
    assert "libraries were not recorded" in markdown
    assert "NumPy" not in markdown


def test_latex_switches_encoding_only_for_letters_that_need_it():
    assert escape_text("ła\u0328--") == r"ł{\fontencoding{T1}\selectfont ą}-{}-"
