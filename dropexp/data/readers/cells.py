"""A table's column, and its cells as numbers or as categories."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pandas as pd

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError

# Missing numbers. In a text column these are categories, as "none" and "NA" often are.
MISSING = frozenset(
    ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "–", "—", ".")
)
NUMBER_DECORATION = re.compile("[$€£¥%'\u2019\\s]")
ACCOUNTING_NEGATIVE = re.compile(r"^(?:\((.+)\)|(.+)-)$")  # (1.5) or 1.5-
NUMBER_PATTERNS = frozendict(
    {
        ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?"),
        ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
    }
)
TIME_WITH_OFFSET = re.compile(r"(?i):\d\d[\d.,]*+\s*+(?:[ap]\.?m\.?\s*)?+(?:[+-]\d|[a-z])")
OTHER_MARK = frozendict({".": ",", ",": "."})
SAMPLE_SIZE = 10  # cells of a column that vote on its decimal mark
MAX_SCANNED_CELLS = 1000


def normalize_name(name: str) -> str:
    """Return a column name without differences in letter case, spacing and underscores."""
    return " ".join(normalize("NFKC", name).replace("_", " ").casefold().split())


def normalize_category(text: str) -> str:
    """Return one spelling for Yes, yes and "yes."."""
    return " ".join(normalize("NFKC", text).split()).removesuffix(".").casefold()


def parse_number(cell: str, decimal: str) -> float | None:
    """Parse 1234.5, 1.234,5, 1 234,5, $12 or 12%. Return NaN if missing, and None for text."""
    cell = normalize("NFKC", cell)
    if cell.casefold() in MISSING:
        return np.nan
    digits = NUMBER_DECORATION.sub("", cell).replace("−", "-")
    digits = ACCOUNTING_NEGATIVE.sub(r"-\1\2", digits)
    if not NUMBER_PATTERNS[decimal].fullmatch(digits):
        return None
    try:
        return float(digits.replace(OTHER_MARK[decimal], "").replace(",", "."))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark. A missing value is not."""
    return cell.casefold() not in MISSING and any(parse_number(cell, m) is not None for m in ".,")


@dataclass(eq=False)
class Column:
    """One column of a table, with what an error message needs to locate its cells."""

    source: str
    index: int
    name: str
    cells: Array  # stripped text with "" where empty, or numbers from a typed source
    row_numbers: Array  # as a spreadsheet or an editor shows them
    decimal: str = "."
    value_type: str = ""  # of a typed source, as pandas infers it

    @property
    def title(self) -> str:
        """The name, or a substitute with its position if the header has none."""
        return self.name or f"unnamed #{self.index + 1}"

    @property
    def is_typed(self) -> bool:
        """Whether the cells are numbers from a typed source, and not text."""
        return self.cells.dtype.kind != "T"

    @property
    def is_empty(self) -> bool:
        """Whether every cell is blank. A marker such as NA counts as content."""
        is_blank = np.isnan(self.cells) if self.is_typed else self.cells == ""
        return bool(is_blank.all())

    def locate_cell(self, index: int | np.integer) -> str:
        """Return "FILE: row N, column NAME", which starts an error message."""
        return f"{self.source}: row {self.row_numbers[index]}, column {self.title}"

    def locate_code(self, code: int | np.integer) -> str:
        """Return the location of the first cell that has `code` in `factors`."""
        return self.locate_cell((self.factors[0] == code).argmax())

    @cached_property
    def text(self) -> Array:
        """The cells as text. A typed 3.0 becomes "3", as in a CSV file."""
        if not self.is_typed:
            return self.cells
        return np.array([format_cell(value) for value in self.cells.tolist()], "T")

    @cached_property
    def factors(self) -> tuple[Array, list[str]]:
        """Each cell's code, and the distinct texts in order of appearance."""
        codes, values = pd.factorize(self.text.astype(object))
        return codes, values.tolist()

    @cached_property
    def parsed_cells(self) -> tuple[Array, Array]:
        """Each cell's number or NaN, and whether it is text instead. Set `decimal` beforehand."""
        cells, no_text = self.cells, np.zeros(len(self.cells), bool)
        if self.is_typed:
            return cells.astype(float), no_text
        # The fast path. float() would accept 1_000, and misread the thousands mark in 1.234.
        rejected = "_" if self.decimal == "." else "_."
        if not any((np.strings.find(cells, each) >= 0).any() for each in rejected):
            cells = cells if self.decimal == "." else np.strings.replace(cells, ",", ".")
            with suppress(ValueError):
                return np.where(cells == "", "nan", cells).astype(float), no_text
        codes, values = self.factors
        numbers = [parse_number(value, self.decimal) for value in values]
        return np.array(numbers, float)[codes], np.array([n is None for n in numbers])[codes]

    @property
    def percent_mask(self) -> Array:
        """For each cell, whether it has a percent sign."""
        if self.is_typed:
            return np.zeros(len(self.cells), bool)
        return np.strings.find(self.cells, "%") >= 0

    @cached_property
    def offset_mask(self) -> Array:
        """For each cell, whether it has a time of day with a UTC offset or a time zone name."""
        codes, values = self.factors
        return np.array([bool(TIME_WITH_OFFSET.search(value)) for value in values])[codes]

    @cached_property
    def numbers(self) -> Array | None:
        """None for a column with any text, or with no number."""
        numbers, is_text = self.parsed_cells
        return None if is_text.any() or np.isnan(numbers).all() else numbers

    def require_numbers(self, hint: str) -> Array:
        """Return the numbers. Text, or a number outside of float32, is an error."""
        numbers, is_text = self.parsed_cells
        if is_text.any():
            index = is_text.argmax()
            raise InputError(
                f'{self.locate_cell(index)} holds "{self.text[index][:60]}" in a column of '
                f"numbers. Write a number, or clear the cell if it is missing. {hint}".strip()
            )
        if (is_too_large := np.abs(numbers) > np.finfo(np.float32).max).any():
            index = is_too_large.argmax()
            raise InputError(
                f"{self.locate_cell(index)}: {self.text[index]} exceeds the float32 maximum "
                "(3.4e38). Rescale the column or clear the cell."
            )
        return numbers

    def encode_categories(self, is_verbatim: bool) -> tuple[Array, list[str]]:
        """Return each cell's code and the categories. Spellings are merged unless `is_verbatim`."""
        codes, values = self.factors
        if is_verbatim:
            return codes, values
        keys = np.array([normalize_category(value) for value in values], object)
        merged_codes, categories = pd.factorize(keys)
        if len(categories) < len(values):
            self.check_letter_case(values, keys.tolist())
        return merged_codes[codes], categories.tolist()

    def check_letter_case(self, values: list[str], keys: list[str]) -> None:
        """Reject spellings whose letter case may carry meaning, as in AA, Aa and aa."""
        spellings = defaultdict(set)
        for value, key in zip(values, keys, strict=True):
            spellings[key].add(" ".join(value.split()).removesuffix("."))
        are_codes = max(map(len, keys)) <= 2
        for key, group in spellings.items():
            is_irregular = bool(group - {key, key.upper(), key.title(), key.capitalize()})
            if len(group) > 1 and (are_codes or (is_irregular and len(group) > 2)):
                raise InputError(
                    f"{self.source}: column {self.title} has {', '.join(sorted(group))}, which "
                    "differ only in letter case. List it under categorical_columns if they are "
                    "different values, or else spell them alike."
                )

    def count_decimal_votes(self) -> tuple[Counter[str], int | None]:
        """Count the cells that only one decimal mark explains, and find an ambiguous one."""
        votes: Counter[str] = Counter()
        ambiguous_index = None
        if self.is_typed:
            return votes, None
        has_point, has_comma = (np.strings.find(self.cells, mark) >= 0 for mark in ".,")
        for index in np.flatnonzero(has_point | has_comma)[:MAX_SCANNED_CELLS]:
            cell = self.cells[index]
            marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
            if len(marks) < 2:
                votes.update(marks or [""])
            elif ambiguous_index is None and cell not in MISSING:
                ambiguous_index = int(index)
            if votes.total() >= SAMPLE_SIZE:
                break
        del votes[""]
        return votes, ambiguous_index


def format_cell(value: object) -> str:
    """Return a typed cell as a CSV file would hold it."""
    if isinstance(value, float):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value).strip()


def assign_decimal_marks(
    columns: Sequence[Column], decimal: str | None, separator: str, fallback: str | None = None
) -> None:
    """Set each column's decimal mark: the setting, else its own evidence, else the file's."""
    if decimal:
        for column in columns:
            column.decimal = decimal
        return
    results = [column.count_decimal_votes() for column in columns]
    file_votes = sum((votes for votes, _ in results), Counter[str]())
    for column, (votes, ambiguous_index) in zip(columns, results, strict=True):
        if evidence := votes or file_votes:
            column.decimal = evidence.most_common(1)[0][0]
        elif fallback:
            column.decimal = fallback
        elif ambiguous_index is not None and separator != ",":
            cell, present = column.cells[ambiguous_index], column.cells[column.cells != ""]
            if "," in cell or separator == ";" or (np.strings.find(present, ".") < 0).any():
                raise InputError(
                    f'{column.locate_cell(ambiguous_index)} holds "{cell}", where the mark may '
                    'separate decimals or thousands. Set `decimal: "."` or `decimal: ","`.'
                )
