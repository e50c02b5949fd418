"""The report as plain text that fits the terminal's width."""

import shutil
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

lazy import rich.table
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.text import Text

from dropexp.analysis.summary import Summary
from dropexp.core.text import sanitize_text, wrap_line
from dropexp.report.content import Report
from dropexp.report.findings import describe_remarks
from dropexp.report.headline import describe_headline
from dropexp.report.notes import (
    describe_background,
    describe_limitations,
    describe_shared_seeds,
    describe_worse_loss,
)
from dropexp.report.tables import Table, build_main_table, describe_units

MAX_TEXT_WIDTH, UNLIMITED_WIDTH = 100, 10**6
LABEL_WIDTH, MIN_LABEL_WIDTH = 38, 12  # labels wrap at the first, or later to keep the difference
MAIN_COLUMN_COUNT = 3  # the verdict, the metric and its difference


def get_terminal_width() -> int:
    return max(40, shutil.get_terminal_size((80, 24)).columns)


def measure_longest_word(cells: Sequence[str]) -> int:
    return max(map(cell_len, " ".join(cells).split()), default=0)


def fit_column_widths(
    columns: Sequence[Sequence[str]], width: int, wrapped_count: int | None
) -> list[int]:
    """Narrow the widest of the first `wrapped_count` columns, at most to its longest word."""
    widths = [max(map(cell_len, column)) for column in columns]
    minimums = list(map(measure_longest_word, columns[:wrapped_count]))
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - width):
        if wrappable := [i for i, minimum in enumerate(minimums) if widths[i] > minimum]:
            widths[max(wrappable, key=widths.__getitem__)] -= 1
    return widths


def render_text_table(
    rows: Sequence[Sequence[str]], width: int | None = None, wrapped_count: int | None = None
) -> str:
    """Align the columns. Beyond `width`, the first `wrapped_count` (or all) wrap between words.

    The default `width` is the terminal's. Redirected output has none, so that a row is one line.
    """
    width = width or shutil.get_terminal_size((UNLIMITED_WIDTH, 0)).columns
    rows = [[sanitize_text(cell).replace("\n", " ") for cell in row] for row in rows]
    table = rich.table.Table(box=None, pad_edge=False, show_header=False)
    for column_width in fit_column_widths(list(zip(*rows, strict=True)), width, wrapped_count):
        table.add_column(width=column_width)
    for row in rows:
        table.add_row(*map(Text, row))
    lines = Console(width=UNLIMITED_WIDTH, force_jupyter=False).render_lines(table, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)


def count_fitting_columns(table: Table, main_count: int = MAIN_COLUMN_COUNT) -> int:
    """Count the columns that fit beside the labels, which wrap to fit the first `main_count`."""
    labels, *columns = ([column.name, *column.cells] for column in table)
    ends = list(accumulate(max(map(cell_len, column)) + 2 for column in columns))
    width, word_width = get_terminal_width(), measure_longest_word(labels)
    label_width = max(word_width, min(LABEL_WIDTH, max(map(cell_len, labels))))
    narrow_count = bisect(ends, width - max(word_width, MIN_LABEL_WIDTH))
    return max(1, bisect(ends, width - label_width), min(main_count, narrow_count))


def iterate_sections(table: Table) -> Iterator[str]:
    """Yield `table` in sections that fit the terminal. Each repeats the labels."""
    labels, *remaining = table
    main_count = MAIN_COLUMN_COUNT
    while remaining:
        count = count_fitting_columns([labels, *remaining], main_count)
        columns = ([column.name, *column.cells] for column in (labels, *remaining[:count]))
        rows = list(zip(*columns, strict=True))
        yield render_text_table(rows, get_terminal_width(), wrapped_count=1 if count > 1 else 2)
        remaining, main_count = remaining[count:], 0


def wrap_paragraphs(sentences: Iterable[str]) -> str:
    """Wrap each sentence to the terminal's width with a hanging indent, and sanitize it."""
    width = min(get_terminal_width(), MAX_TEXT_WIDTH)
    return "\n".join(wrap_line(sentence, width) for sentence in sentences)


def render_answer(summary: Summary, sections: Iterable[str]) -> str:
    """Return the table's `sections`, their footer and the headline."""
    footer = wrap_paragraphs([describe_units(summary), *describe_shared_seeds(summary)])
    headline = [*describe_headline(summary).splitlines(), *describe_worse_loss(summary)]
    return "\n\n".join(sections) + f"\n{footer}\n\n{wrap_paragraphs(headline)}"


def render_brief_report(summary: Summary, columns: Sequence[str] = ()) -> str:
    """Return one table and the answer. Without `columns`, it has the main ones that fit."""
    table = build_main_table(summary, columns)
    if not columns:
        table = table[: 1 + max(MAIN_COLUMN_COUNT, count_fitting_columns(table))]
    return render_answer(summary, iterate_sections(table))


def render_terminal(report: Report) -> str:
    """Return one table, the answer and its limitations, or with `report.details` everything."""
    summary = report.summary
    if report.details:
        tables = build_main_table(summary, report.columns), *report.build_detail_tables().values()
        sections = [section for table in tables for section in iterate_sections(table)]
        notes = [*describe_limitations(summary), *describe_background(summary)]
        parts = [
            render_answer(summary, sections[:1]),
            *sections[1:],
            wrap_paragraphs(report.get_findings()),
            wrap_paragraphs([*report.warnings, *notes]),
        ]
    else:
        notes = [*report.warnings, *describe_limitations(summary), *describe_remarks(summary)]
        parts = [render_brief_report(summary, report.columns), wrap_paragraphs(notes)]
    return "\n\n".join(filter(None, parts)) + "\n"
