"""Logs that Lightning, PyTorch and Optuna write import to the means that they report."""

from statistics import mean

import lightning
import optuna
import pytest
import torch
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter

import dropexp

DROPOUTS = (0.0, 0.5)
SEEDS = (0, 1, 2)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Classifier(lightning.LightningModule):
    def __init__(self, dropout, seed, activation=nn.ReLU):
        super().__init__()
        self.save_hyperparameters()
        torch.manual_seed(seed)
        layers = nn.Linear(4, 16), activation(), nn.Dropout(dropout), nn.Linear(16, 2)
        self.network = nn.Sequential(*layers)

    def log_batch(self, batch, split, **options):
        logits = self.network(batch[0])
        loss = nn.functional.cross_entropy(logits, batch[1])
        accuracy = (logits.argmax(1) == batch[1]).float().mean()
        self.log_dict({f"{split}_loss": loss, f"{split}_acc": accuracy}, **options)
        return loss

    def training_step(self, batch):
        return self.log_batch(batch, "train", on_step=True, on_epoch=True)

    def validation_step(self, batch):
        self.log_batch(batch, "val")

    def test_step(self, batch):
        self.log_batch(batch, "test")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def build_loader(seed):
    inputs = torch.randn(64, 4, generator=torch.Generator().manual_seed(seed))
    return DataLoader(TensorDataset(inputs, (inputs.sum(1) > 0).long()), batch_size=16)


def assert_means(summary, column, reported):
    """Compare `column` with the means of `reported`, which has one list for each dropout."""
    means = dict(zip(summary["dropout"], summary[column], strict=True))
    assert means == pytest.approx({p: mean(values) for p, values in reported.items()}, rel=1e-5)


@pytest.mark.parametrize("logger_class", [CSVLogger, TensorBoardLogger])
def test_lightning_logs_import_to_reported_means(logger_class):
    reported = {dropout: [] for dropout in DROPOUTS}
    for dropout in DROPOUTS:
        for seed in SEEDS:
            trainer = lightning.Trainer(
                accelerator="cpu",
                logger=logger_class("logs"),
                callbacks=[lightning.pytorch.callbacks.LearningRateMonitor()],
                max_epochs=3,
                log_every_n_steps=2,
                enable_progress_bar=False,
                enable_model_summary=False,
            )
            model = Classifier(dropout, seed)
            trainer.fit(model, build_loader(0), build_loader(1))
            metrics = {name: float(value) for name, value in trainer.callback_metrics.items()}
            metrics |= trainer.test(model, build_loader(2), verbose=False)[0]
            reported[dropout].append(metrics)
    summary = dropexp.import_runs("logs", "lightning").summary
    for name in ("train_loss", "val_loss", "val_acc", "test_acc"):
        assert_means(summary, name, {p: [run[name] for run in reported[p]] for p in DROPOUTS})


def test_summary_writer_logs_import_to_logged_means():
    reported = {dropout: [] for dropout in DROPOUTS}
    for dropout in DROPOUTS:
        for seed in SEEDS:
            with SummaryWriter(f"runs/dropout={dropout}/seed_{seed}") as writer:
                for epoch in range(3):
                    loss = 2 - epoch / 3 - dropout / 7 + seed / 11
                    writer.add_scalars("Loss", {"train": loss / 2, "val": loss}, epoch)
                    writer.add_scalar("Accuracy/val", 1 - loss / 4, epoch, new_style=True)
                    writer.add_histogram("weights", torch.randn(9), epoch)
                writer.add_hparams({"dropout": dropout, "seed": seed}, {"test_loss": loss})
            reported[dropout].append(loss)
    summary = dropexp.import_runs("runs", "writer").summary
    assert_means(summary, "val_loss", reported)
    assert_means(summary, "test_loss", reported)
    assert_means(summary, "val_acc", {p: [1 - x / 4 for x in reported[p]] for p in DROPOUTS})


def test_optuna_trials_import_to_reported_means():
    def compute_objective(trial):
        dropout = trial.suggest_categorical("dropout", DROPOUTS)
        if trial.number == 3:
            trial.report(100.0, step=0)
            raise optuna.TrialPruned
        return 5 + dropout + trial.number / 100

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(compute_objective, n_trials=12)
    trials = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    reported = {p: [t.value for t in trials if t.params["dropout"] == p] for p in DROPOUTS}
    summary = dropexp.import_runs(study.trials_dataframe(), "optuna", direction="maximize").summary
    assert_means(summary, "value", reported)
