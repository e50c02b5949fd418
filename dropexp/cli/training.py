"""Commands that execute a study's code."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dropexp.cli.common import (
    EXIT_FAILED,
    RESULTS,
    ResultsOption,
    SetOption,
    WhereOption,
    complete_config,
    complete_study,
    load_results,
)
from dropexp.core.text import format_path, sanitize_text
lazy from dropexp import api
lazy from dropexp.analysis.summary import replay_decisions
lazy from dropexp.core.console import logger
lazy from dropexp.mlp.gradcheck import MAX_RELATIVE_ERROR
lazy from dropexp.report import inventory
lazy from dropexp.report.terminal import render_text_table
lazy from dropexp.runner.jobs import RunOptions, find_jobs, list_required_runs
lazy from dropexp.study.document import parse_assignments
lazy from dropexp.workflows.gradcheck import check_gradients
lazy from dropexp.workflows.preparation import prepare_run
lazy from dropexp.workflows.reuse import find_reusable_runs
lazy from dropexp.workflows.run import list_notes

JobsOption = Annotated[
    int | None, Option("--jobs", "-j", min=1, help="Cores to use. Default: all usable ones.")
]


def run_study(
    config: Annotated[
        Path,
        Argument(
            help="A YAML file, a name in configs/, a study directory or STUDY@N.",
            autocompletion=complete_config,
        ),
    ],
    assignments: SetOption = None,
    jobs: JobsOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would be trained.")] = False,
    force: Annotated[bool, Option("--force", help="Train finished runs again.")] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster.")
    ] = None,
    save_weights: Annotated[
        bool, Option("--save-weights", help="Keep each run's weights as weights.npz.")
    ] = False,
    gpus: Annotated[
        str | None, Option(metavar="0,1", help="Give each worker one of these CUDA devices.")
    ] = None,
    keep_runs: Annotated[
        bool, Option("--keep-runs", help="Accept finished runs after a harmless edit.")
    ] = False,
    message: Annotated[
        str, Option("--message", "-m", metavar="TEXT", help="Why it is run, for its history.")
    ] = "",
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only results and errors.")] = False,
    results: ResultsOption = RESULTS,
) -> None:
    """Train a study's missing runs."""
    overrides = parse_assignments(assignments or [])
    options = RunOptions(jobs, force, scheduler, save_weights, gpus, keep_runs)
    if dry_run:
        prepared, store = prepare_run(
            config, overrides, results, download=False, keep_runs=keep_runs
        )
        reuse = find_reusable_runs(prepared, store, options, is_dry_run=True)
        for note in list_notes(prepared, reuse, options):
            logger.info(note)
        summary = replay_decisions(reuse.plan, reuse.runs.read_run)
        pending = find_jobs(reuse.plan, list_required_runs(summary), options)
        for data in prepared.data.loaded.values():
            if roles := data.metadata.get("roles"):
                print(render_text_table([["column", "role"], *map(list, roles)]), end="\n\n")
        for job in pending:
            if arguments := prepared.backends[job.candidate.backend_key].build_arguments(job.spec):
                print(sanitize_text(shlex.join(arguments)))
        print(inventory.render_dry_run(summary, pending))
        return
    study_results = api.run(
        config, set=overrides, results=results, message=message, quiet=quiet, **vars(options)
    )
    print(study_results, flush=True)
    for problem in study_results.problems:
        logger.info(problem)
    if not study_results.complete:
        raise typer.Exit(EXIT_FAILED)
    if quiet:
        return
    directory = study_results.directory
    is_default = directory.parent == RESULTS.absolute()
    name = shlex.quote(directory.name if is_default else format_path(directory))
    next_commands = f"`dropexp plot {name}`, or `dropexp report {name}`"
    logger.info(f"Results are in {format_path(directory)}. Next: {next_commands}")


def predict_examples(
    study: Annotated[
        str, Argument(help="A name, a study directory or a config.", autocompletion=complete_study)
    ],
    file: Annotated[Path, Argument(help="A table, an .npz, an image or a directory of images.")],
    where: WhereOption = None,
    seed: Annotated[
        int | None, Option(help="Use this run. Default: the mean of all seeds.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Write the CSV to this file instead of printing.")
    ] = None,
    id_columns: Annotated[
        list[str] | None,
        Option("--id-column", metavar="NAME", help="Copy this input column to the output."),
    ] = None,
    jobs: JobsOption = None,
    results: ResultsOption = RESULTS,
) -> None:
    """Predict new examples with the condition that the report recommends."""
    conditions = parse_assignments(where or [], "--where")
    load_results(study, results).write_predictions(
        file, out or sys.stdout, conditions, seed=seed, jobs=jobs, id_columns=id_columns or ()
    )
    if out:
        logger.info(f"Wrote {out}")


def run_gradcheck(
    config: Annotated[Path, Argument(help="The study's YAML file.")], assignments: SetOption = None
) -> None:
    """Compare analytic with numeric gradients for each condition. Exit 1 on a mismatch."""
    mismatch_count = 0
    for label, errors in check_gradients(config, parse_assignments(assignments or [])):
        print(sanitize_text(label))
        for name, error in errors.items():
            is_match = error <= MAX_RELATIVE_ERROR
            mismatch_count += not is_match
            status = "ok" if is_match else "MISMATCH"
            print(f"  {name:10} relative error {error:.1e}  {status}", flush=True)
    if mismatch_count:
        logger.error(
            f"A relative error exceeds {MAX_RELATIVE_ERROR:g}. Check each layer's backward pass, "
            f"and that add_gradient is the gradient of compute_penalty."
        )
        raise typer.Exit(EXIT_FAILED)
