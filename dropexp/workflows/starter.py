"""The starter study that `dropexp init DATA` writes."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from dropexp.core.console import logger
from dropexp.core.errors import InputError
from dropexp.data.cache import CachedData
from dropexp.data.dataset import IGNORED, OMITTED, DataInfo
from dropexp.data.splitters import CUTOFF_COUNT
from dropexp.study.datasets import StudyData
from dropexp.study.document import load_document
from dropexp.study.templates import write_study_file
from dropexp.workflows.preparation import parse_document, prepare_study

EXAMPLE_BUDGET, MIN_EPOCHS, MAX_EPOCHS = 200_000, 10, 70  # examples that a run trains on
MIN_SEEDS, MAX_SEEDS = 5, 20
METHODS = """\
methods:                # each is compared with the first
  no regularizer: {{}}
  dropout: {{tune: {{keep_ratio: {{min: 0.3, max: 0.99}}}}}}
  weight decay: {{tune: {{weight_decay: {{min: 0.1, max: 30, log: true}}}}}}
  early stopping: {{patience: {patience}}}
  linear:
    hidden: []
    tune:
      l2: {{min: 1e-4, max: 1e-1, log: true}}
      learning_rate: {{min: {linear_rates[0]}, max: {linear_rates[1]}, log: true}}
tune: {{learning_rate: {{min: {rates[0]}, max: {rates[1]}, log: true}}}}
"""
COMMENTS = frozendict(
    metric="what the verdicts decide by",
    label_column="what to predict",
    task="classification or regression",
    time_column="a column of times trains on the past, and tests on what follows",
    group_column="rows with one value in this column stay on one side of every split",
    ignore_columns="these are not features",
    auto_ignore="stop if another column becomes empty, an id or free text",
    lr_schedule="the learning rate falls to zero",
    seeds="each repeats the split, the search and the training",
    trials="for each method and seed; the winner is judged on a test set",
)


def choose_seed_count(examples_per_run: float, fold_count: int) -> int:
    """Return MAX_SEEDS, reduced in proportion where a run exceeds EXAMPLE_BUDGET."""
    affordable_count = round(MAX_SEEDS * EXAMPLE_BUDGET / examples_per_run)
    seed_count = min(MAX_SEEDS, max(MIN_SEEDS, affordable_count))
    return fold_count * math.ceil(seed_count / fold_count)  # whole repetitions


def choose_settings(info: DataInfo, fold_count: int) -> dict[str, Any]:
    is_binary = info.task.has_classes and info.class_count == 2
    train_size = 0.6 * info.pool_size
    epochs = min(MAX_EPOCHS, max(MIN_EPOCHS, round(EXAMPLE_BUDGET / train_size)))
    # Seeds decide more comparisons than trials do, unless they repeat the cut-offs of a time split.
    if info.time_column:
        seed_count, trial_count = CUTOFF_COUNT, 8
    else:
        seed_count, trial_count = choose_seed_count(epochs * train_size, fold_count), 4
    return {
        "metric": "auc" if is_binary else info.task.score.name,
        "hidden": [256] if len(info.shape) > 1 else [128, 64],
        "batch_size": min(128, max(16, info.pool_size // 16)),
        "epochs": epochs,
        "lr_schedule": "cosine",
        "seeds": seed_count,
        "trials": trial_count,
    }


def list_decisions(data: CachedData) -> dict[str, Any]:
    """Return the reader's decisions as settings, so that changed data cannot alter them."""
    roles = data.metadata.get("roles")
    if not roles:
        return {"task": data.info.task.name}
    titles = {role: title for title, role in roles}
    return {
        "label_column": titles["Labels"],
        "task": data.info.task.name,
        "time_column": data.info.time_column or None,
        "group_column": titles.get("Groups"),
        "ignore_columns": [title for title, role in roles if role.startswith((OMITTED, IGNORED))],
        "auto_ignore": False,
    }


def render_setting(key: str, value: Any) -> str:
    if value is None:
        return f"{key}: off"
    mapping = yaml.safe_dump({key: value}, default_flow_style=True, width=1e9, allow_unicode=True)
    return mapping.strip()[1:-1]  # without its braces


def choose_learning_rates(info: DataInfo) -> tuple[tuple[str, str], tuple[str, str]]:
    """Return the range that the networks search, and that of the linear model."""
    if len(info.shape) > 1:
        return ("1e-4", "3e-3"), ("3e-4", "1e-2")
    # On noisy classes, the baseline overfits at all but low rates. A regression target with
    # little noise needs high rates to converge.
    network_rates = ("1e-4", "2e-2") if info.task.has_classes else ("1e-3", "5e-2")
    return network_rates, ("1e-2", "2e-1")


def render_study(settings: Mapping[str, Any], info: DataInfo) -> str:
    lines = ["# Which regularizer helps on this data? `dropexp run --dry-run` lists what it reads."]
    for key, value in settings.items():
        line = render_setting(key, value)
        lines.append(f"{line:23} # {COMMENTS[key]}" if key in COMMENTS else line)
    rates, linear_rates = choose_learning_rates(info)
    patience = max(3, settings["epochs"] // 6)
    return "\n".join(
        [*lines, METHODS.format(patience=patience, rates=rates, linear_rates=linear_rates)]
    )


def check_study(text: str, data: Path, path: Path) -> None:
    """Raise the InputError that `dropexp run` would raise for `text`, if it were at `path`."""
    with TemporaryDirectory() as directory:
        draft = Path(directory, path.name)
        draft.write_text(text, "utf-8")
        try:
            prepare_study(*parse_document(load_document(draft, {"dataset": str(data.absolute())})))
        except InputError as error:
            raise InputError(str(error).replace(str(draft), str(path))) from None


def build_starter(data: Path, options: Mapping[str, Any], path: Path) -> tuple[str, list[str]]:
    """Return the text of the study at `path`, and the notes on how its data is read."""
    study, _ = parse_document(load_document({"dataset": str(data.absolute())}, options))
    study_data = StudyData(study)
    [loaded] = study_data.loaded.values()
    decisions = list_decisions(loaded)
    given = study.to_config()
    settings = {
        "dataset": Path(os.path.relpath(data, path.parent)).as_posix(),
        **decisions,
        **choose_settings(loaded.info, given.get("folds") or 1),
    }
    overridden = options.keys() - (decisions.keys() - {"auto_ignore"})  # the reader resolved those
    settings |= {key: given[key] for key in options if key in given and key in overridden}
    settings = {k: list(v) if isinstance(v, tuple) else v for k, v in settings.items()}
    text = render_study(settings, loaded.info)
    check_study(text, data, path)
    return text, study_data.get_notes()


def write_starter(data: Path, options: Mapping[str, Any], directory: Path) -> tuple[Path, bool]:
    """Return the study's path and whether it was created."""
    stem = re.sub(r"(\.\w+)?\.(gz|bz2|xz|zip)$|\.\w+$", "", data.resolve().name)
    path = directory / f"{re.sub(r'[^\w.-]+', '-', stem).strip('-.') or 'study'}.yaml"
    try:
        text, notes = build_starter(data, options, path)
    except InputError as error:
        message = str(error)
        if not re.search("_column|_size|`", message):  # it names no setting
            raise
        separator = "\n" if "\n" in message else " "
        label_hint = ", and the label as --label COLUMN" if "label_column" in message else ""
        raise InputError(
            f"{message}{separator}With init, give each setting as --set KEY=VALUE{label_hint}."
        ) from None
    is_new = write_study_file(path, text)
    for note in notes:
        logger.info(note)
    return path, is_new
