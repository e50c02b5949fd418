"""Methods, search spaces and tuning trials."""

import numpy as np
import pytest
from helpers import METHODS, TUNE, plan_config
from hypothesis import given
from hypothesis import strategies as st

import dropexp


def get_values(point, key):
    return [candidate.settings[key] for candidate in point.candidates]


@given(trial_count=st.integers(2, 12))
def test_methods_share_samples_and_added_trials_preserve_existing_candidates(trial_count):
    none, dropout, _ = plan_config(methods=METHODS, tune=TUNE, trials=trial_count).conditions
    assert get_values(none, "learning_rate") == get_values(dropout, "learning_rate")
    assert set(get_values(none, "keep_ratio")) == {1}
    assert all(0.3 <= value <= 0.95 for value in get_values(dropout, "keep_ratio"))
    [more] = plan_config(methods={"Dropout": METHODS["Dropout"]}, tune=TUNE, trials=16).conditions
    assert more.candidates[:trial_count] == dropout.candidates
    decades = np.floor(np.log10(get_values(more, "learning_rate"))).tolist()
    assert min(map(decades.count, (-4, -3, -2))) >= 4


def test_search_samples_integer_ranges_and_lists():
    [point] = plan_config(tune={"shift": {"min": 1, "max": 3}}).conditions
    assert sorted(get_values(point, "shift")) == [1, 2, 3]
    [point] = plan_config(tune={"l1": [0, 1, 2], "hidden": [8, 9]}, trials=4).conditions
    assert len(point.candidates) == 4


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tune": {"l2": {"min": 0, "max": 1, "log": True}}}, "above 0"),
        ({"tune": {"keep_ratio": {"min": 0.5, "max": 2}}}, "at most 1"),
        ({"methods": METHODS, "baseline": "dropuot"}, "Did you mean Dropout"),
        ({"methods": METHODS, "sweep": {"label_smoothing": [0, 0.2]}}, "also swept"),
        ({"methods": ["none"]}, "settings by method name"),
        ({"tune": TUNE, "trials": 10**9}, "limit is 100,000"),
    ],
)
def test_invalid_search_is_rejected(config, message):
    with pytest.raises(dropexp.InputError, match=message):
        plan_config(**config)


@pytest.mark.parametrize(
    ("baseline", "indices"),
    [
        (None, [1, 1, 3, 3]),
        ("L2", [0, 0, 2, 2]),
        ({"l2": 1}, [0, 0, 2, 2]),
        ({"epochs": 1}, [0, 1, 0, 1]),
    ],
)
def test_baseline_is_resolved_among_methods(baseline, indices):
    plan = plan_config(
        methods={"l2": {"l2": 1}, "plain": None}, sweep={"epochs": [1, 2]}, baseline=baseline
    )
    assert [point.baseline_index for point in plan.conditions] == indices
