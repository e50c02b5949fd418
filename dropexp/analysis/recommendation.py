"""The condition that the headline names and that `predict` uses."""

from dataclasses import replace

import numpy as np

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.contrasts import compare_with_baseline
from dropexp.analysis.decisions import Caveat, Verdict
from dropexp.analysis.intervals import ALPHA, SamplingVariance, estimate_paired_difference
from dropexp.analysis.summary import Summary
from dropexp.core.arrays import Array
from dropexp.core.metrics import Unit

# The gain over the last fifth of the epochs that counts: in points, or relative to the value.
MIN_LATE_GAIN, LATE_FRACTION = 0.003, 0.2
MIN_TREND_POINTS = 3


def estimate_score(condition: ConditionSummary, column: str) -> float:
    """Return its baseline's mean plus the paired difference, as means may have other seeds."""
    difference = condition.differences.get(column)
    reference = condition.baseline if condition.baseline and difference else condition
    score = (reference.get_mean(column) or 0) + (difference.mean if difference else 0)
    return condition.plan.parse_column(column).sign * score


def list_open_conditions(summary: Summary) -> list[ConditionSummary]:
    """Return the undecided conditions that may be better than their baselines."""
    undecided = (c for c in summary.conditions if c.decision.is_open)
    return [c for c in undecided if Caveat.BELOW_FLOOR not in c.decision.deciding_effect.caveats]


def recommend_condition(summary: Summary) -> ConditionSummary:
    """Return the best of the unbeaten baselines and the `better` conditions, or else open ones."""
    finished = [
        c for c in summary.conditions if summary.column in c.final_values
    ] or summary.conditions
    better = [c for c in finished if c.verdict is Verdict.BETTER]
    beaten = {c.baseline for c in better}
    baselines = [c for c in finished if not c.baseline and c not in beaten]
    options = baselines + (better or list_open_conditions(summary))
    return max(options or finished, key=lambda c: estimate_score(c, summary.column))


def find_ties(summary: Summary, best: ConditionSummary) -> list[ConditionSummary]:
    """Return the conditions with the baseline of `best` that are not significantly behind it."""
    column, ties = summary.column, []
    others = [c for c in summary.conditions if c.baseline is best.baseline and c is not best]
    views = {}
    for other in others:
        if other.verdict is not Verdict.WORSE:
            seed_count = min(other.compared_seed_count, best.compared_seed_count)
            views[other] = replace(other, baseline=best, compared_seed_count=seed_count)
    if views:
        compare_with_baseline(best, list(views.values()), [column])
    for other, view in views.items():
        if difference := view.differences.get(column):
            is_behind = summary.plan.parse_column(column).sign * difference.mean < 0
            if not (is_behind and difference.p_value * len(others) <= ALPHA):
                ties.append(other)
    return sorted(ties, key=lambda c: -estimate_score(c, column))


def compute_gain_bound(summary: Summary) -> float | None:
    """Return a gain that no condition exceeds, or None if one that may gain has no interval.

    It needs no correction for multiple comparisons: it is too low only if the interval of the one
    condition with the largest true gain is.
    """
    column, bounds = summary.column, []
    for condition in summary.conditions:
        if condition.has_interval(column):
            difference = condition.differences[column]
            bounds.append(summary.metric.sign * difference.mean + difference.margin)
        elif condition.verdict not in (Verdict.BASELINE, Verdict.WORSE, Verdict.NO_EFFECT):
            return None
    return max(bounds, default=None)


def estimate_late_change(epochs: Array, values: Array) -> float:
    """Return the change over the last fifth of `epochs`, along a least-squares line."""
    span = LATE_FRACTION * epochs[-1]
    count = max(MIN_TREND_POINTS, int((epochs >= epochs[-1] - span).sum()))
    slope, _ = np.polyfit(epochs[-count:] - epochs[-1], values[-count:], deg=1)
    return float(slope * span)


def is_still_improving(condition: ConditionSummary, column: str) -> bool:
    """Return whether the runs' late trend in `column` significantly exceeds MIN_LATE_GAIN."""
    parsed, gains = condition.plan.parse_column(column), []
    for history in condition.histories:
        if column not in history:
            return False
        is_known = np.isfinite(history[column]) & (history["epoch"] > 0)
        epochs, values = history["epoch"][is_known], history[column][is_known]
        last_epoch = condition.candidate.settings.get("epochs", 1)
        if len(set(epochs)) < MIN_TREND_POINTS or epochs[-1] < last_epoch:
            return False
        scale = 1 if parsed.metric.unit is Unit.FRACTION else abs(values[-1]) or 1
        gains.append(parsed.sign * estimate_late_change(epochs, values) / scale)
    if not gains:
        return False
    gain = estimate_paired_difference(np.array(gains), SamplingVariance())
    return gain.low is not None and gain.low >= MIN_LATE_GAIN
