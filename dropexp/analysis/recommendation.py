"""The condition that the headline names and that `predict` uses."""

from dropexp.analysis.conditions import ConditionSummary, Verdict
from dropexp.analysis.summary import Summary


def recommend_row(summary: Summary) -> ConditionSummary:
    """Return the best of the conditions that are `better` and the baselines that none beat."""
    finished = [row for row in summary.rows if summary.column in row.values] or summary.rows
    better = [row for row in finished if row.verdict is Verdict.BETTER]
    beaten = {row.baseline for row in better}
    candidates = better + [r for r in finished if not r.baseline and r not in beaten] or finished
    return max(
        candidates, key=lambda row: summary.metric.sign * (row.get_mean(summary.column) or 0)
    )
