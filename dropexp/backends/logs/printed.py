"""Metrics in the lines that a program prints."""

import re
from collections import Counter

from dropexp.backends.logs.base import LoggedRow
from dropexp.core.metric_names import (
    SPLIT_ALIASES,
    is_known_metric,
    normalize_identifier,
    split_metric_name,
)

NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
QUALIFIER = rf"(?:(?:best|{'|'.join(SPLIT_ALIASES)}) )*"  # as in "best val acc: 0.9"
PAIR = re.compile(
    rf"""(?<![\w/])({QUALIFIER}[a-z][\w/@-]{{0,60}})["']? *[=:] *({NUMBER}) ?(%?)"""
    r"(?![\w/]|[.,:]\d)",
    re.IGNORECASE,
)
EPOCH = re.compile(
    r"""(?<![\w/])(?<!best )(?<!at )epoch["']?[ =:\[]*(\d+(?:\.\d+)?)""", re.IGNORECASE
)
ANSI_CODE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


class PrintedLog:
    """Collects `name=value` and `name: value` pairs, or the named groups of `pattern`."""

    def __init__(self, metric: str, pattern: str | None) -> None:
        self.metric, self.pattern = metric, pattern and re.compile(pattern)
        self.rows: list[LoggedRow] = []
        self.epoch: float | None = None  # the last that was printed
        self.counts: Counter[str] = Counter()  # of each metric's values

    def is_metric(self, name: str) -> bool:
        """Other pairs, such as the arguments that a script echoes, are ignored."""
        split, metric = split_metric_name(name)
        return (
            is_known_metric(name)
            or self.metric in (name, metric)
            or (bool(split) and self.epoch is not None)
        )

    def parse_line(self, line: str) -> LoggedRow:
        if self.pattern:
            groups = (
                item for match in self.pattern.finditer(line) for item in match.groupdict().items()
            )
            pairs = (
                (name, re.fullmatch(f"({NUMBER}) ?(%?)", text or "", re.IGNORECASE))
                for name, text in groups
            )
            row = {name: float(m[1]) / (100 if m[2] else 1) for name, m in pairs if m}
            self.epoch = row.pop("epoch", self.epoch)
            return row
        if match := EPOCH.search(line):
            self.epoch = float(match[1])
        values = {
            normalize_identifier(n): float(v) / (100 if p else 1) for n, v, p in PAIR.findall(line)
        }
        return {name: value for name, value in values.items() if self.is_metric(name)}

    def add_line(self, line: str) -> None:
        if row := self.parse_line(ANSI_CODE.sub("", line)):
            self.counts.update(row.keys())
            # Without epochs, the n-th value of a metric counts as epoch n.
            key, value = (
                ("step", max(self.counts.values())) if self.epoch is None else ("epoch", self.epoch)
            )
            self.rows.append(row | {key: value})
