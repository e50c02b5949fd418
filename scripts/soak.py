"""Kill each study at 50 seeded random moments, and compare its end with an uninterrupted one."""

import csv
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, suppress
from pathlib import Path

import psutil

KILL_COUNT = 50
NETWORK_STUDY = """
dataset: fashion-mnist-sample
train_size: 1000
hidden: [200, 100]
normalization: batch
epochs: 60
seeds: 16
sweep: {keep_ratio: [1.0, 0.5], mixup: [0, 0.4]}
"""
SCRIPT = Path(__file__).resolve().parents[1] / "examples/argparse_script.py"
COMMAND_STUDY = f"""
command: ["{sys.executable}", "{SCRIPT}", "--weight-decay={{decay}}", "--seed={{seed}}"]
seeds: 200
sweep: {{decay: [0, 0.3]}}
"""


def start_study(results):
    command = [sys.executable, "-m", "dropexp", "run", "soak.yaml", "--results", results, "-j", "2"]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def wait_for_exit(process, status):
    errors = process.communicate()[1]  # returns only once the workers have closed the pipe too
    if process.returncode != status or "Traceback" in errors:
        sys.exit(f"Exit status {process.returncode}:\n{errors}")


def interrupt_study(rng, max_delay):
    process = start_study("interrupted")
    time.sleep(rng.uniform(0.1, max_delay))
    scenario = rng.choice(["SIGKILL", "SIGKILL", "SIGTERM", "SIGINT", "a worker, then SIGKILL"])
    if process.poll() is not None:
        sys.exit("The study ended before the last kill; give it more seeds.")
    if scenario.startswith("a worker"):
        for worker in process.children()[:1]:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        time.sleep(rng.uniform(0, 0.4))
    process.send_signal(getattr(signal, scenario.split()[-1]))
    signal_time = time.monotonic()
    wait_for_exit(process, -signal.SIGKILL if scenario.endswith("SIGKILL") else 130)
    return scenario, time.monotonic() - signal_time


def read_metrics(results):
    with Path(results, "soak/metrics.csv").open() as file:
        return [row | {"seconds": ""} for row in csv.DictReader(file)]


def read_finished_runs():
    records = Path("interrupted").glob("soak/runs/*/*/run.json")
    return {path: text for path in records if '"done"' in (text := path.read_text())}


def soak_study(study):
    rng = random.Random(int(sys.argv[1]) if sys.argv[1:] else 0)
    os.environ |= {"DROPEXP_CHECKPOINT_SECONDS": "0.1", "DROPEXP_DATA_DIR": "data"}
    Path("soak.yaml").write_text(study)
    start_time = time.monotonic()
    wait_for_exit(start_study("uninterrupted"), 0)
    # On any machine, the delays then sum to about that duration, and startup takes part of each.
    max_delay = 2 * (time.monotonic() - start_time) / KILL_COUNT
    kills, finished = [], {}
    for _ in range(KILL_COUNT):
        kills.append(interrupt_study(rng, max_delay))
        before, finished = finished, read_finished_runs()
        if not before.items() <= finished.items():
            sys.exit("A finished run was lost or trained again.")
    wait_for_exit(start_study("interrupted"), 0)
    if read_metrics("interrupted") != read_metrics("uninterrupted"):
        sys.exit("The metrics differ from those of the uninterrupted study.")
    print(f"Kills: {dict(Counter(scenario for scenario, _ in kills))}")
    print(f"{len(finished)} runs finished between kills; none was lost or trained again.")
    print(f"Every process exited within {max(seconds for _, seconds in kills):.2f} s.")
    print(
        f"All {len(read_metrics('interrupted')):,} rows of metrics equal the uninterrupted study's."
    )


if __name__ == "__main__":
    for study in COMMAND_STUDY, NETWORK_STUDY:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            soak_study(study)
