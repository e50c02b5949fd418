"""The list of studies, and the versions of one."""

from collections import Counter
from collections.abc import Sequence

from dropexp.analysis.recommendation import recommend_condition
from dropexp.analysis.summary import compare_conditions, replay_decisions, summarize_runs
from dropexp.core.errors import InputError
from dropexp.core.text import format_list
from dropexp.report.headline import describe_headline
from dropexp.report.numbers import format_score
from dropexp.report.terminal import render_text_table, wrap_paragraphs
from dropexp.runner.jobs import group_required_runs
from dropexp.store.history import read_version
from dropexp.store.studies import StudyStore

LIST_COLUMNS = ("study", "date", "finished", "best", "message")


def describe_study(store: StudyStore) -> list[str]:
    """Return the cells of LIST_COLUMNS after the first."""
    summary = replay_decisions(plan := store.read_plan(), store.read_run_list(plan).read_run)
    counts = Counter(run.status for runs in group_required_runs(summary).values() for run in runs)
    finished = f"{sum(n for s, n in counts.items() if s.is_finished)}/{counts.total()}"
    states = [f"{n} {status}" for status, n in counts.items() if status not in ("done", "pruned")]
    compare_conditions(summary, summary.conditions, [summary.column, f"{summary.held_out}_loss"])
    best = recommend_condition(summary)
    column, mean = summary.column, best.get_mean(summary.column)
    versions = [read_version(store, n) for n in range(store.count_versions(), 0, -1)]
    return [
        versions[0].date[:10],
        ", ".join([finished, *states]),
        "" if mean is None else f"{best.label} ({column} {format_score(mean, column)})",
        next((each.message for each in versions if each.message), ""),
    ]


def render_study_list(stores: Sequence[StudyStore]) -> str:
    """Return a table with a row for each study. An unreadable study shows its error."""
    table = [list(LIST_COLUMNS)]
    for store in stores:
        try:
            table.append([store.path.name, *describe_study(store)])
        except InputError as error:
            table.append([store.path.name, *[""] * (len(LIST_COLUMNS) - 2), str(error)])
    return render_text_table(table)


def render_history(store: StudyStore) -> str:
    """Return each version's date, commit, changes and headline, oldest first."""
    entries = []
    for number in range(1, store.count_versions() + 1):
        version, earlier = read_version(store, number), store.open_version(number)
        if not version.headline or not earlier.version:
            plan = earlier.read_plan()
            version.headline = describe_headline(
                summarize_runs(plan, earlier.read_run_list(plan).read_run)
            )
        commit = f"commit {version.git['commit'][:8]}" if version.git else ""
        if version.git and version.git["dirty"]:
            commit += " with changes"
        date = version.date[:16].replace("T", " ")
        title = "  ".join(
            filter(None, [f"{store.path.name}@{number}", date, commit, version.message])
        )
        changes = [f"Changed: {format_list(version.changes, 12, '; ')}."] if version.changes else []
        entries.append(wrap_paragraphs([title, *changes, *version.headline.splitlines()]))
    return "\n\n".join(entries)
