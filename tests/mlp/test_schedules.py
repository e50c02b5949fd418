"""Learning rate schedules, against values from PyTorch 2.16."""

import pytest
from helpers import create_trainer


# The expected rates are those of LinearLR(start_factor=1 / 3, total_iters=2), of
# CosineAnnealingLR(T_max=6), and of SequentialLR over that LinearLR and CosineAnnealingLR(T_max=4).
@pytest.mark.parametrize(
    ("lr_schedule", "warmup_epochs", "expected"),
    [
        ("constant", 2, [0.0333333333, 0.0666666667, 0.1, 0.1, 0.1, 0.1]),
        ("cosine", 0, [0.1, 0.0933012702, 0.075, 0.05, 0.025, 0.0066987298]),
        ("cosine", 2, [0.0333333333, 0.0666666667, 0.1, 0.0853553391, 0.05, 0.0146446609]),
    ],
)
def test_optimizer_receives_pytorch_learning_rates(
    lr_schedule, warmup_epochs, expected, monkeypatch
):
    trainer = create_trainer(
        learning_rate=0.1,
        epochs=6,
        train_size=60,
        batch_size=30,
        lr_schedule=lr_schedule,
        warmup_epochs=warmup_epochs,
    )
    step_rates = []
    monkeypatch.setattr(trainer.model.optimizer, "step", step_rates.append)
    list(trainer.iterate_steps())
    assert step_rates[::2] == step_rates[1::2] == pytest.approx(expected, abs=1e-10)
