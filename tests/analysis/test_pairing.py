"""Validation of the random streams of paired runs."""

from helpers import list_run_directories, write_study

import dropexp
from dropexp.store.schemas import read_record, serialize_record


def test_pairs_with_different_random_streams_are_detected():
    assert not dropexp.run(write_study()).problems
    path = list_run_directories()[0] / "run.json"
    record = read_record(path).model_copy(update={"stream_checksum": 1})
    path.write_text(serialize_record(record))
    results = dropexp.load()
    assert "matched pair" in results.problems[0]
    [problem] = results.select_conditions(baseline={"keep_ratio": 0.5}).problems
    assert problem.startswith("1 run and")
