"""Collecting the open questions about a table, so that one error reports all of them."""

from collections.abc import Iterator
from contextlib import contextmanager

from dropexp.core.errors import InputError

MAX_LISTED_QUESTIONS = 10


class OpenQuestions:
    """Messages that each name an ambiguous or invalid column, and the settings that resolve it."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.messages: list[str] = []

    @contextmanager
    def collect_error(self) -> Iterator[None]:
        """Record an InputError of the block as a question, and continue after the block."""
        try:
            yield
        except InputError as error:
            self.messages.append(str(error).removeprefix(f"{self.source}: "))

    def raise_questions(self) -> None:
        """Raise one InputError with every recorded question, if there is any."""
        messages = list(dict.fromkeys(self.messages))
        count = len(messages)
        if count == 1:
            raise InputError(f"{self.source}: {messages[0]}")
        if count:
            lines = [f"- {message}" for message in messages[:MAX_LISTED_QUESTIONS]]
            if count > len(lines):
                lines.append(f"- and {count - len(lines):,} more.")
            raise InputError("\n".join([f"{self.source} has {count:,} open questions:", *lines]))
