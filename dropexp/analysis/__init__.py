"""Intervals, verdicts and expectations, computed from runs. See docs/statistics.md."""
