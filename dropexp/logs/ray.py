"""The trial directories of Ray Tune."""

import json
import re
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from dropexp.logs.base import LocatedRun, LoggedRow, LoggedRun, LogReader
from dropexp.logs.files import READ_ERRORS, exclude_on_error, parse_record, read_csv_records
from dropexp.logs.layouts import RAY_COLUMNS
from dropexp.logs.values import flatten_mapping

IGNORED_COLUMN = re.compile(f"{RAY_COLUMNS}|trial_id|config/.+")


class RayReader(LogReader):
    """A trial's directory: settings in params.json, and metrics in progress.csv."""

    layout = "Ray Tune"
    log_name = "progress.csv"
    sibling_names = ("params.json", "error.txt")

    def __init__(self) -> None:
        self.read_statuses = cache(read_statuses)  # one file describes all trials

    def read_run_directory(self, directory: Path, paths: list[Path]) -> LocatedRun | None:
        names = {path.name for path in paths}
        if not is_trial_directory(directory, names):
            return None
        run = LoggedRun(str(directory), self.layout, {}, [])
        with exclude_on_error(run):
            status = self.read_statuses(directory.parent).get(directory.name)
            if "params.json" in names:
                params = json.loads((directory / "params.json").read_bytes())
                run.settings = flatten_mapping(params) if isinstance(params, dict) else {}
            if "progress.csv" in names:
                run.rows = read_progress(directory)
            # A trial that was retried until it finished still has an error.txt.
            if status == "ERROR" or (status is None and "error.txt" in names):
                run.exclusion = "failed"
            elif status not in (None, "TERMINATED"):
                run.exclusion = str(status).lower()
        # The directory's name holds a trial ID, and rounds the values of params.json.
        return directory.parent if "params.json" in names else directory, run


def is_trial_directory(directory: Path, names: set[str]) -> bool:
    if "params.json" in names and names & {"params.pkl", "error.txt"}:
        return True
    # Other libraries write a progress.csv too.
    with suppress(*READ_ERRORS):
        records = read_csv_records(directory / "progress.csv") if "progress.csv" in names else ()
        return any({"training_iteration", "done"} <= set(record) for record in islice(records, 1))
    return False


def read_progress(directory: Path) -> list[LoggedRow]:
    records = read_csv_records(directory / "progress.csv")
    rows = [parse_record(record, IGNORED_COLUMN) for record in records]
    for row in rows:
        if "training_iteration" in row:
            row["epoch"] = row.pop("training_iteration")
    return rows


def read_statuses(experiment_directory: Path) -> dict[str, str]:
    """Return each trial's status by its directory's name, from the latest experiment state.

    The column `done` cannot tell: it stays False when a training function returns.
    """
    paths = sorted(experiment_directory.glob("experiment_state-*.json"))
    if not paths:
        return {}
    try:
        state = json.loads(paths[-1].read_bytes())
        texts = [pair[0] for pair in state.get("trial_data", [])] or state.get("checkpoints", [])
        trials = [json.loads(text) if isinstance(text, str) else text for text in texts]
        return {
            Path(trial.get("relative_logdir") or trial.get("logdir") or "").name: trial["status"]
            for trial in trials
        }
    except ValueError, LookupError, TypeError, AttributeError:
        raise ValueError(f"{paths[-1].name} is not a Ray Tune experiment state") from None
