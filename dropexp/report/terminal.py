"""The report as plain text that fits the terminal's width."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from dropexp.analysis.summary import Summary
from dropexp.core.text import sanitize_text
from dropexp.report.content import Report
from dropexp.report.findings import describe_findings, describe_headline
from dropexp.report.tables import UNITS, Table, build_table, list_main_columns

SEPARATOR = "  "
MIN_LABEL_WIDTH, MAX_TEXT_WIDTH = 38, 100


def get_terminal_width() -> int:
    return max(40, shutil.get_terminal_size((80, 24)).columns)


def render_aligned(rows: Sequence[Sequence[str]]) -> str:
    cleaned = [[sanitize_text(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cleaned, strict=True)]
    return "\n".join(
        SEPARATOR.join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cleaned
    )


def iterate_sections(table: Table) -> Iterator[str]:
    """Yield `table` in sections that fit the terminal. Each repeats the labels, wrapped if long."""
    labels, *remaining = table
    label_width = min(MIN_LABEL_WIDTH, max(map(len, [labels.name, *labels.cells])))
    while remaining:
        section, free_width = Table(), get_terminal_width()
        while remaining:
            width = len(SEPARATOR) + max(map(len, [remaining[0].name, *remaining[0].cells]))
            if section and free_width - width < label_width:
                break
            section.append(remaining.pop(0))
            free_width -= width
        lines = [[labels.name, *(column.name for column in section)]]
        for index, label in enumerate(labels.cells):
            wrapped = textwrap.wrap(
                label, max(free_width, 10), subsequent_indent="  ", break_on_hyphens=False
            )
            lines += map(
                list, zip_longest(wrapped, *([c.cells[index]] for c in section), fillvalue="")
            )
        yield render_aligned(lines)


def wrap_paragraphs(sentences: Iterable[str]) -> str:
    width = min(get_terminal_width(), MAX_TEXT_WIDTH)
    return "\n".join(
        textwrap.fill(sanitize_text(s), width, subsequent_indent="  ") for s in sentences
    )


def append_headline(section: str, summary: Summary) -> str:
    return (
        f"{section}\n{wrap_paragraphs([UNITS])}\n\n{wrap_paragraphs([describe_headline(summary)])}"
    )


def render_brief(summary: Summary) -> str:
    """Return the table and the answer that `run` ends with."""
    return append_headline(
        next(iterate_sections(build_table(summary, list_main_columns(summary)))), summary
    )


def render_terminal(report: Report) -> str:
    tables = list(report.build_tables().values())
    first, *others = [section for table in tables for section in iterate_sections(table)] or [""]
    paragraphs = map(wrap_paragraphs, (describe_findings(report.summary), report.get_notes()))
    return (
        "\n\n".join(filter(None, [append_headline(first, report.summary), *others, *paragraphs]))
        + "\n"
    )
