"""A held-out metric against a swept setting."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from dropexp.analysis.conditions import ConditionSummary
from dropexp.core.text import format_settings
from dropexp.report.figures import style
from dropexp.report.figures.canvas import Canvas, Plot, Rows

KEY = "bars are 95% confidence intervals of the difference from the baseline"


def scale_setting_axis(axes: Axes, values: Sequence[float]) -> None:
    distinct = np.unique(values)
    style.choose_axis_scale(axes, "x", distinct)
    axes.margins(x=0.1)
    if axes.get_xscale() == "linear" and (np.diff(distinct) > np.ptp(distinct) / 7).all():
        axes.set_xticks(distinct, list(map(style.format_tick, distinct)))


def get_series_name(canvas: Canvas, row: ConditionSummary, key: str) -> str:
    others = {
        name: row.condition.get_display_value(name) for name in canvas.varied_keys if name != key
    }
    return ", ".join(filter(None, [row.point.method, format_settings(others)]))


def choose_setting(canvas: Canvas) -> str | None:
    """Return the numeric setting with the most values, if each line then has several points."""
    counts = {
        key: len(set(n.values())) for key in canvas.varied_keys if (n := canvas.get_numbers(key))
    }
    if not counts:
        return None
    key = max(counts, key=counts.__getitem__)
    series_count = len({get_series_name(canvas, row, key) for row in canvas.rows})
    return key if 2 * series_count * len(canvas.by_dataset) <= len(canvas.rows) else None


def get_mean_and_margins(row: ConditionSummary, column: str) -> tuple[float, float, float]:
    """The bar includes the baseline's mean exactly if the difference's interval includes zero."""
    mean, d, scale = row.get_mean(column), row.differences.get(column), style.get_scale(column)
    if mean is None or not (row.baseline and d) or d.low is None or d.high is None:
        return scale * (np.nan if mean is None else mean), np.nan, np.nan
    offset = mean - (row.baseline.get_mean(column) or 0)  # d.mean, if both have the same seeds
    return scale * mean, scale * max(offset - d.low, 0), scale * max(d.high - offset, 0)


def draw_response(canvas: Canvas) -> Plot:
    key, title = choose_setting(canvas), style.format_axis_title(canvas.column)
    height = min(3.2, 0.62 * canvas.width) if key else canvas.compute_rows_height()
    plot, sections = canvas.create_sections(height, KEY)
    names = list(dict.fromkeys(get_series_name(canvas, row, key or "") for row in canvas.rows))
    styles = dict(zip(names, style.create_distinct_styles(len(names)), strict=True))
    for section, rows in sections:
        axes = section.subplots()
        if key:
            canvas.style_axes(axes, key, title)
            draw_series(canvas, axes, rows, key, styles)
        else:
            canvas.style_axes(axes, title)
            means, *margins = np.transpose(
                [get_mean_and_margins(row, canvas.column) for row in rows]
            )
            axes.errorbar(
                means, range(len(rows)), xerr=margins, fmt="o", color=style.BLUE, markersize=4
            )
            canvas.label_rows(axes, rows)
        baselines = {row.baseline for row in rows if row.baseline}
        if len(baselines) == 1 and np.isfinite(
            mean := get_mean_and_margins(baselines.pop(), canvas.column)[0]
        ):
            (axes.axhline if key else axes.axvline)(
                mean, color=style.GREY, linestyle=":", linewidth=1
            )
    if key and len(styles) > 1:
        canvas.add_legend(plot, styles)
    return plot


def draw_series(
    canvas: Canvas, axes: Axes, rows: Rows, key: str, styles: dict[str, style.Style]
) -> None:
    numbers, series = canvas.get_numbers(key) or {}, defaultdict(list)
    for row in sorted(rows, key=numbers.__getitem__):
        series[get_series_name(canvas, row, key)].append(row)
    for name, members in series.items():
        means, *margins = np.transpose(
            [get_mean_and_margins(row, canvas.column) for row in members]
        )
        x = [numbers[row] for row in members]
        axes.errorbar(
            x, means, margins, markersize=4, linewidth=1.2, capsize=2, **styles[name]._asdict()
        )
    scale_setting_axis(axes, [numbers[row] for row in rows])
