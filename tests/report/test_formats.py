"""Report formats and column selection."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import PASSING_EXPECTATIONS, read_csv, run_cli, write_study

import dropexp
from dropexp.report.latex import escape_text


@pytest.mark.usefixtures("omit_page_figures")
def test_reports_include_overrides_and_check_reports_config_fallback():
    run_cli("run", write_study(expect=PASSING_EXPECTATIONS), "--set", "epochs=2")
    Path("study.yaml").unlink()
    results = dropexp.load(shutil.copytree("results/study", "copy"))
    formats = "table", "md", "csv", "json", "latex", "html"
    reports = {format: results.report(format) for format in formats}
    for format in formats:
        assert "epochs=2" in reports[format]
    assert all("val_acc at least 0" in reports[format] for format in ("md", "html"))
    assert "stored `expect`" in run_cli("check", "copy").stderr


MARKUP_NAME = "<b>&$x_1$[red]"


def test_user_text_is_escaped_in_every_format(request):
    write_study()
    shutil.copy("blobs.npz", "=1+1.npz")
    np.savez("$\\frac$.npz", **{k: v[:100] for k, v in np.load("blobs.npz").items()})
    run_cli("run", write_study(name=MARKUP_NAME, sweep={"dataset": ["$\\frac$.npz", "=1+1.npz"]}))

    run_cli("plot", "--out", "out.svg")  # as mathematics, \frac would not even parse
    assert "DejaVuSans-Oblique" not in Path("out.svg").read_text()
    request.getfixturevalue("omit_page_figures")

    def report(format):
        run_cli("report", "--format", format, "--out", "out")
        return Path("out").read_text("utf-8")

    page = report("html")
    assert "&lt;b&gt;&amp;$x_1$[red]" in page
    assert "<b>" not in page
    assert r"\<b\>\&\$x_1\$\[red\]" in report("md")
    assert r"\textless{}b\textgreater{}\&\$x\_1\${[}red{]}" in report("latex")
    assert r"\$\textbackslash{}frac\$" in report("latex")
    assert json.loads(report("json"))["study"] == MARKUP_NAME
    assert list(csv.reader(io.StringIO(report("csv"))))[2][0] == "'=1+1.npz"
    assert read_csv(f"results/{MARKUP_NAME}/metrics.csv")[-1]["dataset"] == "'=1+1.npz"
    results = dropexp.load()
    assert results.summary["dataset"].iloc[-1] == results.metrics["dataset"].iloc[-1] == "=1+1.npz"
    assert MARKUP_NAME in run_cli("list").stdout


def test_terminal_output_fits_its_width(monkeypatch):
    sweep = {"keep_ratio": [1, 0.5], "label_smoothing": [0, 0.123456], "weight_decay": [0, 1e-9]}
    results = dropexp.run(write_study(sweep=sweep, epochs=1), message="a long note " * 9)
    for width in 60, 80, 100:
        monkeypatch.setenv("COLUMNS", str(width))
        text = results.report()
        assert max(map(len, text.splitlines())) <= width
        assert text.splitlines()[1].split()[:3] == ["no", "regularizer", "baseline"]
        assert not re.search(r"-0\.0(?!\d)", text)
        for command in ["list"], ["show"], ["history"], ["run", "study.yaml", "--dry-run"]:
            assert max(map(len, run_cli(*command).stdout.splitlines())) <= width, command


def test_latex_notebook_and_selected_columns_are_rendered():
    results = dropexp.run(write_study(learning_rate=0.05, sweep={"l2": [0, 100]}))
    latex, best = results.report("latex"), results.summary.iloc[0]
    assert rf"\textbf{{{100 * best['val_acc']:.1f} $\pm$" in latex
    assert all(part in latex for part in (r"\label{tab:study}", "Validation loss", r"\caption{Val"))
    assert r"val\_acc" not in latex
    assert results._repr_html_().count("<tr>") == 3
    output = run_cli(
        "report", "--format", "csv", "--columns", "val_auc", "--where", "l2=100"
    ).stdout
    assert [line.split(",")[:2] for line in output.split()] == [
        ["l2", "val_auc"],
        ["100.0", str(results.summary["val_auc"][1])],
    ]
    assert "val_auc?" in run_cli("report", "--columns", "val_au", status=2).stderr


def test_page_is_self_contained_opens_with_answer_and_explains_its_method_and_terms():
    config = write_study(tune={"l2": {"min": 0.01, "max": 0.1, "log": True}}, trials=2)
    headline = dropexp.run(config).headline
    page = Path(run_cli("report", "--format", "html").stdout.strip()).read_text("utf-8")
    assert page.index(headline.splitlines()[0]) < page.index("<h2>")
    assert page.count("src=") == page.count('src="data:image/png') == 4
    assert "72 training, 24 validation" in page
    parts = '"headline"', 'alt="Learning curves', "<table>", 'alt="Differences', "<details"
    positions = [page.index(text) for text in parts]
    assert "<details open" not in page
    assert positions == sorted(positions)
    assert "`" not in page
    for text in "l2 over 0.01 to 0.1 (log scale)", "using Adam", "Holm", "NumPy", "<dt>accuracy":
        assert text in page


def test_latex_has_no_character_that_pdflatex_lacks():
    assert escape_text("λ ≥ é 中") == r"$\lambda$ $\geq$ é (U+4E2D)"
