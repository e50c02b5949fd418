"""The package's logger and progress display. Both write to standard error by default."""

import logging
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn
lazy from rich.table import Column

from dropexp.core.text import format_duration, sanitize_text, wrap_line

LOG_FRACTION_STEP = 0.2  # between two lines of redirected progress
MIN_LOG_SECONDS, MAX_LOG_SECONDS = 5, 300  # CI services cancel a job without output

ProgressUpdate = Callable[[float, str], None]  # completed fraction, detail
ProgressCallback = Callable[[str, float, str], None]  # task, completed fraction, detail

# Context variables, so that calls in different threads do not affect each other.
_is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)
_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


def print_message(text: str, file: TextIO | None = None) -> None:
    """Print sanitized `text`, by default to standard output. Only a terminal gets it wrapped."""
    file, width = file or sys.stdout, shutil.get_terminal_size().columns
    for line in sanitize_text(text).split("\n"):
        is_verbatim = line.startswith(" ") or not file.isatty()  # an indented line is for copying
        print(line if is_verbatim else wrap_line(line, width), file=file, flush=True)


class StderrHandler(logging.Handler):
    """Looks up sys.stderr for each record, because notebooks and progress bars replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR or not _is_quiet.get():
            print_message(self.format(record), sys.stderr)


logger = logging.getLogger("dropexp")
logger.addHandler(StderrHandler())
logger.setLevel(logger.level or logging.INFO)
logger.propagate = False  # a root handler would print each message again


@contextmanager
def configure_output(quiet: bool, progress: ProgressCallback | None) -> Iterator[None]:
    """Inside the block, report to `progress`. With `quiet`, this thread prints only errors."""
    with _is_quiet.set(quiet), _callback.set(progress):
        yield


@contextmanager
def track_progress(task: str) -> Iterator[ProgressUpdate]:
    """Report to the user's callback, else as a bar on a terminal, else as periodic log lines."""
    start_time = last_log_time = time.monotonic()
    last_fraction = 0.0

    def add_time_left(fraction: float, detail: str) -> str:
        if fraction <= 0:
            return detail
        seconds = (time.monotonic() - start_time) * (1 / fraction - 1)
        return f"about {format_duration(seconds)} left, {detail}"

    def log_progress(fraction: float, detail: str) -> None:
        nonlocal last_log_time, last_fraction
        has_advanced = fraction - last_fraction >= LOG_FRACTION_STEP
        interval = MIN_LOG_SECONDS if has_advanced else MAX_LOG_SECONDS
        if time.monotonic() - last_log_time >= interval:
            last_log_time, last_fraction = time.monotonic(), fraction
            logger.info(f"{task}: {fraction:.0%}, {add_time_left(fraction, detail)}")

    if callback := _callback.get():
        yield lambda fraction, detail: callback(task, fraction, detail)
    elif sys.stderr.isatty() and logger.isEnabledFor(logging.INFO) and not _is_quiet.get():
        text = TextColumn(
            "{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=True)
        )
        console = Console(stderr=True)
        with Progress(
            task, BarColumn(12), text, console=console, transient=True, expand=True
        ) as bar:
            task_id = bar.add_task("", total=1)
            yield lambda fraction, detail: bar.update(
                task_id,
                completed=fraction,
                description=sanitize_text(add_time_left(fraction, detail)),
            )
    else:
        yield log_progress
