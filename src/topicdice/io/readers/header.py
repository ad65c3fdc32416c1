"""Find the header row in a grid of cells, such as a delimited file or a worksheet."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from topicdice.core.errors import InputError, Message, Parameter
from topicdice.core.formatting import format_count, format_list
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.exports.grids import convert_rows, find_export_layout
from topicdice.io.readers.table import (
    ID_NAMES,
    MAX_TITLE_ROWS,
    SAMPLE_ROWS,
    TEXT_NAMES,
    NumberedRow,
    Row,
    Table,
    estimate_word_count,
    normalize_name,
    peek_items,
)

_NUMBER = re.compile(r"[-+]?\d[\d.,:/ T-]*")


def count_known_names(cells: Sequence[str], expected_columns: Iterable[str]) -> int:
    """Count the cells that match `requested_columns` or a common name of a text or id column."""
    known_keys = {*TEXT_NAMES, *ID_NAMES, *map(normalize_name, expected_columns)}
    return sum(len(cell) < 300 and normalize_name(cell) in known_keys for cell in cells if cell)


def are_column_names(cells: Sequence[str]) -> bool:
    """Return whether `cells` can be column names: none is a number or has more than four words."""
    return any(cells) and all(estimate_word_count(cell) <= 4 and not _NUMBER.fullmatch(cell) for cell in cells)


def build_grid_table(source_name: str, rows: Iterable[NumberedRow], context: ReadContext) -> Table:
    """Build a table from a grid of cells, which may have title rows above its header, or no header."""
    header, expected_columns, warning_messages = context.header, context.expected_columns, context.warning_messages
    sample, rows = peek_items(rows)
    nonblank_rows = [(line_number, cells) for line_number, cells in sample if any(cells)]
    if not nonblank_rows:
        raise InputError(f"{source_name} is empty; use a file that has rows.")
    layout = None
    if header is not False and (export := find_export_layout(nonblank_rows)):
        (first_index, layout), header = export, True
        rows = convert_rows(rows, layout, nonblank_rows[first_index + layout.header_row_count - 1][0])
        nonblank_rows[first_index] = nonblank_rows[first_index][0], layout.names
        if layout.header_row_count > 1:
            warning_messages.append(
                f"{source_name}: read as a {layout.service_name} export with {layout.header_row_count} header rows."
            )
    else:
        first_index = _find_first_row([cells for _, cells in nonblank_rows], expected_columns)
    is_inferred = header is None
    if header is None:
        header = _is_header(
            nonblank_rows[first_index][1], [cells for _, cells in nonblank_rows[first_index + 1 :]], expected_columns
        )
    while not header and first_index and len(nonblank_rows[first_index - 1][1]) == len(nonblank_rows[first_index][1]):
        first_index -= 1  # without a header, a row with empty cells is data, not a title
    start_line, names = nonblank_rows[first_index]
    if first_index:
        warning_messages.append(
            f"{source_name}: skipped {format_count(first_index, 'row')} above the table, which "
            f"starts on line {start_line}."
        )
    if is_inferred and not header:
        warning_messages.append(
            Message(
                t"{source_name}: no column names found, so line {start_line} is a document; "
                t"{Parameter('header=True')} overrides this."
            )
        )
    elif is_inferred and not count_known_names(names, expected_columns):
        warning_messages.append(
            Message(
                t"{source_name}: line {start_line} is read as column names ({format_list(names[:3])}); "
                t"{Parameter('header=False')} makes it a document."
            )
        )
    min_width = max(source_name for source_name, name in enumerate(names) if name) + 1
    # A mostly empty, unnamed last column may contain only the overflow of ragged rows.
    check_overflow = (
        header
        and min_width < len(names)
        and 2 * sum(any(cells[min_width:]) for _, cells in nonblank_rows) < len(nonblank_rows)
    )
    names = [name if name and header else str(line_number) for line_number, name in enumerate(names, 1)]
    is_single_column = (
        sum(any(cells[c] for _, cells in nonblank_rows[first_index:] if c < len(cells)) for c in range(len(names))) == 1
    )
    line_numbers: deque[int] = deque(maxlen=SAMPLE_ROWS)

    def iterate_records() -> Iterator[Row]:
        blank_count = skipped_count = 0
        overflow_lines = []
        for line_number, cells in rows:
            if line_number < start_line + header:
                continue
            if not any(cells) and not len(cells) == len(names) == 1:
                blank_count += 1
                continue
            # A blank row is an empty document in a single column, and is skipped in a wider table.
            if is_single_column:
                for line in range(line_number - blank_count, line_number):
                    line_numbers.append(line)
                    yield [""] * len(names)
            else:
                skipped_count += blank_count
            blank_count = 0
            if len(cells) != len(names):
                if len(cells) < min_width or any(cells[len(names) :]):
                    raise InputError(
                        f"Line {line_number} of {source_name} has {format_count(len(cells), 'cell')} where "
                        f"line {start_line} has {len(names)}; put double quotes around texts "
                        "that contain the separator "
                        "or a line break."
                    )
                cells = (cells + [""] * len(names))[: len(names)]
            if check_overflow and any(cells[min_width:]):
                overflow_lines.append(line_number)
            line_numbers.append(line_number)
            yield cells
        if overflow_lines:
            warning_messages.append(
                f"{source_name}: a cell follows the last named column in "
                f"{format_count(len(overflow_lines), 'row')}, first on line {overflow_lines[0]}; "
                "if a text there was split at the separator, put double quotes around it."
            )
        if skipped_count:
            warning_messages.append(f"{source_name}: skipped {format_count(skipped_count, 'blank row')}.")

    table = Table(source_name, names, iterate_records(), line_numbers=line_numbers, is_grid=True)
    if layout:
        table.text_indices, table.id_index = layout.text_indices, layout.id_index
    return table


def _find_first_row(rows: list[list[str]], expected_columns: Sequence[str]) -> int:
    """Return the index of the table's first row: the first with a value in each populated column."""
    body = rows[min(len(rows) // 2, MAX_TITLE_ROWS) :]
    value_counts = [0] * max(map(len, body))
    for cells in body:
        for column, cell in enumerate(cells):
            value_counts[column] += bool(cell)
    populated_columns = [column for column, value_count in enumerate(value_counts) if value_count > len(body) / 2]
    leading_rows = rows[:MAX_TITLE_ROWS]
    if len(populated_columns) < 2 and all(sum(map(bool, cells)) == 1 for cells in leading_rows):
        # In a single column, only a known column name identifies the preceding lines as a title.
        named_indices = [
            row_index
            for row_index, cells in enumerate(leading_rows[:4])
            if count_known_names(cells, expected_columns) and row_index + 1 < len(rows)
        ]
        exact_indices = [
            row_index
            for row_index in named_indices
            if row_index == 0
            or normalize_name(max(leading_rows[row_index])) in {"text", *map(normalize_name, expected_columns)}
        ]
        return (exact_indices or named_indices or [0])[0]
    for row_index, cells in enumerate(leading_rows):
        if (cells[0].startswith("# ") and ":" in cells[0]) or next(filter(None, cells)).endswith((":", "：")):
            continue  # export metadata
        # An index column often has no name.
        is_full_width = len(cells) > max(populated_columns, default=0) and all(
            cells[column] for column in populated_columns[1:]
        )
        if sum(map(bool, cells)) > max(1, len(populated_columns) / 2) and count_known_names(cells, expected_columns):
            return row_index
        if is_full_width:
            # If this row is data, the preceding row is a header with unnamed columns.
            previous_row = leading_rows[row_index - 1] if row_index else []
            is_partial_header = sum(map(bool, previous_row)) > 1 and len(previous_row) == len(cells)
            return row_index - (is_partial_header and not _is_header(cells, rows[row_index + 1 :], expected_columns))
    return 0


def _is_header(cells: list[str], following_rows: list[list[str]], expected_columns: Sequence[str]) -> bool:
    columns = [[row[c] for row in following_rows if c < len(row) and row[c]] for c in range(len(cells))]
    pairs = [(cell, column) for cell, column in zip(cells, columns, strict=True) if cell and column]
    labels = {cell for cell, column in pairs if column.count(cell) > 1}  # repeated values, such as "comment"
    if count_known_names(
        [cell for cell in cells if cell not in labels], [name for name in expected_columns if not name.isdigit()]
    ):
        return True
    has_digit = re.compile(r"\d").search
    if any(all(map(_NUMBER.fullmatch, column)) and not _NUMBER.fullmatch(cell) for cell, column in pairs):
        return True
    if any(cell in column or _NUMBER.fullmatch(cell) for cell, column in pairs):
        return False
    if any(all(map(has_digit, column)) and not has_digit(cell) for cell, column in pairs):
        return True
    return all(
        estimate_word_count(cell) <= 2
        or cell.endswith(("?", "？", ":"))
        or estimate_word_count(cell) <= min(4, median(map(estimate_word_count, column)) / 2)
        for cell, column in pairs
    )
