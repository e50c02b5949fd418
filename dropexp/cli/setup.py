"""Commands that prepare a study's file and data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dropexp.core.errors import InputError, suggest_name
from dropexp.core.text import sanitize_text
lazy from dropexp.core.console import logger
lazy from dropexp.data import cache, loading, named, sources
lazy from dropexp.report.terminal import render_text_table
lazy from dropexp.study.templates import DEFAULT_TEMPLATES, list_templates, write_template


def init(
    template: Annotated[
        str | None, Argument(help="A shipped study's name. Default: demo and sweep.")
    ] = None,
) -> None:
    """Write starter configs into ./configs."""
    written = [
        write_template(name, Path("configs"))
        for name in ([template] if template else DEFAULT_TEMPLATES)
    ]
    for path, is_new in written:
        print(f"Wrote {path}" if is_new else f"Kept your {path}", flush=True)
    logger.info(f"Templates: {', '.join(list_templates())}.\nNext: dropexp run {written[0][0]}")


def list_data() -> None:
    """Show which data sets are on disk, and where."""
    rows = [[name, *named.get_dataset_status(source)] for name, source in sources.SOURCES.items()]
    rows.append([loading.SAMPLE, "bundled", str(loading.SAMPLE_PATH)])
    print(render_text_table([["name", "state", "where"], *rows]), flush=True)
    logger.info(f"The data directory is {cache.get_data_directory()}; DROPEXP_DATA_DIR changes it.")


def fetch(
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
