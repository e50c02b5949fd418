"""Mean ranks of methods across datasets."""

import json

import numpy as np
from helpers import make_blobs, write_study

import dropexp


def test_methods_are_ranked_across_datasets():
    write_study()
    other = make_blobs(seed=1)
    np.savez("other.npz", x=other.x, y=other.y)
    methods = {"plain": {}, "overregularized": {"l2": 1000}}
    write_study(sweep={"dataset": ["blobs.npz", "other.npz"]}, methods=methods, learning_rate=0.05)
    ranks = json.loads(dropexp.run("study.yaml").report("json"))["mean_ranks"]
    assert ranks == {"plain": 1, "overregularized": 2}
    overall, *answers = dropexp.load().headline.split("\nOn ")
    assert overall == (
        'A gain is shown on none of the 2 data sets; the best estimate is "plain" on 2 of them.'
    )
    assert [answer.partition(":")[0] for answer in answers] == ["blobs.npz", "other.npz"]
    assert all('"plain"' in answer and answer.count(".npz") == 1 for answer in answers)
