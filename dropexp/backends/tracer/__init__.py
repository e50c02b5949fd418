"""The tracer, which records what the Python processes of a run do with files."""

import os
from pathlib import Path
from typing import NamedTuple

from dropexp.backends.tracer.sitecustomize import DIRECTORY, LOG_VARIABLE, PROJECT_VARIABLE, Tracer


class Access(NamedTuple):
    """One record of the tracer's log."""

    kind: str  # python, module, read, absent, listed, present or write
    state: str  # of a file that is read
    path: str


def prepend_tracer(search_path: str) -> str:
    """Return a value of PYTHONPATH under which Python starts the tracer."""
    return os.pathsep.join(filter(None, [DIRECTORY, search_path]))


def start_tracing(log_path: Path, project: Path, includes_self: bool) -> None:
    """Trace every Python that this process starts from now on, and optionally this one."""
    os.environ[LOG_VARIABLE], os.environ[PROJECT_VARIABLE] = str(log_path), str(project)
    os.environ["PYTHONPATH"] = prepend_tracer(os.environ.get("PYTHONPATH", ""))
    if includes_self:
        Tracer(str(log_path), str(project)).install_hooks()


class TraceLog:
    """Reads the log while it grows."""

    def __init__(self, path: Path) -> None:
        self.path, self.offset = path, 0
        path.touch()

    def read_accesses(self) -> list[Access]:
        """Return the complete records since the previous call."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            content = file.read()
        self.offset += content.rfind(b"\0") + 1
        return [Access(*each.split(" ", 2)) for each in os.fsdecode(content).split("\0")[:-1]]
