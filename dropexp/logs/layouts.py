"""Tables whose columns have documented roles: MLflow, W&B, Ray Tune, Optuna and scikit-learn."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple


class ColumnRole(Enum):
    """What a column of a table says about its runs."""

    SETTING = auto()
    METRIC = auto()
    EPOCH = auto()
    RUN_ID = auto()
    STATE = auto()
    START_TIME = auto()
    IGNORED = auto()


class TableLayout(NamedTuple):
    """How one program's table is recognized and read. Register it in `LAYOUTS`."""

    name: str
    required: Sequence[str]  # patterns that each match one of its columns
    roles: dict[str, ColumnRole]  # by pattern. A group is the name without its prefix.
    sign: int = 0  # of an improvement in its metrics, if they share one
    has_histories: bool = False  # whether a run can have several rows

    def matches_columns(self, names: Sequence[str]) -> bool:
        return all(any(re.fullmatch(each, name) for name in names) for each in self.required)

    def find_role(self, name: str) -> tuple[ColumnRole | None, str]:
        """Return the role and the name of a column, or None if the layout leaves it open."""
        for pattern, role in self.roles.items():
            if match := re.fullmatch(pattern, name):
                return role, match[match.lastindex or 0]
        return None, name


SETTING, METRIC, EPOCH, RUN_ID, STATE, START_TIME, IGNORED = ColumnRole
RAY_COLUMNS = (  # what Ray adds to every result, from ray/tune/result.py
    "done|should_checkpoint|checkpoint_dir_name|date|_?timestamp|pid|hostname|node_ip|logdir|"
    "experiment_(?:id|tag)|_?time_(?:this_iter|total)_s|warmup_time|(?:timesteps|episodes)_total|"
    "(?:time|timesteps|iterations)_since_restore|_training_iteration"
)
WANDB_COLUMNS = (
    "ID|Notes|User|Tags|Runtime|Sweep|Hostname|Description|Updated|End Time|Commit|GitHub|"
    "GPU Count|GPU Type|Job Type|_.*"
)
LAYOUTS = (
    TableLayout(  # mlflow.search_runs
        "MLflow",
        [r"run_id|params\..+", r"metrics\..+"],
        {
            r"params\.(.+)": SETTING,
            r"metrics\.(.+)": METRIC,
            "run_id": RUN_ID,
            "status": STATE,
            "start_time": START_TIME,
            ".*": IGNORED,
        },
    ),
    TableLayout(  # the download of the web page, which does not mark parameters and metrics
        "MLflow",
        ["Run ID", "Status"],
        {
            "Run ID": RUN_ID,
            "Status": STATE,
            "Start Time": START_TIME,
            "Name|Duration|Source Type|Source Name|User|Dataset|Description": IGNORED,
        },
    ),
    TableLayout(  # it does not mark config and summary keys
        "W&B",
        ["Name", "Created|Runtime|Sweep|_wandb"],
        {"Name": RUN_ID, "State": STATE, "Created": START_TIME, WANDB_COLUMNS: IGNORED},
    ),
    TableLayout(  # a table from its API, where several runs can have one name
        "W&B",
        ["id", "_step|_runtime|_timestamp|_wandb.*"],
        {"id|name": RUN_ID, "_(?!step$).*": IGNORED},
        has_histories=True,
    ),
    TableLayout(
        "Ray Tune",
        ["training_iteration", "trial_id"],
        {
            "config/(.+)": SETTING,
            "training_iteration": EPOCH,
            "trial_id": RUN_ID,
            RAY_COLUMNS: IGNORED,
            ".*": METRIC,
        },
        has_histories=True,
    ),
    TableLayout(
        "Optuna",
        ["number", "value|values?_.+", "params_.+"],
        {
            "params_(.+)": SETTING,
            "value|values_.+": METRIC,
            "value_(.+)": METRIC,  # after study.set_metric_names
            "number": RUN_ID,
            "state": STATE,
            "user_attrs_(seed)": SETTING,
            "user_attrs_(.+)": METRIC,
            ".*": IGNORED,
        },
    ),
    TableLayout(  # every scorer is greater-is-better; its folds are not independent runs
        "scikit-learn",
        ["mean_test_.+", "param_.+"],
        {
            "param_(.+)": SETTING,
            "mean_((?:test|train)_.+)": METRIC,
            "iter|n_resources|seed": SETTING,
            ".*": IGNORED,
        },
        sign=1,
    ),
)
GENERIC = TableLayout("table", [], {}, has_histories=True)


def find_layout(names: Sequence[str]) -> TableLayout:
    return next((each for each in LAYOUTS if each.matches_columns(names)), GENERIC)
