"""Notes on the runs, the design and the data, which qualify the findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dropexp.analysis.summary import Summary
from dropexp.core.metrics import SPLIT_NAMES, parse_column
from dropexp.core.records import RunStatus
from dropexp.core.text import format_count, format_list, format_settings, format_value


def describe_notes(summary: Summary) -> list[str]:
    return [
        *describe_runs(summary),
        *describe_overrides(summary),
        *describe_design(summary),
        *describe_tuning(summary),
        *describe_data(summary),
    ]


def describe_runs(summary: Summary) -> Iterator[str]:
    plan, by_status = summary.plan, defaultdict(list)
    for id_, runs in summary.runs.items():
        for run in runs:
            if run.status is not RunStatus.DONE:
                label = plan.format_label(plan.candidates[id_])
                by_status[run.status].append(f"{label}, seed {run.seed}")
    for status, labels in by_status.items():
        hint = "" if status is RunStatus.DIVERGED else " `dropexp run` trains them."
        yield (
            f"{format_count(len(labels), 'run')} {status}, and not in the means: "
            f"{format_list(labels, separator='; ')}.{hint}"
        )
    if unpaired := [f"{c.label}, seed {s}" for c in summary.conditions for s in c.unpaired_seeds]:
        yield (
            f"{format_count(len(unpaired), 'run')} and the baseline's may not be a matched pair, "
            f"as their splits, random streams or NumPy versions differ: "
            f"{format_list(unpaired, separator='; ')}. `dropexp run --force` trains all with one "
            f"version."
        )


def describe_overrides(summary: Summary) -> list[str]:
    overrides = format_overrides(summary.plan.overrides)
    return [f"It ran with these overrides: {overrides}."] if overrides else []


def format_overrides(overrides: Mapping[str, Any]) -> str:
    return "; ".join(f"{key}={format_value(value)}" for key, value in overrides.items())


def describe_design(summary: Summary) -> Iterator[str]:
    plan = summary.plan
    if len(plan.conditions) > 1:
        yield plan.baseline_rule
        direction = "higher" if summary.metric.greater_is_better else "lower"
        title = parse_column(summary.column).title
        yield f"Verdicts come from {title}, where {direction} is better."
        yield from describe_pairing(summary)
    if summary.held_out == "test" and summary.gap in summary.columns:
        yield "The test gap is training minus test accuracy."
    if plan.tuned:
        yield (
            f"Tuning selected by validation score, on the seeds "
            f"{format_list(list(map(str, plan.tune_seeds)))}. trials.csv lists every candidate."
        )
    if len(plan.stages) > 1:
        yield (
            f"Seeds were added in stages ({', '.join(map(str, plan.stages))}) until each "
            f"comparison was decided. The intervals are widened to stay valid at the stage where "
            f"they stopped."
        )


def describe_pairing(summary: Summary) -> Iterator[str]:
    """Yield the limits of pairing for runs of a trainer or an import."""
    if summary.plan.capabilities.has_paired_streams:
        return
    if all(f"{summary.held_out}_floor" in c.values for c in summary.conditions if c.done):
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
    if unpaired := [c.label for c in summary.conditions if c.baseline and not c.is_paired]:
        yield (
            "These have other seeds than their baseline, so they get an unpaired Welch interval: "
            f"{format_list(unpaired, separator='; ')}."
        )


def describe_tuning(summary: Summary) -> Iterator[str]:
    """Name the selected values beyond which the search could have continued."""
    for condition in (c for c in summary.conditions if not c.missing_trial_count):
        at_edge: dict[str, Any] = {}
        for key, open_ends in condition.planned.tuned.items():
            tried = [c.get_display_value(key) for c in condition.planned.candidates]
            value = condition.candidate.values[key]
            if all(type(each) in (int, float) for each in tried) and not summary.plan.is_default(
                key, value
            ):
                ends = zip((min(tried), max(tried)), open_ends, strict=True)
                if any(is_open and value == end for end, is_open in ends):
                    at_edge[key] = value
        if at_edge:
            yield (
                f"For {condition.name}, tuning selected {format_settings(at_edge)} at the edge of "
                "the candidates; a better value may lie beyond it."
            )


def format_range(values: Iterable[float], spec: str) -> str:
    ordered = sorted(values)
    low, high = format(ordered[0], spec), format(ordered[-1], spec)
    return low if low == high else f"{low} to {high}"


def describe_data(summary: Summary) -> Iterator[str]:
    split = summary.held_out
    conditions = [c for c in summary.conditions if f"{split}_floor" in c.values]
    if not conditions:
        return
    floor = format_range((100 * (c.get_mean(f"{split}_floor") or 0) for c in conditions), ".1f")
    yield f"Always predicting the majority class scores {floor}% accuracy."
    copy_counts = [round(c.get_mean(f"{split}_copies") or 0, 1) for c in conditions]
    if any(copy_counts):
        size = format_range((c.candidate.settings.get(f"{split}_size", 0) for c in conditions), ",")
        yield (
            f"On average {format_range(copy_counts, 'g')} of a run's {size} {SPLIT_NAMES[split]} "
            "examples are exact copies of its training examples."
        )
