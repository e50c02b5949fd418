"""Copied and moved study directories."""

import getpass
import shutil
import socket
from pathlib import Path

import numpy as np
from helpers import MIXED_EXPECTATIONS, make_blobs, run_cli, run_study_cli, write_study

import dropexp


def test_copied_study_resumes_when_dataset_is_available(monkeypatch):
    run_cli("run", write_study(expect=MIXED_EXPECTATIONS, seeds=1))
    shutil.copytree("results/study", "colleague/inbox/shared")
    monkeypatch.chdir("colleague")
    assert "blobs.npz" in run_cli("run", "inbox/shared", status=2).stderr
    other = make_blobs(seed=1)
    np.savez("blobs.npz", x=other.x, y=other.y)
    assert "not the data" in run_cli("run", "inbox/shared", status=2).stderr
    shutil.copy("../blobs.npz", ".")
    assert "training 2 runs" in run_cli("run", "inbox/shared", "--set", "seeds=2").stderr
    assert len(dropexp.load("inbox/shared").check()) == 4


def test_study_directory_is_portable(tmp_path):
    run_study_cli(dataset=str(tmp_path / "blobs.npz"))
    table = dropexp.load().report("table")
    shutil.move("results/study", "copy")
    for directory in ("results", "data-directory"):
        shutil.rmtree(directory)
    Path("blobs.npz").unlink()
    assert run_cli("report", "copy").stdout.strip() == table.strip()
    for path in Path("copy").rglob("*.*"):
        if path.suffix in (".json", ".csv"):
            words = path.read_text().replace("/", '"').split('"')
            assert not {tmp_path.name, socket.gethostname(), getpass.getuser()} & set(words)
    assert tmp_path.name not in Path("copy/report.html").read_text("utf-8")
