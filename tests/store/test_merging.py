"""Merging of study directories."""

from pathlib import Path

import numpy as np
from helpers import MIXED_EXPECTATIONS, make_blobs, read_stored_metrics, run_cli, write_study

import dropexp


def snapshot_files(*directories):
    return {p: p.read_bytes() for d in directories for p in Path(d).rglob("*") if p.is_file()}


def test_merged_partial_studies_equal_complete_study():
    whole = dropexp.run(write_study(seeds=4, expect=MIXED_EXPECTATIONS), results="whole").summary
    dropexp.run("study.yaml", set={"seeds": [0, 1]}, results="a")
    dropexp.run("study.yaml", set={"seeds": [2, 3]}, results="b")
    before = snapshot_files("a", "b")
    run_cli("merge", "b/study", "a/study", "--into", "study")
    assert snapshot_files("a", "b") == before
    assert read_stored_metrics() == read_stored_metrics("whole")
    columns = [name for name in whole if "seconds" not in name]
    assert dropexp.load().summary[columns].equals(whole[columns])
    merged = dropexp.merge(["b/study"], "a/study")
    assert (merged.summary["n"].tolist(), merged.warnings) == ([4, 4], [])


def test_merge_error_reports_mismatch():
    dropexp.run(write_study(seeds=1), results="a")
    dropexp.run("study.yaml", set={"epochs": 2}, results="b")
    other = make_blobs(seed=1)
    np.savez("blobs.npz", x=other.x, y=other.y)
    dropexp.run("study.yaml", results="c")
    for source, message in ("b/study", "epochs (3 against 2)"), ("c/study", "data"):
        assert message in run_cli("merge", "a/study", source, "--into", "new", status=2).stderr
    assert not Path("results/new").exists()


def test_merge_rejects_imported_runs():
    Path("runs.csv").write_text("seed,val_acc\n0,0.5\n1,0.6\n")
    run_cli("import", "runs.csv")
    assert "imported runs" in run_cli("merge", "runs", "--into", "new", status=2).stderr
