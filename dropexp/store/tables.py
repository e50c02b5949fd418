"""CSV text: a run's history, and the study's tables."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from dropexp.core.records import EpochMetrics
from dropexp.core.text import format_value

NUMBER_FORMATS = frozendict(
    epoch=".15g", seconds=".3f", **dict.fromkeys(("train_acc", "val_acc", "gap"), ".6g")
)
SIGNED_LITERAL = re.compile(r"[-+][\d.]*")  # labels such as -1 and +


def format_cell(value: Any) -> str:
    """Prefix text that starts like a formula with a quote, so that spreadsheets do not run it."""
    if (
        isinstance(value, str)
        and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        and not SIGNED_LITERAL.fullmatch(value)
    ):
        return f"'{value}"
    return "" if value is None else format_value(value)


def format_csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(format_cell, row) for row in rows)
    return text.getvalue()


def merge_columns(column_lists: Iterable[Iterable[str]]) -> list[str]:
    """Return each distinct column name once, with `seconds` last."""
    names = dict.fromkeys(name for columns in column_lists for name in columns)
    return sorted(names, key=lambda name: name == "seconds")


def format_history(history: Sequence[EpochMetrics], columns: Sequence[str]) -> str:
    """Return the CSV lines of `history`, without a header."""
    formats = [
        (name, NUMBER_FORMATS.get(name, ".7g" if name in ("train_loss", "val_loss") else ".10g"))
        for name in columns
    ]
    return "".join(
        ",".join(format(row[name], spec) if name in row else "" for name, spec in formats) + "\n"
        for row in history
    )


def parse_history(lines: Sequence[str]) -> list[list[float]]:
    return [[float(cell) if cell else math.nan for cell in line.split(",")] for line in lines]
