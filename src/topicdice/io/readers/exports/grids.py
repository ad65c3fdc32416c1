"""Recognize an export of a survey service or a bibliographic database in a grid of cells."""

from collections.abc import Iterable, Iterator, Sequence

from topicdice.io.readers.exports import bibliographic_tables, surveys
from topicdice.io.readers.exports.layout import ExportLayout
from topicdice.io.readers.table import MAX_TITLE_ROWS, NumberedRow

_MATCHERS = (
    surveys.match_qualtrics,
    surveys.match_surveymonkey,
    surveys.match_wenjuanxing,
    bibliographic_tables.match_bibliography,
)
_MAX_HEADER_CELL_LENGTH = 5000


def find_export_layout(nonblank_rows: Sequence[NumberedRow]) -> tuple[int, ExportLayout] | None:
    """Return the index of the first header row and the layout. Only title rows may precede the header."""
    rows = [cells for _, cells in nonblank_rows]
    for index, cells in enumerate(rows[:MAX_TITLE_ROWS]):
        value_count = sum(map(bool, cells))
        if value_count > 1 and max(map(len, cells)) < _MAX_HEADER_CELL_LENGTH:
            for match_layout in _MATCHERS:
                if layout := match_layout(rows[index:]):
                    return index, layout
        if value_count > 2:
            break
    return None


def convert_rows(rows: Iterable[NumberedRow], layout: ExportLayout, header_end_line: int) -> Iterator[NumberedRow]:
    """Yield the rows after line `header_end_line`, converted by `layout`."""
    for line_number, cells in rows:
        if line_number > header_end_line:
            converted_cells = layout.convert_row(cells) if layout.convert_row and any(cells) else cells
            if converted_cells is not None:
                yield line_number, converted_cells
