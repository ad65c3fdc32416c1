"""Write a task's single result table as a CSV file or a workbook."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from topicdice.core.errors import InputError
from topicdice.core.types import StrPath
from topicdice.io.readers.table import deduplicate_names
from topicdice.io.writers import outputs, workbook
from topicdice.io.writers.csv_files import write_rows


def is_workbook(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".xlsx"


def check_table_path(path: StrPath, *, overwrite: bool, inputs: Sequence[StrPath]) -> Path:
    """Return the expanded `path`. Reject it if it is not writable or has the suffix of an unsupported format."""
    path = Path(path).expanduser()
    outputs.check_files([path], overwrite=overwrite, inputs=inputs)
    if path.suffix.lower() not in (".csv", ".txt", "", ".xlsx"):
        raise InputError(f"Cannot write a table to {path}; use a name that ends in .csv or .xlsx.")
    return path


def write_table(
    path: StrPath, names: Sequence[str], rows: Iterable[Sequence[Any]], *, overwrite: bool, inputs: Sequence[StrPath]
) -> None:
    """Write the table atomically."""
    check_table_path(path, overwrite=overwrite, inputs=inputs)
    with outputs.write_files(path, overwrite=overwrite, inputs=inputs) as (temporary_path,):
        if is_workbook(path):
            rows = list(islice(rows, workbook.MAX_ROWS + 1))
            workbook.check_size(len(rows), len(names))
            sheet = {
                name: [row[column_index] for row in rows] for column_index, name in enumerate(deduplicate_names(names))
            }
            workbook.write_workbook(temporary_path, {"Results": sheet})
        else:
            write_rows(temporary_path, names, rows)
