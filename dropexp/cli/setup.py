"""Commands that prepare a study's file and data."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dropexp.cli.common import SetOption
from dropexp.core.errors import InputError, suggest_name
from dropexp.core.text import sanitize_text
lazy from dropexp.core.console import logger
lazy from dropexp.data import cache, loading, named, sources
lazy from dropexp.report.terminal import render_text_table
lazy from dropexp.study.document import parse_assignments
lazy from dropexp.study.templates import DEFAULT_TEMPLATES, list_templates, write_template
lazy from dropexp.workflows.starter import write_starter


def init_study(
    source: Annotated[
        str | None,
        Argument(
            metavar="[DATA]",
            help="A table, an .npz, images or a shipped study. Default: demo and sweep.",
            autocompletion=lambda: list(list_templates()),
        ),
    ] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    assignments: SetOption = None,
) -> None:
    """Write a starter study into ./configs."""
    directory, data = Path("configs"), Path(source or "").expanduser()
    options = parse_assignments(assignments or []) | ({"label_column": label} if label else {})
    is_template = not source or source.lower().removesuffix(".yaml") in list_templates()
    if not is_template and (data.exists() or data.suffix):
        written = [write_starter(data, options, directory)]
    elif options:
        raise InputError("--label and --set apply to your own data. Give its path.")
    else:
        names = [source] if source else DEFAULT_TEMPLATES
        written = [write_template(name, directory) for name in names]
        logger.info(f"Templates: {', '.join(list_templates())}.")
    for path, is_new in written:
        print(sanitize_text(f"Wrote {path}" if is_new else f"{path} is up to date"), flush=True)
    logger.info(f"Next: `dropexp run {shlex.quote(str(written[0][0]))}`")


def list_data() -> None:
    """Show which data sets are on disk, and where."""
    rows = [[name, *named.get_dataset_status(source)] for name, source in sources.SOURCES.items()]
    rows.append([loading.SAMPLE, "bundled", str(loading.SAMPLE_PATH)])
    print(render_text_table([["name", "state", "where"], *rows], wrapped_count=0), flush=True)
    logger.info(f"The data directory is {cache.get_data_directory()}; DROPEXP_DATA_DIR changes it.")


def fetch_data(
    name: Annotated[str, Argument(help="cifar10, cifar100, mnist or fashion-mnist.")],
    origin: Annotated[
        str | None,
        Option("--from", metavar="URL_OR_PATH", help="Another mirror, or a copy on this disk."),
    ] = None,
) -> None:
    """Download a data set, or take it from a copy."""
    if loading.find_dataset_name(name) == loading.SAMPLE:
        print(f"{loading.SAMPLE} comes with dropexp.")
        return
    source = sources.SOURCES.get(loading.find_dataset_name(name) or "")
    if not source:
        raise InputError(f"There is no data set {name}. {suggest_name(name, sources.SOURCES)}")
    data = named.fetch_dataset(source, origin) if origin else named.load_named_dataset(source)
    print(sanitize_text(f"{source.name} is ready in {data.directory}"))
