"""Verdicts, and their agreement with the headline and `check`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run_cli, write_study
from simulation import HELD_OUT_SIZE, make_run, simulate_runs, summarize_conditions

import dropexp
from dropexp.analysis.checks import check_expectations
from dropexp.analysis.datasets import split_by_dataset
from dropexp.analysis.decisions import Caveat, Reason, Remedy
from dropexp.analysis.recommendation import find_ties, recommend_condition
from dropexp.core.records import RunStatus
from dropexp.report.findings import describe_findings
from dropexp.report.headline import describe_headline
from dropexp.report.numbers import format_bound
from dropexp.report.records import build_summary_records
from dropexp.store.runs import Run
from dropexp.study.expectations import Expectation


def test_network_at_chance_has_no_lower_gap():
    lower = {"where": {"l2": 1e6}, "metric": "gap", "is": "lower"}
    sizes = {"train_size": 30, "val_size": 90, "epochs": 100, "learning_rate": 0.02}
    run_cli("run", write_study(**sizes, sweep={"l2": [0, 1e6]}, expect=[lower]))
    assert "stays at chance" in run_cli("check", status=1).stdout


ROWS = np.arange(HELD_OUT_SIZE)


def make_runs(accuracies, train_acc=0.9, **others):
    """Return runs on disjoint held-out sets."""
    return [
        make_run(
            seed,
            ROWS + seed * HELD_OUT_SIZE,
            round(each * HELD_OUT_SIZE) > ROWS,
            train_acc,
            **others,
        )
        for seed, each in enumerate(accuracies)
    ]


def get_verdicts(*conditions, **options):
    return [row.verdict for row in summarize_conditions(*conditions, **options).conditions[1:]]


def test_verdicts_agree_with_check_and_the_headline():
    shifts, train_accs = [0, 0.6, -0.6, 0, 0], [0.9, 0.9, 0.7, 0.7, 0.9]
    summary = summarize_conditions(
        *simulate_runs(np.random.default_rng(0), 10, False, shifts, train_accs)
    )
    records = build_summary_records(summary)[1:]
    assert [record["verdict"] for record in records] == ["better", "worse", "gap only", "unclear"]
    assert [record["underfits"] for record in records] == [False, True, False, False]
    for target, verdict in ("higher", "better"), ("lower", "worse"):
        checks = check_expectations(summary, [Expectation({}, "val_acc", "is", target)])
        assert [c.status == "pass" for c in checks] == [r["verdict"] == verdict for r in records]
    assert "l2 1.0" in describe_headline(summary)
    assert ["seeds: {max: 40}" in text for text in describe_findings(summary)] == [0, 0, 1, 1]


def test_interval_that_excludes_zero_without_significance_is_explained():
    baseline, lower = make_runs([0.7] * 5), make_runs([0.66, 0.69, 0.64, 0.68, 0.67], 0.5)
    summary = summarize_conditions(baseline, lower, *[make_runs([0.69, 0.71] * 2 + [0.7])] * 5)
    row = summary.conditions[1]
    assert row.differences["val_acc"].high < 0
    assert row.decision.get_effect("gap").is_significant
    assert row.verdict == "unclear"  # not "gap only"
    assert row.decision.deciding_effect.caveats == {Caveat.FAILS_CORRECTION}
    assert "after the correction" in describe_findings(summary)[0]
    assert (
        check_expectations(summary, [Expectation({"l2": 1.0}, "val_acc", "is", "lower")])[0].status
        == "fail"
    )


def test_adding_a_condition_changes_no_other_mean_or_interval():
    runs = simulate_runs(np.random.default_rng(0), 4, True, [0, 0.1, 0.3])
    fewer, more = (summarize_conditions(*each).conditions[1] for each in (runs[:2], runs))
    assert fewer.differences == more.differences


@pytest.mark.parametrize(("baseline_accuracy", "verdict"), [(1, "no effect"), (0.999, "unclear")])
def test_zero_variance_does_not_give_zero_width_interval(baseline_accuracy, verdict):
    row = summarize_conditions(make_runs([baseline_accuracy] * 5), make_runs([1] * 5)).conditions[1]
    assert row.verdict == verdict
    assert row.differences["val_acc"].low < 0 < row.differences["val_acc"].high


def test_one_seed_gets_no_interval():
    record = build_summary_records(summarize_conditions(make_runs([0.2]), make_runs([0.9])))[1]
    assert (record["verdict"], record["d_val_acc_low"], record["val_acc_sd"]) == (
        "unclear",
        None,
        None,
    )


def test_collapsed_network_is_worse_despite_a_wide_interval():
    row = summarize_conditions(make_runs([0.25, 0.45], 1.0), make_runs([0.1, 0.1], 0.1)).conditions[
        1
    ]
    assert row.differences["val_acc"].high > 0
    assert (row.verdict, row.decision.reason) == ("worse", Reason.COLLAPSE)


@pytest.mark.parametrize(
    ("accuracies", "reason", "remedy"),
    [
        ([0.9, 0.91, 0.9], Reason.SIGNIFICANT_GAIN, None),
        ([0.3, 0.31, 0.3], Reason.SIGNIFICANT_LOSS, None),
        ([0.5, 0.7, 0.62], Reason.NOT_SIGNIFICANT, Remedy.MORE_SEEDS),
        ([0.9], Reason.ONE_SEED, Remedy.MORE_SEEDS),
    ],
)
def test_decision_records_its_reason_and_remedy(accuracies, reason, remedy):
    baseline = make_runs([0.6] * len(accuracies))
    decision = summarize_conditions(baseline, make_runs(accuracies)).conditions[1].decision
    assert (decision.reason, decision.remedy) == (reason, remedy)


@pytest.mark.parametrize(
    ("baseline_aucs", "condition_aucs"),
    [([0.541, 0.55], [0.54, 0.54]), ([0.4, 0.8], [0.51, 0.5])],
    ids=["negligible difference", "baseline run at chance"],
)
def test_model_at_chance_is_worse_only_if_clearly_behind(baseline_aucs, condition_aucs):
    losses = {f"{split}_loss{end}": 0.69 for split in ("train", "val") for end in ("", "_floor")}
    aucs = {"train_auc_floor": 0.5, "val_auc_floor": 0.5, "train_auc": 0.5}

    def make_auc_runs(values):
        runs = make_runs([0.9] * 2, floor=0.9, **losses, **aucs)
        for run, value in zip(runs, values, strict=True):
            run.final["val_auc"] = value
        return runs

    runs = make_auc_runs(baseline_aucs), make_auc_runs(condition_aucs)
    row = summarize_conditions(*runs, metric="auc").conditions[1]
    assert Caveat.AT_CHANCE in row.decision.deciding_effect.caveats
    assert row.verdict == "unclear"


@pytest.mark.parametrize(("change", "verdict"), [(0.002, "gap only"), (-0.002, "unclear")])
def test_gap_only_needs_an_estimate_that_is_not_behind(change, verdict):
    accuracies = np.array([0.69, 0.71, 0.7, 0.7]) + change
    assert get_verdicts(make_runs([0.7] * 4), make_runs(accuracies, 0.75)) == [verdict]


@pytest.mark.parametrize(("seed_count", "advises_seeds"), [(3, True), (5, False)])
def test_time_split_advises_seeds_only_for_unused_cutoffs(seed_count, advises_seeds):
    runs = make_runs([0.6] * seed_count), make_runs([0.5, 0.7, 0.62, 0.55, 0.66][:seed_count])
    summary = summarize_conditions(*runs, timed_digests=[""])
    [finding] = describe_findings(summary)
    assert ("seeds: {max" in finding) == advises_seeds
    assert ("longer series" in finding) != advises_seeds


def test_one_seed_gives_no_bound():
    headline = describe_headline(summarize_conditions(make_runs([0.5]), make_runs([0.6])))
    assert headline.startswith("There are too few distinct runs to tell")


def test_chance_is_relative_to_the_majority_floor():
    baseline = make_runs([0.985, 0.986, 0.984, 0.985], 1.0, floor=0.975)
    near_perfect, constant = (
        make_runs([0.999] * 4, 1.0, floor=0.975),
        make_runs([0.975] * 4, 0.975, floor=0.975),
    )
    assert get_verdicts(baseline, near_perfect, constant) == ["better", "worse"]
    summary = summarize_conditions(
        make_runs([0.8] * 5, 1.0, floor=0.9), make_runs([0.899] * 5, 0.95, floor=0.9)
    )
    assert summary.conditions[1].verdict != "better"
    assert describe_headline(summary).startswith("No setting beats the majority class")


def test_high_training_accuracy_is_not_underfitting():
    summary = summarize_conditions(make_runs([0.8] * 5, 1.0), make_runs([0.6] * 5, 0.999))
    record = build_summary_records(summary)[1]
    assert (record["verdict"], record["underfits"]) == ("worse", False)


def test_significant_loss_change_is_mentioned():
    runs = make_runs([0.7] * 5, val_loss=1.0), make_runs([0.7] * 5, val_loss=5.0)
    assert "raises validation loss by 4" in describe_findings(summarize_conditions(*runs))[0]


def test_condition_with_diverged_seeds_is_never_better():
    baseline, survivors = simulate_runs(np.random.default_rng(0), 8, False, [0, 1])
    diverged = [Run(Path(), seed, RunStatus.DIVERGED) for seed in range(8)]
    assert get_verdicts(baseline, [*survivors[:7], diverged[7]], diverged) == ["unclear", "worse"]


@pytest.mark.parametrize(("diverged_seeds", "verdict"), [([0], "unclear"), ([], "better")])
def test_divergence_is_compared_on_the_seeds_of_a_stopped_comparison(diverged_seeds, verdict):
    baseline, stopped, undecided = (make_runs([each] * 10) for each in (0.5, 0.9, 0.501))
    for runs, seeds in (stopped, diverged_seeds), (baseline, [7]):
        for seed in seeds:
            runs[seed] = Run(Path(), seed, RunStatus.DIVERGED)
    summary = summarize_conditions(baseline, stopped, undecided, stages={5: 0.25, 10: 0.25})
    assert [len(c.runs) for c in summary.conditions] == [10, 5, 10]
    assert summary.conditions[1].verdict == verdict


def test_view_is_judged_by_the_column_of_its_study():
    def train_model(context, gain: float = 0.0):
        noise = np.random.default_rng([context.seed, int(10 * gain)]).normal(0, 0.001)
        test_metrics = {"test_acc": 0.5 - gain + noise} if gain < 0.2 else {}
        context.log_metrics(1, val_acc=0.5 + gain + noise, **test_metrics)

    results = dropexp.run({"seeds": 3, "sweep": {"gain": [0, 0.1, 0.2]}}, trainer=train_model)
    headline = results.select_conditions({"gain": 0.1}).headline
    assert headline.startswith("Use gain 0.1: it raises validation accuracy")


def test_each_dataset_is_judged_by_the_column_of_its_study():
    frame = pd.MultiIndex.from_product(
        [["a", "b"], [0, 0.1], range(3)], names=["dataset", "dropout", "seed"]
    ).to_frame(index=False)
    noise = np.random.default_rng(0).normal(0, 0.001, len(frame))
    frame["val_acc"] = 0.5 + frame["dropout"] + noise
    frame["test_acc"] = (0.5 - frame["dropout"] + noise).where(frame["dataset"] == "a")
    headline = dropexp.import_runs(frame).headline
    assert headline.count("Use dropout 0.1: it raises validation accuracy") == 2


def test_every_data_set_is_judged_by_the_column_of_its_study():
    x, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    np.savez("plain.npz", x=x, y=y)
    np.savez("tested.npz", x=x[:40], y=y[:40], x_test=x[40:], y_test=y[40:])
    sweep = {"dataset": ["plain.npz", "tested.npz"], "l2": [0, 0.1]}
    summary = dropexp.run({"sweep": sweep, "hidden": 4, "epochs": 1, "seeds": 2})._summary
    assert "test_acc" in summary.columns
    assert [part.column for part in split_by_dataset(summary).values()] == ["val_acc"] * 2


def test_undecided_study_names_its_best_estimate():
    baseline = make_runs([0.50, 0.52, 0.48])
    summary = summarize_conditions(
        baseline, make_runs([0.55, 0.51, 0.52]), make_runs([0.5, 0.5, 0.49])
    )
    assert format_bound(summary.conditions[1].differences["val_acc"].high, "val_acc") == "+10.7"
    assert describe_headline(summary) == (
        "No setting gains more than 10.7 points of validation accuracy over no regularizer. "
        "Use l2 1.0, the best estimate, though its gain of 2.7 points may be chance."
    )
    assert recommend_condition(summary).label == "l2 1.0"
    summary = summarize_conditions(baseline, make_runs([0.3, 0.32, 0.28]))
    assert describe_headline(summary).endswith("accuracy, so keep no regularizer.")


def test_conditions_are_ranked_by_paired_difference():
    baseline = np.array([0.4] * 5 + [0.7] * 5)
    early, late = baseline + 0.2, baseline + [0.12, 0.0] * 5 + np.repeat([0, 0.06], 5)
    runs = [make_runs(each) for each in (baseline, early, late)]
    summary = summarize_conditions(*runs, stages={5: 0.25, 10: 0.25})
    assert [(len(c.runs), c.verdict) for c in summary.conditions[1:]] == [
        (5, "better"),
        (10, "better"),
    ]
    assert summary.conditions[1].get_mean("val_acc") < summary.conditions[2].get_mean("val_acc")
    assert recommend_condition(summary) is summary.conditions[1]


def test_headline_names_conditions_that_are_not_significantly_behind_the_best():
    gains = [0] * 5, [0.3] * 5, [0.31, 0.27] * 2 + [0.3], [0.1] * 5
    summary = summarize_conditions(*(make_runs(0.4 + np.array(each)) for each in gains))
    assert [c.label for c in find_ties(summary, summary.conditions[1])] == ["l2 2.0"]
    answer, caveats = describe_headline(summary).splitlines()
    assert answer.startswith("Use l2 1.0: it raises")
    assert answer.endswith("It is not clearly ahead of l2 2.0.")
    assert "wider than the table's, as the best of 3" in caveats


def test_bound_near_zero_keeps_its_sign():
    bounds = [format_bound(value, "val_acc") for value in (-0.0004, 0.0004, 0, 0.0123)]
    assert bounds == ["-0.04", "+0.04", "+0.0", "+1.2"]


@pytest.mark.parametrize(("margin", "expected"), [(0.06, "pass"), (0.02, "fail")])
def test_not_worse_passes_if_interval_excludes_a_loss_above_the_margin(margin, expected):
    summary = summarize_conditions(make_runs([0.5] * 3), make_runs([0.49, 0.5, 0.48]))
    assert -0.06 < summary.conditions[1].differences["val_acc"].low < -0.02
    [check] = check_expectations(summary, [Expectation({}, "val_acc", "is", "not_worse", margin)])
    assert check.status == expected


def test_ineffective_setting_is_reported():
    assert (
        dropexp.run(write_study(sweep={"max_norm": [None, 1e6]})).summary["verdict"][1]
        == "no effect"
    )


def test_imbalanced_data_is_judged_by_auc_and_constant_classifier_fails():
    rng, labels = np.random.default_rng(0), np.arange(600) % 10 == 0
    frame = pd.DataFrame(rng.normal(size=(600, 8)) + 0.4 * labels[:, None]).assign(label=labels)
    expect = [{"metric": name, "is": "higher"} for name in ("val_acc", "val_auc")]
    config = {"dataset": frame, "hidden": [32, 32], "epochs": 40, "learning_rate": 0.01}
    results = dropexp.run(config | {"sweep": {"l2": [0, 1]}, "expect": expect})
    assert results.summary["val_acc"][1] == results.summary["majority_acc"][1] == 0.9
    assert results.summary["verdict"][1] != "better"
    assert "val_auc" in results.metrics
    assert [check.status for check in results.check()] == ["fail", "fail"]


def test_no_verdict_while_a_tuning_candidate_lacks_runs():
    results = dropexp.run(write_study(tune={"learning_rate": [1e-6, 0.03]}))
    shutil.rmtree(results.directory / "runs" / results._summary.conditions[0].candidate.id)
    summary = dropexp.load().summary
    assert summary["verdict"][1] == "pending"
    assert summary["d_test_acc"].isna().all()
