"""A reliability diagram: how often a model is right, against how often it claims to be."""

import numpy as np
from scipy.special import ndtri

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.metrics import ECE, NLL, SPLIT_NAMES
from dropexp.core.metrics.classification import bin_confidence
from dropexp.report.figures import style
from dropexp.report.figures.canvas import Canvas, Plot
from dropexp.report.figures.errors import read_examples
from dropexp.report.numbers import format_score

MIN_BIN_SIZE = 10
LEVELS = np.array([*np.linspace(0.1, 0.9, 9), 0.95, 0.99])


def compute_reliability(records: Array) -> tuple[Array, Array]:
    """Return the mean confidence and the accuracy of each bin."""
    confidence = records["confidence"].astype(float)
    bins = bin_confidence(confidence)
    counts = np.bincount(bins)
    is_shown = counts >= min(MIN_BIN_SIZE, int(counts.max()))
    confidence_sums = np.bincount(bins, confidence)[is_shown]
    correct_counts = np.bincount(bins, records["correct"])[is_shown]
    return confidence_sums / counts[is_shown], correct_counts / counts[is_shown]


def compute_coverage(records: Array) -> tuple[Array, Array]:
    """Return the levels of central prediction intervals, and the fraction of targets in each."""
    return LEVELS, (np.abs(records["z_score"])[:, None] <= ndtri((1 + LEVELS) / 2)).mean(axis=0)


# By task: the field that it needs, its curve, the metric in its legend, and what is observed.
DIAGRAMS = frozendict(
    classification=("confidence", compute_reliability, ECE, "accuracy"),
    regression=("z_score", compute_coverage, NLL, "interval coverage"),
)


def draw_calibration(canvas: Canvas) -> Plot:
    canvas.require_finished_run()
    split, legend_count = canvas.summary.held_out, 0
    field, compute_curve, metric, observed = DIAGRAMS[canvas.summary.plan.task_name]
    key = "below the diagonal is overconfident"
    plot, sections = canvas.create_sections(min(4.5, 0.85 * canvas.width), key)
    for section, conditions in sections:
        axes, legend = section.subplots(), {}
        axes.plot([0, 100], [0, 100], color=style.GREY, linestyle=":", linewidth=1)
        for condition in (c for c in conditions if f"{split}_floor" in c.final_values):
            mean = condition.get_mean(f"{split}_{metric.name}")
            records = None if mean is None else read_examples(condition, split, field)
            if mean is not None and records is not None:
                x, y = compute_curve(records)
                score = format_score(mean, metric.name)
                line_style = canvas.get_style(condition)
                legend[f"{canvas.get_name(condition)}: {metric.title} {score}"] = line_style
                axes.plot(100 * x, 100 * y, markersize=3, linewidth=1.2, **line_style._asdict())
        canvas.style_axes(axes, "confidence (%)", f"{SPLIT_NAMES[split]} {observed} (%)")
        axes.set(xlim=(0, 102), ylim=(0, 102), aspect="equal")
        if legend:
            canvas.add_legend(section, legend)
            legend_count += 1
    if not legend_count:
        raise InputError(
            "This plot needs each example's confidence, which logged, imported and format 1 runs "
            "lack. Use evaluate_model in a trainer, or run the study with --force."
        )
    return plot
