"""Commands that find, list and compare stored studies."""

from typing import Annotated

import typer
from typer import Argument, Option

from dropexp.cli.common import (
    EXIT_FAILED,
    EXIT_UNDECIDED,
    RESULTS,
    ResultsOption,
    StudyArgument,
    WhereOption,
    complete_study,
)
lazy from dropexp import api
lazy from dropexp.core.console import logger, print_message
lazy from dropexp.report import inventory
lazy from dropexp.report.history import render_history, render_study_list
lazy from dropexp.store.studies import list_studies
lazy from dropexp.study.document import parse_assignments
lazy from dropexp.workflows.clean import clean_study
lazy from dropexp.workflows.lookup import has_setting, locate_study


def print_studies(where: WhereOption = None, results: ResultsOption = RESULTS) -> None:
    """List the studies, with their best conditions."""
    studies, selection = list_studies(results), parse_assignments(where or [], "--where")
    matching = [each for each in studies if not selection or has_setting(each, selection)]
    if matching:
        print(render_study_list(matching))
    elif studies:
        logger.info(f"No study in {results} has a condition with {' and '.join(where or ())}.")
    else:
        logger.info(f"There is no study in {results} yet. Start with `dropexp init`.")


def show_history(study: StudyArgument = None, results: ResultsOption = RESULTS) -> None:
    """List a study's versions, and what changed."""
    print(render_history(locate_study(study, results)[0]))


def compare_studies(
    a: Annotated[
        str,
        Argument(
            help="The reference: a study, or a version as in demo@1.", autocompletion=complete_study
        ),
    ],
    b: Annotated[str, Argument(help="The study that is judged.", autocompletion=complete_study)],
    check: Annotated[
        bool, Option("--check", help="Exit 1 if a condition of B is worse, and 3 if unknown.")
    ] = False,
    results: ResultsOption = RESULTS,
) -> None:
    """Compare two studies or versions."""
    comparison = api.compare(a, b, results=results)
    print(comparison, flush=True)
    if check and (comparison.has_regression or not comparison.is_decidable):
        raise typer.Exit(EXIT_FAILED if comparison.has_regression else EXIT_UNDECIDED)


def show_study(
    study: StudyArgument = None,
    run: Annotated[
        str | None, Option(metavar="ID/SEED", help="Print a config that reproduces this run.")
    ] = None,
    results: ResultsOption = RESULTS,
) -> None:
    """Show a study's runs: finished, missing and left over."""
    store, _ = locate_study(study, results)
    if run:
        print(inventory.render_run_config(store, run))
    else:
        print(inventory.render_study(store), flush=True)
        logger.info("Add --run ID/SEED for a config that reproduces one run.")


def clean_studies(
    study: Annotated[
        str | None,
        Argument(help="A name or a directory. Default: all.", autocompletion=complete_study),
    ] = None,
    keep_versions: Annotated[
        int | None, Option(metavar="N", min=1, help="Keep the runs of the last N. Default: all.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Delete them.")] = False,
    results: ResultsOption = RESULTS,
) -> None:
    """List or delete the runs that no kept version uses."""
    stores = [locate_study(study, results)[0]] if study else list_studies(results)
    if not stores:
        logger.info(f"There is no study in {results} yet.")
    for store in stores:
        for line in clean_study(store, keep_versions, yes):
            print_message(line)
