"""A user's trainer function."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import list_run_directories, make_blobs, plan_config, run_cli

import dropexp

CENTROIDS = """
import numpy as np
from library.distances import compute_distances

def train_model(context, temperature=1.0, keep_ratio: float = 1.0, sizes: list[int] = [2]):
    assert sizes == [2] and context.x_train.shape[1:] == (4, 4, 1)
    print("training seed", context.seed)
    if keep_ratio == 0.1:
        raise KeyError("user mistake")
    x, y = context.x_train, context.y_train
    centres = np.array([x[y == c].mean(0) for c in range(context.class_count)])

    def predict_probabilities(x):
        scores = np.exp(-compute_distances(x, centres) / temperature)
        return scores / scores.sum(axis=1, keepdims=True)

    for epoch in (1, 2):
        context.evaluate_model(predict_probabilities, epoch=epoch)
        context.log_metrics(epoch=epoch, spread=centres.std())
"""


def write_trainer_study(sweep="{temperature: [1, 10]}"):
    data = make_blobs()
    np.savez("blobs.npz", x=data.x, y=data.y)
    Path("library").mkdir(exist_ok=True)
    Path("library/distances.py").write_text(
        "def compute_distances(x, c):\n    return ((x[:, None] - c) ** 2).sum(axis=(2, 3, 4))"
    )
    Path("train.py").write_text(CENTROIDS)
    Path("s.yaml").write_text(
        f"trainer: train.py:train_model\ndataset: blobs.npz\ntest_size: 30\nseeds: 2\nsweep: "
        f"{sweep}"
    )
    return "s.yaml"


def test_evaluate_model_gives_every_metric_and_local_modules_are_in_the_id():
    results = dropexp.run(write_trainer_study())
    summary = results.summary
    assert summary["test_acc"][0] == summary["test_acc"][1] > 0.6
    assert summary["d_test_brier_low"][1] < summary["d_test_brier"][1] != 0
    assert {"spread"} <= set(summary) & set(results.metrics)
    assert (list_run_directories()[1] / "output.log").read_text() == "training seed 1\n"
    assert "nothing to train" in run_cli("run", "s.yaml").stderr
    with Path("library/distances.py").open("a") as file:
        file.write(" + 0")
    assert "Would train 4" in run_cli("run", "s.yaml", "--dry-run").stdout


def test_exception_fails_only_its_run():
    errors = run_cli("run", write_trainer_study("{keep_ratio: [0.1, 1]}"), status=1).stderr
    summary = dropexp.load().summary
    assert (summary["n"].tolist(), summary["verdict"][1]) == ([0, 2], "baseline")
    traceback = run_cli("show", "--run", errors.partition("--run ")[2].split("`")[0]).stdout
    assert 'raise KeyError("user mistake")' in traceback
    assert os.fspath(Path.cwd()) not in traceback


def test_logged_metrics_get_seed_level_intervals(monkeypatch):
    def train_model(context, gain=0.0):
        rng = np.random.default_rng([context.seed, int(100 * gain)])
        devices, threads = (
            float(os.environ[n]) for n in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")
        )
        context.log_metrics(epoch=1, val_error=1, devices=devices, threads=threads)
        context.log_metrics(epoch=2, val_error=0.5 - gain + rng.normal(0, 0.01))

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    config = {"sweep": {"gain": [0, 0.2]}, "expect": [{"metric": "val_error", "is": "lower"}]}
    results = dropexp.run(config, trainer=train_model, jobs=2)
    assert results.summary.loc[1, ["verdict", "devices", "threads"]].tolist() == ["better", 3, 1]
    assert results.check()[0].status == "pass"
    assert "paired by seed number only" in results.report("md")
    assert (
        dropexp.run({"seeds": 1}, trainer=train_model, jobs=2, force=True).summary["threads"][0]
        == 2
    )


def test_invalid_context_usage_reports_cause(capsys):
    def train_model(context, mistake: str = ""):
        if mistake == "shape":
            context.evaluate_model(lambda x: np.zeros(len(x)))
        elif mistake == "logits":
            context.evaluate_model(lambda x: x.reshape(len(x), -1)[:, :3])
        elif mistake == "percent":
            context.log_metrics(val_acc=193)
        elif mistake == "exit":
            raise SystemExit(1)

    data = make_blobs()
    mistakes = {
        "shape": "(72, 3)",
        "logits": "softmax",
        "percent": "fraction",
        "exit": "SystemExit",
        "silent": "no metrics",
    }
    config = {
        "dataset": {"x": data.x, "y": data.y},
        "seeds": 1,
        "sweep": {"mistake": list(mistakes)},
    }
    assert not dropexp.run(config, trainer=train_model, jobs=1).complete
    lines = capsys.readouterr().err.splitlines()
    for mistake, message in mistakes.items():
        assert any(mistake in line and message in line for line in lines)


@pytest.mark.parametrize(
    ("trainer", "config", "message"),
    [
        (lambda context, width=1: None, {"keep_ratio": 0.5}, "unknown key keep_ratio"),
        (lambda context, width=1: None, {"width": "wide"}, "width cannot be wide"),
        (lambda context, width: None, {}, "width has no default"),
        (lambda context, seed=1: None, {}, "name is taken"),
        ("train.py", {}, "FILE:FUNCTION"),
    ],
)
def test_invalid_trainer_is_rejected(trainer, config, message):
    with pytest.raises(dropexp.InputError, match=message):
        dropexp.run(config, trainer=trainer)


def test_trainer_gets_a_test_set_unless_test_size_is_zero():
    def train_model(context):
        context.evaluate_model(lambda x: np.full((len(x), 3), 1 / 3))

    data = make_blobs()
    config = {"dataset": {"x": data.x, "y": data.y}, "seeds": 1}
    assert "test_acc" in dropexp.run(config, trainer=train_model).summary
    assert "test_acc" not in dropexp.run(config | {"test_size": 0}, trainer=train_model).summary


def test_run_whose_deciding_metric_ends_as_nan_has_diverged():
    def train_model(context, rate: float = 0):
        context.log_metrics(val_nll=1 - rate)
        context.log_metrics(val_nll=float("nan") if rate else 1.0)

    config = {"seeds": 2, "metric": "nll", "sweep": {"rate": [0, 0.5]}}
    summary = dropexp.run(config, trainer=train_model, jobs=1).summary
    assert (summary["diverged"].tolist(), summary["verdict"][1]) == ([0, 2], "worse")


@pytest.mark.parametrize(
    ("values", "expected"), [([0.05, 0.01, 0], 0), ([0.05, 0.01], 0.01), ([0.05, 0.2], 0.05)]
)
def test_baseline_of_user_setting_is_zero_then_the_default_then_the_first(values, expected):
    def train_model(context, wd: float = 0.01):
        context.log_metrics(val_acc=0.7 + wd)

    summary = dropexp.run(
        {"seeds": 1, "sweep": {"wd": values}}, trainer=train_model, jobs=1
    ).summary
    assert summary.query("verdict == 'baseline'")["wd"].tolist() == [expected]


def test_logged_training_metric_gives_no_gap_verdict_and_late_gains_are_reported():
    def train_model(context, dropout: float = 0):
        for epoch in range(1, 11):
            noise = (-1) ** context.seed * (1 + dropout) / 100
            context.log_metrics(train_acc=0.9 - dropout / 5, val_acc=0.5 + epoch / 100 + noise)

    results = dropexp.run({"sweep": {"dropout": [0, 0.5]}}, trainer=train_model, jobs=1)
    assert results.summary["d_gap_high"][1] < 0
    assert results.summary["verdict"][1] == "unclear"
    assert "gap" not in results.findings[0]
    assert "still improving at the last epoch" in results.headline


def test_logged_metric_of_unknown_direction_is_an_error_that_keeps_the_runs(capsys):
    def train_model(context, x: float = 0):
        context.log_metrics(val_regret=x + context.seed * (1 + x) / 100)

    config = {"seeds": 3, "sweep": {"x": [0, 1]}}
    for changes in {"metric": "regret"}, {}:
        with pytest.raises(dropexp.InputError, match="direction: minimize"):
            dropexp.run(config | changes, trainer=train_model, jobs=1)
    results = dropexp.run(
        config | {"metric": "regret", "direction": "minimize"}, trainer=train_model
    )
    assert results.summary["verdict"][1] == "worse"
    assert "nothing to train" in capsys.readouterr().err


def test_logged_percentages_become_fractions_and_mixed_scales_get_no_verdict():
    def train_model(context, scale: int = 100):
        context.log_metrics(val_acc=scale * (0.7 + (context.seed + (scale == 1)) / 100))

    expectation = {"where": {"scale": 1}, "metric": "val_acc", "is": "higher"}
    config = {"seeds": 3, "sweep": {"scale": [100, 1]}, "expect": [expectation]}
    results = dropexp.run(config, trainer=train_model, jobs=1)
    assert [check.status for check in results.check()] == ["undecided"]
    assert results.summary["val_acc"].tolist() == pytest.approx([0.71, 0.72])
    assert "as a percentage and others not" in results.headline


def test_trainer_in_commands_py_is_not_a_command():
    Path("commands.py").write_text(
        "def train_model(context):\n    context.log_metrics(val_acc=1)\n"
    )
    plan = plan_config(trainer="commands.py:train_model")
    assert not plan.capabilities.runs_command
    assert plan_config(command="python commands.py {seed}").capabilities.runs_command
