"""Validation of output paths."""

import shutil
from pathlib import Path

import pytest
from helpers import run_cli, write_study


def test_report_rejects_input_path_and_unknown_suffix():
    run_cli("run", write_study(seeds=1))
    for name in ("study.yaml", "blobs.npz"):
        before = Path(name).read_bytes()
        assert "is an input" in run_cli("report", "--format", "csv", "--out", name, status=2).stderr
        assert Path(name).read_bytes() == before
    assert ".tex" in run_cli("report", "--out", "report.pdf", status=2).stderr


@pytest.mark.parametrize("other", ["notes.txt", "study.json"])
def test_run_rejects_non_study_output_directory(other):
    Path("results/study").mkdir(parents=True)
    Path("results/study", other).write_text('{"mine": true}')
    Path("results/study/metrics.csv").write_text("mine")
    assert "not a dropexp study" in run_cli("run", write_study(), status=2).stderr
    assert Path("results/study/metrics.csv").read_text() == "mine"


@pytest.mark.parametrize("has_origin", [True, False])
@pytest.mark.parametrize("study", ["study", "project/study.yaml"])
def test_output_options_never_overwrite_inputs(study, has_origin):
    Path("project").mkdir()
    Path("project/d.csv").write_text("a,label\n" + "".join(f"{i / 7},{i % 2}\n" for i in range(30)))
    run_cli("run", write_study("project/study.yaml", dataset="d.csv", seeds=1))
    Path("link.png").symlink_to("project/d.csv")
    if not has_origin:
        shutil.rmtree("results/.dropexp")
    for path in map(Path, ("project/d.csv", "project/study.yaml", "link.png")):
        content = path.read_bytes()
        run_cli("report", study, "--format", "csv", "--out", path, status=2)
        run_cli("plot", study, "--out", path, status=2)
        assert path.read_bytes() == content
    for _ in range(2):
        run_cli("report", study, "--out", "project/other.csv")


@pytest.mark.parametrize("has_origin", [True, False])
def test_imported_table_outside_of_the_project_is_not_overwritten(has_origin, tmp_path):
    (path := tmp_path / "logs" / "runs.csv").parent.mkdir()
    path.write_text("seed,val_acc\n0,0.5\n1,0.6\n")
    run_cli("import", path)
    if not has_origin:
        shutil.rmtree("results/.dropexp")
    assert "is an input" in run_cli("report", "--out", path, status=2).stderr
    for _ in range(2 * has_origin):  # another file of that name is an ordinary output
        run_cli("report", "--out", "runs.csv")
