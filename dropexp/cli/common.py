"""The options, error messages and exit statuses that commands share."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dropexp.core.errors import InputError
from dropexp.core.text import format_path
lazy from dropexp import api
lazy from dropexp.core.console import logger
lazy from dropexp.results import Results
lazy from dropexp.store.studies import list_studies

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_UNDECIDED = 1, 2, 3
RESULTS = Path("results")
OTHER_PATH = "another path (--results, --out, DROPEXP_DATA_DIR)."
HINTS = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
        "Free some space and run the same command again; finished runs are kept.",
    ),
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS), f"Make it writable, or choose {OTHER_PATH}"
    ),
    errno.ENOENT: "Check the path.",
}

ResultsOption = Annotated[
    Path,
    Option(
        metavar="DIR",
        help="The directory that holds the studies.",
        parser=lambda text: Path(text).expanduser(),  # a shell leaves the ~ of --results=~/a
    ),
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key with a YAML value; repeatable."),
]
WhereOption = Annotated[
    list[str] | None,
    Option("--where", metavar="KEY=VALUE", help="Only conditions with this value; repeatable."),
]


def complete_study(context: typer.Context) -> list[str]:
    """Return the names of the stored studies, for shell completion."""
    return [store.path.name for store in list_studies(context.params.get("results") or RESULTS)]


def complete_config(context: typer.Context) -> list[str]:
    """Return what `run` accepts: names in configs/, study files and study directories."""
    configs = sorted(Path("configs").glob("*.yaml"))
    stores = list_studies(context.params.get("results") or RESULTS)
    paths = *configs, *sorted(Path().glob("*.yaml")), *(store.path for store in stores)
    return [*(config.stem for config in configs), *map(format_path, paths)]


StudyArgument = Annotated[
    str | None,
    Argument(
        help="A name, directory or config; @N picks a version. Default: the last.",
        autocompletion=complete_study,
    ),
]


@contextmanager
def handle_cli_errors() -> Iterator[None]:
    """Convert an error that the user can correct into one message and an exit status."""
    try:
        yield
    except BrokenPipeError:
        raise  # as in `dropexp report | head`; typer ends quietly
    except (InputError, OSError, MemoryError, UnicodeEncodeError) as error:
        message = str(error)
        if isinstance(error, OSError):
            hint = HINTS.get(error.errno or 0, f"Choose {OTHER_PATH}")
            message = f"{error.filename or 'Writing failed'}: {error.strerror or error}. {hint}"
        elif isinstance(error, UnicodeEncodeError):
            message = f"{error.object!a:.200} cannot be encoded in this locale. Set PYTHONUTF8=1."
        elif isinstance(error, MemoryError):
            message = "Out of memory. Use less data or a smaller network."
        logger.error(f"error: {message}")
        raise typer.Exit(EXIT_BAD_INPUT) from None


def load_results(study: str | None, results: Path) -> Results:
    """Load a study, by default the last one, and log its warnings."""
    study_results = api.load(study, results=results)
    for warning in study_results.warnings:
        logger.warning(warning)
    return study_results


def split_names(text: str | None) -> list[str] | None:
    """Return the names of an option such as "a, b", or None if it is not given."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
