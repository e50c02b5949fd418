"""The shared state of a figure: conditions, styles, and one section for each data set."""

import io
import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.summary import Summary
from dropexp.core.errors import InputError, suggest_name
from dropexp.core.metric_names import METRIC_ALIASES
from dropexp.core.metrics import find_deciding_column, get_gap_column, parse_column
from dropexp.core.text import format_count, format_value
from dropexp.report.figures.layout import TickLayoutEngine
from dropexp.report.figures.style import (
    Style,
    create_distinct_styles,
    create_ordered_styles,
    escape_label,
)
from dropexp.report.numbers import format_seed_counts

MAX_CONDITIONS = 60
DEFAULT_WIDTH, MIN_WIDTH, MAX_WIDTH = 9.0, 2.5, 30.0  # inches
NARROW_WIDTH = 5  # inches; narrower figures get smaller text and more dots per inch

Conditions = list[ConditionSummary]


class Plot(Figure):
    """A figure that needs neither pyplot nor a display, and that shows itself in a notebook."""

    def to_bytes(self, file_format: str, dpi: int | None = None) -> bytes:
        """Render as png, svg or pdf. By default, a narrow figure gets a higher `dpi`."""
        file = io.BytesIO()
        # Journals reject matplotlib's default Type 3 fonts.
        with mpl.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            default_dpi = 300 if self.get_figwidth() < NARROW_WIDTH else 150
            self.savefig(file, format=file_format, dpi=dpi or default_dpi)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.to_bytes("png", dpi=100)


class Canvas:
    """What every kind of figure shares: the conditions and column to show, sizes and styles.

    It holds no figure itself. `create_plot` and `create_sections` return a new one.
    """

    def __init__(
        self,
        summary: Summary,
        metric: str | None = None,
        width: float | None = None,
        has_title: bool = True,
    ) -> None:
        if width is not None and not (
            isinstance(width, int | float) and MIN_WIDTH <= width <= MAX_WIDTH
        ):
            raise InputError(
                f"width cannot be {width}. It takes inches, from {MIN_WIDTH} to {MAX_WIDTH:g}."
            )
        self.summary, self.conditions = summary, summary.conditions[:MAX_CONDITIONS]
        self.width, self.has_title = width or DEFAULT_WIDTH, has_title
        self.is_narrow = self.width < NARROW_WIDTH
        self.font_size = 7 if self.is_narrow else 9
        self.is_metric_requested = metric is not None
        self.column = summary.column if metric is None else self.find_column(metric)
        self.gap = get_gap_column(summary.held_out, parse_column(self.column).metric.name)

    def find_column(self, metric: str) -> str:
        """Return the column of `metric`, or of its alias, on the most held-out split."""
        name = metric if metric in self.summary.columns else metric.lower()
        name = METRIC_ALIASES.get(metric.lower(), name)
        available = [
            c
            for c in self.summary.columns
            if any(c in condition.final_values for condition in self.conditions)
        ]
        splits = self.summary.held_out, "val", "train"
        if column := find_deciding_column(name, True, available, splits):
            return column
        self.require_finished_run()
        names = dict.fromkeys(parse_column(each).metric.name for each in available)
        raise InputError(f"No finished run has the metric {metric}. {suggest_name(metric, names)}")

    def require_finished_run(self) -> None:
        if not any(c.done for c in self.conditions):
            raise InputError(
                f"This plot needs final values, and {self.summary.plan.name} has no finished run "
                "yet. Run it first."
            )

    @cached_property
    def history_columns(self) -> list[str]:
        """The columns that are recorded by epoch. A done run's single value is only a final one."""
        columns = (
            column
            for condition in self.conditions
            for history in condition.histories
            for column, values in history.items()
            if np.isfinite(values).sum() >= (2 if condition.done else 1)
        )
        return list(dict.fromkeys(columns))

    def get_curve_columns(self, metric: str) -> list[str]:
        names = f"train_{metric}", f"val_{metric}", f"test_{metric}", metric
        return [name for name in names if name in self.history_columns]

    @cached_property
    def curve_metric(self) -> str:
        """The metric to show by epoch. By default, one that was recorded for every epoch."""
        name = parse_column(self.column).metric.name
        if self.is_metric_requested:
            return name
        candidates = name, self.summary.plan.task.score.name, "loss"
        return next(filter(self.get_curve_columns, candidates), name)

    @property
    def has_curves(self) -> bool:
        """Whether `curve_metric` was recorded by epoch."""
        return bool(self.get_curve_columns(self.curve_metric))

    @cached_property
    def by_dataset(self) -> dict[str, Conditions]:
        """The conditions of each data set. Unless `dataset` is swept, the only key is empty."""
        if "dataset" not in self.summary.plan.swept:
            return {"": self.conditions}
        groups = defaultdict(list)
        for condition in self.conditions:
            groups[format_value(condition.candidate.values.get("dataset"))].append(condition)
        return groups

    def get_name(self, condition: ConditionSummary) -> str:
        """Return the condition's name within its data set's section."""
        return self.summary.plan.format_name(
            condition.planned, condition.candidate, omitted="dataset"
        )

    @cached_property
    def varied_keys(self) -> list[str]:
        """The swept settings that differ among `conditions`, apart from the data set."""
        keys = (key for key in self.summary.plan.swept if key != "dataset")
        return [
            key
            for key in keys
            if len({c.candidate.get_display_value(key) for c in self.conditions}) > 1
        ]

    def get_numeric_values(self, key: str) -> dict[ConditionSummary, float] | None:
        """Return each condition's value of `key`, if all are numbers."""
        values = {}
        for condition in self.conditions:
            value = condition.plan.convert_number(key, condition.candidate.get_display_value(key))
            is_singleton = isinstance(value, tuple) and len(value) == 1  # such as one hidden layer
            values[condition] = value[0] if is_singleton else value
        return values if all(type(value) in (int, float) for value in values.values()) else None

    @cached_property
    def ordered_values(self) -> dict[ConditionSummary, float] | None:
        """The value of each condition, if one numeric setting alone distinguishes them."""
        has_one_method = len({c.method for c in self.conditions}) == 1
        if has_one_method and len(self.varied_keys) == 1:
            return self.get_numeric_values(self.varied_keys[0])
        return None

    @cached_property
    def styles_by_name(self) -> dict[str, Style]:
        """A colour ramp for ordered values, and distinct colours otherwise."""
        conditions = {self.get_name(c): c for c in self.conditions}
        if self.ordered_values and len(conditions) > 2:
            styles = create_ordered_styles([self.ordered_values[c] for c in conditions.values()])
            return dict(zip(conditions, styles, strict=True))
        return dict(zip(conditions, create_distinct_styles(len(conditions)), strict=True))

    def get_style(self, condition: ConditionSummary) -> Style:
        return self.styles_by_name[self.get_name(condition)]

    def count_characters(self, fraction: float = 1) -> int:
        """Return how many characters fit into `fraction` of the figure's width."""
        return max(8, int(fraction * self.width * 125 / self.font_size))

    def create_plot(self, height: float, key: str) -> Plot:
        """The title gives the number of seeds, the `key` to the marks, and what is omitted."""
        parts = [format_seed_counts(self.conditions), key]
        if missing_count := sum(c.missing_count for c in self.conditions):
            parts.append(f"{format_count(missing_count, 'run')} missing")
        if diverged_count := sum(c.diverged_count for c in self.conditions):
            parts.append(f"{format_count(diverged_count, 'run')} diverged")
        if len(self.summary.conditions) > len(self.conditions):
            parts.append(
                f"the first {len(self.conditions)} of {len(self.summary.conditions):,} conditions"
            )
        title = escape_label(
            f"{self.summary.plan.name}: {'; '.join(parts)}", self.count_characters(0.92)
        )
        title_height = (title.count("\n") + 1.5) * self.font_size / 60 if self.has_title else 0
        pad = 0.03 if self.is_narrow else 0.07
        plot = Plot(
            figsize=(self.width, height + title_height),
            layout=TickLayoutEngine(w_pad=pad, h_pad=pad),
        )
        if self.has_title:
            plot.suptitle(title, fontsize=self.font_size + 0.5)
        return plot

    def create_sections(
        self, height: float, key: str
    ) -> tuple[Plot, list[tuple[FigureBase, Conditions]]]:
        """Return the figure, and a section of `height` inches for each data set."""
        if len(self.by_dataset) == 1:
            plot = self.create_plot(height, key)
            return plot, [(plot, self.conditions)]
        plot = self.create_plot((height + 0.25) * len(self.by_dataset), key)
        sections = plot.subfigures(len(self.by_dataset), 1, squeeze=False).ravel()
        for section, dataset in zip(sections, self.by_dataset, strict=True):
            section.suptitle(
                escape_label(dataset, self.count_characters()),
                fontsize=self.font_size + 0.5,
                weight="bold",
            )
        return plot, list(zip(sections, self.by_dataset.values(), strict=True))

    def style_axes(self, axes: Axes, x_title: str = "", y_title: str = "") -> None:
        """Apply the shared spines, grid, ticks and fonts, and set the escaped axis titles."""
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#ebebeb", linewidth=0.6)
        axes.set_axisbelow(True)
        axes.tick_params(labelsize=self.font_size, length=2.5, pad=2)
        for axis in axes.xaxis, axes.yaxis:
            axis.get_offset_text().set_fontsize(self.font_size)  # such as 1e9
        axes.set_xlabel(escape_label(x_title, 28), fontsize=self.font_size, labelpad=2)
        axes.set_ylabel(escape_label(y_title, 24), fontsize=self.font_size, labelpad=2)
        axes.locator_params(nbins=4 if self.is_narrow else 6)
        if x_title == "epoch":
            axes.xaxis.set_major_locator(
                MaxNLocator(4, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
            )

    def label_panel(
        self,
        axes: Axes,
        conditions: Conditions,
        index: int,
        column_count: int,
        titles: tuple[str, str],
    ) -> None:
        """Name panel `index` of a grid. Only the bottom and left panels get the axis `titles`."""
        is_bottom = index + column_count >= len(conditions)
        is_left = index % column_count == 0
        self.style_axes(axes, titles[0] if is_bottom else "", titles[1] if is_left else "")
        axes.tick_params(labelbottom=is_bottom)
        width = self.count_characters(0.85 / column_count)
        axes.set_title(
            escape_label(self.get_name(conditions[index]), width), fontsize=self.font_size
        )

    def get_row_labels(self, conditions: Conditions) -> list[str]:
        return [escape_label(self.get_name(c), self.count_characters(0.3)) for c in conditions]

    def compute_rows_height(self) -> float:
        """Return the height in inches for one labelled line for each condition."""
        line_count = max(label.count("\n") + 1 for label in self.get_row_labels(self.conditions))
        row_count = max(map(len, self.by_dataset.values()))
        return max(1.4, 0.7 + row_count * (0.08 + line_count * self.font_size / 62))

    def label_rows(self, axes: Axes, conditions: Conditions) -> None:
        axes.set_yticks(range(len(conditions)), self.get_row_labels(conditions))
        axes.set_ylim(len(conditions) - 0.5, -0.5)

    def add_legend(self, figure: FigureBase, styles: Mapping[str, Style]) -> None:
        """Add line samples below the axes, where they cannot be mistaken for data."""
        labels = [escape_label(name, self.count_characters(0.8)) for name in styles]
        length = max(len(line) for label in labels for line in label.split("\n")) + 7
        line_count = math.ceil(len(labels) / max(1, self.count_characters() // length))
        handles = [
            Line2D([], [], color=s.color, linestyle=s.linestyle, linewidth=2)
            for s in styles.values()
        ]
        figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=math.ceil(len(labels) / line_count),
            frameon=False,
            columnspacing=1.2,
            fontsize=self.font_size,
        )
        root = figure.get_figure(root=True)
        assert root
        root.set_figheight(root.get_figheight() + (line_count + 0.5) * self.font_size / 50)


def create_grid(
    section: FigureBase, count: int, column_count: int, **options: Any
) -> Sequence[Axes]:
    """Return `count` panels in rows of `column_count`."""
    panels = section.subplots(
        math.ceil(count / column_count), column_count, squeeze=False, **options
    ).ravel()
    for axes in panels[count:]:
        axes.remove()
    return list(panels[:count])
