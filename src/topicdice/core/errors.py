"""Errors and warnings about input. Their messages name Python parameters, which the command line replaces by flags."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from string.templatelib import Template, convert
from typing import Self


class Parameter(str):
    """The name of a Python parameter, interpolated into a message: t"pass {Parameter('text')}"."""


class Message(str):
    """The text of a template string, which records where it names parameters."""

    parts: tuple[str, ...]

    def __new__(cls, content: str | Template | Exception) -> Self:
        parts = tuple(_split_message(content))
        message = super().__new__(cls, "".join(parts))
        message.parts = parts
        return message

    def format_labels(self, parameter_labels: Mapping[str, str]) -> str:
        """Return the text with each parameter replaced by its label, if it has one."""
        return "".join(parameter_labels.get(part, part) if isinstance(part, Parameter) else part for part in self.parts)


def _split_message(content: object) -> Iterator[str]:
    """Yield plain strings and parameters. An interpolated message, template or error keeps its parameters."""
    match content:
        case InputError() | InputWarning():
            yield from content.message.parts
        case Message():
            yield from content.parts
        case Parameter():
            yield content
        case Template():
            for item in content:
                if isinstance(item, str):
                    yield item
                elif item.conversion or item.format_spec:
                    yield format(convert(item.value, item.conversion), item.format_spec)
                else:
                    yield from _split_message(item.value)
        case _:
            yield format(content)


class ErrorCode(Enum):
    """The causes that a caller distinguishes, so that no code depends on the text of a message."""

    AMBIGUOUS_SHEET = auto()
    MISSING_COLUMN = auto()
    UNREADABLE_FILE = auto()  # corrupt, encrypted or without text; skipped in a directory


class InputError(ValueError):
    """Invalid data, file or parameter. The message names the position and the remedy."""

    def __init__(self, message: str | Template, *, code: ErrorCode | None = None) -> None:
        self.message, self.code = Message(message), code
        super().__init__(str(self.message))


class InputWarning(UserWarning):
    """Part of the input was skipped, was interpreted by an assumption, or has no word of the vocabulary."""

    def __init__(self, message: str | Template) -> None:
        self.message = Message(message)
        super().__init__(str(self.message))
