"""report.html, which is one file that opens offline, and the table for notebooks."""

import re
from base64 import b64encode
from collections import Counter
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from dropexp.analysis.summary import Summary
from dropexp.core.text import format_count, render_yaml
from dropexp.report import tables
from dropexp.report.content import Report
from dropexp.report.headline import build_headline, describe_overall, list_headlines
from dropexp.report.ingredients import INGREDIENT_COLUMN, add_ingredient_columns
from dropexp.report.method import describe_method, list_definitions
from dropexp.report.names import split_into_sections
from dropexp.report.notes import describe_notes, describe_pairing
from dropexp.runner.jobs import list_required_runs
lazy from dropexp.report import figures


def format_code(text: str) -> Markup:
    """Escape `text`, and show what is between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


def render_template(file_name: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader("dropexp.report", "pages"), autoescape=True)
    environment.globals.update(text_columns=tables.TEXT_COLUMNS, ingredient=INGREDIENT_COLUMN)
    environment.filters.update(code=format_code, base64=lambda png: b64encode(png).decode())
    return environment.get_template(file_name).render(**values)


def describe_provenance(summary: Summary) -> list[str]:
    """Return sentences on how the data was read, its digest, and what produced the runs."""
    counts = Counter(
        run.provenance for _, run, *_ in list_required_runs(summary) if run.is_finished
    )
    datasets = {
        c.candidate.data_digest: c.candidate.settings.get("dataset") for c in summary.conditions
    }
    return [
        *summary.plan.data_notes,
        *(f"{name} has the content digest {digest}." for digest, name in datasets.items() if name),
        *(f"{format_count(count, 'run')}: {text}." for text, count in counts.items()),
    ]


def build_section(report: Report, part: Summary, gap_png: bytes | None) -> dict[str, Any]:
    """Return the answer for one data set, with its figures and its table."""
    return {
        "headline": build_headline(part),
        "images": figures.render_answer_images(part, gap_png),
        "table": add_ingredient_columns(part, tables.build_main_table(part, report.columns)),
        "units": tables.describe_units(part),
    }


def render_page(report: Report, gap_png: bytes | None = None) -> str:
    """Return report.html with its figures embedded. `gap_png` avoids drawing that one again."""
    summary, detail_tables = report.summary, report.build_detail_tables()
    all_tables = tables.build_main_table(summary, report.columns), *detail_tables.values()
    shown = [column.name for table in all_tables for column in table]
    pairing = list(describe_pairing(summary))  # which the method paragraph has
    return render_template(
        "report.html",
        name=summary.plan.name,
        warnings=report.warnings,
        overall=describe_overall(summary),
        sections={
            name: build_section(report, part, None if name else gap_png)
            for name, part in split_into_sections(summary).items()
        },
        findings=report.get_findings(),
        notes=[note for note in describe_notes(summary) if note not in pairing],
        checks=report.checks,
        images=figures.render_page_images(summary),
        tables=detail_tables,
        definitions=list_definitions(summary, shown),
        method=describe_method(summary),
        config=render_yaml(summary.plan.config),
        provenance=describe_provenance(summary),
    )


def render_notebook(summary: Summary) -> str:
    """Return the headline and the main table as an HTML fragment."""
    return render_template(
        "notebook.html",
        overall=describe_overall(summary),
        headlines=list_headlines(summary),
        table=tables.build_main_table(summary),
        units=tables.describe_units(summary),
    )
