"""The metrics in one printed line, and the form by which lines are compared."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dropexp.core.metric_names import (
    SPLIT_ALIASES,
    is_known_metric,
    normalize_identifier,
    split_metric_name,
)

NUMBER = r"(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf|infinity)\b)"
OPENING = r"""["']?(?:[a-z][\w.]{0,20}\()?"""  # a quote, or a type such as tensor(
RATIO = r"(?P<count>\d{1,15})/(?P<total>[1-9]\d{0,15}) \([\d.]+%\)"  # as in 9100/10000 (91%)
VALUE = re.compile(
    rf"(?i){OPENING}(?:{RATIO}|(?>(?P<number>{NUMBER}))(?P<percent> ?%)?(?![\w/]|[.,:]\d))"
)
NAME = r"(?i)(?<![\w/@])(?P<name>[a-z][\w/@-]{0,60}+)"
# The value only has to start like a number, so that a malformed one is noticed.
VALUE_START = rf"(?={OPENING}−?{NUMBER})"
PAIR = re.compile(rf"""{NAME}["']? *+[=:] *+{VALUE_START}""")
EPOCH = re.compile(r"""(?i)(?<![\w/])epoch["']?[ =:\["']*+(\d+(?:\.\d+)?)""")
SPLIT_WORD = re.compile(rf"(?i)(?<![\w/.-])({'|'.join(SPLIT_ALIASES)})(?![\w/-]|\.\w)")
ABSOLUTE_PATH = r"(?<![^\s='\"(])(?:[a-z]:)?[/\\][\w.-]+[/\\][^\s'\",)]*"
# What differs between lines of one form: a path, or a number with its unit, such as 81ms/step.
VARIABLE = re.compile(
    rf"(?i){ABSOLUTE_PATH}|(?<![\w@])(?<!top-)(?:{NUMBER}|\?)(?:[^\W\d]\w*(?:/[a-z]+)?)?"
)
WORD = re.compile(r"(?i)(?:top-?|@)\d+|[^\W\d]+")  # the k of a top-k metric is part of its name
# As in "Acc@1: 80.0 (64.0)", where one number is a batch's and the other is the mean so far
SECOND_VALUE = re.compile(rf"(?i)(?>{NUMBER})%? *+\( *+(?={NUMBER}%?\))")
TOP_K = re.compile(r"(?i)\btop[-_ ]?(?!1\b)(\d+|k)\b[a-z. ]*$")  # before the name of another metric
MAX_NAME_WORDS = 5


class Reading(NamedTuple):
    """One value of a metric in a printed line."""

    name: str
    line: str
    offset: int  # of the value in `line`
    value: float | None  # None if it cannot be parsed


def parse_number(text: str, offset: int = 0) -> float | None:
    """Return the number that starts at `offset`. A percentage becomes a fraction."""
    match = VALUE.match(text, offset)
    if not match:
        return None
    if match["total"]:
        return int(match["count"]) / int(match["total"])
    return float(match["number"]) / (100 if match["percent"] else 1)


def get_line_form(line: str) -> str:
    """Return the words of `line`, without numbers, units and paths."""
    return " ".join(WORD.findall(VARIABLE.sub(" ", line)))


def is_metric_name(name: str, metric: str) -> bool:
    """Return whether `name` is a known metric, or the study's `metric` on any split."""
    return is_known_metric(name) or metric in (name, split_metric_name(name)[1])


def iterate_pairs(line: str, metric: str, pair: re.Pattern[str] = PAIR) -> Iterator[Reading]:
    """Yield each name and value. A split word qualifies the metrics that follow it in the line."""
    split, start = "", 0
    for match in pair.finditer(line):
        preceding = line[start : match.start()]
        split = [split, *SPLIT_WORD.findall(preceding)][-1]
        start = match.end()
        # The name is the longest phrase that is a metric, as in "best val acc".
        words = [*re.split(r"[^\w. ]", preceding)[-1].split(), match["name"].replace("@", "")]
        counts = range(min(len(words), MAX_NAME_WORDS), 0, -1)
        phrases = [normalize_identifier(" ".join(words[-count:])) for count in counts]
        name = next((each for each in phrases if is_metric_name(each, metric)), phrases[-1])
        qualified = normalize_identifier(f"{split} {name}")
        is_bare = not (split_metric_name(name)[0] or name.startswith("best_"))
        if is_bare and is_metric_name(qualified, metric):
            name = qualified
        if top_k := TOP_K.search(preceding):
            name += f"_top{top_k[1].lower()}"
        yield Reading(name, line, start, parse_number(line, start))
        if second := SECOND_VALUE.match(line, start):
            yield Reading(name, line, second.end(), parse_number(line, second.end()))


def find_epoch(line: str, has_metrics: bool) -> float | None:
    """Return the epoch of a line that has metrics, or that starts with the word."""
    match = EPOCH.search(line)
    if match and (has_metrics or not get_line_form(line[: match.start()])):
        return float(match[1])
    return None
