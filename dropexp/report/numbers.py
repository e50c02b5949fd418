"""Metric values as text: fractions in percent or points, and other numbers to three digits."""

from collections.abc import Iterable

from dropexp.analysis.conditions import ConditionSummary
from dropexp.analysis.intervals import Difference
from dropexp.core.metrics import Unit, parse_column


def format_number(value: float, column: str, is_signed: bool = False) -> str:
    """Return `value` in the unit of `column`'s metric, without the unit's name."""
    unit = parse_column(column).metric.unit
    is_large = 999.5 <= abs(value) < 1e7  # such as a price, which reads better without an exponent
    digits = ".1f" if unit is Unit.FRACTION else ".0f" if is_large else "#.3g"
    spec = f"{'+' if is_signed else ''}z{digits}"
    return format(unit.value * value, spec).removesuffix(".")


def format_score(value: float, column: str) -> str:
    """Return text such as "81.2%", for a sentence or a legend."""
    is_fraction = parse_column(column).metric.unit is Unit.FRACTION
    return format_number(value, column) + ("%" if is_fraction else "")


def format_bound(value: float, column: str, is_signed: bool = True) -> str:
    """Return an interval's end, with the digits that show on which side of zero it lies."""
    text = format_number(value, column, is_signed)
    if value and not float(text):
        return f"{parse_column(column).metric.unit.value * value:{'+' if is_signed else ''}.1g}"
    return text


def format_range(values: Iterable[float], spec: str) -> str:
    """Return text such as "3 to 5", or one number if both ends read alike."""
    ordered = sorted(values)
    low, high = format(ordered[0], spec), format(ordered[-1], spec)
    return low if low == high else f"{low} to {high}"


def format_seed_counts(conditions: Iterable[ConditionSummary]) -> str:
    """Return text such as "1 seed" or "5 to 20 seeds", of the runs that count."""
    counts = format_range((len(each.done) for each in conditions), "d")
    return "1 seed" if counts == "1" else f"{counts} seeds"


def format_mean_and_sd(condition: ConditionSummary, column: str) -> str:
    """Return text such as "81.2 ± 0.4", or "" if the condition lacks `column`."""
    parts = condition.get_mean(column), condition.get_sd(column)
    return " ± ".join(format_number(part, column) for part in parts if part is not None)


def format_interval(condition: ConditionSummary, column: str) -> str:
    """Return text such as "+1.2 [-0.3, +2.7]"."""
    difference = condition.differences.get(column)
    return format_difference(difference, column) if difference else ""


def format_difference(difference: Difference, column: str) -> str:
    mean = format_number(difference.mean, column, is_signed=True)
    ends = [format_bound(e, column) for e in (difference.low, difference.high) if e is not None]
    return f"{mean} [{', '.join(ends)}]" if ends else mean


def format_change_unit(column: str) -> str:
    return " points" if parse_column(column).metric.unit is Unit.FRACTION else ""


def format_gain(gain: float, column: str) -> str:
    """Return text such as "1.2 points", for a positive `gain`."""
    return format_bound(gain, column, is_signed=False) + format_change_unit(column)


def format_change(difference: Difference, column: str, is_signed: bool = True) -> str:
    """Return text such as "+1.2 points (-0.3 to +2.7)".

    Unsigned, it is a significant change whose direction a verb gives, so no end is negative.
    """
    sign = 1 if is_signed or difference.mean > 0 else -1
    ends = sorted(sign * end for end in (difference.low, difference.high) if end is not None)
    bounds = [format_bound(end if is_signed else max(end, 0), column, is_signed) for end in ends]
    mean = format_number(sign * difference.mean, column, is_signed)
    unit = format_change_unit(column)
    return f"{mean}{unit} ({' to '.join(bounds)})" if bounds else f"{mean}{unit}"
