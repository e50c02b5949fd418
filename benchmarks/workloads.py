"""A study's config, and the same work for the PyTorch peer."""

import csv
import json
import sys
import tempfile
from pathlib import Path

import yaml
from measure import DROPEXP

from dropexp.workflows.preparation import prepare_run

DIRECTORY = Path(__file__).resolve().parent
MISSION = yaml.safe_load((DIRECTORY.parent / "configs/sweep.yaml").read_text())
del MISSION["expect"]
MISSION["seeds"] = 5


def create_directory(scratch):
    return Path(tempfile.mkdtemp(dir=scratch))


def create_dropexp_command(scratch, config, program=DROPEXP):
    path = Path(tempfile.mkstemp(".yaml", dir=scratch)[1])
    path.write_text(yaml.safe_dump(config | {"name": "study"}, sort_keys=False))
    return [*program, "run", path]


def write_peer_work(scratch, config, **changes):
    """Return the path of a JSON file. The peer reads the same cached arrays as dropexp."""
    prepared, _ = prepare_run(create_dropexp_command(scratch, config)[-1], {}, scratch / "unused")
    [data], conditions = prepared.data.loaded.values(), list(prepared.plan.candidates.values())
    work = dict(conditions[0].settings) | {
        "x": str(data.get_paths()[0]),
        "y": str(data.get_paths()[1]),
        "pool_size": data.info.pool_size,
        "class_count": data.info.class_count,
        "runs": [[s, c.settings.keep_ratio] for s in prepared.plan.seeds for c in conditions],
    }
    path = Path(tempfile.mkstemp(".json", dir=scratch)[1])
    path.write_text(json.dumps(work | changes))
    return path


def create_peer_commands(work_path, process_count):
    script = DIRECTORY / "pytorch_peer.py"
    return [
        [sys.executable, script, work_path, str(i), str(process_count)]
        for i in range(process_count)
    ]


def read_summary(directory):
    return list(csv.DictReader((directory / "results/study/summary.csv").read_text().splitlines()))
