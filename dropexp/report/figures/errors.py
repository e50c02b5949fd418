"""Where a model errs: the confusion matrix of a classifier, and the residuals of a regressor."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from numpy.lib.recfunctions import repack_fields

from dropexp.analysis.conditions import ConditionSummary
from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.core.metrics import SPLIT_NAMES
from dropexp.report.figures import style
from dropexp.report.figures.canvas import Canvas, Plot, create_grid

MAX_POINTS, MAX_NAMED_CLASSES, MAX_ANNOTATED_CLASSES, MAX_CLASSES = 2000, 20, 10, 1000


def read_examples(condition: ConditionSummary, split: str, field: str) -> Array | None:
    """Return the records of `split` from all runs that have `field`, with their common fields."""
    by_run = []
    for run in condition.done.values():
        records = run.read_held_out()
        if field in (records.dtype.names or ()):
            by_run.append(records[records["test"] == (split == "test")])
    if not by_run:
        return None
    names = [n for n in by_run[0].dtype.names if all(n in each.dtype.names for each in by_run)]
    return np.concatenate([repack_fields(records[names]) for records in by_run])


def draw_panels(
    canvas: Canvas,
    field: str,
    key: str,
    titles: tuple[str, str],
    draw_panel: Callable[[Axes, ConditionSummary, Array], None],
) -> Plot:
    """Call `draw_panel` for each condition whose held-out records have `field`."""
    canvas.require_finished_run()
    split, drawn_count = canvas.summary.held_out, 0
    panel_count = max(map(len, canvas.by_dataset.values()))
    column_count = min(panel_count, 2 if panel_count == 4 else max(1, int(canvas.width / 2.9)))
    height = 0.3 + math.ceil(panel_count / column_count) * min(3.6, canvas.width / column_count)
    plot, sections = canvas.create_sections(height, f"{SPLIT_NAMES[split]} examples; {key}")
    for section, conditions in sections:
        panels = create_grid(section, len(conditions), column_count, sharex=True, sharey=True)
        for index, (axes, condition) in enumerate(zip(panels, conditions, strict=True)):
            canvas.label_panel(axes, conditions, index, column_count, titles)
            records = read_examples(condition, split, field)
            if records is not None:
                draw_panel(axes, condition, records)
                drawn_count += 1
    if not drawn_count:
        raise InputError(
            "This plot needs each example's prediction: `confusion` of a classifier, `residuals` "
            "of a regressor. Logged, imported and older runs lack them. Use evaluate_model in a "
            "trainer, or run the study with --force."
        )
    return plot


def compute_confusion(records: Array, class_count: int) -> Array:
    """Return the percentage of each true class (row) that gets each prediction (column)."""
    cells = records["label"].astype(int) * class_count + records["prediction"]
    counts = np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)
    return np.asarray(100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def draw_confusion(canvas: Canvas) -> Plot:
    def draw_matrix(axes: Axes, condition: ConditionSummary, records: Array) -> None:
        names = canvas.summary.plan.class_names.get(condition.candidate.data_digest, [])
        count = len(names) or int(max(records["label"].max(), records["prediction"].max())) + 1
        if count > MAX_CLASSES:
            raise InputError(f"confusion shows up to {MAX_CLASSES:,} classes. Use another --kind.")
        matrix = compute_confusion(records, count)
        axes.imshow(matrix, cmap="Blues", vmin=0, vmax=100, aspect="auto")
        axes.grid(False)
        if count <= MAX_NAMED_CLASSES:
            labels = [style.escape_label(str(name), 14) for name in names or range(count)]
            axes.set_xticks(range(count), labels)
            axes.set_yticks(range(count), labels)
        if count > MAX_ANNOTATED_CLASSES:
            return
        size = canvas.font_size - 2 if count > 5 else canvas.font_size
        for (row, column), value in np.ndenumerate(matrix):
            color = "white" if value > 55 else style.BLACK
            axes.text(column, row, f"{value:.0f}", color=color, size=size, ha="center", va="center")

    if not canvas.summary.plan.task.has_classes:
        raise InputError("confusion needs classes. For regression, use --kind residuals.")
    key = "% of each true class, over all seeds"
    return draw_panels(canvas, "label", key, ("predicted class", "true class"), draw_matrix)


def draw_residuals(canvas: Canvas) -> Plot:
    if canvas.summary.plan.task.has_classes:
        raise InputError("`residuals` is for a regressor. Use --kind confusion.")

    def draw_points(axes: Axes, condition: ConditionSummary, records: Array) -> None:
        records = records[:: math.ceil(len(records) / MAX_POINTS)]
        predictions = records["target"] - records["residual"]
        dots = {"markersize": 3, "markeredgewidth": 0, "alpha": 0.45, "color": style.BLUE}
        axes.plot(predictions, records["residual"], "o", **dots)  # type: ignore[arg-type]
        axes.axhline(0, color=style.BLACK, linewidth=0.8)

    key = f"up to {MAX_POINTS:,} from all seeds"
    return draw_panels(canvas, "residual", key, ("prediction", "target − prediction"), draw_points)
