"""A reliability diagram: accuracy against confidence."""

import numpy as np

from dropexp.analysis.conditions import ConditionSummary
from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.metrics import bin_confidence
from dropexp.report.figures import style
from dropexp.report.figures.canvas import Canvas, Plot

MIN_BIN_SIZE = 10


def compute_reliability(condition: ConditionSummary, split: str) -> tuple[Array, Array]:
    """Return the mean confidence and the accuracy of each bin, pooled over seeds."""
    records = np.concatenate([run.read_held_out() for run in condition.done.values()])
    records = records[records["test"] == (split == "test")]
    confidence = records["confidence"].astype(float)
    bins = bin_confidence(confidence)
    counts = np.bincount(bins)
    is_shown = counts >= min(MIN_BIN_SIZE, int(counts.max()))
    x, y = (
        np.bincount(bins, v)[is_shown] / counts[is_shown] for v in (confidence, records["correct"])
    )
    return x, y


def draw_calibration(canvas: Canvas) -> Plot:
    canvas.require_finished_run()
    split = canvas.summary.held_out
    if not any(
        f"{split}_ece" in c.values and f"{split}_floor" in c.values for c in canvas.conditions
    ):
        raise InputError(
            "This plot needs each example's confidence, which logged, imported and format 1 runs "
            "lack. Use evaluate_model in a trainer, or run the study with --force."
        )
    key = "below the diagonal is overconfident"
    plot, sections = canvas.create_sections(min(4.5, 0.85 * canvas.width), key)
    for section, conditions in sections:
        axes, legend = section.subplots(), {}
        axes.plot([0, 100], [0, 100], color=style.GREY, linestyle=":", linewidth=1)
        for condition in conditions:
            if (ece := condition.get_mean(f"{split}_ece")) is not None:
                confidence, accuracy = compute_reliability(condition, split)
                line_style = legend[f"{canvas.get_name(condition)}: ECE {100 * ece:.1f}%"] = (
                    canvas.get_style(condition)
                )
                x, y = 100 * confidence, 100 * accuracy
                axes.plot(x, y, markersize=3, linewidth=1.2, **line_style._asdict())
        canvas.style_axes(axes, "confidence (%)", style.format_axis_title(f"{split}_acc"))
        axes.set(xlim=(0, 102), ylim=(0, 102), aspect="equal")
        if legend:
            canvas.add_legend(section, legend)
    return plot
