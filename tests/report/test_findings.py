"""Headlines, notes and warnings in reports."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_cli, write_study

import dropexp
from dropexp.report.names import join_phrases


def test_headline_prefers_a_higher_baseline_to_a_gain_on_a_lower_one():
    means = {(100, 0): 0.5, (100, 0.5): 0.6, (1000, 0): 0.8, (1000, 0.5): 0.7}
    rows = [
        {"width": width, "dropout": rate, "seed": seed, "val_acc": mean + seed * (1 + rate) / 1000}
        for (width, rate), mean in means.items()
        for seed in range(5)
    ]
    results = dropexp.import_runs(pd.DataFrame(rows))
    assert results.summary["verdict"].tolist() == ["baseline", "better", "baseline", "worse"]
    assert '"width 1000, no regularizer" has the best' in results.headline
    assert (
        'so keep "width 1000, no regularizer"'
        in results.select_conditions({"width": 1000, "dropout": 0.5}).headline
    )
    assert results.report("csv", columns=["val_acc_sd"]) == results.report(
        "csv", columns=["val_acc"]
    )
    assert "twice" in run_cli("report", "--where=width=100", "--where=width=1000", status=2).stderr


@pytest.mark.usefixtures("omit_page_figures")
def test_range_edge_is_named_in_every_format_and_off_is_no_edge():
    tune = {"l2": [0, 100], "learning_rate": [1e-6, 0.02]}
    results = dropexp.run(write_study(sweep={}, seeds=1, tune=tune))
    assert "so widen it: the highest learning_rate for study." in results.headline
    for format in "table", "md", "csv", "json", "latex", "html":
        text = " ".join(results.report(format).replace("\\_", "_").split())
        assert "highest learning_rate" in text


@pytest.mark.usefixtures("omit_page_figures")
def test_sentences_quote_methods_and_a_decided_page_has_no_empty_findings():
    def train_model(context, gain: float = 0.0):
        context.log_metrics(val_acc=0.5 + gain + context.seed * (1 + gain) / 1000)

    methods = {"none": {}, "with mixup": {"gain": 0.2}}
    results = dropexp.run({"seeds": 2, "methods": methods}, trainer=train_model)
    assert results.headline.startswith('Use "with mixup": it raises')
    assert results.headline.endswith('against "none".')
    assert "Nothing is compared" not in results.report("html")


def test_phrases_are_joined_with_a_conjunction():
    joined = [join_phrases(list(letters), limit=2) for letters in ("a", "ab", "abc", "abcd")]
    assert joined == ["a", "a and b", "a, b and c", "a, b and 2 more"]


def test_report_counts_held_out_copies_of_training_examples():
    x = np.random.default_rng(0).normal(size=(50, 3))
    x[-4:], y = x[:4], np.arange(50) % 2
    np.savez("copies.npz", x_train=x[:40], y_train=y[:40], x_val=x[40:], y_val=y[40:])
    run_cli("run", write_study(dataset="copies.npz", split="fixed"))
    assert (
        "4 of a run's 10 validation examples are exact copies"
        in run_cli("report", "--format", "md").stdout
    )


@pytest.mark.parametrize(
    ("slope", "dip", "seed_count", "expected"),
    [(0.002, 0, 3, True), (0.002, 0, 1, False), (0, 0.01, 3, False)],
    ids=["trend", "one seed", "one low epoch"],
)
def test_still_improving_needs_a_trend_over_seeds(slope, dip, seed_count, expected):
    rows = [
        {"dropout": rate, "seed": seed, "epoch": epoch}
        | {"val_acc": 0.5 + (seed - rate) / 50 + slope * epoch - dip * (epoch == 80)}
        for rate in (0, 0.5)
        for seed in range(seed_count)
        for epoch in range(1, 101)
    ]
    answer, _, caveats = dropexp.import_runs(pd.DataFrame(rows)).headline.partition("\n")
    assert "still improving" not in answer
    assert ("still improving" in caveats) == expected


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([0.7, 0.7, 0.7], True), ([0.61, 0.61, 0.5], False)],
    ids=["rising", "flat with most winners at the edge"],
)
def test_edge_needs_rising_scores(scores, expected):
    def train_model(context, width: int = 1):
        score = {2: 0.5, 4: 0.6, 8: scores[context.seed]}[width] + context.seed / 1000
        context.log_metrics(val_acc=score, test_acc=score - 0.01)

    results = dropexp.run({"seeds": 3, "tune": {"width": [2, 4, 8]}}, trainer=train_model, jobs=1)
    assert ("highest width" in results.headline) == expected
