"""Progress output."""

import re

from helpers import write_study

import dropexp


def test_progress_names_the_run_and_its_accuracy():
    details = []
    dropexp.run(
        write_study(epochs=500, seeds=1, sweep={"l2": [0, 1]}),
        progress=lambda *a: details.append(a[2]),
    )
    assert any(re.search(r"l2 1.0, seed 0, epoch \d+, val_acc \d", detail) for detail in details)
