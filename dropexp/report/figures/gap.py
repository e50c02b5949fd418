"""Training and validation curves on their own scales, the gap by epoch, and the final gap."""

import math

import numpy as np
from matplotlib.axes import Axes

from dropexp.core.metrics import get_gap_column
from dropexp.report.figures import curves, response, style
from dropexp.report.figures.canvas import Canvas, Conditions, Plot, create_grid


def draw_gap(canvas: Canvas) -> Plot:
    if not canvas.has_curves and not canvas.is_metric_requested:  # only final values exist
        return response.draw_response(canvas)
    columns = curves.require_curve_columns(canvas, canvas.curve_metric)
    curve_gap = get_gap_column("val", canvas.curve_metric)
    if curve_gap in canvas.history_columns:
        columns.append(curve_gap)
    gap = canvas.gap
    final_column = gap if gap in canvas.summary.columns else canvas.column
    has_labels = not canvas.ordered_values and not canvas.is_narrow
    panel_height = min(2.5, 0.47 * canvas.width)
    if has_labels:
        panel_height = max(panel_height, canvas.compute_rows_height())
    height = math.ceil((len(columns) + 1) / 2) * panel_height
    plot, sections = canvas.create_sections(height, f"{curves.KEY}, dots are single seeds")
    for section, conditions in sections:
        *panels, final_axes = create_grid(section, len(columns) + 1, 2)
        for axes, column in zip(panels, columns, strict=True):
            curves.draw_overlay(canvas, axes, conditions, column)
            if column == curve_gap != gap:
                axes.set_ylabel(f"validation {axes.get_ylabel()}")
        draw_final_values(canvas, final_axes, conditions, final_column, has_labels)
    canvas.add_legend(plot, canvas.styles_by_name)
    return plot


def draw_final_values(
    canvas: Canvas, axes: Axes, conditions: Conditions, column: str, has_labels: bool
) -> None:
    """Draw each seed's final value, and the mean that the table reports."""
    positions = (
        [canvas.ordered_values[c] for c in conditions]
        if canvas.ordered_values
        else list(range(len(conditions)))
    )
    for condition, position in zip(conditions, positions, strict=True):
        if column not in condition.final_values:
            continue
        values = style.get_scale(column) * condition.final_values[column]
        dots, mean = [np.full(len(values), position), values], [position, values.mean()]
        if has_labels:  # the conditions are rows
            dots, mean = dots[::-1], mean[::-1]
        color, size = canvas.get_style(condition).color, canvas.font_size
        axes.plot(*dots, "o", color=color, alpha=0.45, markersize=size / 2, markeredgewidth=0)
        marker = "|" if has_labels else "_"
        axes.plot(*mean, marker, color=color, markersize=1.6 * size, markeredgewidth=2)
    title = f"final {style.format_axis_title(column)}"
    if has_labels:
        canvas.style_axes(axes, title)
        canvas.label_rows(axes, conditions)
    elif canvas.ordered_values:
        canvas.style_axes(axes, canvas.varied_keys[0], title)
        response.scale_setting_axis(axes, positions)
    else:
        canvas.style_axes(axes, "condition", title)
        axes.set(xticks=[], xlim=(-0.5, len(conditions) - 0.5))
