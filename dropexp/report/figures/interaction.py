"""A panel for each pair of swept settings. Parallel lines mean that their effects add up."""

import math
from itertools import combinations

from dropexp.analysis.factors import Grid
from dropexp.core.errors import InputError
from dropexp.core.text import format_settings, format_value
from dropexp.report.figures import style
from dropexp.report.figures.canvas import Canvas, Plot, create_grid

MAX_PANELS = 15


def draw_interaction(canvas: Canvas) -> Plot:
    grid, column = Grid(canvas.summary.conditions), canvas.column
    if not grid.levels or not all(column in each.final_values for each in grid.conditions):
        raise InputError(
            "This plot needs finished runs of a full grid over two or more settings, on one data "
            "set. Sweep such a grid, or select one with --where."
        )
    pairs = list(combinations(grid.levels, 2))[:MAX_PANELS]
    column_count = min(len(pairs), max(1, int(canvas.width / 2.9)))
    key = "means over the other settings; parallel lines add up"
    plot = canvas.create_plot(2.9 * math.ceil(len(pairs) / column_count), key)
    panels = create_grid(plot, len(pairs), column_count, sharey=True)
    for index, (axes, pair) in enumerate(zip(panels, pairs, strict=True)):
        x_key, line_key = sorted(pair, key=lambda name: -len(grid.levels[name]))
        x_levels, line_levels = grid.levels[x_key], grid.levels[line_key]
        line_styles = style.create_distinct_styles(len(line_levels))
        for level, line_style in zip(line_levels, line_styles, strict=True):
            means = [grid.compute_mean({x_key: x, line_key: level}, column) for x in x_levels]
            label = style.escape_label(format_settings({line_key: level}))
            values = [style.get_scale(column) * mean for mean in means]
            axes.plot(values, markersize=4, linewidth=1.2, label=label, **line_style._asdict())
        y_title = style.format_axis_title(column) if index % column_count == 0 else ""
        canvas.style_axes(axes, x_key, y_title)
        axes.set_xticks(
            range(len(x_levels)), [style.escape_label(format_value(x)) for x in x_levels]
        )
        axes.margins(x=0.15)
        axes.legend(
            loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, fontsize=canvas.font_size
        )
    return plot
