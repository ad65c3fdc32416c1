"""The arguments that the reader of every file format receives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from topicdice.io.readers.streams import detect_file_encoding


@dataclass(frozen=True)
class ReadContext:
    """The options for reading a file, and the list to which its reader appends what it skipped or assumed."""

    get_encoding: Callable[[Path], str] = detect_file_encoding
    header: bool | None = None
    requested_columns: Sequence[str] = ()  # named by the caller, and therefore required
    expected_columns: Sequence[str] = ()  # also those of a model or a previous file; evidence for layout detection
    sheet: str | None = None
    default_sheet: str | None = None  # used if the workbook has it and `sheet` is None
    warning_messages: list[str] = field(default_factory=list)
