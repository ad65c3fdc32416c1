"""Read CSV, TSV and plain text files."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from topicdice.core.errors import InputError
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.header import are_column_names, build_grid_table, count_known_names
from topicdice.io.readers.streams import MAX_DOCUMENT_LENGTH, build_too_long_error, read_lines
from topicdice.io.readers.table import NumberedRow, Table, peek_items

SEPARATORS = ",\t;|，"
_NO_SEPARATOR = "\uffff"
_LEADING_ID = re.compile(r"[\w-]{0,40}\d[,\t;|，]")  # a line that starts with an id


def read_delimited(path: Path, context: ReadContext) -> Table:
    """Read a delimited file and detect its separator."""
    sample, lines = peek_items(read_lines(path, context.get_encoding(path)))
    if (
        sample
        and len(directive := sample[0].strip('\n"')) == 5
        and directive.lower().startswith("sep=")
        and directive[4] != '"'
    ):
        next(lines)
        separator, lines = directive[4], chain(["\n"], lines)  # Excel's sep= directive
    else:
        scores = {
            candidate: _score_separator(_parse_sample(sample, candidate), candidate, context.expected_columns)
            for candidate in SEPARATORS
        }
        scores[_NO_SEPARATOR] = 1, 0, 0
        separator = max(scores, key=scores.__getitem__)
    return _parse_table(path, lines, separator, context)


def read_plain_text(path: Path, context: ReadContext) -> Table:
    """Read a .txt file as a table if its lines have equal tab counts, and otherwise as one document per line."""
    sample, lines = peek_items(read_lines(path, context.get_encoding(path)))
    rows, header, expected_columns = _parse_sample(sample, "\t"), context.header, context.expected_columns
    widths = {len(row) for row in rows}
    has_header = any(
        len(row) > 1 and count_known_names(row, expected_columns) and are_column_names(row) for row in rows[:5]
    )
    if has_header or (len(widths) == 1 and any(sum(map(bool, row)) > 1 for row in rows)):
        return _parse_table(path, lines, "\t", context)
    if header or (header is None and rows and rows[0][0].lower() in ("text", *map(str.lower, expected_columns))):
        return _parse_table(path, lines, _NO_SEPARATOR, replace(context, header=True))
    return Table(str(path), ["text"], _iterate_line_rows(lines), is_plain=True)


def _parse_table(path: Path, lines: Iterable[str], separator: str, context: ReadContext) -> Table:
    table = build_grid_table(str(path), parse_records(lines, separator, str(path), context.warning_messages), context)
    table.separator = separator
    return table


def parse_records(
    lines: Iterable[str], separator: str, source_name: str, warning_messages: list[str]
) -> Iterator[NumberedRow]:
    """Yield each record with the number of its first line.

    A cell with unescaped quotes, such as `"Great" phone`, is read literally if that is unambiguous.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_LENGTH))
    lines = iter(lines)
    record_lines: list[str] = []
    pending_lines: deque[str] = deque()
    is_exhausted = False

    def iterate_lines() -> Iterator[str]:
        nonlocal is_exhausted
        while line := (pending_lines.popleft() if pending_lines else next(lines, "")):
            record_lines.append(line)
            yield line
        is_exhausted = True

    line_number, has_warned = 1, False
    while True:
        is_exhausted = False
        try:
            for cells in csv.reader(iterate_lines(), delimiter=separator, skipinitialspace=True, strict=True):
                if len(record_lines) > 1 and _are_separate_rows(record_lines, separator, len(cells)):
                    has_ids = all(_LEADING_ID.match(line) for line in record_lines if not line.isspace())
                    if has_ids and separator == "\t":  # such files are often written without any quoting
                        break
                    if (has_ids or separator == "\t") and not has_warned:
                        has_warned = True
                        warning_messages.append(
                            f"{source_name}: the quote that opens on line {line_number} joins "
                            f"{len(record_lines)} lines "
                            "that each look like a row; if they are rows, remove that quote."
                        )
                yield line_number, [] if record_lines[0].isspace() else [cell.strip() for cell in cells]
                line_number += len(record_lines)
                record_lines.clear()
            else:
                return
        except csv.Error as error:
            if "limit" in str(error):
                raise build_too_long_error(f"The cell that starts on line {line_number} of {source_name}") from None
            if separator != "\t" and (is_exhausted or len(record_lines) > 1):
                raise InputError(
                    f"The quote that opens on line {line_number} of {source_name} is not closed where its cell ends; "
                    "close it, and double the quotes inside a text."
                ) from None
        yield line_number, [_strip_quotes(cell.strip()) for cell in record_lines[0].split(separator)]
        line_number += 1
        pending_lines.extendleft(reversed(record_lines[1:]))
        record_lines.clear()


def _are_separate_rows(lines: list[str], separator: str, width: int) -> bool:
    return width > 1 and all(line.count(separator) == width - 1 for line in lines if not line.isspace())


def _strip_quotes(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _iterate_line_rows(lines: Iterable[str]) -> Iterator[list[str]]:
    """Yield a row per line, so that result row n is line n. Only trailing blank lines are dropped."""
    blank_count = 0
    for line in lines:
        if text := line.strip():
            yield from [[""]] * blank_count
            yield [text]
        blank_count = 0 if text else blank_count + 1


def _parse_sample(lines: list[str], separator: str) -> list[list[str]]:
    rows = []
    try:
        for _, cells in parse_records(lines, separator, "", []):
            if any(cells):
                rows.append(cells)
    except InputError:  # the sample may end inside a cell; the full read reports real errors
        pass
    return rows


def _score_separator(rows: list[list[str]], separator: str, expected_columns: Sequence[str]) -> tuple[int, float, int]:
    """Score `separator` on a sample. Commas in sentences produce rows of unequal width under a one-cell header."""
    if not rows:
        return 0, 0, 0
    width, modal_count = Counter(map(len, rows)).most_common(1)[0]
    consistency = modal_count / len(rows)
    for row in rows[:30]:
        if len(row) > 1 and count_known_names(row, expected_columns) and (are_column_names(row) or len(row) == width):
            return 4, consistency, len(row)
    if len(rows[0]) > 1 and consistency == 1:
        return 2 + are_column_names(rows[0]), consistency, width
    first_index = next(first_index for first_index, row in enumerate(rows) if len(row) == width)
    if width > 1 and modal_count >= 0.9 * (len(rows) - first_index):
        columns = zip(*(row for row in rows[first_index + 1 :] if len(row) == width), strict=True)
        has_numbers = any(all(cell[-1:].isdigit() for cell in column) for column in columns)
        has_single_header = separator != "\t" and len(rows[0]) == 1 and count_known_names(rows[0], expected_columns)
        is_regular = are_column_names(rows[first_index]) or (
            separator != "，" and (first_index == 0 or (width > 2 and modal_count > 4))
        )
        if has_numbers or (is_regular and not has_single_header):
            return 2, consistency, width
    if len(rows[0]) > 1 and are_column_names(rows[0]) and min(map(len, rows)) > 1 and separator != "，":
        return 2, 0, width  # a header above ragged rows
    return 0, 0, 0
