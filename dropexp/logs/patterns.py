"""`log_pattern`: its validation, and the expressions that error messages suggest."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from dropexp.core.errors import InputError
from dropexp.core.metric_names import normalize_columns
from dropexp.core.metrics import find_deciding_column
from dropexp.logs.printed import (
    ABSOLUTE_PATH,
    EPOCH,
    NAME,
    VALUE,
    VALUE_START,
    VARIABLE,
    Reading,
    get_line_form,
    is_metric_name,
    iterate_pairs,
    parse_number,
)

# Also without `=` or `:`, as in "val loss 3.2". It only finds candidates for the user to choose.
LOOSE_PAIR = re.compile(rf"""{NAME}(?:["' \t=:|(%)]| is | of )+{VALUE_START}""")
MAX_CANDIDATES, MAX_LINE_LENGTH, MAX_CANDIDATE_LENGTH = 6, 200, 1000


def compile_patterns(value: Any) -> list[re.Pattern[str]]:
    """Return the expressions of a `log_pattern`, one string or a list, or raise InputError."""
    patterns = []
    for text in value if isinstance(value, list | tuple) and value else [value]:
        try:
            patterns.append(re.compile(text))
        except (re.PatternError, TypeError) as error:
            raise InputError(
                f"log_pattern is not a regular expression ({error}). Correct it"
            ) from None
    if not any(pattern.groupindex.keys() - {"epoch"} for pattern in patterns):
        raise InputError(r"log_pattern captures no metric. Name a group, as in (?P<val_acc>\S+)")
    return patterns


def format_line(line: str) -> str:
    """Return a printed line as it is shown and stored: short, and without absolute paths."""
    return re.sub(f"(?i){ABSOLUTE_PATH}", "...", line.strip())[:MAX_LINE_LENGTH]


def generalize_text(text: str) -> str:
    """Return an expression for `text` with any numbers and any padding."""
    literals = [re.escape(literal) for literal in VARIABLE.split(text)]
    return re.sub(r"(?:\\[ \t]|\\s\*)+", r"\\s*", r"\s*\S+".join(literals))


def build_pattern(reading: Reading, is_whole_line: bool = False) -> str:
    """Return an expression that captures `reading`, and its epoch, in lines that start alike."""
    line = reading.line
    value = VALUE.match(line, reading.offset)
    end = value.end() if value else len(line)
    group = r"\S+ \S+" if " " in line[reading.offset : end] else r"\S+"
    before, after = line[: reading.offset], line[end:]
    head, tail = generalize_text(before), generalize_text(after) + "$" if is_whole_line else ""
    if epoch := EPOCH.search(before):
        parts = map(generalize_text, (before[: epoch.start(1)], before[epoch.end() :]))
        head = r"\s*(?P<epoch>[\d.]+)".join(parts)
    # Without required whitespace, an expression for Acc@1 would also match Acc@10.
    padding = r"\s+" if before.rstrip()[-1:].isalnum() else r"\s*"
    head = re.sub(r"(?:\\s\*)+", r"\\s*", rf"^\s*{head}").removesuffix(r"\s*")
    return f"{head}{padding}(?P<{reading.name}>{group}){tail}"


def format_choice(reading: Reading) -> str:
    return f"{format_line(reading.line)}  ->  {reading.value:g}"


def describe_candidates(readings: Sequence[Reading]) -> str:
    """Return the end of a message: each line with its value, and its `log_pattern` in YAML."""
    readings = readings[-MAX_CANDIDATES:]
    counts = Counter(map(build_pattern, readings))
    # Lines that differ only after the value are told apart by their ends, or are read together.
    choices = [
        (format_choice(each), build_pattern(each, counts[build_pattern(each)] > 1))
        for each in readings
    ]
    choices += [("(both kinds of line)", pattern) for pattern in counts if counts[pattern] > 1]
    text = "".join(
        f"\n  {line}\n    log_pattern: '{pattern.replace("'", "''")}'" for line, pattern in choices
    )
    return f". Candidate lines:{text}\n" if text else ""


def find_candidates(lines: Iterable[str], metric: str, is_explicit: bool) -> list[Reading]:
    """Return the numbers that follow a name that could decide, or else each line's last number."""
    by_form = {get_line_form(line): line for line in lines if len(line) <= MAX_CANDIDATE_LENGTH}
    named, unnamed = [], []
    for line in by_form.values():
        for reading in iterate_pairs(line, metric, LOOSE_PAIR):
            [column] = normalize_columns([reading.name]).values()
            is_deciding = find_deciding_column(metric, is_explicit, [column], ("test", "val"))
            if is_deciding and is_metric_name(reading.name, metric) and reading.value is not None:
                named.append(reading._replace(name=column))
        offsets = [match.start() for match in VARIABLE.finditer(line)]
        numbers = [Reading(metric, line, start, parse_number(line, start)) for start in offsets]
        unnamed += [each for each in numbers if each.value is not None][-1:]
    return [each for each in named or unnamed if each.name.isidentifier()]
