"""Differences from the baseline with their intervals, one line for each condition."""

from statistics import median

from matplotlib.axes import Axes

from dropexp.analysis.decisions import Verdict
from dropexp.report.figures import style
from dropexp.report.figures.canvas import Canvas, Conditions, Plot, create_grid

EFFECT_COLORS = frozendict({1: style.BLUE, -1: style.RED, 0: style.GREY})
VERDICT_COLORS = frozendict({Verdict.BETTER: style.BLUE, Verdict.WORSE: style.RED})


def draw_effects(canvas: Canvas) -> Plot:
    summary = canvas.summary
    others = [] if canvas.width < 7 else [canvas.gap, f"{summary.held_out}_loss"]
    columns = list(dict.fromkeys([canvas.column, *(c for c in others if c in summary.columns)]))
    key = "differences from the baseline with 95% intervals; blue is better, orange is worse"
    plot, sections = canvas.create_sections(canvas.compute_rows_height(), key)
    for section, conditions in sections:
        panels = create_grid(section, len(columns), len(columns), sharey=True)
        for axes, column in zip(panels, columns, strict=True):
            canvas.style_axes(axes, style.format_axis_title(column, is_difference=True))
            draw_differences(axes, conditions, column)
        canvas.label_rows(panels[0], conditions)
        # The verdicts are written out, so that no legend is needed and grey print works.
        for index, condition in enumerate(conditions):
            font = {
                "color": VERDICT_COLORS.get(condition.verdict, style.DARK_GREY),
                "fontsize": canvas.font_size,
                "va": "center",
            }
            panels[-1].text(
                1.03, index, condition.verdict, font, transform=panels[-1].get_yaxis_transform()
            )
    return plot


def draw_differences(axes: Axes, conditions: Conditions, column: str) -> None:
    axes.axvline(0, color=style.BLACK, linewidth=0.8)
    scale, extents = style.get_scale(column), [0.0]
    for index, condition in enumerate(conditions):
        if difference := condition.differences.get(column):
            effect = condition.decision.get_effect(column)
            color = EFFECT_COLORS[0 if effect.obstacle else effect.sign]
            ends = [scale * end for end in (difference.low, difference.high) if end is not None]
            axes.plot(scale * difference.mean, index, "o", color=color, markersize=4)
            axes.plot(ends, [index] * len(ends), color=color, linewidth=1.6)
            extents.append(max(map(abs, [scale * difference.mean, *ends])))
    if scale == 1:  # a log axis distorts intervals, so only an outlier gets one
        style.choose_axis_scale(axes, "x", [0, median(extents), max(extents)], ratio=100)
