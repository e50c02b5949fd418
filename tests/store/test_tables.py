"""Regeneration of the derived files of a study."""

from pathlib import Path

from helpers import read_stored_metrics, run_cli, run_study_cli, write_study

import dropexp


def test_report_from_an_older_snapshot_keeps_the_newer_tables():
    run_cli("run", write_study(seeds=1))
    snapshot = dropexp.load()
    run_cli("run", write_study(seeds=2))
    expected = read_stored_metrics()
    snapshot.save_report()
    assert read_stored_metrics() == expected


def test_derived_files_are_regenerated():
    run_study_cli()
    whole = read_stored_metrics()
    Path("results/study/metrics.csv").write_text("\ufeffkeep_ratio;seed\r\n0,5;0\r\n")
    Path("results/study/study.json").write_text("{")
    assert "writes it again" in run_cli("report", status=2).stderr
    assert "nothing to train" in run_study_cli()
    assert read_stored_metrics() == whole
