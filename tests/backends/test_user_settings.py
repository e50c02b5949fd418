"""A user's setting or metric may have the name of one of dropexp's own."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import read_csv, run_cli, write_study

import dropexp

NAMES = ["values", "items", "keys", "n", "baseline", "verdict", "method", "test_size", "dataset"]


@pytest.mark.parametrize("name", NAMES)
def test_imported_setting_keeps_its_column_and_has_no_builtin_meaning(name):
    rows = [
        (value, seed, 0.5 + value + seed**2 * value / 500)
        for value in (0.1, 0.2)
        for seed in range(5)
    ]
    frame = pd.DataFrame(rows, columns=["other", "seed", "val_acc"])
    expected = dropexp.import_runs(frame, "expected").summary
    results = dropexp.import_runs(frame.rename(columns={"other": name}), "study")
    actual = results.summary.rename(columns={name: "other", f"dropexp_{name}": name})
    pd.testing.assert_frame_equal(
        actual.drop(columns="baseline"), expected.drop(columns="baseline")
    )
    table = results.report(columns=[name, "val_acc"], where={name: 0.2}).splitlines()
    assert table[1].split()[:3] == [name, "0.2", "0.2"]
    assert "better" in str(results)


def test_trainer_parameters_hide_builtin_settings_and_study_keys():
    Path("train.py").write_text(
        "def train(context, dataset='a', values=1, n=1, metric='x', test_size=0.5, seconds=0):\n"
        "    assert (dataset, metric, test_size) == ('/data/MNIST', 'cosine', 0.2)\n"
        "    context.log_metrics(val_acc=values * n / 10 + context.seed / 100, won=7)\n"
    )
    Path("study.yaml").write_text(
        "trainer: train.py:train\ndataset: /data/MNIST\nmetric: cosine\ntest_size: 0.2\nvalues: 2\n"
        "seeds: 2\nsweep: {n: [1, 2], seconds: [5]}"
    )
    assert "declares metric" in run_cli("run", "study.yaml").stderr
    summary = dropexp.load().summary
    assert summary["val_acc"].tolist() == pytest.approx([0.205, 0.405])
    assert summary[["n", "dropexp_n", "won", "dropexp_won"]].iloc[1].tolist() == [2, 2, 7, 2]
    assert not dropexp.load().warnings
    assert "nothing to train" in run_cli("run", "results/study").stderr


def test_plugin_setting_hides_the_builtin_regularizer_of_its_name():
    Path("plugin.py").write_text(
        "from dropexp import Regularizer\n"
        "class Inert(Regularizer):\n"
        "    setting = 'l2'\n"
        "    class Settings:\n"
        "        l2: float = 0.0\n"
        "        items: int = 3\n"
        "    def start_training(self, network):\n"
        "        assert (self.settings.l2, self.settings.items) == (100, 3)\n"
    )
    run_cli("run", write_study(plugins=["plugin.py"], sweep={"l2": [0, 100]}))
    assert read_csv("results/study/summary.csv")[1]["verdict"] == "no effect"
