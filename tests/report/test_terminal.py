"""The short report, wrapping, redirected progress and shell completion."""

import io
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import run_cli, write_study
from typer.testing import CliRunner

import dropexp
from dropexp.cli import app
from dropexp.core import console
from dropexp.core.text import format_list, wrap_line
from dropexp.report.terminal import render_text_table


def test_short_report_has_one_table_and_the_means_behind_a_difference():
    results = dropexp.run(write_study(seeds=3, epochs=1, sweep={"l2": [0, 100]}))
    shutil.rmtree(min(results.directory.rglob("seed-2")))
    results = dropexp.load("study")
    text = results.report()
    assert len(re.findall("(?m)^condition ", text)) == 1
    assert len(re.findall("(?m)^condition ", results.report(details=True))) > 1
    text = " ".join(text.split())
    assert "excluded from the means" in text
    shared_mean = float(re.search(r"has ([\d.]+) on the 2 seeds compared", text)[1])
    other_mean = 100 * results.summary.set_index("n")["val_acc"][2]
    difference = 100 * results.summary["d_val_acc"][1]
    assert abs(shared_mean - other_mean) == pytest.approx(abs(difference), abs=0.051)
    message = run_cli("plot", "--kind", "residuals", status=2).stderr
    assert "--kind confusion" in message
    assert "--force" not in message


def test_text_wraps_only_between_words():
    assert wrap_line("add `--set a=1` held-out", 12) == "add\n  `--set a=1`\n  held-out"
    table = render_text_table([["label_smoothing 0.1", "better", "+1.0 [+0.5, +1.5]"]], 30, 1)
    assert table.splitlines() == ["label_smoothing  better  +1.0 [+0.5, +1.5]", "0.1"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_error_wraps_only_on_a_terminal_and_never_in_text_to_copy(is_terminal, monkeypatch):
    pieces = "/home/a/My Drive/data.csv", "--kind confusion", "`dropexp run a.yaml`"
    message = f"error: {' or '.join(pieces)}:\n  dropexp import logs --name mine"
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("COLUMNS", "28")
    monkeypatch.setattr("sys.stderr", stream)
    console.logger.error(message)
    expected = f"error:\n  {pieces[0]}\n  or {pieces[1]} or\n  {pieces[2]}:"
    expected += "\n  dropexp import logs --name mine"
    assert stream.getvalue() == f"{expected if is_terminal else message}\n"


def test_completion_offers_what_each_command_accepts(monkeypatch):
    def complete_line(line):
        variables = {"COMP_WORDS": f"dropexp {line}", "COMP_CWORD": str(line.count(" ") + 1)}
        variables["_DROPEXP_COMPLETE"] = "complete_bash"
        return CliRunner().invoke(app, env=variables, prog_name="dropexp").stdout.split()

    run_cli("init", "demo")
    dropexp.run(write_study(seeds=1, epochs=1, sweep={}))
    assert complete_line("run ") == ["demo", "configs/demo.yaml", "study.yaml", "results/study"]
    for line in "merge ", "merge study --into ", "export --to mlflow s", "report ":
        assert complete_line(line) == ["study"]
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert "study" in run_cli("list", "--results=~/results").stdout


def test_list_never_hides_a_single_item():
    assert format_list("abc", 2) == "a, b, c"
    assert format_list("abcd", 2) == "a, b and 2 more"


def test_redirected_progress_is_logged_when_it_has_advanced(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: seconds)
    monkeypatch.setattr(console, "time", clock)
    seconds = 0
    with console.track_progress("Training") as update_progress:
        for seconds in range(128):
            update_progress(seconds / 128, "")
    assert re.findall(r"(\d+)%", capsys.readouterr().err) == ["20", "41", "61", "81"]
