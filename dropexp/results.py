"""The results of a study, as `dropexp.run` and `dropexp.load` return them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TextIO

lazy import pandas as pd

from dropexp.analysis.checks import Check
from dropexp.analysis.recommendation import recommend_condition
from dropexp.analysis.summary import Summary, summarize_runs
from dropexp.analysis.views import change_baseline, find_conditions
from dropexp.core.console import logger
from dropexp.core.errors import InputError, suggest_name
from dropexp.core.files import prepare_output, write_atomically, write_output
from dropexp.report import findings, notes, records
from dropexp.report.content import Report
from dropexp.report.factors import FACTOR_COLUMNS, build_factor_records
from dropexp.report.formats import FORMATS
from dropexp.report.headline import describe_headline
from dropexp.report.tables import resolve_column_names
from dropexp.report.terminal import render_brief_report
from dropexp.store.history import check_has_runs
from dropexp.store.outputs import check_output_path
from dropexp.store.studies import StudyStore
from dropexp.workflows.lookup import parse_selection
from dropexp.workflows.staleness import CurrentConfig
lazy from dropexp.report import figures, html
lazy from dropexp.report.exports.mlflow import export_mlflow
lazy from dropexp.report.exports.tensorboard import export_tensorboard
lazy from dropexp.report.figures.canvas import Plot
lazy from dropexp.workflows.prediction.ensemble import iterate_predictions
lazy from dropexp.workflows.prediction.outputs import restore_label_type, write_csv


class Results:
    """A snapshot of a study's results.

    Attributes:
        name: The study's name.
        directory: The study's directory.
    """

    def __init__(
        self,
        store: StudyStore,
        summary: Summary,
        config: Path | None,
        plugins: Sequence[Any] = (),
    ) -> None:
        self._store, self._summary = store, summary
        self._config = CurrentConfig(store, summary, config and config.absolute())
        self._revision: list[object] | None = None  # of the store, before the runs were read
        self._plan, self._plugins = summary.plan, plugins
        self.name, self.directory = summary.plan.name, store.path

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The rows of metrics.csv: one for each evaluated epoch of each run."""
        return records.build_metrics_frame(self._summary)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The rows of summary.csv: one for each condition."""
        return records.build_frame(records.build_summary_records(self._summary))

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The rows of trials.csv: one for each candidate of each search."""
        return records.build_frame(records.build_trial_records(self._summary))

    @cached_property
    def factors(self) -> pd.DataFrame:
        """The rows of factors.csv: the main effects and interactions of a full grid."""
        frame = records.build_frame(build_factor_records(self._summary))
        return frame.reindex(columns=list(FACTOR_COLUMNS))

    def select_conditions(
        self,
        where: Mapping[str, Any] | None = None,
        baseline: str | Mapping[str, Any] | None = None,
    ) -> Self:
        """Return a view of these results. Nothing is trained or written.

        Args:
            where: Settings, or a `method`, that the conditions must have.
            baseline: A method's name, or settings, to compare with instead of the study's baseline.
        """
        summary = self._summary
        if baseline:
            values = {"method": baseline} if isinstance(baseline, str) else baseline
            summary = change_baseline(summary, parse_selection(self._plan, values, "baseline"))
        if where:
            selection = parse_selection(self._plan, where, "where")
            summary = summary.select_subset(find_conditions(summary, selection, "where"))
        if summary is self._summary:
            return self
        view = type(self)(self._store, summary, self._config.path, plugins=self._plugins)
        view._config = self._config  # `check` and `warnings` are about the whole study
        return view

    @property
    def headline(self) -> str:
        """The study's answer, with its caveats on a line of their own."""
        return describe_headline(self._summary)

    @property
    def findings(self) -> list[str]:
        """A sentence for each condition that is compared with a baseline."""
        return findings.describe_findings(self._summary)

    @property
    def complete(self) -> bool:
        """Whether every run is finished. A diverged run counts as finished."""
        return not any(c.missing_count for c in self._summary.conditions)

    @property
    def problems(self) -> list[str]:
        """The runs that are not in the means, and why."""
        return list(notes.describe_runs(self._summary))

    def plot(
        self,
        kind: str = "gap",
        *,
        metric: str | None = None,
        where: Mapping[str, Any] | None = None,
        width: float | None = None,
        title: bool = True,
    ) -> Plot:
        """Return a matplotlib Figure.

        Args:
            kind: gap, curves, loss, effects, response, calibration, confusion, residuals, tuning,
                heatmap, interaction, filters or activations.
            metric: The metric to show, such as "auc". Default: the deciding one.
            where: As for `select_conditions`.
            width: The width in inches.
            title: Whether the figure has a title.
        """
        return figures.draw_figure(
            self.select_conditions(where)._summary, kind, metric, width, title
        )

    def save_plot(self, kind: str = "gap", out: str | Path | None = None, **options: Any) -> Path:
        """Save a figure, and return its path.

        Args:
            kind: As for `plot`.
            out: A .png, .svg or .pdf file. Default: KIND.png in the study's directory.
            **options: The other arguments of `plot`.
        """
        path = self._check_output(out) if out else self._store.get_figure_path(kind)
        file_format = figures.get_file_format(path)
        write_output(path, self.plot(kind, **options).to_bytes(file_format))
        return path

    def report(
        self,
        format: str = "table",
        *,
        columns: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        baseline: str | Mapping[str, Any] | None = None,
        details: bool = False,
    ) -> str:
        """Return the report as text.

        Args:
            format: table, md, csv, json, latex or html.
            columns: The table's columns, named as in summary.csv.
            where: As for `select_conditions`.
            baseline: As for `select_conditions`.
            details: Whether the `table` format has every table, finding and note.
        """
        if format not in FORMATS:
            raise InputError(f"There is no report format {format}. {suggest_name(format, FORMATS)}")
        view = self.select_conditions(where, baseline)
        return FORMATS[format](view._build_report(columns, details))

    def write_report(self, out: str | Path, format: str = "table", **options: Any) -> None:
        """Write the report to a file, but never over a study's input.

        Args:
            out: The file.
            format: As for `report`.
            **options: The other arguments of `report`.
        """
        write_output(self._check_output(out), self.report(format, **options).encode())

    def predict(
        self,
        data: Any,
        where: Mapping[str, Any] | None = None,
        *,
        seed: int | None = None,
        plugins: Sequence[Any] = (),
        jobs: int | None = None,
        id_columns: Sequence[str] = (),
    ) -> pd.DataFrame:
        """Return `prediction` with `probability_CLASS` for each class, or with `prediction_std`.

        Weights that were not kept are trained first.

        Args:
            data: A DataFrame, an array, or the path of a table, an .npz or images.
            where: Restricts the conditions. The one that the headline recommends is used.
            seed: The run to use. Default: the mean of all seeds, or of those with the latest
                cut-off of a time split.
            plugins: Regularizer classes that the study was given from Python.
            jobs: The number of cores that train missing weights. Default: all usable ones.
            id_columns: The input columns to copy to the output.
        """
        summary = self.select_conditions(where)._summary
        frames = iterate_predictions(
            self._store, summary, data, seed, plugins or self._plugins, jobs, id_columns
        )
        frame = pd.concat(frames, ignore_index=True)
        data_digest = recommend_condition(summary).candidate.data_digest
        label_type = summary.plan.label_types.get(data_digest, "")
        frame["prediction"] = restore_label_type(frame["prediction"], label_type)
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def write_predictions(
        self,
        data: Any,
        out: str | Path | TextIO,
        where: Mapping[str, Any] | None = None,
        *,
        seed: int | None = None,
        jobs: int | None = None,
        id_columns: Sequence[str] = (),
    ) -> None:
        """Write the predictions as CSV, one batch at a time.

        Args:
            data: As for `predict`.
            out: A .csv file, or a text stream.
            where: As for `predict`.
            seed: As for `predict`.
            jobs: As for `predict`.
            id_columns: As for `predict`.
        """
        if isinstance(out, str | Path):
            if Path(out).suffix.lower() not in ("", ".csv", ".txt"):
                raise InputError(f"{out}: predictions are written as CSV. End the name in .csv.")
            inputs = [Path(data).expanduser()] if isinstance(data, str | Path) else []
            out = self._check_output(out, *inputs)
        summary = self.select_conditions(where)._summary
        frames = iterate_predictions(
            self._store, summary, data, seed, self._plugins, jobs, id_columns
        )
        if not isinstance(out, Path):
            write_csv(frames, out)
            return
        with prepare_output(out) as path, path.open("w", encoding="utf-8", newline="") as file:
            write_csv(frames, file)

    def save_report(self) -> Path:
        """Write the CSV files, gap.png and report.html into the study's directory."""
        store = self._store
        with store.try_lock() as is_idle:
            # A `run` that ended since this snapshot wrote newer tables. One in progress will.
            is_current = store.get_revision() == self._revision
            latest = self if is_current else read_results(store, self._config.path)
            if is_idle:
                store.write_tables(records.render_csv_tables(latest._summary))
            has_history = figures.has_history(latest._summary)
            gap_png = latest.save_plot().read_bytes() if has_history else None
            write_atomically(store.report_path, html.render_page(latest._build_report(), gap_png))
        return store.report_path

    def export(self, to: str, out: str | Path) -> str:
        """Write the finished runs to another tracker, and return where they are.

        Args:
            to: mlflow or tensorboard.
            out: A directory. For MLflow, also a tracking URI or a .db file.
        """
        if to not in ("mlflow", "tensorboard"):
            raise InputError(f"There is no export to {to}. Choose mlflow or tensorboard.")
        self._check_output(out)
        return (export_mlflow if to == "mlflow" else export_tensorboard)(self._summary, str(out))

    @property
    def warnings(self) -> list[str]:
        """Warnings about changes to the study's config, code or data since it ran."""
        if not (change := self._config.change):
            return []
        noun = "config" if change == "settings" else change
        return [f"The {noun} of {self.name} has changed; this shows the study as it last ran."]

    def check(self) -> list[Check]:
        """Evaluate `expect:`, from the study's file if that can be found."""
        if not (self._config.study or self._store.version):
            logger.info(f"The config of {self.name} was not found; using the stored `expect` list.")
        for sentence in notes.describe_overrides(self._summary):
            logger.info(sentence)
        return self._config.check_summary()

    def _build_report(self, columns: Sequence[str] | None = None, details: bool = False) -> Report:
        columns = [columns] if isinstance(columns, str) else columns or ()
        columns = resolve_column_names(self._summary, columns)
        checks = []
        with suppress(InputError):  # an invalid or absent `expect` list is for `check` to report
            checks = self._config.check_summary()
        return Report(self._summary, self.warnings, checks, columns, details)

    def _check_output(self, out: str | Path, *inputs: Path) -> Path:
        path = Path(out).expanduser()
        check_output_path(path, self._store, filter(None, [self._config.path, *inputs]))
        return path

    def __repr__(self) -> str:
        return render_brief_report(self._summary)

    def _repr_html_(self) -> str:
        return html.render_notebook(self._summary)


def read_results(store: StudyStore, config: Path | None) -> Results:
    """Analyse the stored runs. `config` is the study's file, if the user named it."""
    check_has_runs(store)
    revision, plan = store.get_revision(), store.read_plan()
    results = Results(store, summarize_runs(plan, store.read_run_list(plan).read_run), config)
    results._revision = revision
    return results
