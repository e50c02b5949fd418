"""Joining the runs of one study from several directories."""

from collections.abc import Sequence

from dropexp.analysis.summary import Summary, summarize_runs
from dropexp.core.console import logger
from dropexp.core.text import format_count, format_path
from dropexp.report.records import render_csv_tables
from dropexp.store.history import lock_for_writing
from dropexp.store.merging import merge_stores
from dropexp.store.studies import StudyStore
from dropexp.study.definition import validate_name


def merge_studies(stores: Sequence[StudyStore], target: StudyStore) -> Summary:
    """Copy the runs of `stores` that `target` lacks, and write its tables."""
    validate_name(target.path.name, "--into")
    target.check_writable()
    with lock_for_writing(target):
        plan, copied_count = merge_stores(stores, target)
        summary = summarize_runs(plan, target.read_run_list(plan).read_run)
        if copied_count:
            target.remove_figures()
        target.write_tables(render_csv_tables(summary))
    logger.info(f"Copied {format_count(copied_count, 'run')} into {format_path(target.path)}.")
    return summary
