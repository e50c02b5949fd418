"""report.html, which is one file that opens offline, and the table for notebooks."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from typing import Any

from jinja2 import Environment, PackageLoader

from dropexp.analysis.summary import Summary
from dropexp.core.metrics import SPLIT_NAMES, parse_column
from dropexp.core.text import format_count
from dropexp.report import tables
from dropexp.report.configs import render_yaml
from dropexp.report.content import Report
from dropexp.report.headline import describe_headline
from dropexp.report.notes import describe_pairing, format_range
lazy from dropexp.report import figures


def render_template(file_name: str, summary: Summary, **values: Any) -> str:
    environment = Environment(loader=PackageLoader("dropexp.report", "pages"), autoescape=True)
    environment.globals.update(units=tables.UNITS, text_columns=tables.TEXT_COLUMNS)
    return environment.get_template(file_name).render(headline=describe_headline(summary), **values)


def describe_datasets(summary: Summary) -> Iterator[str]:
    candidates = [c.candidate for c in summary.conditions if c.candidate.settings.get("train_size")]
    for digest, name in {
        each.data_digest: each.settings.get("dataset") for each in candidates
    }.items():
        same = [each.settings for each in candidates if each.data_digest == digest]
        sizes = {
            title: format_range((s.get(f"{split}_size", 0) for s in same), ",")
            for split, title in SPLIT_NAMES.items()
        }
        counts = ", ".join(f"{size} {title}" for title, size in sizes.items())
        yield f"{name}: {counts} examples in a run. Content digest: {digest}."
    yield from summary.plan.data_notes


def describe_provenance(summary: Summary) -> list[str]:
    counts = Counter(run.provenance for _, run, *_ in summary.required_runs if run.is_finished)
    return [f"{format_count(count, 'run')}: {text}." for text, count in counts.items()]


def render_page(report: Report, gap_png: bytes | None = None) -> str:
    """`gap_png` avoids drawing that figure again."""
    summary = report.summary
    images = figures.render_page_images(summary, gap_png)
    return render_template(
        "report.html",
        summary,
        name=summary.plan.name,
        findings=report.get_findings(),
        notes=report.get_notes(),
        checks=report.checks,
        images={caption: b64encode(png).decode() for caption, png in images.items()},
        tables=report.build_tables(),
        datasets=list(describe_datasets(summary)),
        pairing=list(describe_pairing(summary)),
        deciding=parse_column(summary.column).title,
        config=render_yaml(summary.plan.config),
        provenance=describe_provenance(summary),
    )


def render_notebook(summary: Summary) -> str:
    table = tables.build_table(summary, tables.list_main_columns(summary))
    return render_template("notebook.html", summary, table=table)
