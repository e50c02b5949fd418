"""A held-out metric against a swept setting."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from dropexp.analysis.conditions import ConditionSummary
from dropexp.core.text import format_settings
from dropexp.report.figures import style
from dropexp.report.figures.canvas import Canvas, Conditions, Plot

KEY = "bars are 95% confidence intervals of the difference from the baseline"


def scale_setting_axis(axes: Axes, values: Sequence[float]) -> None:
    distinct = np.unique(values)
    style.choose_axis_scale(axes, "x", distinct)
    axes.margins(x=0.1)
    if axes.get_xscale() == "linear" and (np.diff(distinct) > np.ptp(distinct) / 7).all():
        axes.set_xticks(distinct, list(map(style.format_tick, distinct)))


def get_series_name(canvas: Canvas, condition: ConditionSummary, key: str) -> str:
    others = {
        name: condition.candidate.get_display_value(name)
        for name in canvas.varied_keys
        if name != key
    }
    method = condition.plan.get_display_name(condition.method)
    return ", ".join(filter(None, [method, format_settings(others)]))


def choose_setting(canvas: Canvas) -> str | None:
    """Return the numeric setting with the most values, if each line then has several points."""
    numbers = {key: canvas.get_numeric_values(key) for key in canvas.varied_keys}
    counts = {key: len(set(each.values())) for key, each in numbers.items() if each}
    if not counts:
        return None
    key = max(counts, key=counts.__getitem__)
    series_count = len({get_series_name(canvas, c, key) for c in canvas.conditions})
    return key if 2 * series_count * len(canvas.by_dataset) <= len(canvas.conditions) else None


def get_mean_and_margin(condition: ConditionSummary, column: str) -> tuple[float, float]:
    """Return the mean and the length of its error bars in displayed units; NaN if unknown."""
    mean, scale = condition.get_mean(column), style.get_scale(column)
    margin = condition.differences[column].margin if condition.has_interval(column) else np.nan
    return scale * (np.nan if mean is None else mean), scale * margin


def draw_response(canvas: Canvas) -> Plot:
    """Draw the metric against a numeric setting, or else one row for each condition."""
    key, title = choose_setting(canvas), style.format_axis_title(canvas.column)
    height = min(3.2, 0.62 * canvas.width) if key else canvas.compute_rows_height()
    plot, sections = canvas.create_sections(height, KEY)
    names = list(dict.fromkeys(get_series_name(canvas, c, key or "") for c in canvas.conditions))
    styles = dict(zip(names, style.create_distinct_styles(len(names)), strict=True))
    for section, conditions in sections:
        axes = section.subplots()
        if key:
            canvas.style_axes(axes, key, title)
            draw_series(canvas, axes, conditions, key, styles)
        else:
            canvas.style_axes(axes, title)
            means, margins = np.transpose(
                [get_mean_and_margin(c, canvas.column) for c in conditions]
            )
            axes.errorbar(
                means, range(len(conditions)), xerr=margins, fmt="o", color=style.BLUE, markersize=4
            )
            canvas.label_rows(axes, conditions)
        baselines = {c.baseline for c in conditions if c.baseline}
        if len(baselines) == 1:
            mean, _ = get_mean_and_margin(baselines.pop(), canvas.column)
            draw_line = axes.axhline if key else axes.axvline
            if np.isfinite(mean):
                draw_line(mean, color=style.GREY, linestyle=":", linewidth=1)
    if key and len(styles) > 1:
        canvas.add_legend(plot, styles)
    return plot


def draw_series(
    canvas: Canvas, axes: Axes, conditions: Conditions, key: str, styles: dict[str, style.Style]
) -> None:
    numbers, series = canvas.get_numeric_values(key) or {}, defaultdict(list)
    for condition in sorted(conditions, key=numbers.__getitem__):
        series[get_series_name(canvas, condition, key)].append(condition)
    for index, (name, members) in enumerate(series.items()):
        means, margins = np.transpose([get_mean_and_margin(c, canvas.column) for c in members])
        x = [numbers[c] for c in members]
        # Each series is shifted by a few points, so that its bars hide no others.
        shift = (index - (len(series) - 1) / 2) * min(5, 30 / len(series))
        transform = offset_copy(axes.transData, axes.get_figure(root=True), shift, units="points")
        options = {"markersize": 4, "linewidth": 1.2, "capsize": 2, **styles[name]._asdict()}
        for artist in axes.errorbar(x, means, margins, **options).get_children():
            artist.set_transform(transform)
    scale_setting_axis(axes, [numbers[c] for c in conditions])
