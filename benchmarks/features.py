"""The time of each feature through the CLI and through Python, at a usual and a tenfold size."""

import shutil
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from measure import DROPEXP, measure_commands

import dropexp

STUDY = """
dataset: table.csv
group_column: patient_id
hidden: [16]
epochs: 1
sweep: {keep_ratio: [1, 0.5]}
"""
# Each feature as a command and as a call. `reset` is the directory that makes it start over.
FEATURES = {
    "run, grouped": (
        "run study.yaml",
        lambda: dropexp.run("study.yaml", quiet=True),
        "results/study",
    ),
    "report, AUC": ("report study --format csv", lambda: dropexp.load("study").report("csv"), None),
    "predict": (
        "predict study table.csv --out p.csv",
        lambda: dropexp.load("study").predict("table.csv"),
        None,
    ),
    "import": ("import runs.csv", lambda: dropexp.import_runs("runs.csv"), "results/runs"),
    "export, TensorBoard": (
        "export runs --to tensorboard --out logs",
        lambda: dropexp.load("runs").export("tensorboard", "logs"),
        "logs",
    ),
    "export, MLflow": (
        "export runs --to mlflow --out ml/cli",
        lambda: dropexp.load("runs").export("mlflow", "ml/python"),
        None,
    ),
    "trainer that only logs": (
        "run logs.yaml",
        lambda: dropexp.run("logs.yaml", quiet=True),
        "results/logs",
    ),
    "merge": (
        "merge logs --into merged",
        lambda: dropexp.merge(["logs"], "merged"),
        "results/merged",
    ),
}


def write_inputs(scale):
    rng, row_count, seed_count = np.random.default_rng(0), 10_000 * scale, 25 * scale
    table = pd.DataFrame(rng.normal(size=(row_count, 20)).round(3)).add_prefix("x")
    table["label"] = table["x0"] + table["x1"] > 1.8
    table.assign(patient_id=np.arange(row_count) // 6).to_csv("table.csv", index=False)
    runs = pd.MultiIndex.from_product(
        [[0, 1, 2, 3], range(seed_count), range(26)], names=["l2", "seed", "epoch"]
    ).to_frame()
    runs.assign(train_acc=rng.random(len(runs)), val_acc=rng.random(len(runs))).to_csv(
        "runs.csv", index=False
    )
    Path("study.yaml").write_text(STUDY)
    Path("train.py").write_text("def train_model(context):\n    context.log_metrics(val_acc=0.5)")
    Path("logs.yaml").write_text(f"trainer: train.py:train_model\nseeds: {4 * seed_count}")


def time_features(scale):
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_inputs(scale)
        for name, (command, call, reset) in FEATURES.items():
            cli = measure_commands([[*DROPEXP, *command.split()]], directory)
            if reset:
                shutil.rmtree(reset)
            start_time = time.perf_counter()
            call()
            yield name, f"{cli.seconds:.1f} s / {time.perf_counter() - start_time:.1f} s"


if __name__ == "__main__":
    print("| CLI / Python | 10,000 rows or 100 runs | 100,000 rows or 1,000 runs |\n|---|---|---|")
    for (name, usual), (_, tenfold) in zip(
        list(time_features(1)), list(time_features(10)), strict=True
    ):
        print(f"| {name} | {usual} | {tenfold} |")
