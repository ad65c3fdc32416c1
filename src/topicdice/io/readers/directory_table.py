"""Combine the files of a directory or an archive into one table, skipping those that are unreadable."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from topicdice.core.errors import ErrorCode, InputError
from topicdice.core.formatting import format_count
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.formats import get_format
from topicdice.io.readers.table import ColumnName, Row, Table, get_aliases

_MAX_REPORTED_ERRORS = 5


def iterate_readable[File, Result](
    files: Iterable[File], read_file: Callable[[File], Result], errors: list[InputError]
) -> Iterator[Result]:
    """Yield the result of each file. The error of a corrupt, encrypted or scanned file is appended to `errors`."""
    for file in files:
        try:
            result = read_file(file)
        except InputError as error:
            if error.code is not ErrorCode.UNREADABLE_FILE:
                raise
            errors.append(error.with_traceback(None))
        else:
            yield result


def describe_unreadable(errors: Sequence[InputError]) -> str:
    causes = "; ".join(str(error).rpartition("; ")[0] for error in errors[:_MAX_REPORTED_ERRORS])
    omitted_count = len(errors) - _MAX_REPORTED_ERRORS
    suffix = f"; and {omitted_count:,} more" if omitted_count > 0 else ""
    return f"Reading skipped {format_count(len(errors), 'unreadable file')}: {causes}{suffix}."


def build_directory_table(
    directory: Path, base_directory: Path, paths: list[Path], context: ReadContext, errors: list[InputError]
) -> Table:
    """Build a table with a row per document file, and per record of a file such as a mailbox or a transcript.

    The table gains the columns of each such file. Ids are paths relative to `base_directory`.
    """
    names = ["id", "folder", "text"]

    def read_rows(path: Path) -> Iterable[Row]:
        file_format, relative_path = get_format(path), path.relative_to(base_directory)
        location = [relative_path.as_posix(), relative_path.parent.as_posix()]
        if file_format.read_document:
            return [[*location, file_format.read_document(path, context).strip()]]
        return _align_rows(file_format.read_file(path, context), names, *location)

    def iterate_rows() -> Iterator[Row]:
        for rows in iterate_readable(paths, read_rows, errors):
            for row in rows:
                yield [*row, *[None] * (len(names) - len(row))]

    table = Table(str(directory), names, iterate_rows(), is_plain=True)
    table.pad_sample()
    return table


def _align_rows(table: Table, names: list[str], file_id: str, parent: str) -> Iterator[Row]:
    """Yield the rows of `table` in the column order of `names`, to which its other columns are appended."""
    if not table.sample:
        return
    text_index, id_index = table.detect_text_column(), table.detect_id_column()
    text_name = table.names[text_index]
    if text_name not in (names[2], *get_aliases(names[2])):
        names[2] = ColumnName("text", [*get_aliases(names[2]), text_name, *get_aliases(text_name)])
    target_indices: dict[int, int] = {}
    for number, row in enumerate(table.rows, 1):
        for index in range(len(target_indices), len(row)):
            name = table.names[index]
            if index not in (text_index, id_index) and name not in names:
                names.append(name)
            target_indices[index] = 2 if index == text_index else 0 if index == id_index else names.index(name)
        aligned_row: list[Any] = [file_id if len(table.sample) == 1 else f"{file_id}#{number}", parent]
        aligned_row += [None] * (len(names) - 2)
        for index, cell in enumerate(row):
            aligned_row[target_indices[index]] = cell
        yield aligned_row
