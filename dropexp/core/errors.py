"""Exceptions whose messages are written for users."""

from collections.abc import Iterable
lazy from difflib import get_close_matches

from dropexp.core.text import format_list

MAX_LISTED_CHOICES = 12


class InputError(Exception):
    """Invalid input. The message names the cause and the remedy."""


class StudyNotRunError(InputError):
    """A study file has no results. `check` reports this as undecided, not as invalid input."""


class DatasetNotFoundError(InputError):
    """`dataset` is neither an existing path nor the name of a data set."""


class UnreadableMetricError(InputError):
    """A command succeeded, but its deciding metric is ambiguous, missing or unparsable."""


class SettingConflictError(ValueError):
    """A setting conflicts with another one or with the data. `key` locates it in the file."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def suggest_name(name: str, choices: Iterable[str], fallback: str = "") -> str:
    """Return a sentence with the choice that is closest to `name`, or with the choices."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.72):
        return f"Did you mean {by_lowercase[matches[0]]}?"
    if fallback and len(by_lowercase) > MAX_LISTED_CHOICES:
        return fallback
    return f"Choose from: {format_list(list(by_lowercase.values()), MAX_LISTED_CHOICES)}."


def build_extra_error(action: str, extra: str) -> InputError:
    """Return the error for an `action` whose optional dependencies are not installed."""
    return InputError(
        f"{action} needs the `{extra}` extra. In dropexp's checkout, run `pip install '.[{extra}]'`"
    )
