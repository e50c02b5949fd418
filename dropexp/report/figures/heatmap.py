"""A held-out metric and the gap over two swept settings."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import FigureBase

from dropexp.analysis.conditions import ConditionSummary
from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.text import format_value
from dropexp.report.figures import style
from dropexp.report.figures.canvas import Canvas, Conditions, Plot, create_grid
from dropexp.report.numbers import format_number

MAX_TICKS = 20


def get_axis_value(condition: ConditionSummary, key: str) -> Any:
    """Return the value of the setting `key`. The method counts as a setting."""
    if key == "method" and condition.method:
        return condition.plan.get_display_name(condition.method)
    return condition.candidate.values.get(key, "")


def draw_heatmap(canvas: Canvas) -> Plot:
    canvas.conditions = canvas.summary.conditions  # a cell needs no label, so there is no limit
    keys = list(canvas.varied_keys)
    if len({c.method for c in canvas.conditions}) > 1:
        keys.insert(0, "method")
    # Data sets differ more than conditions do, so across them the colour shows the effect.
    shows_effect = len(keys) == 1 and len(canvas.by_dataset) > 1
    if shows_effect:
        keys.append("dataset")
    if len(keys) != 2:
        raise InputError(
            f"A heatmap needs two swept settings, and {canvas.summary.plan.name} varies "
            f"{', '.join(keys) or 'none'}. Use --where, or try --kind effects."
        )
    levels = {
        key: list(dict.fromkeys(get_axis_value(c, key) for c in canvas.conditions)) for key in keys
    }
    # The longer list is vertical.
    levels = dict(sorted(levels.items(), key=lambda item: -len(item[1])))
    columns = [canvas.column]
    if not canvas.is_narrow and canvas.gap in canvas.summary.columns:
        columns.append(canvas.gap)
    height = min(12, 1.3 + 0.3 * max(map(len, levels.values())))
    if shows_effect:
        plot = canvas.create_plot(height, "differences from each data set's baseline")
        sections: list[tuple[FigureBase, Conditions]] = [(plot, canvas.conditions)]
    else:
        plot, sections = canvas.create_sections(height, "means")
    for section, conditions in sections:
        panels = create_grid(section, len(columns), len(columns))
        for axes, column in zip(panels, columns, strict=True):
            draw_cells(canvas, axes, conditions, column, levels, shows_effect)
    return plot


def compute_cells(
    conditions: Conditions, column: str, levels: dict[str, list[Any]], shows_effect: bool
) -> Array:
    """Return the mean or the effect for each pair of `levels`, in displayed units, or NaN."""
    grid = np.full([len(each) for each in levels.values()], np.nan)
    for condition in conditions:
        if not shows_effect:
            value = condition.get_mean(column)
        elif difference := condition.differences.get(column):
            value = difference.mean
        else:
            value = None if condition.baseline else 0
        # A setting without effect here, such as the scaling of no dropout, fills its whole line.
        cell = tuple(
            slice(None)
            if key in condition.candidate.inactive
            else levels[key].index(get_axis_value(condition, key))
            for key in levels
        )
        grid[cell] = np.nan if value is None else style.get_scale(column) * value
    return grid


def draw_cells(
    canvas: Canvas,
    axes: Axes,
    conditions: Conditions,
    column: str,
    levels: dict[str, list[Any]],
    shows_effect: bool,
) -> None:
    grid, size = compute_cells(conditions, column, levels, shows_effect), canvas.font_size
    colormap = "viridis"
    if shows_effect:  # blue is better
        colormap = "RdBu" if canvas.summary.plan.parse_column(column).sign > 0 else "RdBu_r"
    image = axes.imshow(
        grid, aspect="auto", cmap=colormap, norm=CenteredNorm() if shows_effect else None
    )
    if len(grid) <= 30 and grid.shape[1] <= canvas.width:
        for (i, j), number in np.ndenumerate(grid):
            if np.isfinite(number):
                color = "black" if np.mean(image.cmap(image.norm(number))[:2]) > 0.45 else "white"
                text = format_number(number / style.get_scale(column), column, shows_effect)
                axes.text(j, i, text, ha="center", va="center", color=color, size=size)
    else:
        axes.figure.colorbar(image, ax=axes).ax.tick_params(labelsize=size)
    for axis, (key, labels) in zip((axes.yaxis, axes.xaxis), levels.items(), strict=True):
        ticks = range(0, len(labels), math.ceil(len(labels) / MAX_TICKS))
        axis.set_ticks(
            ticks, [style.escape_label(format_value(labels[i]), 14) for i in ticks], fontsize=size
        )
        axis.set_label_text(key, fontsize=size)
    axes.set_title(style.format_axis_title(column, shows_effect), fontsize=size)
