"""Export to MLflow: one experiment for the study, and one run for each run."""

import hashlib
import logging
import os
import re
import time
from itertools import batched
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dropexp.analysis.summary import Summary
from dropexp.core.errors import InputError, build_extra_error
from dropexp.core.text import redact_url
from dropexp.logs.exported import SUPERSEDED_MARK
from dropexp.report.exports.runs import ExportedRun, iterate_exported_runs

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
try:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError
except ImportError:
    raise build_extra_error("Exporting to MLflow", "mlflow") from None

KEY_TAG, DIGEST_TAG = "dropexp.run", "dropexp.digest"
MAX_METRICS_PER_BATCH, MAX_PARAMS_PER_BATCH = 1000, 100  # MLflow's limits


def get_tracking_uri(destination: str) -> str:
    """A path means an SQLite database, because MLflow has retired its file store."""
    if "://" in destination or destination.startswith("file:") or destination == "databricks":
        return destination
    path = Path(destination).expanduser().absolute()
    path = path if path.suffix in (".db", ".sqlite") else path / "mlflow.db"
    path.parent.mkdir(parents=True, exist_ok=True)
    return f"sqlite:///{quote(path.as_posix(), safe='/: ')}"  # ? and % are URI syntax


def open_experiment(client: Any, name: str, uri: str) -> str:
    """Return the id of the experiment `name`, which is created if it does not exist."""
    experiment = client.get_experiment_by_name(name)
    if experiment and experiment.lifecycle_stage == "deleted":
        raise InputError(
            f"The MLflow experiment {name} is deleted, and its name remains reserved. Choose "
            f"another --out, or set MLFLOW_TRACKING_URI to {redact_url(uri)} and run "
            f"`mlflow experiments restore --experiment-id {experiment.experiment_id}`"
        )
    return str(experiment.experiment_id if experiment else client.create_experiment(name))


def list_exported_runs(client: Any, experiment_id: str) -> dict[str, Any]:
    pages = [client.search_runs([experiment_id])]
    while pages[-1].token:
        pages.append(client.search_runs([experiment_id], page_token=pages[-1].token))
    runs = (run for page in pages for run in page if KEY_TAG in run.data.tags)
    return {run.data.tags[KEY_TAG]: run for run in runs}


def write_run(client: Any, experiment_id: str, run: ExportedRun, key: str, old: Any) -> None:
    """Write `run`, unless `old`, its previous export, is equal. MLflow's params are immutable."""
    parameters = {name: str(value) for name, value in run.parameters.items()}
    digest = hashlib.sha256(repr(run.points).encode()).hexdigest()
    if old:
        old_state = old.info.status, old.data.tags.get(DIGEST_TAG), old.data.params
        if old_state == ("FINISHED", digest, parameters):
            return
        # It was interrupted, trained again, or marked differently.
        client.delete_run(old.info.run_id)
    tags, name = {KEY_TAG: key, DIGEST_TAG: digest}, f"{run.label}, seed {run.seed}"[:250]
    run_id = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
    for items in batched(parameters.items(), MAX_PARAMS_PER_BATCH, strict=False):
        client.log_batch(run_id, params=[Param(name, value) for name, value in items])
    timestamp = int(1000 * time.time())
    for points in batched(run.points, MAX_METRICS_PER_BATCH, strict=False):
        client.log_batch(run_id, [Metric(n, value, timestamp, step) for n, step, value in points])
    client.set_terminated(run_id)


def export_mlflow(summary: Summary, destination: str) -> str:
    """Write the runs that changed, and mark those that the study no longer has.

    Return the tracking URI, without credentials.
    """
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    uri = get_tracking_uri(destination)
    try:
        client = MlflowClient(uri)
        experiment_id = open_experiment(client, summary.plan.name, uri)
        exported = list_exported_runs(client, experiment_id)
        for run in iterate_exported_runs(summary):
            key = f"{run.condition_id}/{run.seed}"
            write_run(client, experiment_id, run, key, exported.pop(key, None))
        for old in exported.values():
            if SUPERSEDED_MARK not in old.data.params:
                client.log_batch(old.info.run_id, params=[Param(SUPERSEDED_MARK, "True")])
    except (MlflowException, SQLAlchemyError) as error:
        reason = re.sub(
            r"\S+://\S+", lambda match: redact_url(match[0]), str(error).splitlines()[0]
        )
        raise InputError(
            f"MLflow failed at {redact_url(uri)}: {reason[:300]}. Check --out."
        ) from None
    return redact_url(uri)
