"""Values of the summary table."""

import pytest
from helpers import write_study

import dropexp


def test_best_epoch_values_come_from_one_epoch_and_final_values_from_the_last():
    results = dropexp.run(write_study(epochs=12, learning_rate=0.05, sweep={}))
    run_trainer = results.metrics.query("epoch > 0")
    best, row = (
        run_trainer.loc[run_trainer.groupby("seed")["val_acc"].idxmax()],
        results.summary.iloc[0],
    )
    assert row["best_epoch"] == best["epoch"].mean() < 12
    assert row["best_gap"] == pytest.approx(best["gap"].mean(), abs=1e-5)
    assert row["gap"] == pytest.approx(run_trainer.query("epoch == 12")["gap"].mean(), abs=1e-5)
