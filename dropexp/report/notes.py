"""Notes on the runs, the design and the data, which qualify the findings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from dropexp.analysis.conditions import Exclusion
from dropexp.analysis.decisions import Verdict
from dropexp.analysis.summary import Summary
from dropexp.core.metrics import SPLIT_NAMES, parse_column
from dropexp.core.records import RunStatus
from dropexp.core.text import format_count, format_list, format_value
from dropexp.report.names import join_labels, quote_label
from dropexp.report.numbers import format_number, format_range
from dropexp.runner.jobs import list_required_runs


def describe_notes(summary: Summary) -> list[str]:
    """Return every note, with those on excluded runs first."""
    return [
        *describe_limitations(summary),
        *describe_shared_seeds(summary),
        *describe_background(summary),
    ]


def describe_limitations(summary: Summary) -> list[str]:
    """Return the notes that change what the reader may conclude. Even the short report has them."""
    return [
        *describe_runs(summary),
        *describe_overrides(summary),
        *describe_kept_runs(summary),
        *([summary.plan.baseline_rule] if has_several_baselines(summary) else []),
        *describe_pairing(summary),
        *describe_copies(summary),
        *summary.plan.import_notes,
        *describe_reading(summary),
    ]


def describe_background(summary: Summary) -> list[str]:
    """Return the notes on the design, the search and the score of a constant prediction."""
    return [*describe_design(summary), *describe_tuning(summary), *describe_floor(summary)]


def has_several_baselines(summary: Summary) -> bool:
    return len({c.baseline for c in summary.conditions if c.baseline}) > 1


def describe_shared_seeds(summary: Summary) -> list[str]:
    """Return the means behind each difference that is not the difference of the table's means."""
    column, partners = summary.column, defaultdict(list)
    for condition in summary.conditions:
        seeds, baseline = tuple(condition.get_paired_seeds()), condition.baseline
        if baseline and seeds and column in condition.differences:
            for owner, partner in (baseline, condition), (condition, baseline):
                if len(seeds) < len(owner.done):
                    partners[owner, seeds].append(partner)
    clauses = [
        f"{quote_label(owner)} has "
        f"{format_number(owner.get_seed_values(column, list(seeds)).mean(), column)} on the "
        f"{format_count(len(seeds), 'seed')} compared with {join_labels(group, 2)}"
        for (owner, seeds), group in partners.items()
    ]
    return (
        [f"Differences use shared seeds only: {format_list(clauses, 3, '; ')}."] if clauses else []
    )


def describe_worse_loss(summary: Summary) -> list[str]:
    """Return a warning if the loss is significantly worse where the verdict is not."""
    loss = f"{summary.held_out}_loss"
    worse = [
        c
        for c in summary.conditions
        if c.baseline and c.verdict is not Verdict.WORSE and c.decision.get_effect(loss).sign < 0
    ]
    if loss == summary.column or not worse:
        return []
    return [f"The {parse_column(loss).title} is worse for {join_labels(worse)}."]


def describe_runs(summary: Summary) -> Iterator[str]:
    """Yield the runs that are excluded from the means, and the pairs that may not match."""
    plan, by_status = summary.plan, defaultdict(list)
    for candidate, run, is_trial, _ in list_required_runs(summary):
        if not (run.is_finished if is_trial else run.status is RunStatus.DONE):
            by_status[run.status].append(f"{plan.format_label(candidate)}, seed {run.seed}")
    for status, labels in by_status.items():
        hint = "" if status is RunStatus.DIVERGED else " `dropexp run` trains them."
        verb = "is" if len(labels) == 1 else "are"
        is_event = status in (RunStatus.FAILED, RunStatus.DIVERGED)
        state = status if is_event else f"{verb} {status}"
        yield (
            f"{format_count(len(labels), 'run')} {state} and {verb} excluded from the means: "
            f"{format_list(labels, separator='; ')}.{hint}"
        )
    yield from describe_evidence(summary)
    if unpaired := [f"{c.label}, seed {s}" for c in summary.conditions for s in c.unpaired_seeds]:
        yield (
            f"{format_count(len(unpaired), 'run')} and the baseline's may not be a matched pair, "
            f"as their splits, random streams or NumPy versions differ: "
            f"{format_list(unpaired, separator='; ')}. `dropexp run --force` trains all with one "
            f"version."
        )


def describe_reading(summary: Summary) -> list[str]:
    """Return what was left out of the commands' output, each note once."""
    runs = (run for condition in summary.conditions for run in condition.done.values())
    return list(dict.fromkeys(note for run in runs for note in run.notes))


def list_excluded_runs(summary: Summary, exclusion: Exclusion) -> list[str]:
    return [
        f"{condition.label}, seed {seed}"
        for condition in summary.conditions
        for seed, reason in condition.exclusions.items()
        if reason is exclusion
    ]


def describe_evidence(summary: Summary) -> Iterator[str]:
    """Yield the finished runs and the test columns that do not count."""
    if labels := list_excluded_runs(summary, Exclusion.SHORT):
        can_train = summary.plan.capabilities.can_train
        option = "allow_unequal_length: true" if can_train else "--allow-unequal-length"
        yield (
            "Excluded from the means, with under half the length of the other runs: "
            f"{format_list(labels, separator='; ')}. If that is intended, add `{option}`."
        )
    if labels := list_excluded_runs(summary, Exclusion.DUPLICATE):
        yield (
            "Excluded from the means as duplicates of another run, since the seed had no effect: "
            f"{format_list(labels, separator='; ')}."
        )
    if columns := sorted(summary.conditions[0].copied_columns):
        yield (
            f"These equal their validation column in every run, so they come from no test set: "
            f"{format_list(columns)}."
        )


def describe_kept_runs(summary: Summary) -> list[str]:
    """Return a note if runs of earlier code or inputs are in the means."""
    inputs = summary.plan.inputs
    names = format_list(list(inputs.kept)) or "the code"
    note = f"Runs from before an edit of {names} were accepted with --keep-runs."
    return [note] if inputs.kept or inputs.code_aliases else []


def describe_overrides(summary: Summary) -> list[str]:
    """Return a note if the study ran with --set."""
    overrides = format_overrides(summary.plan.overrides)
    return [f"It ran with these overrides: {overrides}."] if overrides else []


def format_overrides(overrides: Mapping[str, Any]) -> str:
    return "; ".join(f"{key}={format_value(value)}" for key, value in overrides.items())


def describe_design(summary: Summary) -> Iterator[str]:
    plan = summary.plan
    if len(plan.conditions) > 1:
        if not has_several_baselines(summary):
            yield plan.baseline_rule
        direction = "higher" if summary.metric.sign > 0 else "lower"
        title = parse_column(summary.column).title
        if summary.metric.sign:
            yield f"Verdicts come from {title}, where {direction} is better."
    if summary.gap in summary.columns and summary.gap != "gap":
        held_out, title = SPLIT_NAMES[summary.held_out], summary.metric.title
        order = (
            f"training minus {held_out}"
            if summary.metric.sign > 0
            else f"{held_out} minus training"
        )
        yield f"The {parse_column(summary.gap).title} is {order} {title}."
    if any(summary.gap in c.final_values and not c.is_evaluated for c in summary.conditions):
        yield "The gap gets no verdict, as a logged training metric may include dropout's noise."
    if plan.is_sequential:
        yield (
            f"Seeds were added in stages ({', '.join(map(str, plan.stages))}) until each "
            f"comparison was decided. The intervals are widened to stay valid at the stage where "
            f"they stopped."
        )


def describe_pairing(summary: Summary) -> Iterator[str]:
    """Yield the limits of pairing for runs of a trainer or an import."""
    if summary.plan.capabilities.has_paired_streams or len(summary.plan.conditions) == 1:
        return
    if not summary.plan.capabilities.uses_seed:
        yield (
            "The command has no {seed}, so its runs are independent repeats, compared in order. "
            "Intervals cover the variance between repeats, and not the sampling variance of a "
            "held-out set that all of them share."
        )
    elif all(c.is_evaluated for c in summary.conditions if c.done):
        yield (
            "Runs with one seed are paired by their data split. Their initial weights and batch "
            "order are paired only if the trainer derives them from context.seed."
        )
    else:
        yield (
            "Runs are paired by seed number only; dropexp did not control their evaluation, "
            "initial weights or batch order. Intervals cover the variance between seeds, and not "
            "the sampling variance of a held-out set that all seeds share."
        )
    if unpaired := [c for c in summary.conditions if c.baseline and not c.is_paired]:
        yield (
            "These do not share their baseline's seeds, so they get an unpaired Welch interval: "
            f"{join_labels(unpaired, 6)}."
        )


def describe_tuning(summary: Summary) -> Iterator[str]:
    plan, trials = summary.plan, "trials.csv lists every candidate."
    if plan.tuned and plan.tune_seeds:
        yield (
            f"One search on the seeds {format_list(list(map(str, plan.tune_seeds)))} selected by "
            f"validation score, so verdicts are about the selected values. {trials}"
        )
    elif plan.tuned:
        yield (
            "Each seed ran its own search by validation score, and reports its winner (nested "
            f"validation). Tables show the median of the winners' values. {trials}"
        )
    if any(each.is_pruned for each in plan.conditions):
        yield "Trials that were behind after a quarter or after half of their epochs were pruned."


def describe_floor(summary: Summary) -> Iterator[str]:
    split = summary.held_out
    conditions = [c for c in summary.conditions if f"{split}_floor" in c.final_values]
    if not conditions:
        return
    task, floors = summary.plan.task, [c.get_mean(f"{split}_floor") or 0 for c in conditions]
    ends = dict.fromkeys(
        format_number(each, task.score.name) for each in (min(floors), max(floors))
    )
    score = task.floor_format.format(" to ".join(ends))
    yield f"Always predicting the {task.floor_name} scores {score}."


def describe_copies(summary: Summary) -> Iterator[str]:
    split = summary.held_out
    conditions = [c for c in summary.conditions if f"{split}_floor" in c.final_values]
    copy_counts = [round(c.get_mean(f"{split}_copies") or 0, 1) for c in conditions]
    if any(copy_counts):
        size = format_range((c.candidate.settings.get(f"{split}_size", 0) for c in conditions), ",")
        yield (
            f"On average {format_range(copy_counts, 'g')} of a run's {size} {SPLIT_NAMES[split]} "
            "examples are exact copies of its training examples."
        )
