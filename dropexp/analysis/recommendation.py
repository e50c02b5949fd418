"""The condition that the headline names and that `predict` uses."""

from dropexp.analysis.conditions import ConditionSummary, Verdict
from dropexp.analysis.summary import Summary


def recommend_condition(summary: Summary) -> ConditionSummary:
    """Return the best of the conditions that are `better` and the baselines that none beat."""
    finished = [c for c in summary.conditions if summary.column in c.values] or summary.conditions
    better = [c for c in finished if c.verdict is Verdict.BETTER]
    beaten = {c.baseline for c in better}
    candidates = better + [r for r in finished if not r.baseline and r not in beaten] or finished
    return max(
        candidates,
        key=lambda condition: summary.metric.sign * (condition.get_mean(summary.column) or 0),
    )
