import csv
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml
from typer.testing import CliRunner

import dropexp
from dropexp.cli import app
from dropexp.core.records import RunSpec
from dropexp.data.dataset import Dataset
from dropexp.data.splits import prepare_splits
from dropexp.mlp.backend import MlpBackend
from dropexp.study.document import load_document
from dropexp.workflows.preparation import parse_document, prepare_study

REPOSITORY = Path(__file__).parent.parent
SMALL = {"dataset": "blobs.npz", "hidden": [8], "epochs": 3, "seeds": 2}
SWEEP = {"keep_ratio": [1.0, 0.5]}


BACKEND = MlpBackend()
SCHEMA = BACKEND.schema


def make_settings(**values):
    return SCHEMA.defaults.settings | {"preprocess": "standardize"} | values


def read_study(config, overrides=None):
    return parse_document(load_document(config, overrides))


def make_blobs(n=120, shape=(4, 4, 1), classes=3, noise=1.5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % classes
    x = rng.normal(size=(classes, *shape))[y] + noise * rng.normal(size=(n, *shape))
    return Dataset(x.astype(np.float32), y)


def create_trainer(dataset=None, seed=0, dtype=np.float32, **changes):
    defaults = {"train_size": 60, "val_size": 40, "hidden": (7, 5), "batch_size": 16, "epochs": 4}
    settings = make_settings(**defaults | {"learning_rate": 0.01} | changes)
    splits = prepare_splits(dataset or make_blobs(), settings, seed)
    return BACKEND.create_trainer(
        RunSpec(settings, {}, seed), replace(splits, x=splits.x.astype(dtype))
    )


def run_trainer(*args, **changes):
    trainer = create_trainer(*args, **changes)
    with np.errstate(all="ignore"):
        list(trainer.iterate_steps())
    return trainer


def get_metrics(trainer):
    return [list(row.values())[:-1] for row in trainer.evaluator.history]


def compute_numeric_gradient(loss, values, step=1e-6):
    """Central differences; `values` is modified in place and restored."""
    gradient = np.zeros(values.shape)
    for index in np.ndindex(values.shape):
        original = values[index]
        values[index] = original + step
        above = loss()
        values[index] = original - step
        gradient[index] = (above - loss()) / (2 * step)
        values[index] = original
    return gradient


def write_study(file="study.yaml", **changes):
    if not Path("blobs.npz").exists():
        data = make_blobs()
        np.savez("blobs.npz", x=data.x, y=data.y)
    Path(file).write_text(yaml.safe_dump(SMALL | {"sweep": SWEEP} | changes, sort_keys=False))
    return file


def run_cli(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def start_cli(*arguments, **options):
    """Start the CLI in a subprocess and return its Popen."""
    command = [sys.executable, "-m", "dropexp", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes | options)


def wait_for_exit(process, status=0):
    _, errors = process.communicate(timeout=60)
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return errors


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "timeout"
        time.sleep(0.01)
    return value


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_stored_metrics(results="results", name="study"):
    """Return the rows of metrics.csv with the nondeterministic `seconds` column blank."""
    return [row | {"seconds": ""} for row in read_csv(Path(results, name, "metrics.csv"))]


def list_run_directories(results="results"):
    return sorted(Path(results).glob("*/runs/*/seed-*"))


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


PASSING_EXPECTATIONS = [{"metric": "val_acc", "at_least": 0}]
METHODS = {
    "none": {},
    "Dropout": {"tune": {"keep_ratio": {"min": 0.3, "max": 0.95}}},
    "smoothing": {"label_smoothing": 0.1},
}
TUNE = {"learning_rate": {"min": 1e-4, "max": 0.1, "log": True}}


def plan_config(**config):
    return prepare_study(*read_study(config), download=False).plan


MIXED_EXPECTATIONS = [{"metric": "val_acc", "at_least": 0, "at_most": 0}]
SPLIT_CONFIG = {"hidden": [32], "epochs": 30, "learning_rate": 0.01, "seeds": 3}


def make_random_dataset(row_count, column_count=12, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("f")
    return frame.assign(label=rng.integers(0, 2, row_count))


def run_on_dataset(dataset, **changes):
    return dropexp.run(SPLIT_CONFIG | {"dataset": dataset} | changes, quiet=True, jobs=1)


def run_study_cli(*options, **changes):
    return run_cli("run", write_study(**changes), *options).stderr


def snapshot_run_files():
    paths = Path().glob("results/*/runs/*/*/*")
    return {path: (path.read_bytes(), path.stat().st_ino) for path in paths}


SUBSPACE_SETTINGS = {"optimizer": "sgd", "hidden": (64,), "train_size": 30, "epochs": 6}


def write_trainer(source, **changes):
    Path("train.py").write_text(source)
    study = {"trainer": "train.py:train_model", "seeds": 2} | changes
    Path("study.yaml").write_text(yaml.safe_dump(study))
    return "study.yaml"


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


PLUGIN_TEMPLATE = """
import numpy as np
from dropexp import Regularizer

class Custom(Regularizer):
    setting = "strength"

    class Settings:
        strength: float = 0.0

    def after_step(self, network):
        network.weights += self.settings.strength * {change}
"""


def write_plugin_study(change, **settings):
    """Write a study whose plug-in adds the expression `change` to the weights after each step."""
    Path("plugin.py").write_text(PLUGIN_TEMPLATE.format(change=change))
    return write_study(plugins=["plugin.py"], strength=1, sweep={}, **settings)
