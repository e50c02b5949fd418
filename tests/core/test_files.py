"""Atomic writes and file locks."""

import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import wait_until, write_study

import dropexp
from dropexp.core.files import hold_lock, write_atomically


def test_threads_do_not_share_temporary_files():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: write_atomically(Path("file"), str(i)), range(400)))
        write_study(seeds=1, sweep={})
        studies = pool.map(
            lambda i: dropexp.run("study.yaml", set={"name": f"s{i % 4}"}), range(24)
        )
        assert all(results.complete for results in studies)


def test_short_write_is_reported_as_a_full_disk(monkeypatch):
    def fail_write(*_):
        raise OSError("1920 requested and 0 written")

    write_study()
    monkeypatch.setattr(np, "save", fail_write)
    with pytest.raises(OSError) as error:
        dropexp.run("study.yaml")
    assert error.value.errno == errno.ENOSPC


def test_lock_wait_message_includes_lock_path(monkeypatch):
    lock, waiting = Path("a.lock"), []

    def acquire_lock():
        with hold_lock(lock, "Waiting."):
            pass

    monkeypatch.setattr("dropexp.core.files.logger.info", waiting.append)
    with ThreadPoolExecutor() as pool, hold_lock(lock, ""):
        pool.submit(acquire_lock)
        assert "a.lock" in wait_until(lambda: waiting)[0]
