"""The description of a recognized export whose rows are a grid of cells."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class ExportLayout:
    """The header and the roles of the columns. Indices refer to `names`."""

    service_name: str
    names: list[str]
    header_row_count: int = 1
    id_index: int | None = None
    text_indices: list[int] | None = None  # the candidates for the text column
    convert_row: Callable[[list[str]], list[str] | None] | None = None  # returns None for a row that is not a record
