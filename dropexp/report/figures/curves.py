"""Metrics by epoch."""

import math

import numpy as np
from matplotlib.axes import Axes

from dropexp.analysis.conditions import ConditionSummary
from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.metrics import SPLIT_NAMES, parse_column
from dropexp.report.figures import style
from dropexp.report.figures.canvas import Canvas, Conditions, Plot, create_grid
from dropexp.report.figures.style import Style

KEY = "lines are means, bands are quartiles"
MAX_BANDS = 7
SPLIT_STYLES = frozendict(
    train=Style(style.ORANGE, "--"), val=Style(style.BLUE), test=Style(style.GREEN)
)


def get_epoch_values(condition: ConditionSummary, column: str) -> tuple[Array, Array]:
    """Return the epochs, and the values as (seeds, epochs), with NaN where a run has none."""
    histories = [history for history in condition.histories if column in history]
    if not histories:
        return np.empty(0), np.empty((0, 0))
    epochs = np.unique(np.concatenate([history["epoch"] for history in histories]))
    values = np.full((len(histories), len(epochs)), np.nan)
    for line, history in zip(values, histories, strict=True):
        line[epochs.searchsorted(history["epoch"])] = history[column]
    values[np.isinf(values)] = np.nan
    is_shown = np.isfinite(values).any(axis=0)
    # The built-in network's epoch 0 is untrained, and would take most of the axis. In other
    # programs, it is often the first trained epoch.
    if condition.plan.has_model(condition.candidate) and is_shown.sum() > 2:
        is_shown &= epochs != 0
    return epochs[is_shown], style.get_scale(column) * values[:, is_shown]


def draw_curve(
    axes: Axes, condition: ConditionSummary, column: str, line_style: Style, band_alpha: float
) -> Array:
    """Draw the mean over seeds in a band between their quartiles, and return the mean."""
    epochs, values = get_epoch_values(condition, column)
    if not values.size:
        return np.empty(0)
    mean = np.nanmean(values, axis=0)
    color, linestyle, _ = line_style
    marker = line_style.marker if len(mean) == 1 else ""  # a line of one point is invisible
    axes.plot(epochs, mean, color=color, linestyle=linestyle, linewidth=1.4, marker=marker)
    if band_alpha:
        lower, upper = np.nanquantile(values, [0.25, 0.75], axis=0)
        axes.fill_between(epochs, lower, upper, color=color, alpha=band_alpha, linewidth=0)
    return np.asarray(mean)


def draw_floor(canvas: Canvas, axes: Axes, conditions: Conditions, column: str) -> None:
    """Draw the score of the trivial prediction, if it is near the curves."""
    task = canvas.summary.plan.task
    split, metric, is_gap = parse_column(column)
    floors = list(filter(None, (c.get_mean(f"{split}_floor") for c in conditions)))
    if metric is not task.score or is_gap or not floors:
        return
    floor = style.get_scale(column) * float(np.mean(floors))
    low, high = axes.get_ylim()
    margin = max(task.floor_margin, (high - low) / 4)
    if low - margin < floor < high + margin:
        axes.axhline(floor, color=style.GREY, linestyle=":", linewidth=1)
        font = {"color": style.DARK_GREY, "size": canvas.font_size - 1, "ha": "right"}
        axes.text(
            1, floor, task.floor_name, font, va="bottom", transform=axes.get_yaxis_transform()
        )


def draw_overlay(canvas: Canvas, axes: Axes, conditions: Conditions, column: str) -> None:
    """Draw one column for all `conditions`, on its own scale."""
    band_alpha = 0.15 if len(conditions) <= MAX_BANDS else 0
    means = np.concatenate(
        [draw_curve(axes, c, column, canvas.get_style(c), band_alpha) for c in conditions]
    )
    canvas.style_axes(axes, "epoch", style.format_axis_title(column))
    if parse_column(column).metric.name == "loss" and not parse_column(column).is_gap:
        style.choose_axis_scale(axes, "y", means[means > 0])
    draw_floor(canvas, axes, conditions, column)


def draw_loss_overlay(canvas: Canvas) -> Plot:
    plot, sections = canvas.create_sections(2.8, KEY)
    columns = canvas.get_curve_columns("loss")
    for section, conditions in sections:
        panels = create_grid(section, len(columns), len(columns))
        for axes, column in zip(panels, columns, strict=True):
            draw_overlay(canvas, axes, conditions, column)
    canvas.add_legend(plot, canvas.styles_by_name)
    return plot


def require_curve_columns(canvas: Canvas, metric: str) -> list[str]:
    if columns := canvas.get_curve_columns(metric):
        return columns
    if all(parse_column(name).metric.name != metric for name in canvas.summary.columns):
        raise InputError(f"No run has {metric}. Log it in each epoch, or use another --kind.")
    raise InputError(
        f"The runs did not record {metric} for each epoch. Use --kind response for its final "
        "values, or make it the study's `metric` and run with --force."
    )


def draw_curves(canvas: Canvas, metric: str | None = None) -> Plot:
    """Draw a panel for each condition."""
    columns = require_curve_columns(canvas, metric or canvas.curve_metric)
    styles = {column: SPLIT_STYLES[parse_column(column).split or "val"] for column in columns}
    panel_count = max(map(len, canvas.by_dataset.values()))
    column_count = min(panel_count, max(2, int(canvas.width / (2.2 if panel_count < 17 else 1.5))))
    height = 0.4 + math.ceil(panel_count / column_count) * min(
        2.0, canvas.width / column_count * 0.9
    )
    plot, sections = canvas.create_sections(height, KEY)
    y_title = (
        style.format_axis_title(columns[0]).removeprefix("training ").removeprefix("validation ")
    )
    for section, conditions in sections:
        panels = create_grid(section, len(conditions), column_count, sharex=True, sharey=True)
        means = []
        for index, (axes, condition) in enumerate(zip(panels, conditions, strict=True)):
            for column, line_style in styles.items():
                if condition.baseline:
                    grey = line_style._replace(color=style.LIGHT_GREY)
                    draw_curve(axes, condition.baseline, column, grey, 0)
                means.append(draw_curve(axes, condition, column, line_style, 0.25))
            canvas.label_panel(axes, conditions, index, column_count, ("epoch", y_title))
        if parse_column(columns[0]).metric.name == "loss":
            values = np.concatenate(means)
            style.choose_axis_scale(panels[0], "y", values[values > 0])
    legend = {
        SPLIT_NAMES.get(parse_column(column).split, column): each for column, each in styles.items()
    }
    if canvas.summary.comparison_count:
        legend["baseline"] = Style(style.LIGHT_GREY)
    canvas.add_legend(plot, legend)
    return plot


def draw_loss(canvas: Canvas) -> Plot:
    return draw_curves(canvas, "loss")
