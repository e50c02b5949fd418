"""The rows of a run's printed lines, and the metrics that have no single reading in them."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from dropexp.core.metric_names import get_canonical_name, split_metric_name
from dropexp.logs.base import COUNTERS, LoggedRow
from dropexp.logs.patterns import format_line
from dropexp.logs.printed import (
    Reading,
    find_epoch,
    get_line_form,
    is_metric_name,
    iterate_pairs,
    parse_number,
)


def get_metric_key(name: str, default_split: str = "") -> tuple[str, str]:
    """Return a key that is equal for the spellings of one metric."""
    split, metric = split_metric_name(name)
    return split or default_split, get_canonical_name(metric)


class MetricProblem(NamedTuple):
    """Why a metric has no single reading."""

    cause: str  # completes a sentence that starts with the metric's name
    remedy: str
    candidates: tuple[Reading, ...] = ()


class PrintedLog:
    """Collects `name=value` and `name: value` pairs, or the named groups of `patterns`."""

    def __init__(self, metric: str, patterns: list[re.Pattern[str]]) -> None:
        self.metric, self.patterns = metric, patterns
        self.rows: list[LoggedRow] = []
        self.epoch: float | None = None  # the last that was printed
        self.last_epochs: dict[str, float] = {}  # of each metric
        self.are_epochs_ordered = True
        self.counts: Counter[str] = Counter()  # of each metric's values
        self.last_lines: dict[str, str] = {}  # of each metric
        self.unparsable: dict[str, Reading] = {}  # the first such value of each metric
        # Each metric's last reading, by line form and by occurrence within the line
        self.forms: dict[tuple[str, str], dict[tuple[str, int], Reading]] = defaultdict(dict)

    def add_line(self, line: str) -> None:
        """Record the metrics of `line` under the last epoch that was printed."""
        readings = self.match_patterns(line) if self.patterns else self.match_pairs(line)
        row: LoggedRow = {}
        for reading in readings:
            self.last_lines[reading.name] = line
            if reading.value is None:
                self.unparsable.setdefault(reading.name, reading)
            else:
                row[reading.name] = reading.value
        if not row:
            return
        self.counts.update(row.keys())
        counters: LoggedRow = {"step": max(self.counts.values())}
        if self.epoch is not None:
            counters["epoch"] = self.epoch
            if any(self.last_epochs.get(name, 0) > self.epoch for name in row):
                self.are_epochs_ordered = False
            self.last_epochs |= dict.fromkeys(row, self.epoch)
        self.rows.append(row | counters)

    def match_patterns(self, line: str) -> list[Reading]:
        readings = []
        for match in (match for pattern in self.patterns for match in pattern.finditer(line)):
            groups = {name: text for name, text in match.groupdict().items() if text}
            for name, text in groups.items():
                value = parse_number(text.strip())
                if name != "epoch":
                    readings.append(Reading(name, line, match.start(name), value))
                elif value is not None:
                    self.epoch = value
        return readings

    def match_pairs(self, line: str) -> list[Reading]:
        pairs = list(iterate_pairs(line, self.metric))
        known = [each for each in pairs if is_metric_name(each.name, self.metric)]
        custom = [each for each in pairs if split_metric_name(each.name)[0]]
        epoch = find_epoch(line, has_metrics=bool(known or custom))
        self.epoch = self.epoch if epoch is None else epoch
        # Before the first epoch, a pair such as test_size=0.2 is an echoed argument.
        readings = known if self.epoch is None else list(dict.fromkeys(known + custom))
        form = get_line_form(line) if readings else ""
        occurrences: Counter[tuple[str, str]] = Counter()
        for reading in readings:
            key = get_metric_key(reading.name, default_split="train")
            occurrences[key] += 1
            self.forms[key][form, occurrences[key]] = reading
        return readings

    def find_problems(self) -> dict[str, MetricProblem]:
        """Return the metrics that are ambiguous, unparsable, or declared and never matched."""
        problems = {}
        for pattern in self.patterns:
            for name in pattern.groupindex.keys() - {"epoch", *self.last_lines}:
                problems[name] = MetricProblem(
                    "has a log_pattern that matched no line", "Correct it"
                )
        for name, reading in self.unparsable.items():
            cause = f"has a value that is not a plain number, in `{format_line(reading.line)}`"
            remedy = "Print it as in 1500.25, or exclude the line with log_pattern"
            problems[name] = MetricProblem(cause, remedy, (reading,))
        for forms in self.forms.values():
            if len(forms) > 1:
                cause = f"is printed in {len(forms)} ways, which may mean different things"
                problem = MetricProblem(cause, "Choose one with log_pattern", tuple(forms.values()))
                problems |= {reading.name: problem for reading in forms.values()}
        return problems

    def list_rows(self) -> list[LoggedRow]:
        """Without ascending epochs, the n-th value of a metric counts as epoch n."""
        has_epochs = self.are_epochs_ordered and self.last_epochs
        unused_counter = "step" if has_epochs else "epoch"
        return remove_columns(self.rows, {unused_counter, *self.find_problems()})


def remove_columns(rows: list[LoggedRow], names: set[str]) -> list[LoggedRow]:
    """Return the rows that have a metric besides `names`, without those columns."""
    kept = ({name: row[name] for name in row if name not in names} for row in rows)
    return [row for row in kept if row.keys() - COUNTERS]
