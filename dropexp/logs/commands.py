"""The metrics of one run of a command, from its log files and its printed lines.

1. Log files under the output directory, if there are any.
2. Otherwise the printed pairs. A metric that occurs in lines of several forms is ambiguous.
3. `log_pattern` replaces rule 2. It adds to the files, and wins over them.
"""

import re
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dropexp.core.errors import InputError, UnreadableMetricError
from dropexp.core.metric_names import normalize_columns
from dropexp.core.metrics import add_gaps, find_deciding_column
from dropexp.core.records import EpochMetrics, RunResult
from dropexp.core.text import format_list
from dropexp.logs.base import COUNTERS, LoggedRow
from dropexp.logs.histories import (
    build_logged_result,
    merge_rows,
    normalize_history,
    rename_columns,
)
from dropexp.logs.patterns import (
    compile_patterns,
    describe_candidates,
    find_candidates,
    format_line,
)
from dropexp.logs.printed_log import MetricProblem, PrintedLog, get_metric_key, remove_columns
from dropexp.logs.trees import read_run_logs

CONTROL_CODE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x08\x0a-\x1f\x7f-\x9f]")
RECENT_LINE_COUNT = 1000  # that are searched for candidates when the metric is missing


def combine_rows(logged: list[LoggedRow], printed: list[LoggedRow]) -> list[LoggedRow]:
    """Steps and epochs cannot be aligned, so a source without epochs gives only final values."""
    has_epochs = [any("epoch" in row for row in rows) for rows in (logged, printed)]
    if all(has_epochs) or not (logged and printed):
        return printed + logged
    is_file_curve = not has_epochs[1] and any(row.keys() & COUNTERS for row in logged)
    curve, other = (logged, printed) if is_file_curve else (printed, logged)
    return [*curve, {name: row[name] for row in other for name in row if name not in COUNTERS}]


class CommandLog:
    """The output of one run, which may still be in progress."""

    def __init__(
        self,
        metric: str,
        is_metric_explicit: bool,
        log_pattern: str | list[str] | None,
        output_directory: Path,
        metric_split: str = "",
    ) -> None:
        self.named_column = f"{metric_split}_{metric}" if metric_split else metric
        self.metric, self.is_metric_explicit = metric, is_metric_explicit
        self.output_directory = output_directory
        patterns = [] if log_pattern is None else compile_patterns(log_pattern)
        self.printed = PrintedLog(metric, patterns)
        self.recent_lines: deque[str] = deque(maxlen=RECENT_LINE_COUNT)

    def add_line(self, line: str) -> None:
        """Record one line of the command's standard output or standard error."""
        line = CONTROL_CODE.sub("", line)
        self.recent_lines.append(line)
        self.printed.add_line(line)

    def read_metrics(self) -> tuple[list[EpochMetrics], dict[str, str], dict[str, MetricProblem]]:
        """Return the history, and by column the sources and the problems."""
        logs = read_run_logs(self.output_directory)
        sources = {name: file for file, rows in logs.items() for row in rows for name in row}
        rows = [row for each in logs.values() for row in each]
        problems = {}
        if self.printed.patterns or not rows:
            problems = self.printed.find_problems()
            keys = set(map(get_metric_key, [*self.printed.last_lines, *problems]))
            replaced = {name for name in sources if get_metric_key(name) in keys}
            rows = combine_rows(remove_columns(rows, replaced), self.printed.list_rows())
            sources = {name: file for name, file in sources.items() if name not in replaced}
            sources |= {name: format_line(line) for name, line in self.printed.last_lines.items()}
        columns = normalize_columns([*sources, *(problems.keys() - sources.keys())])
        return (
            rename_columns(merge_rows(rows), columns),
            {columns[name]: source for name, source in sources.items()},
            {columns[name]: problem for name, problem in problems.items()},
        )

    def read_history(self) -> list[EpochMetrics]:
        """Return the normalized epochs so far, without the metrics that are ambiguous so far."""
        with suppress(InputError):  # the scale of a few epochs may be ambiguous
            return normalize_history(self.read_metrics()[0])[0]
        return []

    def build_result(self) -> RunResult:
        """Raise UnreadableMetricError unless the deciding metric has exactly one reading."""
        history, sources, problems = self.read_metrics()
        history, percent_columns = normalize_history(history)
        result = build_logged_result(history, self.metric)
        is_diverged = history and not result.final
        if not is_diverged:
            self.check_deciding_metric(add_gaps(result.final), problems)
        notes = (
            f"{name} was left out: it {problem.cause}. {problem.remedy}."
            for name, problem in sorted(problems.items())
        )
        return replace(
            result,
            percent_columns=percent_columns,
            sources={n: sources[n] for n in result.final if n in sources and n not in COUNTERS},
            notes=tuple(notes),
        )

    def check_deciding_metric(
        self, final: dict[str, float], problems: dict[str, MetricProblem]
    ) -> None:
        available = [*final, *problems]
        is_explicit = self.is_metric_explicit
        column = find_deciding_column(self.named_column, is_explicit, available, ("test", "val"))
        if column and column not in problems:
            return
        if column:
            cause, remedy, candidates = problems[column]
            message = f"{column} {cause}. {remedy}"
            if candidates:
                named = [
                    each._replace(name=column) for each in candidates if each.value is not None
                ]
                raise UnreadableMetricError(message + describe_candidates(named))
        else:
            expected = self.named_column if is_explicit else "validation or test metric"
            found = [name for name in final if name not in COUNTERS]
            others = f", only {format_list(found, 8)}" if found else ""
            message = (
                f"the command logged no {expected}{others}. Write a CSV, JSON Lines (.jsonl) or "
                "TensorBoard file under {output_directory}, or else print lines such as "
                "`epoch=1 val_acc=0.9`, or set log_pattern"
            )
        readings = find_candidates(self.recent_lines, self.metric, is_explicit)
        if readings:
            message += ". A group's name gives the split and the metric, as in val_acc"
        raise UnreadableMetricError(message + describe_candidates(readings))
