"""From runs to tables, intervals, verdicts and expectations. See docs/statistics.md."""
