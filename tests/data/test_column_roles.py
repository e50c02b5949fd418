"""Ids, groups and leaks are recognized by their values, and `init` records the decisions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import make_settings, run_cli
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris, load_wine

from dropexp.core.errors import InputError
from dropexp.data.readers.columns import read_table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_features(rng, row_count=300, column_count=4):
    return pd.DataFrame(rng.normal(size=(row_count, column_count)).round(3)).add_prefix("x")


def read_feature_names(frame, **options):
    dataset = read_table(frame, make_settings(**options))
    return [column["name"] for column in dataset.metadata["columns"]]


def run_init(*arguments, status=0):
    """Two seeds keep it fast, as `init` plans the search of every seed."""
    return run_cli("init", *arguments, "--set", "seeds=2", status=status)


def make_visits(rng, has_constant_label=True, has_constant_features=True):
    subjects = np.arange(60).repeat(5)
    frame = make_features(rng)
    if has_constant_features:
        frame = 0.3 * frame + rng.normal(size=(60, 4))[subjects]
    labels = rng.integers(2, size=300)
    return frame.assign(subject=subjects, label=labels[subjects] if has_constant_label else labels)


@pytest.mark.parametrize("constant", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("create_id", ["P{:03}".format, int, lambda index: index * 7919 % 10007])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_subject_leak_is_a_question(rng, constant, create_id, is_shuffled):
    frame = make_visits(rng, *constant)
    frame["subject"] = frame["subject"].map(create_id)
    frame = frame.sample(frac=1, random_state=0) if is_shuffled else frame
    with pytest.raises(InputError, match=r"`group_column: subject`.*`group_column: off`"):
        read_feature_names(frame)
    assert "subject" not in read_feature_names(frame, group_column="subject")
    assert "subject" in read_feature_names(frame, group_column=False)
    assert "subject" in read_feature_names(frame, categorical_columns=("subject",))


@pytest.mark.parametrize("is_balanced", [True, False])
def test_numbered_blocks_are_a_question_although_their_rows_vary(rng, is_balanced):
    ids = np.arange(300, 354, 3) if is_balanced else np.arange(1, 121)
    subjects = ids.repeat(10 if is_balanced else rng.integers(2, 6, len(ids)))
    frame = make_features(rng, len(subjects), 2).assign(label=rng.normal(size=len(subjects)))
    with pytest.raises(InputError, match="group_column: subject"):
        read_feature_names(frame.assign(subject=subjects))
    assert "age" in read_feature_names(frame.assign(age=np.sort(rng.integers(1, 60, len(frame)))))


def test_subjects_that_are_numbered_by_class_are_a_question(rng):
    frame = make_visits(rng, has_constant_features=False)
    with pytest.raises(InputError, match="group_column: subject"):
        read_feature_names(frame.assign(label=frame["subject"] < 30))


def test_few_subjects_with_constant_labels_are_a_question(rng):
    subjects = np.arange(6).repeat(50)
    frame = make_features(rng).assign(subject=subjects, label=subjects % 2)
    with pytest.raises(InputError, match="group_column: subject"):
        read_feature_names(frame)


@settings(max_examples=8, derandomize=True)
@given(seed=st.integers(0, 1000), has_classes=st.booleans(), copy_count=st.integers(1, 3))
def test_ordinary_columns_raise_no_question(seed, has_classes, copy_count):
    rng = np.random.default_rng(seed)
    cities, zip_indices = rng.integers(40, size=600), rng.integers(80, size=600)
    frame = make_features(rng, 600, 1).assign(
        city=[f"city {index}" for index in cities],
        zip_code=rng.integers(10_000, 99_999, 80)[zip_indices],
        latitude=rng.normal(size=80)[zip_indices],
        longitude=rng.normal(size=80)[zip_indices],
        age=rng.integers(18, 80, 600),
        rating=rng.integers(1, 11, 600),
        debt=rng.integers(500, size=600) * (rng.random(600) < 0.2),
    )
    score = frame["x0"] + 2 * rng.normal(size=40)[cities] + (frame["age"] - 50) / 20
    frame["label"] = score > 0 if has_classes else score
    assert read_feature_names(pd.concat([frame] * copy_count)) == list(frame)[:-1]


def test_label_that_follows_a_quantity_raises_no_question(rng):
    frame = make_features(rng).assign(age=rng.integers(18, 80, 300))
    for label in frame["age"] + frame["x0"] > 50, np.sqrt(frame["age"]):
        assert "age" in read_feature_names(frame.assign(label=label))


@pytest.mark.parametrize("thresholds", [[0], [1.2], [-1, 0, 0.5]])
def test_class_that_is_a_threshold_on_a_feature_is_rejected(rng, thresholds):
    frame = make_features(rng)
    frame["label"] = np.array(list("cadb"))[np.digitize(frame["x1"], thresholds)]
    frame.loc[:9, "x1"] = np.nan
    with pytest.raises(InputError, match=r"threshold on column x1\..*ignore_col.*feature_col"):
        read_feature_names(frame)
    assert read_feature_names(frame, feature_columns=("x1",)) == ["x1"]
    assert read_feature_names(frame, ignore_columns=("x1",)) == ["x0", "x2", "x3"]


@pytest.mark.parametrize("load_table", [load_iris, load_wine])
def test_separable_classes_are_no_leak(load_table):
    frame = load_table(as_frame=True).frame
    for excluded_class in None, 0, 1, 2:
        assert read_feature_names(frame[frame["target"] != excluded_class]) == list(frame)[:-1]


def test_features_are_not_taken_for_ids(rng):
    frame = make_features(rng, column_count=1).assign(
        amount_paid=rng.choice(90_000, 300, replace=False),
        sqft=np.sort(rng.choice(4000, 300, replace=False)),
    )
    frame["label"] = frame["amount_paid"] / 90_000 + frame["sqft"] / 4000 > 1
    assert read_feature_names(frame.drop(columns="sqft")) == ["x0", "amount_paid"]
    with pytest.raises(InputError, match=r"column sqft .*ignore_columns.*feature_columns"):
        read_feature_names(frame)
    assert read_feature_names(frame, feature_columns=("sqft",)) == ["sqft"]


@pytest.mark.parametrize(("max_step", "is_shuffled"), [(9, False), (9000, False), (4, True)])
def test_id_with_gaps_that_reveals_the_label_is_a_question(rng, max_step, is_shuffled):
    frame = make_features(rng, 120).assign(
        anything=np.cumsum(rng.integers(1, max_step, 120)), label=np.repeat(["a", "b"], 60)
    )
    with pytest.raises(InputError, match="anything has distinct whole numbers"):
        read_feature_names(frame.sample(frac=1, random_state=0) if is_shuffled else frame)


@pytest.mark.parametrize("column_count", [2, 400])
def test_target_that_is_a_rounded_sum_is_rejected(rng, column_count):
    casual, registered = rng.uniform(0, 50, (2, 200))
    frame = make_features(rng, 200, column_count).assign(
        casual=casual.round(1),
        registered=registered.round(1),
        target=(casual + registered).round(1),
    )
    frame.loc[:20, ["x0", "casual"]] = np.nan
    with pytest.raises(InputError, match=r"linear function of casual, registered\..*ignore_col"):
        read_feature_names(frame)
    assert "casual" in read_feature_names(frame, ignore_columns=("registered",))
    assert "casual" in read_feature_names(frame, feature_columns=("casual", "registered"))
    assert "casual" in read_feature_names(
        frame.assign(target=frame["target"] + frame["x1"] / 2 + rng.normal(size=200))
    )


def test_more_features_than_rows_are_no_leak(rng):
    frame = make_features(rng, 60, 200).assign(target=rng.normal(size=60))
    assert len(read_feature_names(frame)) == 200


def test_init_reports_all_questions_and_writes_nothing(rng):
    frame = make_visits(rng).assign(a=rng.integers(30, size=300), b=rng.integers(30, size=300))
    frame.assign(label=frame["a"] + frame["b"]).to_csv("t.csv", index=False)
    message = run_init("t.csv", status=2).stderr
    for expected in "3 open questions", "task:", "linear function", "group_column:", "--set":
        assert expected in message
    assert not Path("configs").exists()


def test_init_records_its_decisions(rng):
    frame = make_visits(rng).assign(**{"01": np.arange(300), "a: b": None})
    frame.to_csv("t.csv", index=False)
    run_init("t.csv", "--set", "group_column=off")
    text = Path("configs/t.yaml").read_text()
    expected = {"label_column": "label", "task": "classification", "ignore_columns": ["01", "a: b"]}
    expected |= dict.fromkeys(["time_column", "group_column", "auto_ignore"], False)
    assert expected.items() <= yaml.safe_load(text).items()
    assert all(" # " in line for line in text.splitlines() if line.split(":")[0] in expected)

    frame.assign(x0=np.arange(300)).to_csv("t.csv", index=False)
    assert "x0 would be left out" in run_cli("run", "t", "--dry-run", status=2).stderr


def test_init_rejects_other_options_or_data_for_an_existing_study(rng):
    frame = make_features(rng).rename(columns={"x0": "y"})
    Path("other").mkdir()
    for path in "t.csv", "other/t.csv":
        frame.to_csv(path, index=False)
    run_init("t.csv")
    text = Path("configs/t.yaml").read_text()
    assert "up to date" in run_init("t.csv").stdout
    for arguments in ["t.csv", "--label", "x1"], ["other/t.csv"]:
        assert "other content" in run_init(*arguments, status=2).stderr
    assert Path("configs/t.yaml").read_text() == text


def test_init_writes_no_study_that_run_refuses(rng):
    make_features(rng).assign(label=np.arange(300) < 1).to_csv("t.csv", index=False)
    assert "one class" in run_init("t.csv", status=2).stderr
    assert not Path("configs").exists()
