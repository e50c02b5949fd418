"""The report as GitHub Markdown."""

import re
from collections.abc import Iterable, Iterator

from dropexp.analysis.summary import Summary
from dropexp.core.text import sanitize_text
from dropexp.report.checks import format_check
from dropexp.report.content import Report
from dropexp.report.headline import describe_overall, list_headlines
from dropexp.report.ingredients import add_ingredient_columns
from dropexp.report.method import describe_method
from dropexp.report.tables import Table, build_main_table, describe_units

# An underscore inside of a word is plain text already, which keeps setting names legible.
SPECIAL = re.compile(r"[\\`*\[\]<>&|$~#@]|(?<![^\W_])_|_(?![^\W_])")


def escape_text(text: str) -> str:
    return SPECIAL.sub(r"\\\g<0>", sanitize_text(text).replace("\n", " "))


def render_bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {escape_text(sentence)}" for sentence in sentences)


def render_table(table: Table) -> str:
    columns = ([escape_text(c.title), "---", *map(escape_text, c.cells)] for c in table)
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def render_headlines(summary: Summary) -> Iterator[str]:
    if overall := describe_overall(summary):
        yield f"**{escape_text(overall)}**"
    for answer, caveats in list_headlines(summary):
        yield f"**{escape_text(answer)}**"
        yield escape_text(caveats)


def render_markdown(report: Report) -> str:
    summary = report.summary
    checks = render_bullets(map(format_check, report.checks))
    parts = (
        f"## {escape_text(summary.plan.name)}",
        *render_headlines(summary),
        render_table(add_ingredient_columns(summary, build_main_table(summary, report.columns))),
        *map(render_table, report.build_detail_tables().values()),
        escape_text(describe_units(summary)),
        render_bullets(report.get_findings()),
        f"### Expectations\n\n{checks}" if checks else "",
        f"### Method\n\n{escape_text(describe_method(summary))}",
        f"### Notes\n\n{render_bullets(report.get_notes())}",
    )
    return "\n\n".join(filter(None, parts)) + "\n"
