"""The format-independent content of a report."""

from collections.abc import Sequence
from dataclasses import dataclass

from dropexp.analysis.checks import Check
from dropexp.analysis.summary import Summary
from dropexp.core.metrics import parse_column
from dropexp.report import tables
from dropexp.report.factors import build_factor_table, describe_factors
from dropexp.report.findings import describe_remarks
from dropexp.report.notes import describe_notes


@dataclass(frozen=True)
class Report:
    """A summary with what the user asked of it. Each format renders the same parts."""

    summary: Summary
    warnings: Sequence[str] = ()  # about changes since the study ran
    checks: Sequence[Check] = ()
    columns: Sequence[str] = ()  # that the user chose
    details: bool = False  # whether the terminal format has every part, as the others do

    def get_notes(self) -> list[str]:
        return [*self.warnings, *describe_notes(self.summary)]

    def get_findings(self) -> list[str]:
        return [*describe_factors(self.summary), *describe_remarks(self.summary)]

    def build_detail_tables(self) -> dict[str, tables.Table]:
        """Return the tables that follow the main one, by title."""
        summary = self.summary
        title = parse_column(summary.column).title
        by_title = {f"By data set: {title}": tables.build_rank_table(summary)}
        if not self.columns:
            detail_columns = tables.list_detail_columns(summary)
            by_title["Main effects and interactions"] = build_factor_table(summary)
            by_title["Tuning"] = tables.build_tuning_table(summary)
            by_title["Loss, calibration and cost"] = tables.build_table(summary, detail_columns)
        return {title: table for title, table in by_title.items() if len(table) > 1}
