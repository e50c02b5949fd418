"""Export to MLflow: one experiment for the study, and one run for each run."""

import hashlib
import logging
import os
import re
import time
from itertools import batched
from pathlib import Path
from typing import Any

from dropexp.analysis.summary import Summary
from dropexp.core.errors import InputError, build_extra_error
from dropexp.core.text import redact_url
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
    if "://" in destination or destination.startswith(("file:", "databricks")):
        return destination
    path = Path(destination).expanduser().absolute()
    path = path if path.suffix in (".db", ".sqlite") else path / "mlflow.db"
    path.parent.mkdir(parents=True, exist_ok=True)
    return f"sqlite:///{path}"


def list_exported_runs(client: Any, experiment_id: str) -> dict[str, Any]:
    pages = [client.search_runs([experiment_id])]
    while pages[-1].token:
        pages.append(client.search_runs([experiment_id], page_token=pages[-1].token))
    return {run.data.tags.get(KEY_TAG): run for page in pages for run in page}


def write_run(client: Any, experiment_id: str, run: ExportedRun, exported: dict[str, Any]) -> None:
    key = f"{run.condition_id}/{run.seed}"
    digest = hashlib.sha256(repr(run.points).encode()).hexdigest()
    if old := exported.get(key):
        if old.info.status == "FINISHED" and old.data.tags.get(DIGEST_TAG) == digest:
            return
        client.delete_run(old.info.run_id)  # it was interrupted, or has been trained again
    tags, name = {KEY_TAG: key, DIGEST_TAG: digest}, f"{run.label}, seed {run.seed}"[:250]
    run_id = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
    for items in batched(run.parameters.items(), MAX_PARAMS_PER_BATCH, strict=False):
        client.log_batch(run_id, params=[Param(name, str(value)) for name, value in items])
    timestamp = int(1000 * time.time())
    for points in batched(run.points, MAX_METRICS_PER_BATCH, strict=False):
        client.log_batch(run_id, [Metric(n, value, timestamp, step) for n, step, value in points])
    client.set_terminated(run_id)


def export_mlflow(summary: Summary, destination: str) -> str:
    """Return the tracking URI."""
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    uri, name = get_tracking_uri(destination), summary.plan.name
    try:
        client = MlflowClient(uri)
        experiment = client.get_experiment_by_name(name)
        experiment_id = experiment.experiment_id if experiment else client.create_experiment(name)
        exported = list_exported_runs(client, experiment_id)
        for run in iterate_exported_runs(summary):
            write_run(client, experiment_id, run, exported)
    except (MlflowException, SQLAlchemyError) as error:
        reason = re.sub(
            r"\S+://\S+", lambda match: redact_url(match[0]), str(error).splitlines()[0]
        )
        raise InputError(
            f"MLflow failed at {redact_url(uri)}: {reason[:300]}. Check --out."
        ) from None
    return redact_url(uri)
