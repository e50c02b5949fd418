"""A store gives the right result or a clear error, whatever happened to its files."""

import errno
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    REPOSITORY,
    list_run_directories,
    make_blobs,
    read_stored_metrics,
    run_cli,
    start_cli,
    wait_for_exit,
    wait_until,
    write_study,
)
from hypothesis import given
from hypothesis import strategies as st

import dropexp
from dropexp.core.files import hold_lock, write_atomically
from dropexp.store.schemas import RunRecord, read_record, serialize_record

EXPECT = [{"metric": "val_acc", "at_least": 0}]


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("fault", ["value", "key", "other seed", "other condition"])
def test_edited_or_misplaced_run_is_named_and_trained_again(fault, format):
    config = REPOSITORY / "tests/stores/format-1.yaml"
    if format == 1:
        shutil.copytree(config.with_suffix(""), "results/format-1")
    else:
        run_cli("run", config)
    first, other_seed, other_condition, _ = list_run_directories()
    if fault == "value":
        edit_json(first / "run.json", lambda record: record["final"].update(val_acc=0.99))
    elif fault == "key":
        edit_json(first / "run.json", lambda record: record.update(values=record.pop("final")))
    else:
        shutil.copytree(
            other_seed if fault == "other seed" else other_condition, first, dirs_exist_ok=True
        )
    assert "1 run damaged" in dropexp.load("format-1").problems[0]
    assert "training 1 run " in run_cli("run", config).stderr


DAMAGES = st.one_of(
    st.sampled_from([b"", b"[]", b"{}", b"null", b"\xff\xfe", b"\0", b'{"format": 1}', None]),
    st.tuples(st.floats(0, 1, exclude_max=True), st.binary(max_size=3), st.integers(0, 3)),
    st.tuples(st.floats(0, 1, exclude_max=True), st.just(b""), st.just(10**9)),
)


def test_any_damage_gives_the_right_result_or_a_clear_error():
    expected = dropexp.run(write_study(expect=EXPECT), save_weights=True).summary
    paths = sorted(path for path in Path("results").rglob("*") if path.is_file())

    @given(st.lists(st.tuples(st.sampled_from(paths), DAMAGES), min_size=4, max_size=4))
    def check_damages(damages):
        for path, damage in damages:
            content = path.read_bytes()
            if isinstance(damage, tuple):
                start = int(damage[0] * len(content))
                damage = content[:start] + damage[1] + content[start + damage[2] :]
            path.unlink() if damage is None else path.write_bytes(damage)
            try:
                results = dropexp.load()
                results.report("md")
                assert results.summary.equals(expected) or results.problems
                assert results.check()[0].status in ("pass", "undecided")
            except dropexp.InputError as error:
                assert str(error).endswith((".", "?"))
            finally:
                path.write_bytes(content)

    check_damages()


def test_report_from_an_older_snapshot_keeps_the_newer_tables():
    run_cli("run", write_study(seeds=1))
    snapshot = dropexp.load()
    run_cli("run", write_study(seeds=2))
    expected = read_stored_metrics()
    snapshot.save_report()
    assert read_stored_metrics() == expected


def test_second_config_of_the_same_name_is_rejected():
    for name, epochs in ("a", 2), ("b", 3):
        Path(name).mkdir()
        write_study(f"{name}/s.yaml", dataset="../blobs.npz", epochs=epochs, seeds=1)
    run_cli("run", "a/s.yaml")
    for command in "run", "report":
        assert str(Path("a/s.yaml")) in run_cli(command, "b/s.yaml", status=2).stderr
    assert dropexp.load("a/s.yaml").metrics["epoch"].max() == 2
    Path("a/s.yaml").unlink()
    run_cli("run", "b/s.yaml")


def test_changed_data_is_reported_and_old_figures_are_removed():
    run_cli("run", write_study(seeds=1))
    derived = [Path("results/study", name) for name in ("gap.png", "report.html")]
    for path in derived:
        path.touch()
    run_cli("run", "study.yaml")
    assert all(path.exists() for path in derived)
    run_cli("run", write_study(seeds=1, sweep={}))
    assert not any(path.exists() for path in derived)
    other = make_blobs(seed=1)
    np.savez("blobs.npz", x=other.x, y=other.y)
    for command in ["plot"], ["report", "--format", "csv"]:
        assert "data of study has changed" in run_cli(*command).stderr


def test_every_format_states_the_overrides_and_check_states_its_fallback():
    run_cli("run", write_study(expect=EXPECT), "--set", "epochs=2")
    Path("study.yaml").unlink()
    results = dropexp.load(shutil.copytree("results/study", "copy"))
    for format in "table", "md", "csv", "json", "latex", "html":
        assert "epochs=2" in results.report(format)
    assert all("val_acc at least 0" in results.report(format) for format in ("md", "html"))
    assert "stored `expect`" in run_cli("check", "copy").stderr


def test_pairs_with_other_streams_are_detected():
    assert not dropexp.run(write_study()).problems
    path = list_run_directories()[0] / "run.json"
    record = read_record(path, RunRecord).model_copy(update={"stream_checksum": 1})
    path.write_text(serialize_record(record))
    assert "matched pair" in dropexp.load().problems[0]


def test_threads_do_not_share_temporary_files():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: write_atomically(Path("file"), str(i)), range(400)))
        write_study(seeds=1, sweep={})
        studies = pool.map(
            lambda i: dropexp.run("study.yaml", set={"name": f"s{i % 4}"}), range(24)
        )
        assert all(results.complete for results in studies)


def test_results_survive_a_change_of_directory(monkeypatch):
    run_cli("run", write_study(expect=EXPECT, seeds=1))
    results = dropexp.load("study.yaml")
    monkeypatch.chdir("results")
    assert results.save_plot("filters").exists()
    assert results.check()[0].status == "pass"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({"jobs": jobs}, "jobs cannot be") for jobs in ("2", 1.5, 0, True)),
        ({"config": None}, "config cannot be"),
        ({"results": None}, "results cannot be"),
        ({"set": {"epochs": "many"}}, "^the set argument"),
        ({"config": {"epochs": "many"}}, "^the config dict"),
    ],
)
def test_invalid_python_arguments(arguments, message):
    with pytest.raises(dropexp.InputError, match=message):
        dropexp.run(**{"config": write_study()} | arguments)


def test_accented_name_in_an_ascii_locale():
    Path(write_study()).write_text("name: café\ndataset: blobs.npz\nepochs: 1\nseeds: 1", "utf-8")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    status = 2 if sys.platform == "linux" else 0
    wait_for_exit(start_cli("run", "study.yaml", env=environment), status)


def test_short_write_is_reported_as_a_full_disk(monkeypatch):
    def fail_write(*_):
        raise OSError("1920 requested and 0 written")

    write_study()
    monkeypatch.setattr(np, "save", fail_write)
    with pytest.raises(OSError) as error:
        dropexp.run("study.yaml")
    assert error.value.errno == errno.ENOSPC


def test_waiting_names_the_lock_file(monkeypatch):
    lock, waiting = Path("a.lock"), []

    def acquire_lock():
        with hold_lock(lock, "Waiting."):
            pass

    monkeypatch.setattr("dropexp.core.files.logger.info", waiting.append)
    with ThreadPoolExecutor() as pool, hold_lock(lock, ""):
        pool.submit(acquire_lock)
        assert "a.lock" in wait_until(lambda: waiting)[0]
