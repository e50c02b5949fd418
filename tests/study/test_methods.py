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
    none, dropout, _ = plan_config(
        methods=METHODS, tune=TUNE, trials=trial_count, seeds=1
    ).conditions
    assert get_values(none, "learning_rate") == get_values(dropout, "learning_rate")
    assert set(get_values(none, "keep_ratio")) == {1}
    assert all(0.3 <= value <= 0.95 for value in get_values(dropout, "keep_ratio"))
    [more] = plan_config(
        methods={"Dropout": METHODS["Dropout"]}, tune=TUNE, trials=16, seeds=1
    ).conditions
    assert more.candidates[:trial_count] == dropout.candidates
    decades = np.floor(np.log10(get_values(more, "learning_rate"))).tolist()
    assert min(map(decades.count, (-4, -3, -2))) >= 4


def test_search_samples_integer_ranges_and_lists():
    [point] = plan_config(tune={"shift": {"min": 1, "max": 3}}).conditions
    assert sorted(get_values(point, "shift")) == [1, 2, 3]
    [point] = plan_config(tune={"l1": [0, 1, 2], "hidden": [8, 9]}, trials=4, seeds=1).conditions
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


@given(
    trial_count=st.integers(2, 9),
    value_count=st.integers(2, 8),
    tune_seeds=st.sampled_from([None, 1]),
)
def test_shared_list_takes_the_same_values_in_every_method(trial_count, value_count, tune_seeds):
    tune = {"learning_rate": [(index + 1) / 100 for index in range(value_count)]}
    plan = plan_config(
        methods=METHODS, tune=tune, trials=trial_count, seeds=1, tune_seeds=tune_seeds
    )
    none, dropout, _ = (set(get_values(each, "learning_rate")) for each in plan.conditions)
    assert none == dropout
    assert (len(none), len(plan.conditions[1].candidates)) == (
        min(trial_count, value_count),
        trial_count,
    )


def test_each_seed_draws_its_own_candidates_and_its_own_test_set():
    [two], [three] = (plan_config(tune=TUNE, trials=4, seeds=n).conditions for n in (2, 3))
    assert set(two.searches[0]).isdisjoint(two.searches[1])
    assert two.searches == {seed: three.searches[seed] for seed in (0, 1)}
    [condition] = plan_config(dataset="fashion-mnist-sample", tune=TUNE, trials=2).conditions
    assert condition.candidates[0].settings.test_split == "per_seed"


def test_list_item_may_be_a_range():
    [condition] = plan_config(
        tune={"l2": ["off", {"min": 1, "max": 2}]}, trials=8, seeds=1
    ).conditions
    off, *others = sorted(get_values(condition, "l2"))
    assert (off, len(others)) == (0, 7)
    assert all(1 <= value <= 2 for value in others)


@pytest.mark.parametrize(
    ("config", "is_pruned"),
    [
        ({"tune": {"l2": [0, 1]}}, True),
        ({"tune": {"l2": [0, 1]}, "prune": False}, False),
        ({"tune": {"l2": [0, 1], "epochs": [8, 16]}, "prune": True}, False),
        ({"tune": {"dropout_epochs": [[1, 5], [9, 20]]}, "keep_ratio": 0.5}, False),
        ({"tune": {"keep_ratio": [0.5, 0.8]}, "dropout_epochs": [15, 25]}, False),
    ],
)
def test_pruning_is_disabled_for_settings_that_act_late(config, is_pruned):
    assert plan_config(**config).conditions[0].is_pruned == is_pruned
