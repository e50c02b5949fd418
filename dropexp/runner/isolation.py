"""A process of its own for each run of user code, so that no state passes between runs.

The worker imports the installed libraries once, and forks; on macOS and Windows it starts a new
interpreter. The user's modules are executed in the child, whose process group ends with the run.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from dropexp.backends.code.sources import is_installed

POLL_SECONDS, TERMINATION_TIMEOUT_SECONDS = 0.1, 0.3
PR_SET_CHILD_SUBREAPER = 36
# Windows has no fork, and the system libraries of macOS can crash after one (CPython's bpo-33725).
START_METHOD = "spawn" if sys.platform in ("darwin", "win32") else "fork"
Send = Callable[[Any], None]
# The descriptors of the worker's pipes. A child that kept them would hide the worker's exit.
private_descriptors: list[int] = []


def preload_libraries(names: Iterable[str]) -> None:
    """Import the installed modules among `names`, if runs are forked and so inherit them."""
    if START_METHOD != "fork":
        return
    for name in names:
        with suppress(Exception):  # the run reports the error, if it needs this module
            spec = None if name in sys.modules else find_spec(name.partition(".")[0])
            if spec and spec.origin and is_installed(Path(spec.origin)):
                import_module(name)


def reseed_libraries() -> None:
    """A preloaded generator would otherwise draw the same numbers in every run."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def flush_output() -> None:
    with suppress(OSError, ValueError, TypeError):  # closed by user code, or Windows
        sys.stdout.flush()
        sys.stderr.flush()
        ctypes.CDLL(None).fflush(None)


def exit_with_worker(connection: Connection) -> None:
    """The connection closes when the worker exits in any way."""
    with suppress(EOFError, OSError):
        connection.recv()
    terminate_process_tree(os.getpid())


def enter_child(
    function: Callable[[Send, Path], None], connection: Connection, directory: Path
) -> None:
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)
        for descriptor in private_descriptors:
            os.dup2(sys.stdin.fileno(), descriptor)
    if sys.platform == "linux":  # orphans stay its descendants, even in a session of their own
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    threading.Thread(target=exit_with_worker, args=(connection,), daemon=True).start()
    output = os.open(directory / "output", os.O_WRONLY | os.O_APPEND)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    sys.stdout = open(1, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
    tempfile.tempdir = str(directory)  # removed with the run, even if that is killed
    multiprocessing.set_start_method(None, force=True)
    reseed_libraries()

    def send_message(message: Any) -> None:
        flush_output()
        connection.send(message)

    function(send_message, directory)
    threading.Event().wait()  # its children are found through it


def terminate_process_tree(pid: int) -> None:
    """End the process, its descendants, and the orphans in its group."""
    processes: list[psutil.Process] = []
    with suppress(psutil.Error):
        processes = psutil.Process(pid).children(recursive=True)
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + TERMINATION_TIMEOUT_SECONDS
    for process in processes:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)
            process.kill()
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL) if hasattr(os, "killpg") else os.kill(pid, signal.SIGTERM)


def run_isolated(
    function: Callable[[Send, Path], None], handle_message: Callable[[Any, str], bool]
) -> tuple[int | None, str]:
    """Call `function(send, scratch_directory)` in a child process. It must be picklable.

    `handle_message(message, output)` returns whether that message was the last. If the child exits
    before then, return its exit status and its remaining output.
    """
    context = multiprocessing.get_context(START_METHOD)
    connection, child_connection = context.Pipe()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, connection:
        (path := Path(name, "output")).touch()
        process = context.Process(target=enter_child, args=(function, child_connection, Path(name)))  # type: ignore[attr-defined]
        private_descriptors.append(connection.fileno())
        process.start()
        private_descriptors.pop()
        child_connection.close()
        with path.open(encoding="utf-8", errors="replace", newline="") as output:
            try:
                with suppress(EOFError, OSError):
                    # A child of the run may hold the connection open after the run has crashed.
                    while (has_message := connection.poll(POLL_SECONDS)) or process.is_alive():
                        if handle_message(
                            connection.recv() if has_message else None, output.read()
                        ):
                            return None, ""
                process.join(1)
                return process.exitcode or 1, output.read()
            finally:
                terminate_process_tree(process.pid)
                process.kill()
                process.join()
