"""Date columns: their cells as days since 1970, and the features that those give."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from dropexp.core.arrays import Array
from dropexp.core.errors import InputError
from dropexp.data.readers.cells import MISSING, Column

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(?:\d{4}|\d\d)(?!\d)")
DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d{{4}}-\d\d|\d\d?[-/]\d\d?[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{{4}}"
    rf"|\d\d\.\d\d\.\d\d|(?:[a-z]+,? )?(?:\d\d?[-. ]+{MONTH}|{MONTH} \d\d?)[-, ]+(?:\d\d){{1,2}}"
    rf"|{MONTH}[- ]\d{{4}}|\d\d?{MONTH}\d{{4}}|(?:19|20)\d{{6}}"
    rf"|[a-z]{{3}} {MONTH} +\d\d? [\d:]{{8}} \d{{4}})(?:[ t,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
# Text after the clock. CST names several offsets, and GMT+2 has two sign conventions.
ZONE_NAME = re.compile(
    r"(:\d\d(?:\.\d+)?+(?: ?[ap](?:\.?m)?\b\.?)?+) *(?!(?:z|utc|gmt)$)([a-z].*)", re.IGNORECASE
)
PROBE_TIMES = pd.to_datetime(["2001-11-23 05:45:56", "2002-12-24 17:46:57"], utc=True)
LAST_SHORT_YEAR = 2037  # a later two-digit year may be of the previous century
MIN_DATE_FRACTION, SAMPLE_SIZE = 0.8, 100
YEAR_DAYS, DAYS_AFTER_MONDAY = 365.2425, 3  # 1970 began on a Thursday


def get_weekdays(days: Array) -> Array:
    """Return 0 for Monday to 6 for Sunday."""
    return np.asarray((np.floor(days) + DAYS_AFTER_MONDAY) % 7)


# A cycle is a sine and a cosine, so that its end is next to its start.
DATE_PARTS: frozendict[str, Callable[[Array], Array]] = frozendict(
    {
        "days": np.asarray,
        "year sine": lambda days: np.sin(2 * np.pi * days / YEAR_DAYS),
        "year cosine": lambda days: np.cos(2 * np.pi * days / YEAR_DAYS),
        "week sine": lambda days: np.sin(2 * np.pi * get_weekdays(days) / 7),
        "week cosine": lambda days: np.cos(2 * np.pi * get_weekdays(days) / 7),
        "weekend": lambda days: np.floor(get_weekdays(days) / 5),
        "day sine": lambda days: np.sin(2 * np.pi * (days % 1)),
        "day cosine": lambda days: np.cos(2 * np.pi * (days % 1)),
    }
)


def list_date_parts(days: Array) -> list[str]:
    """Return the parts whose cycle the data covers and resolves."""
    known = days[~np.isnan(days)]
    periods = {"year": YEAR_DAYS, "week": 7, "weekend": 7, "day": 1, "days": 0}
    parts = (part for part in DATE_PARTS if np.ptp(known) >= periods[part.split()[0]])
    return [part for part in parts if part == "days" or np.ptp(DATE_PARTS[part](known)) > 1e-6]


def find_day_first(column: Column, default: bool | None) -> bool | None:
    """Return whether 03/04/2021 is in April. None if the column has no such spelling."""
    if not (matches := [m for value in column.factors[1] if (m := YEAR_LAST.match(value))]):
        return default
    has_day_first, has_month_first = (any(int(m[i]) > 12 for m in matches) for i in (1, 3))
    firsts, lasts = {m[1] for m in matches}, {m[0][-2:] for m in matches if len(m[0]) < 9}
    may_be_year_first = has_day_first and len(lasts) > len(firsts) and max(lasts) <= "31"
    if has_day_first != has_month_first and not may_be_year_first:
        return has_day_first
    is_dotted, is_symmetric = all(m[2] == "." for m in matches), all(m[1] == m[3] for m in matches)
    if not has_day_first and (is_dotted or default is not None or is_symmetric):
        return is_dotted or default
    raise InputError(
        f'{column.source}: in column {column.title}, "{matches[0][0]}" may have the year, '
        "the day or the month first. Write the dates as YYYY-MM-DD."
    )


def guess_format(text: str, is_day_first: bool) -> str:
    """Return the format of `text`, or "mixed" if times that are formatted with it are misread.

    pandas may guess a literal for a word with a meaning, as in "%H:%M pm".
    """
    guessed = guess_datetime_format(text, is_day_first)
    if not guessed:
        return "mixed"
    texts = PROBE_TIMES.strftime(guessed)
    by_format, by_words = (
        pd.to_datetime(texts, "coerce", is_day_first, utc=True, format=each)
        for each in (guessed, "mixed")
    )
    return guessed if (by_format == by_words).all() else "mixed"


def convert_dates(values: list[str], is_day_first: bool) -> Array:
    """Return days since 1970, or NaN, as for the name of a time zone. An offset is applied."""
    texts = pd.Series(
        [v if DATE.fullmatch(v) and not ZONE_NAME.search(v) else None for v in values], dtype=object
    )
    days = np.full(len(values), np.nan)
    # A fixed format is fast. "mixed" reads the remaining spellings one by one.
    for format_name in ("ISO8601", "guessed", "mixed"):
        if not (remaining := texts[np.isnan(days)].dropna()).empty:
            first = remaining.iloc[0]
            is_swapped = is_day_first and not first[:4].isdigit()
            with warnings.catch_warnings(action="ignore"):
                is_guessed = format_name == "guessed"
                chosen = guess_format(first, is_swapped) if is_guessed else format_name
                times = pd.to_datetime(remaining, "coerce", is_swapped, utc=True, format=chosen)
            days[remaining.index] = (times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return days


def is_date_column(column: Column) -> bool:
    """Return whether most sampled cells are dates, or all numbers are valid as YYYYMMDD."""
    if (numbers := column.numbers) is not None:  # only as YYYYMMDD, and without exception
        if not 19000101 <= np.nanmin(numbers) <= np.nanmax(numbers) < 21000000:
            return False
        values = [value for value in column.factors[1] if value.casefold() not in MISSING]
        return bool(np.isfinite(convert_dates(values, False)).all())
    if column.is_typed:
        return False
    cells = column.cells[column.cells != ""]
    sample = [c for c in cells[:: len(cells) // SAMPLE_SIZE + 1] if c.casefold() not in MISSING]
    if sum(bool(DATE.fullmatch(cell)) for cell in sample) <= MIN_DATE_FRACTION * len(sample):
        return False
    sample = [ZONE_NAME.sub(r"\1", cell) for cell in sample]  # read_dates reports the name
    return bool(np.isfinite(convert_dates(sample, False)).mean() > MIN_DATE_FRACTION)


def read_dates(column: Column, is_day_first: bool | None = None) -> tuple[Array, bool | None]:
    """Return each cell's days, and the order of day and month. `is_day_first` is the default."""
    (codes, values), is_day_first = column.factors, find_day_first(column, is_day_first)
    days = convert_dates(values, bool(is_day_first))
    for code in np.flatnonzero(np.isnan(days)):
        if values[code].casefold() not in (*MISSING, "nat"):
            location = column.locate_code(code)
            if zone := ZONE_NAME.search(values[code]):
                raise InputError(
                    f'{location} has the time zone "{zone[2][:60]}", which is no fixed offset. '
                    "Replace it with its offset from UTC, such as -06:00, or remove it."
                )
            raise InputError(
                f'{location} holds "{values[code][:60]}" in a '
                "column of dates. Write it as YYYY-MM-DD, or clear the cell if it is missing."
            )
    for code in np.flatnonzero(days > (LAST_SHORT_YEAR + 1 - 1970) * YEAR_DAYS):
        if not re.search(r"\d{4}", values[code]):
            raise InputError(
                f'{column.locate_code(code)} holds "{values[code][:60]}", '
                "whose century is ambiguous. Write the dates as YYYY-MM-DD."
            )
    return days[codes], is_day_first
