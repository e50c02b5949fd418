"""Formatting of values for messages, labels and tables."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

lazy import yaml

CONTROL_CHARACTERS = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)

# What users copy: a code span, an option with its value, and a path with spaces in directories.
UNBREAKABLE = re.compile(r"`[^`]*`|--[\w-]+ [^\s`]+|/\S*(?: [^\s/]*/\S*)+")
# The directory part of an absolute path: quoted, where it may contain spaces, or bare.
DIRECTORY_PREFIX = re.compile(
    r"""(?<=["'])(?:[A-Za-z]:)?[/\\][^"'\n]*[/\\]|(?<![^\s=(\[])(?:[A-Za-z]:\\|/)[^\s"']+[/\\]"""
)


def remove_directories(text: str) -> str:
    """Reduce the absolute paths in `text` to file names."""
    return DIRECTORY_PREFIX.sub("", text)


def sanitize_text(text: str) -> str:
    """Replace control characters, so that user text cannot send commands to the terminal."""
    return CONTROL_CHARACTERS.sub("?", text)


def format_count(count: int, noun: str) -> str:
    """Return text such as "1 run" or "1,200 runs". The plural of `noun` must end in s."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str], limit: int = 6, separator: str = ", ") -> str:
    """Join the first `limit` items, and count the others, as in "a, b and 3 more"."""
    if len(items) <= limit + 1:  # "and 1 more" is no shorter than the item
        return separator.join(items)
    return f"{separator.join(items[:limit])} and {len(items) - limit:,} more"


def wrap_line(line: str, width: int) -> str:
    """Wrap `line` with a hanging indent, never inside a word or an UNBREAKABLE span."""
    protected = UNBREAKABLE.sub(lambda span: span[0].replace(" ", "\0"), sanitize_text(line))
    wrapped = textwrap.fill(
        protected, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return wrapped.replace("\0", " ")


def format_duration(seconds: float) -> str:
    """Return `seconds` rounded, in s, min or h."""
    if seconds < 300:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def format_value(value: Any) -> str:
    """Return a setting's value as it is written in a study file."""
    if value is None:
        return "off"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(format_value, value))}]"
    if isinstance(value, Mapping):
        entries = ", ".join(f"{key}: {format_value(item)}" for key, item in value.items())
        return "{" + entries + "}"
    return str(value)


def format_settings(values: Mapping[str, Any]) -> str:
    """Return text such as "keep_ratio 0.5, hidden [64, 64]"."""
    return ", ".join(f"{name} {format_value(value)}" for name, value in values.items())


def redact_url(url: str) -> str:
    """Return `url` without its user name, password and query string, which may hold secrets."""
    return re.sub(r"(?<=://).*@", "", url).partition("?")[0] if "://" in url else url


def format_path(path: Path) -> str:
    """Return `path` relative to the working directory, if it is below that."""
    is_below = path.is_relative_to(Path.cwd())
    return sanitize_text(str(path.relative_to(Path.cwd()) if is_below else path))


def render_yaml(config: dict[str, Any]) -> str:
    """Return one block for each key. The JSON copy has no shared objects, so no anchors."""
    return "".join(
        yaml.safe_dump(
            {key: value},
            default_flow_style=None if isinstance(value, list | dict) else False,
            sort_keys=False,
            allow_unicode=True,
        )
        for key, value in json.loads(json.dumps(config)).items()
    )
