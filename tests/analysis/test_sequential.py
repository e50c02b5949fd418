"""Sequential seeds."""

import shutil

import numpy as np
from helpers import list_run_directories, read_stored_metrics, run_cli, write_study
from simulation import STAGES, simulate_runs, summarize_conditions

import dropexp


def test_sequential_seeds_stop_each_comparison_when_it_is_decided():
    runs = simulate_runs(np.random.default_rng(0), 40, False, [0, 0.8, -0.8, 0])
    rows = summarize_conditions(*runs, stages=STAGES).conditions
    assert [(len(row.runs), row.verdict) for row in rows] == [
        (40, "baseline"),
        (5, "better"),
        (5, "worse"),
        (40, "unclear"),
    ]
    fixed = summarize_conditions(*(each[:5] for each in runs)).conditions[1].differences["val_acc"]
    assert rows[1].differences["val_acc"].mean == fixed.mean
    assert rows[1].differences["val_acc"].low < fixed.low
    rows = summarize_conditions(*runs, stages=STAGES, min_effect=0.05).conditions
    assert rows[3].verdict == "equivalent"
    assert len(rows[0].runs) == len(rows[3].runs) < 40


def test_sequential_study_is_independent_of_interruptions_and_jobs():
    write_study(seeds={"max": 12}, learning_rate=0.02, sweep={"l2": [0, 1e-4, 100]})
    assert dropexp.run("study.yaml", jobs=2).summary["n"].tolist() == [12, 12, 5]
    expected = read_stored_metrics()
    for directory in list_run_directories()[::3]:
        shutil.rmtree(directory)
    assert not dropexp.load().complete
    run_cli("run", "study.yaml", "--jobs", 1)
    assert read_stored_metrics() == expected
