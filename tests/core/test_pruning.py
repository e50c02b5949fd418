"""The pruning rule, with complete and with partial knowledge of the earlier trials."""

from hypothesis import given
from hypothesis import strategies as st

from dropexp.core.pruning import Pruner

SCORES = st.tuples(st.integers(0, 5), st.integers(0, 5))


def create_history(scores):
    return [{"epoch": 2 * index, "val_acc": score / 10} for index, score in enumerate(scores, 1)]


def create_pruner():
    return Pruner("val_acc", 1, epoch_count=8, uses_best_epoch=False)


def test_trial_stops_if_most_earlier_trials_at_its_rung_are_better():
    pruner, trials = create_pruner(), [(5, 5), (4, 9), (5, 4), (6, 5), (5, 6), (1, 9)]
    rows = [pruner.add_trial(create_history(each), is_complete=True) for each in trials]
    assert [row and row["epoch"] for row in rows] == [None, 2, 4, None, None, 2]


@given(st.lists(st.tuples(SCORES, st.integers(0, 2)), max_size=8), SCORES)
def test_partial_knowledge_stops_only_trials_that_complete_knowledge_stops(earlier, scores):
    complete, partial = create_pruner(), create_pruner()
    for each, known_count in earlier:
        complete.add_trial(create_history(each), is_complete=True)
        partial.add_trial(create_history(each[:known_count]), is_complete=False)
    history = create_history(scores)
    assert partial.is_behind(history) <= complete.is_behind(history)
