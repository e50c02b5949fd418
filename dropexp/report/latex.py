"""The report's method and tables for a paper."""

import re
import unicodedata
from itertools import batched

from dropexp.analysis.summary import Summary
from dropexp.core.metrics import parse_column
from dropexp.core.text import sanitize_text
from dropexp.report.content import Report
from dropexp.report.factors import build_factor_table
from dropexp.report.headline import describe_edges
from dropexp.report.ingredients import CHECK_MARK, INGREDIENT_COLUMN, add_ingredient_columns
from dropexp.report.method import describe_method
from dropexp.report.notes import describe_overrides
from dropexp.report.numbers import format_seed_counts
from dropexp.report.tables import (
    TEXT_COLUMNS,
    Table,
    TableColumn,
    build_rank_table,
    build_table,
    build_tuning_table,
    list_paper_columns,
)

PREAMBLE = r"""% Needs \usepackage{booktabs} and \usepackage{graphicx}.
\providecommand{\checkmark}{\ensuremath{\surd}}"""
# A float cannot break across pages, and longtable fails in two columns. This fits a page at 12 pt.
MAX_ROW_COUNT = 28
DIFFERENCE_NOTE = (
    "Δ is the difference from the baseline with its 95% confidence interval; verdicts are "
    "corrected for multiple comparisons by Holm's method."
)
GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi circ pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
OPERATORS = "pm leq geq neq approx infty rightarrow leftarrow surd sum in ell mu"
CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
SYMBOLS = frozendict(
    zip(
        "αβγδεζηθικλμνξοπρςστυφχψω" + "±≤≥≠≈∞→←√∑∈ℓµ" + "ΓΔΘΛΞΠΣΥΦΨΩ",
        f"{GREEK} {OPERATORS} {CAPITALS}".split(),
        strict=True,
    )
)
UNSUPPORTED = re.compile("[^\x00-\u017eȘșȚț–—…\u2018\u2019“”€]|[ĦħĸĿŀŉŦŧ]")  # by pdfLaTeX
T1_CHARACTERS = '"«»ÐðÞþĄąĘęĮįŲųĐđŊŋ'  # that the default font encoding, OT1, lacks
ESCAPES = frozendict(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # special after a row's \\
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        **{symbol: rf"$\{name}$" for symbol, name in SYMBOLS.items()},
        **{each: rf"{{\fontencoding{{T1}}\selectfont {each}}}" for each in T1_CHARACTERS},
        CHECK_MARK: r"\checkmark{}",
        "−": "$-$",
        "\n": " ",
    }
)


def escape_text(text: str) -> str:
    """Return `text` for pdfLaTeX. An unsupported character becomes its code point."""
    composed = unicodedata.normalize("NFC", sanitize_text(text))
    escaped = composed.translate(str.maketrans(dict(ESCAPES)))
    escaped = re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash
    escaped = UNSUPPORTED.sub(lambda match: f"(U+{ord(match[0]):04X})", escaped)
    return re.sub(r"(?<![^ {}])-(?=\d)", "$-$", escaped)


def render_cells(column: TableColumn) -> list[str]:
    title, _, unit = column.title.partition(" (")
    header = (
        rf"\shortstack{{{escape_text(title)}\\({escape_text(unit)}}}"
        if unit
        else escape_text(title)
    )
    cells = map(escape_text, column.cells)
    return [
        header,
        *(rf"\textbf{{{c}}}" if i in column.best_indices else c for i, c in enumerate(cells)),
    ]


def get_alignment(column: TableColumn) -> str:
    if column.name == INGREDIENT_COLUMN:
        return "c"
    return "l" if column.name in TEXT_COLUMNS else "r"


def render_table(table: Table, caption: str, label: str) -> str:
    """Return one float for every MAX_ROW_COUNT rows. The later ones refer to the first."""
    header, *rows = (
        rf"{' & '.join(row)} \\" for row in zip(*map(render_cells, table), strict=True)
    )
    key = f"tab:{re.sub('[^A-Za-z0-9]+', '-', label).strip('-') or 'results'}"
    heading = rf"\caption{{{escape_text(caption)}}}", rf"\label{{{key}}}"
    continuation = (rf"\caption{{Table~\ref{{{key}}}, continued.}}",)
    lines = []
    for index, batch in enumerate(batched(rows, MAX_ROW_COUNT, strict=False)):
        lines += [
            r"\begin{table}",
            r"\centering",
            *(continuation if index else heading),
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(map(get_alignment, table))}}}",
            *(r"\toprule", header, r"\midrule", *batch, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines)


def describe_caption(summary: Summary) -> str:
    title, conditions = parse_column(summary.column).title, summary.conditions
    datasets = dict.fromkeys(
        filter(None, (c.candidate.settings.get("dataset") for c in conditions))
    )
    seeds = format_seed_counts(conditions)
    location = f" on {', '.join(datasets)}" if datasets else ""
    sentences = [
        f"{title[0].upper()}{title[1:]} in the study {summary.plan.name}"
        f"{location}: mean ± SD over {seeds}, with the best value in bold.",
        DIFFERENCE_NOTE if summary.comparison_count else "",
        *describe_edges(summary),
        *describe_overrides(summary),
    ]
    return " ".join(filter(None, sentences))


def render_latex(report: Report) -> str:
    """Return the method, and booktabs tables of the results and any tuning, factors and ranks."""
    summary, name = report.summary, report.summary.plan.name
    table = build_table(summary, report.columns or list_paper_columns(summary))
    parts = [
        PREAMBLE,
        rf"\paragraph{{Method.}} {escape_text(describe_method(summary))}",
        render_table(add_ingredient_columns(summary, table), describe_caption(summary), name),
    ]
    if tuning := build_tuning_table(summary):
        parts.append(render_table(tuning, "The values that tuning selected.", f"{name}-tuning"))
    if factors := build_factor_table(summary):
        caption = (
            "Main effects and two-way interactions, with 95% confidence intervals. The p-values "
            "are corrected by Holm's method."
        )
        parts.append(render_table(factors, caption, f"{name}-factors"))
    if ranks := build_rank_table(summary):
        title = parse_column(summary.column).title
        caption = f"Each method's {title} by data set, and its mean rank (1 is best)."
        parts.append(render_table(ranks, caption, f"{name}-ranks"))
    return "\n\n".join(parts) + "\n"
