"""Export to TensorBoard: one event file for each run, which a second export replaces."""

import io
import re
import time
from pathlib import Path

from dropexp.analysis.summary import Summary
from dropexp.core.errors import build_extra_error
from dropexp.core.files import write_atomically
from dropexp.report.exports.runs import ExportedRun, iterate_exported_runs

try:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb
    from tensorboard.summary.writer.record_writer import RecordWriter
except ImportError:
    raise build_extra_error("Exporting to TensorBoard", "tensorboard") from None

EVENT_FILE = "events.out.tfevents.0.dropexp"


def serialize_events(run: ExportedRun) -> bytes:
    now = time.time()
    by_step = {step: Event(wall_time=now, step=step) for step in sorted({p[1] for p in run.points})}
    for name, step, value in run.points:
        by_step[step].summary.value.add(tag=name, simple_value=value)
    version = Event(wall_time=now, file_version="brain.Event:2")
    hparams = Event(wall_time=now, summary=hparams_pb(run.parameters))
    writer = RecordWriter(buffer := io.BytesIO())
    for event in (version, hparams, *by_step.values()):
        writer.write(event.SerializeToString())
    return buffer.getvalue()


def export_tensorboard(summary: Summary, destination: str) -> str:
    """Return the study's log directory."""
    root = Path(destination).expanduser() / summary.plan.name
    # A condition keeps its directory even if its label changes with the sweep.
    directories = {path.name.rpartition("-")[2]: path for path in root.glob("*-*")}
    for run in iterate_exported_runs(summary):
        name = f"{re.sub(r'[^\w.]+', '_', run.label).strip('._')[:60]}-{run.condition_id}"
        directory = directories.get(run.condition_id, root / name) / f"seed-{run.seed}"
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically(directory / EVENT_FILE, serialize_events(run))
    return str(root)
