"""The check marks of an ablation's table: which ingredients each condition has."""

from dropexp.analysis.summary import Summary
from dropexp.report.tables import Table, TableColumn
from dropexp.study.ablation import create_methods

CHECK_MARK = "✓"
INGREDIENT_COLUMN = "dropexp_ingredient"


def add_ingredient_columns(summary: Summary, table: Table) -> Table:
    """Return `table`, with a column for each ablated ingredient after the labels."""
    ingredients = summary.plan.ablated
    removals = create_methods(dict.fromkeys(ingredients))
    columns = []
    for name in ingredients:
        cells = [
            "" if name in (*removals[c.method].settings, *c.candidate.inactive) else CHECK_MARK
            for c in summary.conditions
        ]
        columns.append(TableColumn(INGREDIENT_COLUMN, name, cells))
    return [table[0], *columns, *table[1:]]
