"""Logs the files that this Python process reads, fails to find, lists and writes.

Python imports it at start-up, as this directory is first on PYTHONPATH. That may be any Python from
3.8, without dropexp, so this file uses the standard library and older syntax only.

All processes of a run append to one log. A record is "KIND STATE PATH" and a null byte.
"""

from __future__ import annotations

import os
import site
import sys
from contextlib import suppress
from importlib.util import source_from_cache
from stat import S_ISREG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

LOG_VARIABLE, PROJECT_VARIABLE = "DROPEXP_TRACE", "DROPEXP_PROJECT"
DIRECTORY = os.path.dirname(os.path.abspath(__file__))
SYSTEM_DIRECTORIES = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr", "/lib", "/System")
DATA_PREFIXES = ("/dev/shm/", "/run/media/")  # below system directories
WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
# The audit events that change a path, with the indices of those arguments. The last is a dir_fd.
WRITE_EVENTS = {"os.rename": (0, 1), "os.remove": (0,), "os.symlink": (1,)}
NO_DIR_FD = -1
get_status = os.stat  # before it is wrapped


def format_state(status: os.stat_result) -> str:
    """Return text that changes with every write to the file."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def list_foreign_prefixes(project: str, log_path: str) -> tuple[str, ...]:
    """Return the directories of this Python and of the system, unless they hold the project."""
    directories = [
        *SYSTEM_DIRECTORIES,
        *(sys.prefix, sys.base_prefix, os.path.dirname(os.__file__), *site.getsitepackages()),
        os.path.dirname(os.path.dirname(DIRECTORY)),  # dropexp
        os.path.dirname(log_path),
    ]
    prefixes = [os.path.join(each, "") for each in directories]
    prefixes.append(os.path.expanduser(os.path.join("~", ".")))  # libraries' caches and settings
    return tuple(each for each in prefixes if not project.startswith(each))


class Tracer:
    """An audit hook, and the last finder on sys.meta_path, which sees the imports that fail."""

    def __init__(self, log_path: str, project: str) -> None:
        self.log_path, self.project = log_path, os.path.join(project, "")
        self.foreign_prefixes = list_foreign_prefixes(self.project, log_path)
        self.records: set[bytes] = set()  # that the log has
        self.log_size, self.descriptor = 0, os.open(log_path, os.O_WRONLY | os.O_APPEND)

    def install_hooks(self) -> None:
        self.read_log()
        self.write_records("python", "")
        sys.addaudithook(self.handle_event)
        sys.meta_path.append(self)
        TracedStat(self).replace_os_stat()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.read_log)

    def read_log(self) -> None:
        """A data loader starts new processes for each epoch, which would log each file again."""
        with suppress(OSError), open(self.log_path, "rb") as file:
            file.seek(self.log_size)
            content = file.read()
            self.records.update(content.split(b"\0")[:-1])
            self.log_size += content.rfind(b"\0") + 1

    def write_records(self, kind: str, *paths: str, state: str = "-") -> None:
        records = {os.fsencode(f"{kind} {state} {path}") for path in paths} - self.records
        if records:
            self.records |= records
            with suppress(OSError):
                os.write(self.descriptor, b"\0".join(records) + b"\0")

    def resolve_path(self, argument: Any) -> str | None:
        """Return the absolute path, or None for a descriptor and for a file of a library."""
        try:
            path = os.path.abspath(os.fsdecode(argument))
        except Exception:  # the traced call reports an invalid argument
            return None
        is_installed = "site-packages" in path and not path.startswith(self.project)
        is_system = (path + os.sep).startswith(self.foreign_prefixes)
        is_data = path.startswith(DATA_PREFIXES) and not path.startswith(self.log_path)
        is_foreign = is_installed or (is_system and not is_data)
        return None if is_foreign or "\0" in path else path

    def handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """The audit hook. An exception here would be raised by the traced call."""
        if event == "open":
            self.trace_open(self.resolve_path(arguments[0]), arguments[2])
        elif event in ("os.listdir", "os.scandir"):
            # A search for modules depends on their names only, which `find_spec` logs.
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if not caller.startswith(("importlib", "_frozen_importlib", "pkg_resources", __name__)):
                self.trace_listing(self.resolve_path(arguments[0] or "."))
        elif event == "os.mkdir" and not os.path.lexists(arguments[0]):
            self.trace_open(self.resolve_path(arguments[0]), WRITE_FLAGS)
        elif event in WRITE_EVENTS and arguments[-1] == NO_DIR_FD:
            # With a dir_fd, as in shutil.rmtree, a path is not relative to the working directory.
            for index in WRITE_EVENTS[event]:
                self.trace_open(self.resolve_path(arguments[index]), WRITE_FLAGS)
        elif event == "dropexp.import":
            self.write_records("module", arguments[0])

    def trace_open(self, path: str | None, flags: int) -> None:
        if path is None:
            return
        if flags & WRITE_FLAGS:
            self.write_records("write", path)
            return
        if path.endswith(".pyc"):  # an import may open only the bytecode
            with suppress(ValueError):
                self.trace_open(self.resolve_path(source_from_cache(path)), flags)
                return
        try:
            status = get_status(path)
        except OSError:
            self.write_records("absent", path)
            return
        if S_ISREG(status.st_mode):
            self.write_records("read", path, state=format_state(status))

    def trace_listing(self, path: str | None) -> None:
        if path is None or os.fsencode(f"listed - {path}") in self.records:
            return
        with suppress(OSError):
            prefix = os.path.join(path, "")
            self.write_records("present", *(prefix + name for name in os.listdir(path)))
        self.write_records("listed", path)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> None:
        for directory in sys.path if path is None else path:
            base = os.path.join(str(directory), name.rpartition(".")[2])
            for candidate in (base + ".py", os.path.join(base, "__init__.py")):
                self.trace_open(self.resolve_path(candidate), os.O_RDONLY)


class TracedStat:
    """Replaces os.stat, which raises no audit event, to see `exists` fail in the project.

    It is no function, because pathlib before 3.11 would bind one as a method.
    """

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    def replace_os_stat(self) -> None:
        os.stat = self
        for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if get_status in functions:
                functions.add(self)

    def __call__(self, path: Any, **options: Any) -> os.stat_result:
        try:
            return get_status(path, **options)
        except FileNotFoundError:
            resolved = self.tracer.resolve_path(path)
            if resolved and resolved.startswith(self.tracer.project):
                self.tracer.write_records("absent", resolved)
            raise


def import_hidden_sitecustomize() -> None:
    """Execute the user's or the distribution's own sitecustomize, which this file hides."""
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != DIRECTORY]
    this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


if __name__ == "sitecustomize":
    if os.path.exists(os.environ.get(LOG_VARIABLE, "")) and hasattr(sys, "addaudithook"):
        Tracer(os.environ[LOG_VARIABLE], os.environ[PROJECT_VARIABLE]).install_hooks()
    import_hidden_sitecustomize()
