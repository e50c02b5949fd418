"""The trainer_state.json of Hugging Face's Trainer, which each checkpoint holds a copy of."""

import json
import re
from pathlib import Path
from typing import Any

from dropexp.logs.base import FileTree, LocatedRun, LoggedRow, LoggedRun, LogReader
from dropexp.logs.files import exclude_on_error, parse_record
from dropexp.logs.paths import build_sort_key

CHECKPOINT_NAME = re.compile(r"checkpoint-\d+")
SPEED_COLUMN = re.compile(r".+_(runtime|per_second|model_preparation_time|jit_compilation_time)")


class HuggingFaceReader(LogReader):
    """A Trainer's `output_dir`, or one of its checkpoints."""

    layout = "Hugging Face"
    log_name = "trainer_state.json"

    def read_run_directory(self, directory: Path, paths: list[Path]) -> LocatedRun | None:
        copies = directory.glob(f"checkpoint-*/{self.log_name}")
        copies_by_step = sorted(
            (path for path in copies if CHECKPOINT_NAME.fullmatch(path.parent.name)),
            key=lambda path: build_sort_key(path.parent.name),
        )
        own_paths = [path for path in paths if path.name == self.log_name]
        if not (own_paths or copies_by_step):
            return None
        run = LoggedRun(str(directory), self.layout, {}, [])
        with exclude_on_error(run):
            run.rows, run.exclusion = read_latest_state([*own_paths, *copies_by_step[-1:]])
        return directory.parent if CHECKPOINT_NAME.fullmatch(directory.name) else directory, run


def read_trainer_rows(tree: FileTree) -> list[LoggedRow]:
    """Return the rows of the first Trainer in `tree`, or none unless it has finished."""
    for directory, paths in tree.items():
        if located_run := HuggingFaceReader().read_run_directory(directory, paths):
            _, run = located_run
            return [] if run.exclusion else run.rows
    return []


def read_latest_state(paths: list[Path]) -> tuple[list[LoggedRow], str]:
    """Return the rows of the first state with the highest step, and why to leave them out."""
    try:
        states = [json.loads(path.read_bytes()) for path in paths]
        state = max(states, key=lambda each: each["global_step"])
        # The summary's train_loss is the mean over all steps, and not a final value.
        records = [each for each in state["log_history"] if not is_summary(each)]
        has_summary = len(records) < len(state["log_history"])
        is_finished = has_summary or (has_stopped(state) and has_last_evaluation(state))
        exclusion = "" if is_finished else "unfinished, or without trainer.save_state()"
        return list(map(parse_log_entry, records)), exclusion
    except ValueError, LookupError, TypeError, AttributeError:
        raise ValueError(f"{paths[0].name} is not the state of a Trainer") from None


def is_summary(record: dict[str, Any]) -> bool:
    return "total_flos" in record


def has_stopped(state: dict[str, Any]) -> bool:
    """An earlier checkpoint may be all that remains, because it was the best one."""
    control = (state.get("stateful_callbacks") or {}).get("TrainerControl", {}).get("args", {})
    is_last_step = state["global_step"] >= state.get("max_steps", 0)
    return bool(is_last_step or control.get("should_training_stop"))


def has_last_evaluation(state: dict[str, Any]) -> bool:
    """The last checkpoint may be saved before the evaluation of its own step."""
    evaluations = (e for e in state["log_history"] if any(key.startswith("eval_") for key in e))
    steps = [each.get("step") for each in evaluations]
    return not steps or state["global_step"] in steps


def parse_log_entry(record: dict[str, Any]) -> LoggedRow:
    row = parse_record(record, SPEED_COLUMN)
    return {"train_loss" if name == "loss" else name: value for name, value in row.items()}
