"""Commands that move runs between studies and other trackers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dropexp.cli.common import (
    RESULTS,
    ResultsOption,
    StudyArgument,
    complete_study,
    load_results,
    split_names,
)
from dropexp.core.errors import InputError
from dropexp.core.text import sanitize_text
lazy from dropexp import api
lazy from dropexp.core.console import logger


def import_logs(
    paths: Annotated[list[Path], Argument(help="Tables, directories of logs, or MLflow stores.")],
    name: Annotated[str | None, Option(help="The study's name. Default: the first path's.")] = None,
    settings: Annotated[
        str | None,
        Option(metavar="A,B", help="The columns that define a condition. Default: inferred."),
    ] = None,
    rename: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Rename a column; repeatable.")
    ] = None,
    metric: Annotated[
        str | None, Option(help="What verdicts decide by, such as acc or f1.")
    ] = None,
    direction: Annotated[
        str | None, Option(help="minimize or maximize, for a custom metric.")
    ] = None,
    allow_unequal_length: Annotated[
        bool,
        Option("--allow-unequal-length", help="Keep much shorter runs, which stopped early."),
    ] = False,
    results: ResultsOption = RESULTS,
) -> None:
    """Turn runs from another program into a study."""
    new_names = {}
    for assignment in rename or ():
        old_name, _, new_name = assignment.rpartition("=")
        new_names[old_name] = new_name
    if "" in (*new_names, *new_names.values()):
        raise InputError("--rename takes OLD=NEW, such as --rename run=seed.")
    imported = api.import_runs(
        paths,
        name,
        settings=split_names(settings),
        rename=new_names,
        metric=metric,
        direction=direction,
        allow_unequal_length=allow_unequal_length,
        results=results,
    )
    print(imported, flush=True)
    for problem in imported.problems:
        logger.info(problem)


def merge_studies(
    sources: Annotated[
        list[str], Argument(help="Study directories or names.", autocompletion=complete_study)
    ],
    into: Annotated[
        str,
        Option(
            metavar="STUDY",
            help="A name or a directory; it may be new.",
            autocompletion=complete_study,
        ),
    ],
    results: ResultsOption = RESULTS,
) -> None:
    """Join the runs of one study from several machines."""
    print(api.merge(sources, into, results=results))


def export_study(
    to: Annotated[str, Option(help="mlflow or tensorboard.")],
    out: Annotated[
        str, Option(metavar="DESTINATION", help="A directory, or an MLflow tracking URI.")
    ],
    study: StudyArgument = None,
    results: ResultsOption = RESULTS,
) -> None:
    """Write the finished runs to MLflow or TensorBoard."""
    print(sanitize_text(load_results(study, results).export(to.lower(), out)))
