"""Commands that read stored results."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from dropexp.cli.common import (
    EXIT_FAILED,
    EXIT_UNDECIDED,
    RESULTS,
    ResultsOption,
    StudyArgument,
    WhereOption,
    load_results,
    split_names,
)
from dropexp.core.errors import InputError, StudyNotRunError, suggest_name
from dropexp.core.text import format_path
lazy from dropexp import api
lazy from dropexp.analysis.checks import Check, CheckStatus
lazy from dropexp.core.console import logger, print_message
lazy from dropexp.report import figures
lazy from dropexp.report.checks import CHECK_FORMATS, combine_statuses
lazy from dropexp.study.document import parse_assignments

SUFFIX_FORMATS = frozendict(txt="table", md="md", csv="csv", json="json", tex="latex", html="html")


def infer_format(out: Path | None) -> str:
    suffix = out.suffix.lower() if out and out.suffix else ".txt"
    if suffix[1:] not in SUFFIX_FORMATS:
        known = ", ".join(f".{name}" for name in SUFFIX_FORMATS)
        raise InputError(f"--out {out}: no report format ends in {suffix}. Use one of {known}.")
    return SUFFIX_FORMATS[suffix[1:]]


def plot_study(
    study: StudyArgument = None,
    kind: Annotated[
        str,
        Option(
            help="gap, curves, loss, effects, response, calibration, confusion, residuals, "
            "tuning, heatmap, interaction, filters or activations.",
            autocompletion=lambda: list(figures.KINDS),
        ),
    ] = "gap",
    out: Annotated[
        Path | None, Option(help="A .png, .svg or .pdf file. Default: KIND.png in the study.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Default: the deciding metric.")
    ] = None,
    where: WhereOption = None,
    width: Annotated[
        float | None, Option(metavar="INCHES", help="3.25 fits a paper's column.")
    ] = None,
    no_title: Annotated[bool, Option("--no-title", help="Leave the title to a caption.")] = False,
    results: ResultsOption = RESULTS,
) -> None:
    """Plot a finished or a running study."""
    study_results = load_results(study, results).select_conditions(
        parse_assignments(where or [], "--where")
    )
    path = study_results.save_plot(
        kind.lower(), out, metric=metric, width=width, title=not no_title
    )
    print(format_path(path))
    for problem in study_results.problems:
        logger.warning(problem)


def report_study(
    study: StudyArgument = None,
    format: Annotated[
        str | None,
        Option(help="table, md, csv, json, latex or html. Default: by --out, else table."),
    ] = None,
    out: Annotated[Path | None, Option(help="Write to this file instead of printing.")] = None,
    where: WhereOption = None,
    columns: Annotated[
        str | None, Option(metavar="A,B", help="The table's columns, as in summary.csv.")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        Option(metavar="METHOD_OR_KEY=VALUE", help="Compare with this instead; repeatable."),
    ] = None,
    details: Annotated[
        bool, Option("--details", help="Print every table, finding and note.")
    ] = False,
    results: ResultsOption = RESULTS,
) -> None:
    """Print the answer, and write report.html, gap.png and the CSV files."""
    assignments = [each if "=" in each else f"method={each}" for each in baseline or ()]
    view = load_results(study, results).select_conditions(
        parse_assignments(where or [], "--where"), parse_assignments(assignments, "--baseline")
    )
    format = (format or infer_format(out)).lower()
    # The files in the study's directory always show the whole study.
    saves_files = not (out or where or columns or baseline)
    if out:
        view.write_report(out, format, columns=split_names(columns), details=details)
        logger.info(f"Wrote {out}")
    elif format == "html" and saves_files:
        print(format_path(view.save_report()))
    else:
        print(
            view.report(format, columns=split_names(columns), details=details), end="", flush=True
        )
    if format in ("csv", "latex"):  # the other formats contain these notes
        for problem in view.problems:
            logger.warning(problem)
    if format == "table" and saves_files:
        hint = "" if details else " Add --details for every table and note."
        logger.info(f"Wrote {format_path(view.save_report())}.{hint}")


def check_study(
    study: StudyArgument = None,
    format: Annotated[str, Option(help="text, json or junit.")] = "text",
    results: ResultsOption = RESULTS,
) -> None:
    """Evaluate the `expect:` list. Exit 0 if it holds, 1 if not, 3 if runs are missing."""
    render_checks = CHECK_FORMATS.get(format.lower())
    if not render_checks:
        raise InputError(
            f"There is no check format {format}. {suggest_name(format, CHECK_FORMATS)}"
        )
    try:
        study_results = api.load(study, results=results)
        name, checks = study_results.name, study_results.check()
    except StudyNotRunError as error:
        name, checks = str(study), [Check(CheckStatus.UNDECIDED, str(study), str(error))]
    write_output = print_message if format.lower() == "text" else print
    write_output(render_checks(name, checks))
    statuses = {CheckStatus.FAIL: EXIT_FAILED, CheckStatus.UNDECIDED: EXIT_UNDECIDED}
    raise typer.Exit(statuses.get(combine_statuses(checks), 0))
