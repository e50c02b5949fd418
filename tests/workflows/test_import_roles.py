"""An import gives each column and run its role by a rule, or stops and chooses none."""

import json
from pathlib import Path

import pandas as pd
import pytest
from helpers import run_cli

import dropexp
from dropexp.core.errors import InputError
from dropexp.logs.base import ImportOptions
from dropexp.workflows.importing.studies import read_study


def read_finals(source, column="val_acc", **options):
    """Return the final values of `column`, by the values of the swept settings."""
    source = Path(source) if isinstance(source, str) else source
    plan, results = read_study("study", [source], ImportOptions(**options))
    indices = [list(plan.declarations).index(key) for key in plan.swept]
    return {
        tuple(values[index] for index in indices): [run.final[column] for run in runs.values()]
        for values, runs in results.items()
    }


def write_lightning_runs(*runs):
    for index, (hparams, metrics) in enumerate(runs):
        directory = Path(f"logs/version_{index}")
        directory.mkdir(parents=True)
        (directory / "hparams.yaml").write_text(hparams)
        (directory / "metrics.csv").write_text(metrics)


def make_frame(**columns):
    values = {"dropout": [0, 0, 0.5, 0.5], "val_acc": [0.6, 0.61, 0.7, 0.71]}
    return pd.DataFrame(values | columns)


FINALS = {(0,): [0.6, 0.61], (0.5,): [0.7, 0.71]}


@pytest.mark.parametrize("epochs", [[20, 23, 21, 24], [1, 2, 1, 2], [20, 21, 30, 31]])
def test_id_identifies_wandb_runs_of_one_name(epochs):
    frame = make_frame(_step=[40, 45, 41, 46], epoch=epochs, name=list("aabb"), id=list("wxyz"))
    assert read_finals(frame) == FINALS


def test_last_epochs_are_not_joined_into_a_history():
    frame = make_frame(epoch=[10, 11, 24, 25], seed=[0, 1, 0, 1])
    with pytest.raises(InputError, match="dropout may be settings or metrics"):
        read_finals(frame)
    assert read_finals(frame, settings=["dropout"]) == FINALS
    assert read_finals(frame.assign(epoch=[10, 25, 11, 24])) == FINALS
    assert read_finals(frame.drop(columns="seed").assign(run=range(4))) == FINALS


def test_last_epochs_without_seed_or_id_are_an_error_whose_command_works():
    frame = make_frame(epoch=[20, 23, 21, 24])
    with pytest.raises(InputError, match="--rename epoch=last_epoch"):
        dropexp.import_runs(frame, settings=["dropout"])
    assert read_finals(frame, rename={"epoch": "last_epoch"}, settings=["dropout"]) == FINALS


def test_column_that_separates_rows_without_a_common_epoch_is_an_error():
    frame = make_frame(step=[0, 10, 1, 11], seed=0)
    with pytest.raises(InputError, match="dropout may be settings or metrics"):
        read_finals(frame)
    assert read_finals(frame, settings=["dropout"]) == {(0,): [0.61], (0.5,): [0.71]}


def test_custom_metric_with_a_tie_is_no_setting():
    frame = make_frame(seed=[0, 1, 0, 1], duration=[12, 12, 13, 14])
    with pytest.raises(InputError, match=r"duration may be(.|\n)*--settings dropout$"):
        dropexp.import_runs(frame)


@pytest.mark.parametrize("name", ["id", "Unnamed: 0"])
def test_row_number_does_not_split_a_history(name):
    frame = make_frame(epoch=[0, 1, 0, 1], **{name: range(4)})
    assert read_finals(frame) == {(0,): [0.61], (0.5,): [0.71]}


def test_short_rerun_in_a_table_does_not_replace_a_complete_run():
    frame = pd.DataFrame(
        {"seed": 0, "epoch": [0, 1, 2, 0, 1], "val_acc": [0.1, 0.5, 0.9, 0.1, 0.5]}
    )
    assert read_finals(frame) == {(): [0.9]}


@pytest.mark.parametrize(
    ("rerun", "expected"),
    [
        ("epoch,val_acc\n0,0.2\n", 0.9),
        ("epoch,val_acc\n1,0.2\n", 0.9),
        ("epoch,val_acc\n0,0.2\n1,0.3\n2,0.8\n", 0.8),
        ("epoch,val_acc\n3,0.7\n", 0.7),
    ],
)
def test_later_run_of_a_seed_counts_unless_it_ends_earlier(rerun, expected):
    write_lightning_runs(("seed: 0", "epoch,val_acc\n0,0.1\n1,0.5\n2,0.9\n"), ("seed: 0", rerun))
    assert read_finals("logs") == {(): [expected]}


def test_allow_unequal_length_is_stored_in_the_plan():
    make_frame().to_csv("runs.csv", index=False)
    for arguments, expected in ([], False), (["--allow-unequal-length"], True):
        run_cli("import", "runs.csv", *arguments)
        assert dropexp.load("runs")._plan.allows_unequal_length is expected


def test_training_flag_of_a_module_is_no_setting():
    hparams = "loss: !!python/object:torch.nn.modules.loss.MSELoss {{training: {}}}"
    write_lightning_runs(
        (hparams.format("true"), "epoch,val_acc\n0,0.4\n"),
        (hparams.format("false"), "epoch,val_acc\n0,0.5\n"),
    )
    assert read_finals("logs") == {(): [0.4, 0.5]}


@pytest.mark.parametrize(
    ("dropout", "expected"), [(0.3, "weight_decay 0.0"), (0, "no regularizer")]
)
def test_label_accounts_for_a_constant_regularizer(dropout, expected):
    frame = make_frame(weight_decay=[0, 0, 0.01, 0.01], dropout=dropout)
    plan, _ = read_study("study", [frame], ImportOptions())
    assert plan.format_label(plan.conditions[0].candidates[0]) == expected


def test_each_run_may_have_its_own_seed_name():
    frame = make_frame(random_state=[1, 2, None, None], random_seed=[None, None, 1, 2])
    plan, _ = read_study("study", [frame], ImportOptions())
    assert [condition.seeds for condition in plan.conditions] == [[1, 2], [1, 2]]
    frame = make_frame(random_state=[7, None, None, None], random_seed=[None, None, 7, None])
    assert read_finals(frame).keys() == {*FINALS}
    with pytest.raises(InputError, match="both vary"):
        read_finals(make_frame(seed=[0, 1, 0, 1], random_state=[5, 6, 5, 6]))


@pytest.mark.parametrize("direction", [None, "maximize"])
def test_error_lists_candidates_and_chooses_none(direction):
    columns = {"params.seed": [0, 1], "metrics.f1_mean": [0.6, 0.7], "metrics.cost": [3, 4]}
    with pytest.raises(InputError, match=r"Candidates: f1_mean(,| and) cost\.") as error:
        dropexp.import_runs(pd.DataFrame(columns), direction=direction)
    assert "--metric NAME" in str(error.value)
    assert "--direction minimize" not in str(error.value)


def test_known_metric_of_some_runs_precedes_an_unknown_one_of_all():
    steps = "epoch,step,acc_step,test_acc\n0,4,0.6,\n"
    write_lightning_runs(("{}", steps), ("{}", steps + "1,5,,0.7\n"))
    assert read_finals("logs", "test_acc") == {(): [0.7]}


def test_optuna_metric_name():
    names = {"dropout": "params_dropout", "val_acc": "value_val_acc"}
    assert read_finals(make_frame(number=range(4)).rename(columns=names)) == FINALS


def test_json_lines_are_recognized_by_content():
    for name, accuracy in ("plain", 64.0), ("regularized", 67.0):
        rows = [{"test_acc1": 61.0, "epoch": 0}, {"test_acc1": accuracy, "epoch": 1}]
        Path("logs", name).mkdir(parents=True)
        Path("logs", name, "log.txt").write_text("\n".join(map(json.dumps, rows)))
        Path("logs", name, "args.json").write_text('{"epoch": 100, "lr": 0.1}\n')
    assert read_finals("logs", "test_acc") == {("plain",): [0.64], ("regularized",): [0.67]}
    assert read_finals("logs/plain/log.txt", "test_acc") == {(): [0.64]}
    make_frame().to_json("runs.json", orient="records", lines=True)
    assert read_finals("runs.json") == FINALS


@pytest.mark.parametrize(
    "text", ['{\n  "a": 1,\n  "b": [2, 3]\n}', "Training has started.\nDone.\n"]
)
def test_unknown_file_is_called_unsupported(text):
    Path("notes.json").write_text(text)
    with pytest.raises(InputError, match="unsupported format"):
        read_finals("notes.json")


def test_percent_sign_in_the_header_scales_a_dataframe_like_its_csv_file():
    frame = make_frame(val_acc=[0.5, 0.25, 25, 50]).rename(columns={"val_acc": "val_acc (%)"})
    frame.to_csv("runs.csv", index=False)
    expected = {(0,): [0.005, 0.0025], (0.5,): [0.25, 0.5]}
    assert read_finals(frame) == read_finals("runs.csv") == expected
