"""Optuna's TPE and median pruner over the PyTorch peer, then the study's seeds of the winner."""

from pathlib import Path
from statistics import mean

import optuna
from pytorch_peer import evaluate_model, iterate_epochs, load_examples, train_size, work

trial_x, trial_y = load_examples(seed=1_000_000)


def score_trial(trial):
    values = {
        name: trial.suggest_float(name, *bounds[:2], log=bounds[2])
        for name, bounds in work["space"].items()
    }
    for epoch, model in enumerate(iterate_epochs(trial_x, trial_y, 1_000_000, **values)):
        if epoch:
            logits = model.eval()(trial_x[train_size:]).detach()
            trial.report(
                score := (logits.argmax(1) == trial_y[train_size:]).float().mean().item(), epoch
            )
            if trial.should_prune():
                raise optuna.TrialPruned
    return score


sampler, pruner = optuna.samplers.TPESampler(seed=0), optuna.pruners.MedianPruner()
study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
study.optimize(score_trial, n_trials=work["trials"])
accuracies = []
for seed, _ in work["runs"]:
    x, y = load_examples(seed)
    for model in iterate_epochs(x, y, seed, **study.best_params):
        evaluate_model(model, x, y)  # the curves that dropexp records for the winner too
    accuracies.append(evaluate_model(model, *load_examples(seed, has_test=True))[1])
Path("test_acc.txt").write_text(str(mean(accuracies)))
