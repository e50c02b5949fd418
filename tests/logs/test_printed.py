"""Where a command's metrics come from: log files, printed lines and `log_pattern`."""

import json
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from helpers import run_cli
from hypothesis import given
from hypothesis import strategies as st

import dropexp
from dropexp.core.errors import InputError, UnreadableMetricError
from dropexp.logs.commands import CommandLog
from dropexp.logs.patterns import compile_patterns


def create_log(lines, pattern=None, metric=None):
    log = CommandLog(metric or "acc", bool(metric), pattern, Path("output"))
    for line in lines:
        log.add_line(line)
    return log


def read_final(lines, pattern=None, metric=None):
    final = create_log(lines, pattern, metric).build_result().final
    return {name: value for name, value in final.items() if name not in ("epoch", "gap")}


def get_error(lines, pattern=None, metric=None):
    with pytest.raises(UnreadableMetricError) as error:
        create_log(lines, pattern, metric).build_result()
    return str(error.value)


def list_suggestions(message):
    lines = [line for line in message.splitlines() if line.startswith("    log_pattern:")]
    return [yaml.safe_load(line)["log_pattern"] for line in lines]


def write_log(name, rows):
    Path("output").mkdir(exist_ok=True)
    Path("output", name).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Epoch 3/10 - loss: 0.5 - val_accuracy: 0.75", {"loss": 0.5, "val_acc": 0.75}),
        ("{'epoch': 3, 'val_loss': 1e-3}", {"val_loss": 0.001}),
        ("{'eval_loss': '0.4', 'epoch': '3'}", {"val_loss": 0.4}),
        ("\x1b[1mEpoch [3] Val Acc: 75.0% lr=0.1\x1b[0m", {"val_acc": 0.75}),
        ("Test set accuracy: 0.6", {"test_acc": 0.6}),
        (
            "train Loss: 1 Acc: 0.9 | val Loss: 2 Acc: 0.6 lr: 0.1",
            {"train_loss": 1, "train_acc": 0.9, "val_loss": 2, "val_acc": 0.6},
        ),
        ("Val. Acc: 60%", {"val_acc": 0.6}),
        ("{'val_acc': np.float64(0.7)}", {"val_acc": 0.7}),
        ("val_acc=tensor(0.7, device='cuda:0')", {"val_acc": 0.7}),
        ("val balanced accuracy: 0.7", {"val_balanced_acc": 0.7}),
        ("val_acc=0.5 (best val_acc=0.95)", {"val_acc": 0.5, "best_val_acc": 0.95}),
        ("Loaded the best model, test_acc=0.5", {"test_acc": 0.5}),
    ],
)
def test_printed_line_is_parsed(line, expected):
    assert create_log(["Epoch 3", line]).read_history() == [{"epoch": 3} | expected]


@pytest.mark.parametrize(
    ("lines", "metric", "expected"),
    [
        (
            ["Test accuracy: 0.8", "Class cat test accuracy: 0.9", "Class dog test accuracy: 0.7"],
            "test_acc",
            [0.8, 0.9, 0.7],
        ),
        (
            [
                *("Epoch 1 val accuracy: 0.85", "Max val accuracy: 0.85"),
                *("Epoch 2 val accuracy: 0.70", "Max val accuracy: 0.85"),
            ],
            "val_acc",
            [0.7, 0.85],
        ),
        (["Mean val_acc: 0.8", "Std val_acc: 0.05"], "val_acc", [0.8, 0.05]),
        (["epoch=2 val_acc=0.5", "Best model: epoch 1, val_acc=0.9"], "val_acc", [0.5, 0.9]),
        (["Epoch 2: val_acc=0.5 (best so far val_acc=0.95)"], "val_acc", [0.5, 0.95]),
        (["val_acc=0.9 saved", "val_acc=0.5"], "val_acc", [0.9, 0.5, 0.5]),
        (["it's {'val_acc': '0.9'}", "Val acc: 3/4 (75%)"], "val_acc", [0.9, 0.75]),
        (
            ["[ 9/10] val acc: 1 %", "[10/10] val acc: 2 %", "EMA val acc: 0.3"],
            "val_acc",
            [0.02, 0.3],
        ),
        (
            ["step 0: train loss 4.1, val loss 4.2", "step 9: train loss 3, val loss 3.2"],
            "val_loss",
            [3.2],
        ),
        ([" * Acc@1 50.0 Acc@5 80.0", " * Acc@1 60.0 Acc@5 90.0"], "acc", [0.6, None]),
        (["Acc@1 60.0", "Acc@10 95.0", "Done in 3s"], "acc", [0.6]),
        (["Test: [ 9/9] Loss: 2 (2.2) Acc@1: 80.0 ( 64.0)"], "test_acc", [0.8, 0.64]),
        (["Val top-5 accuracy: 0.9"], "acc", [0.9]),
        (["Round 1 gave 0.5", "Round 2 gave 0.75"], "acc", [0.75]),
    ],
)
def test_each_suggested_pattern_reads_its_line(lines, metric, expected):
    message = get_error(lines)
    assert any(f"\n  {line.strip()}  ->  " in message for line in lines)
    finals = [read_final(lines, pattern) for pattern in list_suggestions(message)]
    assert [final.get(metric) for final in finals] == expected


@pytest.mark.parametrize("name", ["Val top-5 accuracy", "Top 5 val. acc", "val top5 acc"])
def test_top_k_accuracy_is_not_accuracy(name):
    assert "logged no validation or test metric" in get_error([f"{name}: 0.9"])
    for lines in ["Val top-1 accuracy: 0.5", f"{name}: 0.9"], [f"Val acc: 0.5, {name}: 0.9"]:
        assert read_final(["Epoch 1", *lines])["val_acc"] == 0.5


def test_keras_evaluation_does_not_replace_training_accuracy():
    lines = [
        "Epoch 1/2",
        "8/8 - 1s - 81ms/step - accuracy: 0.9 - loss: 0.3 - val_accuracy: 0.7 - val_loss: 0.7",
        "Epoch 2/2",
        "8/8 - 0s - 900us/step - accuracy: 0.99 - loss: 0.1 - val_accuracy: 0.8 - val_loss: 0.6",
        "2/2 - 0s - 2ms/step - accuracy: 0.78 - loss: 0.65",
        "Test accuracy: 0.78",
    ]
    assert read_final(lines[:4])["train_acc"] == 0.99
    assert read_final(lines) == {"val_acc": 0.8, "val_loss": 0.6, "test_acc": 0.78}
    result = create_log(lines).build_result()
    assert [note.split()[0] for note in result.notes] == ["train_acc", "train_loss"]
    assert result.sources == {"val_acc": lines[3], "val_loss": lines[3], "test_acc": lines[5]}


def test_pytorch_mnist_example_is_read():
    lines = []
    for epoch, correct_count in (1, 9100), (2, 9850):
        lines += [
            f"Train Epoch: {epoch} [0/60000 (0%)]\tLoss: 2.3",
            f"Train Epoch: {epoch} [59520/60000 (99%)]\tLoss: 0.1",
            f"Test set: Average loss: 0.05, Accuracy: {correct_count}/10000 (98%)",
        ]
    expected = {"train_loss": 0.1, "test_loss": 0.05}
    assert create_log(lines).build_result().history == [
        expected | {"epoch": 1, "test_acc": 0.91},
        expected | {"epoch": 2, "test_acc": 0.985},
    ]


@pytest.mark.parametrize("text", ["1,500.00", "0,85", "1.2.3", "−3", "0.5/0.6"])
@pytest.mark.parametrize("pattern", [None, r"val_loss: (?P<val_loss>\S+)"])
def test_unparsable_number_never_makes_earlier_epoch_final(text, pattern):
    lines = ["epoch 1 val_loss: 700.00", f"epoch 2 val_loss: {text}"]
    assert lines[1] in get_error(lines, pattern)
    assert create_log(lines, pattern).read_history() == []


@pytest.mark.parametrize("template", ["Time per epoch: {}\nval_acc={}", "epoch: {} s, val_acc={}"])
def test_time_per_epoch_does_not_reorder_values(template):
    points = (14.2, 0.5), (12.1, 0.7), (11.8, 0.9)
    text = "\n".join(f"Epoch {n}\n{template.format(*each)}" for n, each in enumerate(points, 1))
    history = create_log(text.splitlines()).build_result().history
    assert [(row["epoch"], row["val_acc"]) for row in history] == [(1, 0.5), (2, 0.7), (3, 0.9)]


def test_nan_is_divergence_and_not_another_form():
    lines = ["epoch=1 loss=0.5 val_acc=0.5", "epoch=2 loss=nan val_acc=0.1"]
    result = create_log(lines).build_result()
    assert (len(result.history), result.final, result.notes) == (2, {}, ())


def test_missing_explicit_metric_names_the_logged_ones():
    assert "no auc, only val_acc" in get_error(["val_acc=0.5"], metric="auc")


def test_files_win_and_printed_lines_are_not_read():
    write_log("log.jsonl", [{"epoch": 1, "val_acc": 0.5}])
    result = create_log(["val_acc=0.1 test_acc=0.7", "Max val_acc=0.2"]).build_result()
    assert result.history == [{"epoch": 1, "val_acc": 0.5}]
    assert (result.sources, result.notes) == ({"val_acc": "log.jsonl"}, ())


@pytest.mark.parametrize("counter", ["epoch", "step"])
def test_patterns_add_to_files_and_win_over_them(counter):
    write_log("log.jsonl", [{counter: n, "val_accuracy": 0.1, "val_loss": n} for n in (1, 2)])
    patterns = [r"score (?P<val_acc>[\d.]+)", r"final (?P<test_acc>\S+)"]
    result = create_log(["score 0.60.", "final 70%"], patterns).build_result()
    last_row = {"epoch": 2, "val_loss": 2, "val_acc": 0.6, "test_acc": 0.7}
    assert result.history == [{"epoch": 1, "val_loss": 1}, last_row]
    assert result.sources["val_acc"] == "score 0.60."
    assert "test_acc has a log_pattern that matched no line" in get_error(["score 0.6"], patterns)


def test_checkpoint_before_last_evaluation_is_no_log_file():
    entries = [{"epoch": 1, "step": 5, "eval_loss": 0.5}]
    state = json.dumps({"global_step": 10, "max_steps": 10, "log_history": entries})
    Path("output/checkpoint-10").mkdir(parents=True)
    Path("output/checkpoint-10/trainer_state.json").write_text(state)
    assert read_final(["{'eval_loss': '0.25', 'epoch': '2'}"]) == {"val_loss": 0.25}


def test_source_has_no_absolute_path():
    lines = [f"val_acc=0.5 in /home/user/{name}/model.pt" for name in "ab"]
    assert create_log(lines).build_result().sources == {"val_acc": "val_acc=0.5 in ..."}


@pytest.mark.parametrize("value", [[], 3, ["(?P<acc>.)", "("], [r"(?P<epoch>\d)"]])
def test_invalid_pattern_is_rejected(value):
    with pytest.raises(InputError, match="log_pattern"):
        compile_patterns(value)


@given(st.lists(st.floats(0, 1e30) | st.integers(0, 999), min_size=1, max_size=5))
def test_last_printed_value_is_final_in_any_notation(losses):
    lines = [f"{loss}s/it, loss: {loss} val_loss: {loss}" for loss in losses]
    assert read_final(lines)["val_loss"] == losses[-1]
    lines.append("Min val_loss: 7")
    pattern = list_suggestions(get_error(lines))[0]
    assert read_final(lines, pattern) == {"val_loss": losses[-1]}


def test_comma_in_metric_name_is_stored():
    row = {"epoch": 1, "val_acc": 0.5, 'time (s, "total")': 3}
    script = f"import sys; open(sys.argv[1] + '/log.jsonl', 'w').write({json.dumps(row)!r})"
    Path("train.py").write_text(script)
    command = f"{shlex.quote(sys.executable)} -S train.py {{output_directory}} {{seed}}"
    Path("study.yaml").write_text(yaml.safe_dump({"command": command, "seeds": 1}))
    run_cli("run", "study.yaml")
    assert dropexp.load("study").metrics[list(row)].iloc[0].to_dict() == row
