"""Optuna's TPE and median pruner over the PyTorch peer: optuna_peer.py WORK.json INDEX COUNT

With a shared search, the processes share one journal, and then divide the seeds of the winner.
Otherwise they divide the seeds, and each search tests its best trial without training it again.
"""

import time
from pathlib import Path

import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from pytorch_peer import (
    count,
    evaluate_model,
    index,
    iterate_epochs,
    load_examples,
    train_size,
    work,
)


def run_search(seed, trial_count, sampler_seed, storage=None):
    """Return the study, and this process's model of each complete trial."""
    (x, y), models = load_examples(seed), {}

    def score_trial(trial):
        values = {
            name: trial.suggest_float(name, *bounds[:2], log=bounds[2])
            for name, bounds in work["space"].items()
        }
        for epoch, model in enumerate(iterate_epochs(x, y, seed, **values)):
            if epoch:
                with torch.inference_mode():
                    is_correct = model.eval()(x[train_size:]).argmax(1) == y[train_size:]
                trial.report(score := is_correct.float().mean().item(), epoch)
                if trial.should_prune():
                    raise optuna.TrialPruned
        models[trial.number] = model
        return score

    study = optuna.create_study(
        study_name="search",
        storage=storage,
        load_if_exists=True,
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=sampler_seed),
        pruner=optuna.pruners.MedianPruner(),
    )
    limit = optuna.study.MaxTrialsCallback(trial_count, states=None)
    study.optimize(score_trial, n_trials=trial_count, callbacks=[limit])
    return study, models


def iterate_winners(seeds):
    if not work["is_shared"]:
        for seed in seeds:
            study, models = run_search(seed, work["trials"], seed)
            yield seed, models[study.best_trial.number]
        return
    storage = JournalStorage(JournalFileBackend("journal.log"))
    study, _ = run_search(1_000_000, work["trials"], index, storage)
    while study.get_trials(states=[optuna.trial.TrialState.RUNNING]):
        time.sleep(0.05)
    for seed in seeds:
        x, y = load_examples(seed)
        for model in iterate_epochs(x, y, seed, **study.best_params):
            evaluate_model(model, x, y)  # the curves that dropexp records for the winner too
        yield seed, model


for seed, model in iterate_winners(work["seeds"][index::count]):
    accuracy = evaluate_model(model, *load_examples(seed, has_test=True))[1]
    Path(f"test_acc-{seed}.txt").write_text(str(accuracy))
