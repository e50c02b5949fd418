"""Saved weights."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY, SPLIT_CONFIG, list_run_directories, run_cli, write_study

import dropexp


def test_weights_are_saved_on_request_and_reproduce_the_run():
    run_cli("run", write_study(sweep={}))
    assert [path.parent.name for path in Path().glob("results/*/runs/*/*/*.npz")] == ["seed-0"]
    run_cli("run", "study.yaml", "--save-weights")
    directory, data = list_run_directories()[1], np.load("blobs.npz")
    w, records = np.load(directory / "weights.npz"), np.load(directory / "held_out.npy")
    x = (data["x"][records["row"]].reshape(-1, 16) - w["input_mean"]) / w["input_scale"]
    answers = (np.maximum(x @ w["W1"] + w["b1"], 0) @ w["W2"] + w["b2"]).argmax(axis=1)
    assert np.array_equal(answers == data["y"][records["row"]], records["correct"])
    assert "nothing to train" in run_cli("run", "study.yaml", "--save-weights").stderr


@pytest.mark.parametrize("preprocess", ["standardize", "center", "none"])
def test_saved_weights_reproduce_a_run_on_timestamps(preprocess):
    seconds = np.random.default_rng(0).uniform(0, 20, 200)
    frame = pd.DataFrame(
        {"time": 1.7e9 + seconds, "label": np.where(seconds > 10, "late", "early")}
    )
    frame.to_csv("t.csv", index=False)
    config = SPLIT_CONFIG | {"dataset": "t.csv", "seeds": 1, "preprocess": preprocess}
    config["feature_columns"] = ["time"]
    accuracy = dropexp.run(config, save_weights=True).summary["val_acc"][0]
    [directory] = list_run_directories()
    w, rows = np.load(directory / "weights.npz"), np.load(directory / "held_out.npy")["row"]
    x = (frame[["time"]].to_numpy()[rows] - w["input_mean"]) / w["input_scale"]
    classes = (np.maximum(x @ w["W1"] + w["b1"], 0) @ w["W2"] + w["b2"]).argmax(axis=1)
    assert np.mean(w["class_names"][classes] == frame["label"][rows]) == accuracy > 0.9


def test_weights_of_format_2_read_spreadsheet_percentages_as_fractions():
    shutil.copytree(REPOSITORY / "tests/stores/format-2", "results/format-2")
    examples = pd.DataFrame({"size": [0.25], "colour": ["red"]})
    with pd.ExcelWriter("new.xlsx", engine="openpyxl") as writer:
        examples.to_excel(writer, sheet_name="new", index=False)
        writer.sheets["new"]["A2"].number_format = "0%"
    results = dropexp.load("format-2")
    pd.testing.assert_frame_equal(results.predict("new.xlsx"), results.predict(examples))
