"""Read the corrected and confirmed rows of a coded sheet."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topicdice.core.errors import ErrorCode, InputError
from topicdice.core.formatting import format_count, format_list
from topicdice.io.readers.documents import DocumentReader, ReadOptions
from topicdice.io.readers.table import fold_text, format_cell, normalize_name
from topicdice.io.writers.csv_files import unescape_cell
from topicdice.pipeline.coding.columns import CODES_SHEET, EVIDENCE, KEY, RESERVED_NAMES, REVIEWED, ROW
from topicdice.pipeline.coding.keys import RowKey, hash_column, parse_key
from topicdice.tasks.coding.codes import UNCLEAR

_TRUE = re.compile(r"1(?:[.,]0+)?|[x×✓✔☑✅√是真对對]\ufe0f?|true|yes|y|ok|wahr|ja|vrai|oui|verdadero|s[ií]|vero|waar")
_FALSE = re.compile(r"|0(?:[.,]0+)?|[-–☐否假]|false|no|n|falsch|nein|faux|non|falso|onwaar")
_INVALID = -1


class UnreadableSheetError(InputError):
    """The file is no table, or has no key column."""


class ReviewedRow(NamedTuple):
    key: RowKey
    columns: list[str]  # the code columns that are marked
    hidden_topics: list[int]  # of the row's codes whose columns were deleted
    is_edited: bool  # otherwise only its `reviewed` cell is marked
    cells: list[str]


@dataclass
class CodedSheet:
    rows: list[ReviewedRow]
    model_digests: set[str]
    code_columns: list[str]
    column_topics: dict[str, int | None]  # as the keys record them; columns that no key mentions are missing
    warning_messages: list[str]


def read_sheet(path: Path, code_columns: Collection[str], input_columns: Collection[str]) -> CodedSheet:
    """Read `path`. A column other than `code_columns` is a code if it has only marks and follows the input's."""
    warning_messages: list[str] = []
    columns = _read_columns(path, warning_messages)
    keys = _parse_keys(path, columns)
    written_topics = {digest: topic for key in keys for digest, topic in key.topics.items()}
    written_marks = {digest: np.zeros(len(keys), bool) for digest in written_topics}
    for row, key in enumerate(keys):
        for digest in key.topics:
            written_marks[digest][row] = True

    known_digests = {*written_topics, *map(hash_column, [*code_columns, REVIEWED, UNCLEAR])}
    marks = _parse_mark_columns(path, columns, keys, known_digests, input_columns, warning_messages)
    no_marks = np.zeros(len(keys), bool)
    is_reviewed, is_unclear = marks.pop(REVIEWED, no_marks), marks.pop(UNCLEAR, no_marks)
    digests = _match_columns(marks, written_marks)
    is_cleared = is_unclear & np.array([bool(key.topics) for key in keys], bool)  # the user marked it as unclear
    is_edited = is_cleared.copy()
    for name, values in marks.items():
        is_edited |= values != written_marks.get(digests[name], no_marks)

    hidden_topics = {digest: written_topics[digest] for digest in written_topics.keys() - digests.values()}
    reviewed_rows = []
    for row in np.flatnonzero(is_edited | is_reviewed).tolist():
        marked_columns = [name for name, values in marks.items() if values[row]]
        topics = [topic for topic in map(hidden_topics.get, keys[row].topics) if topic is not None]
        codes = ([], []) if is_cleared[row] else (marked_columns, topics)
        cells = [format_cell(column[row]) for column in columns.values()]
        reviewed_rows.append(ReviewedRow(keys[row], *codes, bool(is_edited[row]), cells))
    if (written_count := max((key.reviewed_count for key in keys), default=0)) > is_reviewed.sum():
        warning_messages.append(
            f"{path} was written with {format_count(written_count, 'reviewed row')} and now has {is_reviewed.sum():,}; "
            "to keep the others, also pass the earlier sheet."
        )
    column_topics = {name: written_topics[digest] for name, digest in digests.items() if digest in written_topics}
    return CodedSheet(reviewed_rows, {key.model_digest for key in keys}, list(marks), column_topics, warning_messages)


def _read_columns(path: Path, warning_messages: list[str]) -> dict[str, list[Any]]:
    """Return the cells of the rows that have a key. Reserved columns get their canonical names."""
    try:
        cells = DocumentReader(path, ReadOptions((KEY,), KEY), ReadOptions(sheet=CODES_SHEET)).read().cells
    except InputError as error:
        lacks_key = error.code in (ErrorCode.MISSING_COLUMN, ErrorCode.AMBIGUOUS_SHEET)
        message = (
            f"{path} has no column {KEY}; make corrections in a sheet from `topicdice code`, and keep that column."
        )
        raise UnreadableSheetError(message if lacks_key else t"{error}") from error
    columns = {RESERVED_NAMES.get(normalize_name(name), unescape_cell(name)): cells[name] for name in cells}
    if skipped_count := (has_key := [bool(format_cell(cell)) for cell in columns[KEY]]).count(False):
        warning_messages.append(f"{path}: skipped {format_count(skipped_count, 'row')} without a {KEY}.")
        return {name: list(compress(column, has_key)) for name, column in columns.items()}
    return columns


def _parse_keys(path: Path, columns: dict[str, list[Any]]) -> list[RowKey]:
    keys = []
    for key_cell, row_cell in zip_longest(map(format_cell, columns[KEY]), map(format_cell, columns.get(ROW, []))):
        if not (key := parse_key(key_cell)):
            raise InputError(
                f"{path} has the invalid {KEY} {key_cell!r:.80}; restore the cell, or delete its row. "
                "A sheet from a later release needs that release."
            )
        if row_cell and re.sub(r"[.,]0{1,2}\Z|\D", "", row_cell) != str(key.row_number):
            raise InputError(
                f"{path} has the {KEY} of row {key.row_number} beside the {ROW} {row_cell:.20}, as if only some "
                "columns were sorted; undo that, and sort all columns together."
            )
        keys.append(key)
    return keys


def _parse_mark_columns(
    path: Path,
    columns: dict[str, list[Any]],
    keys: list[RowKey],
    known_digests: set[str],
    input_columns: Collection[str],
    warning_messages: list[str],
) -> dict[str, np.ndarray]:
    """Return the boolean values of the known columns, and of added columns that have only marks."""
    skipped_digests = set(map(hash_column, [*input_columns, *RESERVED_NAMES.values()])) - known_digests
    marks, ignored_columns, follows_input = {}, [], False
    for name, cells in columns.items():
        follows_input |= name in (EVIDENCE, REVIEWED)
        if hash_column(name) in skipped_digests:
            continue
        is_known, values_by_cell = hash_column(name) in known_digests, {cell: _parse_mark(cell) for cell in set(cells)}
        values = np.fromiter(map(values_by_cell.get, cells), np.int8, len(cells))
        if (is_known or follows_input) and _INVALID not in values_by_cell.values():
            marks[name] = values.astype(bool)
        elif is_known:
            row = int(values.argmin())
            raise InputError(
                f"{path} has {cells[row]!r:.40} in the column {name!r}, where {ROW} is {keys[row].row_number}; "
                "use 1 or 0."
            )
        elif any(cells) and (follows_input or _INVALID not in values_by_cell.values()):
            ignored_columns.append(name)
    if ignored_columns:
        warning_messages.append(
            f"{path}: these columns are not copied: {format_list(ignored_columns)}. To add a code, put a column of "
            "1 and 0 beside the others."
        )
    return marks


def _parse_mark(cell: Any) -> int:
    text = fold_text(format_cell(cell))
    return 1 if _TRUE.fullmatch(text) else 0 if _FALSE.fullmatch(text) else _INVALID


def _match_columns(marks: dict[str, np.ndarray], written: dict[str, np.ndarray]) -> dict[str, str]:
    """Return the digest that each column was written with. A retyped header is identified by the column's marks."""
    digests = {name: hash_column(name) for name in marks}
    unmatched_names = [name for name, digest in digests.items() if digest not in written]
    for digest in sorted(written.keys() - digests.values()):
        overlaps = {
            name: (marks[name] & written[digest]).sum() / (marks[name] | written[digest]).sum()
            for name in unmatched_names
        }
        if overlaps and overlaps[name := max(overlaps, key=overlaps.__getitem__)] >= 0.5:
            digests[name] = digest
            unmatched_names.remove(name)
    return digests
