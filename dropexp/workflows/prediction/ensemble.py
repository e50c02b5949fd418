"""The trained networks of one condition, averaged over its seeds."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, cast

import pandas as pd

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.recommendation import recommend_condition
from dropexp.analysis.summary import Summary
from dropexp.backends.code.bundles import import_temporarily
from dropexp.backends.code.sources import list_code_files
from dropexp.core.console import logger
from dropexp.core.errors import InputError
from dropexp.core.records import RunSpec
from dropexp.core.text import format_count, format_list, format_path
from dropexp.data.splitters import get_cutoff_index
from dropexp.mlp.backend import MlpBackend
from dropexp.mlp.training.artifacts import SavedModel
from dropexp.runner.jobs import RequiredRun, RunOptions, create_job
from dropexp.runner.recording import Recorder
from dropexp.store.restoration import locate_inputs
from dropexp.store.runs import Run
from dropexp.store.studies import StudyStore
from dropexp.workflows.backend_selection import create_backend
from dropexp.workflows.prediction.inputs import iterate_batches
from dropexp.workflows.prediction.outputs import iterate_ensemble
from dropexp.workflows.preparation import prepare_stored_study
from dropexp.workflows.reuse import find_changed_files, open_inputs
from dropexp.workflows.run import execute_jobs
from dropexp.workflows.staleness import list_changed_files


def select_ensemble(summary: Summary, seed: int | None) -> tuple[ConditionSummary, list[Run]]:
    """Return the condition that the headline recommends, and the runs to average.

    After a time split these are the runs with the latest cut-off, as the others lack recent rows.
    """
    plan = summary.plan
    if not plan.capabilities.has_model:
        raise InputError(
            f"{plan.name} has no model to predict with, as your own function trained it or it "
            "holds imported runs. Save the model in the code that trains it."
        )
    if len({c.candidate.data_digest for c in summary.conditions} - {""}) > 1:
        raise InputError(
            f"{plan.name} has several data sets. Choose one with --where dataset=NAME."
        )
    condition = recommend_condition(summary)
    if not plan.has_model(condition.candidate):
        raise InputError(
            f"{condition.label} is trained by your own code, so dropexp has no model of it. Choose "
            "the built-in network with --where method=NAME."
        )
    runs = [run for run in condition.done.values() if seed in (None, run.seed)]
    if not runs:
        hint = (
            f"Its seeds are {format_list(list(map(str, condition.done)))}."
            if condition.done
            else "Run the study first."
        )
        detail = "" if seed is None else f" with seed {seed}"
        raise InputError(f"{condition.label} has no finished run{detail}. {hint}")
    if condition.candidate.data_digest in plan.timed_digests:
        cutoffs = {r.seed: get_cutoff_index(condition.candidate.settings, r.seed) for r in runs}
        runs = [run for run in runs if cutoffs[run.seed] == min(cutoffs.values())]
    return condition, runs


def train_weights(
    store: StudyStore, runs: Sequence[Run], plugins: Sequence[Any], jobs: int | None
) -> None:
    """Train `runs` again, and keep their weights beside them. No recorded result changes."""
    options = RunOptions(jobs, save_weights=True)
    problem = f"{store.path.name} has no saved weights"
    version = f"@{store.version}" if store.version else ""
    command = f"`dropexp run {format_path(store.path)}{version} --save-weights`"
    try:
        prepared = prepare_stored_study(store, plugins=plugins)
    except InputError as error:
        raise InputError(f"{problem}, and {command} cannot train them yet. {error}") from None
    plan, inputs = prepared.plan, open_inputs(prepared, store)
    for run in runs:
        inputs.checker.add_evidence(run.inputs)
    changed_files = find_changed_files(inputs.checker, runs)
    if changed_files or any(run.candidate_id not in plan.candidates for run in runs):
        change = format_list(changed_files) if changed_files else "its code or dropexp's training"
        raise InputError(
            f"{problem}, and its networks cannot be reproduced, as {change} changed since it ran. "
            f"{command} trains new ones, as a new version."
        )
    required = [RequiredRun(plan.candidates[run.candidate_id], run) for run in runs]
    recorder = Recorder(prepared.backends, store.create_run_list(), inputs, git=None)
    with store.hold_lock(), closing(prepared.open_pool(options, inputs.checker.files.root)) as pool:
        failed = execute_jobs(
            prepared, recorder, pool, [create_job(plan, each, options) for each in required]
        )
    if failed:
        raise InputError(
            f"Training the weights of {failed[0].label} failed. See the message above."
        )


def load_backend(
    store: StudyStore, condition: ConditionSummary, runs: Sequence[Run], plugins: Sequence[Any]
) -> MlpBackend:
    """Execute the version's own source of its plug-ins, only if the condition uses one."""
    plan, candidates = condition.plan, [condition.winners[run.seed] for run in runs]
    values = ((k, v) for c in candidates for k, v in c.user_settings.items() if k not in c.inactive)
    if all(plan.is_default(name, value) for name, value in values):
        return MlpBackend()
    files = set(list_code_files(plan.config["plugins"]))
    config = {"plugins": plan.config["plugins"]}
    document = locate_inputs(store, plan, config, files, prefers_kept=True).add_code(
        plugins=plugins
    )
    if changed := list_changed_files(store, plan, document, runs):
        raise InputError(
            f"The plug-ins of {plan.name} have changed since it ran, in {format_list(changed)}. "
            "Restore that, or run it again."
        )
    references = document.get_code_references()[1]
    return cast(
        MlpBackend, create_backend(None, references, document.directory, document.code_objects)
    )


def iterate_predictions(
    store: StudyStore,
    summary: Summary,
    data: Any,
    seed: int | None,
    plugins: Sequence[Any],
    jobs: int | None,
    id_columns: Sequence[str],
) -> Iterator[pd.DataFrame]:
    """Return the predictions for `data` in batches, so that memory does not grow with its size."""
    plan, (condition, runs) = summary.plan, select_ensemble(summary, seed)
    if isinstance(data, str | Path) and not Path(data).expanduser().exists():
        raise InputError(f"There is no file {data}. Check the path.")
    id_columns = [id_columns] if isinstance(id_columns, str) else id_columns
    weights = {run.seed: run.read_model() for run in runs}
    without_weights = [run for run in runs if not weights[run.seed]]
    if without_weights:
        train_weights(store, without_weights, plugins, jobs)
    backend = load_backend(store, condition, runs, plugins)
    seeds = format_count(len(runs), "seed")
    if seed is None and len(runs) < len(condition.done):
        seeds += f" of {len(condition.done)}, with the latest cut-off of the time split"
    logger.info(f"Predicting with {condition.label}, averaged over {seeds}.")
    models = []
    with import_temporarily(backend.bundles):
        for run in runs:
            winner = condition.winners[run.seed]
            settings = backend.schema.defaults.settings | winner.settings
            spec = RunSpec(settings, winner.user_settings, run.seed, plan.metric)
            arrays = weights.pop(run.seed) or run.read_model() or {}
            if not arrays or "is_incomplete" in arrays:
                raise InputError(
                    f"Seed {run.seed} of {condition.label} cannot predict as it was evaluated: it "
                    "diverged when trained again, or a plug-in has state that weights.npz cannot "
                    "hold. Keep that state in attributes of numbers, arrays, lists and dicts."
                )
            models.append(SavedModel(spec, arrays, backend.get_active_regularizers(spec)))
    return iterate_ensemble(models, iterate_batches(data, models[0].encoder, settings), id_columns)
