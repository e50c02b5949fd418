"""Colours, labels and axis scales."""

import textwrap
from collections.abc import Sequence
from itertools import chain, cycle, islice, product
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, NullFormatter

from dropexp.core.arrays import Array
from dropexp.core.metrics import parse_column
from dropexp.core.text import sanitize_text

# The colours of Okabe and Ito, which stay distinct under the common kinds of colour blindness.
BLACK, BLUE, ORANGE, GREEN, RED = "#222222", "#0072B2", "#E69F00", "#009E73", "#D55E00"
PALETTE = (BLACK, BLUE, RED, GREEN, ORANGE, "#CC79A7", "#56B4E9")
DARK_GREY, GREY, LIGHT_GREY = "#555555", "#8a8a8a", "#c0c0c0"


class Style(NamedTuple):
    """How one series is drawn. The field names are keyword arguments of `Axes.plot`."""

    color: Any
    linestyle: Any = "-"
    marker: str = "o"


def create_distinct_styles(count: int) -> list[Style]:
    """Beyond the palette, the colours but the first repeat, with other dashes and markers."""
    variants = zip(("-", "--", ":", "-."), "os^D", strict=True)
    styles = cycle(Style(color, *variant) for variant, color in product(variants, PALETTE[1:]))
    return list(islice(chain([Style(BLACK)], styles), count))


def create_ordered_styles(values: Sequence[float]) -> list[Style]:
    """Return a colour for each of `values` by its rank. The largest is the darkest."""
    ranks = np.argsort(np.argsort(values)) / max(len(values) - 1, 1)
    return [Style(mpl.colormaps["plasma"](0.82 * (1 - rank))) for rank in ranks]


def escape_label(text: str, width: int = 44) -> str:
    """Wrap `text`, and keep matplotlib from reading it as mathematics."""
    lines = textwrap.wrap(sanitize_text(text), width, max_lines=4, placeholder=" …")
    return "\n".join(lines).replace("$", r"\$")


def get_scale(column: str) -> int:
    """Return the factor from a stored value to a displayed one: 100 for a fraction, or 1."""
    return parse_column(column).metric.unit.value


def format_axis_title(column: str, is_difference: bool = False) -> str:
    metric_column = parse_column(column)
    title = metric_column.title + metric_column.format_unit(is_difference)
    return f"Δ {title}" if is_difference else title


def format_tick(value: float, _: object = None) -> str:
    return f"{value:.6g}".replace("e+0", "e").replace("e-0", "e-").replace("-", "−")


def choose_axis_scale(
    axes: Axes, axis_name: str, values: Sequence[float] | Array, ratio: float = 30
) -> None:
    """Use a log axis where the values span decades, and a linear part around zero if needed."""
    values = np.asarray(values, float)
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not sizes.size or sizes.max() < ratio * sizes.min():
        return
    set_scale, axis = (
        (axes.set_xscale, axes.xaxis) if axis_name == "x" else (axes.set_yscale, axes.yaxis)
    )
    if np.nanmin(values) > 0:
        set_scale("log")
        span = sizes.max() / sizes.min()
        multiples = (1, 2, 5) if span < 30 else (1, 3) if span < 300 else (1,)
        axis.set_major_locator(LogLocator(subs=multiples, numticks=8))
    else:
        smallest, largest = np.floor(np.log10([sizes.min(), sizes.max()]))
        step = np.ceil((largest - smallest + 1) / 3)  # at most three labels on either side
        set_scale("symlog", linthresh=10**smallest, linscale=step)
        ticks = 10 ** np.arange(smallest, largest + 1, step)
        axis.set_major_locator(FixedLocator([*-ticks, 0, *ticks]))
    axis.set_major_formatter(FuncFormatter(format_tick))
    axis.set_minor_formatter(NullFormatter())
