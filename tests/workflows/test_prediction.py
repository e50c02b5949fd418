"""Predicting new examples."""

import collections
import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    REPOSITORY,
    list_run_directories,
    make_blobs,
    run_cli,
    snapshot_run_files,
    write_plugin_study,
    write_study,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from regularizer_cases import ENABLED_SETTINGS, VARIANT_SETTINGS

import dropexp
from dropexp.core.text import format_value
from dropexp.workflows.prediction.columns import remove_type_spelling

CONFIG = {"hidden": 16, "epochs": 20, "learning_rate": 0.02, "seeds": 2}


def test_validation_rows_reproduce_each_run_for_every_regularizer():
    plugins = [REPOSITORY / "examples/keep_ratio_schedule.py"]
    others = [
        {"swa_start": 2, "final_keep_ratio": 0.5, "mc_samples": 2, "keep_ratio": 0.9},
        {"keep_ratio": 0.5, "dropout_scaling": "test_time", "dropout_epochs": [1, 1]},
        {"optimizer": "sgd", "hidden": [64], "train_size": 8},
    ]
    methods = {
        format_value(i): each
        for i, each in enumerate([*ENABLED_SETTINGS, *VARIANT_SETTINGS, *others])
    }
    write_study(sweep={}, methods=methods, hidden=[7, 7], seeds=[3], learning_rate=0.02)
    results, data = dropexp.run("study.yaml", save_weights=True, plugins=plugins), make_blobs()
    for row in results._summary.conditions:
        records = row.runs[0].read_held_out()
        records = records[~records["test"]]
        frame = results.predict(data.x[records["row"]], {"method": row.planned.method}, seed=3)
        labels = data.y[records["row"]]
        assert np.mean(frame["prediction"] == labels) == row.get_mean("val_acc")
        probabilities = frame.filter(like="probability").to_numpy()[np.arange(len(labels)), labels]
        np.testing.assert_allclose(-np.log(probabilities), records["loss"], atol=1e-5)


def make_table(row_count=200):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Body Size": rng.normal(size=row_count).round(3),
            "colour": rng.choice(["red", "blue"], row_count),
        }
    )
    is_large = frame["Body Size"] + (frame["colour"] == "red") > 0.5
    return frame.assign(label=np.where(is_large, "=Big cat", "-1"))


def test_table_columns_may_differ_and_weights_are_trained_on_demand():
    frame = make_table()
    frame.to_csv("t.csv", index=False)
    results = dropexp.run(CONFIG | {"dataset": "t.csv", "sweep": {"l2": [100, 0]}})
    expected = results.predict(frame.iloc[::-1]).sort_index()
    assert np.mean(expected["prediction"] == frame["label"]) > 0.95
    assert len(list(Path("results").rglob("weights.npz"))) == 2  # of the recommended condition
    by_seed = [results.predict(frame, seed=seed)["probability_-1"] for seed in (0, 1)]
    np.testing.assert_allclose(expected["probability_-1"], np.mean(by_seed, axis=0), atol=1e-6)

    changed = pd.DataFrame(
        {"extra": 1, "COLOUR": frame["colour"].str.upper(), "body_size": frame["Body Size"]}
    )
    changed.loc[200] = [1, "unseen", np.nan]
    changed.to_csv("new.csv", sep=";", decimal=",", index=False)
    actual = pd.read_csv(io.StringIO(run_cli("predict", "study", "new.csv").stdout))
    np.testing.assert_allclose(
        actual["probability_-1"][:200], expected["probability_-1"], atol=1e-5
    )
    assert (set(actual["prediction"]), len(actual.dropna())) == ({"'=Big cat", "-1"}, 201)
    for path in "new.csv", "t.csv":
        run_cli("predict", "study", "new.csv", "--out", path, status=2)
    with pytest.raises(dropexp.InputError, match="no column colour"):
        results.predict(frame.drop(columns="colour"))
    assert len(results.predict(frame[:1])) == 1


QUICK = CONFIG | {"seeds": 1, "epochs": 2}


def test_exact_column_names_match_first():
    frame = make_table().rename(columns={"Body Size": "Axis"}).assign(axis=np.cos(np.arange(200)))
    results = dropexp.run(QUICK | {"dataset": frame}, save_weights=True)
    expected = results.predict(frame)
    assert results.predict(frame.iloc[:, ::-1]).equals(expected)
    assert not results.predict(frame.rename(columns={"Axis": "axis", "axis": "Axis"})).equals(
        expected
    )
    with pytest.raises(dropexp.InputError, match="no column axis"):
        results.predict(frame.drop(columns="axis"))


def test_column_of_unseen_categories_is_rejected_unless_chance_explains_it(monkeypatch):
    rng = np.random.default_rng(1)
    frame = make_table().assign(city=[f"c{each}" for each in rng.geometric(0.1, 200)])
    results = dropexp.run(QUICK | {"dataset": frame}, save_weights=True)
    coded = frame.assign(colour=(frame["colour"] == "red").astype(int))
    for rows in coded, coded[:1], pd.concat([frame[:1], coded]):
        with pytest.raises(
            dropexp.InputError, match=r'column colour holds "[01]".* on "(red|blue)"'
        ):
            results.predict(rows)
    with pytest.raises(dropexp.InputError, match="column city"):
        results.predict(frame.assign(city="new"))
    monkeypatch.setattr("dropexp.workflows.prediction.inputs.BATCH_SIZE", 200)
    for rows in (
        frame[:1].assign(city="new"),
        frame.assign(colour=""),
        pd.concat([frame, coded[:1]]),
    ):
        assert len(results.predict(rows)) == len(rows)


def test_times_must_have_an_offset_only_if_training_times_did():
    local = pd.Series(pd.date_range("2024", periods=200, freq="h"))
    zoned = local.dt.tz_localize("+09:00")
    for times, other, equal, message in (
        (zoned, local, zoned.dt.tz_convert("UTC"), "has no UTC offset"),
        (local, zoned, local.dt.strftime("%F %I:%M %p"), "has a UTC offset"),
    ):
        frame = make_table().assign(time=times)
        results = dropexp.run(QUICK | {"dataset": frame, "time_column": "time"}, save_weights=True)
        assert results.predict(frame.assign(time=equal)).equals(results.predict(frame))
        assert len(results.predict(frame.assign(time=None))) == 200
        with pytest.raises(dropexp.InputError, match=f"row 199, column time {message}"):
            results.predict(frame.assign(time=[*times[:-1], other[199]]))


def test_time_split_predicts_with_the_latest_cutoff():
    frame = make_table().assign(day=pd.date_range("2024", periods=200))
    frame.to_csv("t.csv", index=False)
    config = {"dataset": "t.csv", "time_column": "day", "seeds": [0, 1, 5]}
    results = dropexp.run(QUICK | config, save_weights=True)
    by_seed = {seed: results.predict(frame, seed=seed)["probability_-1"] for seed in (0, 1, 5)}
    actual = results.predict(frame)["probability_-1"]
    np.testing.assert_allclose(actual, (by_seed[0] + by_seed[5]) / 2, atol=1e-6)
    assert not np.allclose(actual, by_seed[1], atol=1e-3)
    assert "2 seeds of 3, with the latest cut-off" in run_cli("predict", "study", "t.csv").stderr


def test_headerless_table_is_accepted_with_or_without_label_column():
    frame = make_table()[["label", "Body Size", "colour"]]
    frame.to_csv("t.csv", index=False, header=False)
    frame.iloc[:, 1:].to_csv("new.csv", index=False, header=False)
    results = dropexp.run(
        CONFIG | {"dataset": "t.csv", "header": False, "label_column": 1}, save_weights=True
    )
    assert results.predict("new.csv").equals(results.predict("t.csv"))


@pytest.mark.parametrize("out", ["target.csv", "link.csv"])
def test_output_changes_only_if_prediction_succeeds(out):
    results = dropexp.run(write_study(seeds=1, sweep={}))
    (target := Path("target.csv")).write_text("previous")
    Path("link.csv").symlink_to(target)
    np.savez("invalid.npz", x=np.zeros((5, 3)))
    with pytest.raises(dropexp.InputError, match="shape"):
        results.write_predictions("invalid.npz", out)
    assert target.read_text() == "previous"

    results.write_predictions("blobs.npz", out)
    assert len(pd.read_csv(target)) == 120
    assert Path("link.csv").is_symlink()


def test_dataframe_study_predicts_after_loading():
    dropexp.run(CONFIG | {"dataset": make_table(), "seeds": 1})
    assert len(dropexp.load().predict(make_table(5))) == 5


def test_prediction_accepts_images():
    for index in range(20):
        path = Path("images", ["dark", "light"][index % 2], f"{index}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (5 + index, 6), 200 * (index % 2) + index).save(path)
    results = dropexp.run(
        CONFIG | {"dataset": "images", "image_size": 4, "seeds": 1}, save_weights=True
    )
    shutil.move("images", "new")
    frame = results.predict("new")
    assert frame["prediction"].tolist() == [Path(file).parent.name for file in frame["file"]]
    with pytest.raises(dropexp.InputError, match="shape"):
        results.predict(np.zeros((2, 5, 5)))


def test_prediction_without_model_reports_cause():
    results = dropexp.import_runs(pd.DataFrame({"seed": [0, 1], "val_acc": [0.5, 0.6]}))
    with pytest.raises(dropexp.InputError, match="imported runs"):
        results.predict(make_table())


def test_prediction_resolves_inputs_in_other_directories():
    for name in "code", "configs":
        Path(name).mkdir()
    shutil.copy(REPOSITORY / "tests/plugins/cutout.py", "code")
    changes = {"dataset": "../blobs.npz", "plugins": ["../code/cutout.py"], "cutout": 2}
    run_cli("run", write_study("configs/study.yaml", sweep={}, seeds=1, **changes))
    assert len(run_cli("predict", "study", "blobs.npz").stdout.splitlines()) == 121
    assert "nothing to train" in run_cli("run", "results/study").stderr
    assert not dropexp.load().warnings


@pytest.mark.parametrize("training_format", ["csv", "frame"])
def test_every_format_of_one_table_gives_the_same_probabilities(training_format):
    rng = np.random.default_rng(0)
    frame = make_table().assign(
        zip=rng.choice([10001, 94110, np.nan], 200),
        code=rng.choice(["007", "012"], 200),
        day=rng.choice(pd.date_range("2024-01-01", periods=3), 200),
        flag=rng.random(200) < 0.5,
        plan=rng.choice(["None", "full"], 200),
    )
    frame.to_csv("t.csv", index=False)
    frame.to_csv("german.csv", sep=";", decimal=",", index=False)
    frame.assign(label=0).to_excel("t.xlsx", index=False)
    config = {
        "dataset": "t.csv" if training_format == "csv" else frame,
        "categorical_columns": ["zip", "code", "flag"],
    }
    results = dropexp.run(CONFIG | config | {"seeds": 1, "epochs": 1}, save_weights=True)
    expected = results.predict("t.csv")
    for data in frame, frame.astype({"flag": int}), pd.read_csv("t.csv"), "german.csv", "t.xlsx":
        pd.testing.assert_frame_equal(results.predict(data), expected)


@given(st.integers(-(10**18), 10**18), st.integers(-(10**18), 10**18))
def test_category_formats_merge_only_equal_numbers(a, b):
    assert (remove_type_spelling(f"{a:025}.00") == remove_type_spelling(str(b))) == (a == b)
    assert remove_type_spelling(f"{a:025}.00") == str(a)


def test_ambiguous_number_is_read_as_in_the_training_table():
    rows = "".join(f"0,{i + 10};{i % 2 + 1}.250;{i % 2}\n" for i in range(19))
    Path("t.csv").write_text(f"w;amount;label\n{rows}")
    Path("new.csv").write_text("w;amount\n1;1.250\n")
    results = dropexp.run(CONFIG | {"dataset": "t.csv", "seeds": 1}, save_weights=True)
    assert results.predict("new.csv").equals(
        results.predict(pd.DataFrame({"w": [1], "amount": [1250]}))
    )


def test_array_study_accepts_tables_and_rejects_ragged_rows():
    data = make_blobs(shape=(3,))
    results = dropexp.run(CONFIG | {"dataset": {"x": data.x, "y": data.y}, "seeds": 1})
    np.savetxt("plain.csv", data.x, delimiter=",")
    pd.DataFrame(data.x).to_csv("numbered.csv", index=False)
    pd.DataFrame(data.x, columns=list("abc")).to_csv("named.csv", index=False)
    for path in "plain.csv", "numbered.csv", "named.csv":
        pd.testing.assert_frame_equal(results.predict(path), results.predict(data.x), atol=1e-5)
    with pytest.raises(dropexp.InputError, match="different lengths"):
        results.predict([[1, 2], [1]])

    Path("percent.csv").write_text("a,b,c\n12%,1,1\n")
    with pd.ExcelWriter("percent.xlsx", engine="openpyxl") as writer:
        pd.DataFrame({"a": [0.12], "b": 1, "c": 1}).to_excel(writer, sheet_name="new", index=False)
        writer.sheets["new"]["A2"].number_format = "0%"
    for path in "percent.csv", "percent.xlsx":
        with pytest.raises(dropexp.InputError, match="is a percentage"):
            results.predict(path)


@pytest.mark.parametrize("factor", [255, 1 / 255])
def test_images_on_another_scale_are_rejected(factor):
    results = dropexp.run(write_study(sweep={}, seeds=1), save_weights=True)
    with pytest.raises(dropexp.InputError, match="pixel values"):
        results.predict(factor * make_blobs().x)


def test_prediction_never_changes_recorded_results():
    run_cli("run", write_plugin_study("np.random.default_rng().normal(size=len(network.weights))"))
    before = snapshot_run_files()
    assert "new networks" in run_cli("predict", "study", "blobs.npz", "--jobs", 1).stderr
    assert before.items() < snapshot_run_files().items()
    assert "training" not in run_cli("predict", "study", "blobs.npz").stderr


@pytest.mark.parametrize("container", [list, collections.deque])
def test_snapshot_ensemble_predicts_as_evaluated_or_is_refused(container):
    class Snapshots(dropexp.Regularizer):
        setting = "averages"

        class Settings:
            averages: bool = False

        def start_training(self, network):
            self.saved = container()

        def end_epoch(self, network, epoch):
            self.saved.append(network.values.copy())

        def change_predictor(self, predictor, network):
            def predict_ensemble(x, name):
                current, outputs = network.values.copy(), []
                for network.values[:] in self.saved or [current]:
                    outputs.append(np.exp(predictor(x, name)))
                network.values[:] = current
                return np.log(np.mean(outputs, axis=0))

            return predict_ensemble

    config = write_study(sweep={}, seeds=1, averages=True, learning_rate=0.05)
    results = dropexp.run(config, plugins=[Snapshots], save_weights=True)
    data, held_out = np.load("blobs.npz"), np.load(list_run_directories()[0] / "held_out.npy")
    if container is not list:
        with pytest.raises(dropexp.InputError, match="cannot predict as it was evaluated"):
            results.predict(data["x"])
        return
    confidences = results.predict(data["x"][held_out["row"]]).iloc[:, 1:].max(axis=1)
    assert confidences.tolist() == pytest.approx(held_out["confidence"].tolist(), abs=1e-3)
