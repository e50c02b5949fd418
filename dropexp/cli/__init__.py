"""The command line. Its modules import lazily, so that `--help` is fast."""

import io
import sys
from typing import Annotated

import typer

from dropexp.cli import exchange, reporting, setup, training
from dropexp.cli.common import handle_cli_errors
from dropexp.core.version import VERSION

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
data_app = typer.Typer(no_args_is_help=True, help="List and fetch the named data sets.")
app.add_typer(data_app, name="data")

for group, name, command in (
    (app, "init", setup.init),
    (app, "run", training.run),
    (app, "plot", reporting.plot),
    (app, "report", reporting.report),
    (app, "check", reporting.check),
    (app, "predict", training.predict),
    (app, "gradcheck", training.gradcheck),
    (app, "import", exchange.import_logs),
    (app, "merge", exchange.merge),
    (app, "export", exchange.export),
    (app, "list", reporting.print_studies),
    (app, "show", reporting.show),
    (data_app, "list", setup.list_data),
    (data_app, "fetch", setup.fetch),
):
    group.command(name)(handle_cli_errors()(command))


def show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"dropexp {VERSION}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Did the regularizer really help? Start with `dropexp init`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # also when piped on Windows
