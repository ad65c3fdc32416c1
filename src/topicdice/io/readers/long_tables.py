"""Read long tables, in which each row has one item per column and an optional co-occurrence count."""

import math
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from itertools import count as numbering
from numbers import Number
from typing import Any

import numpy as np
import scipy.sparse as sp

from topicdice.core.errors import InputError, Message, Parameter
from topicdice.core.formatting import format_count, format_list
from topicdice.io.readers.columns import MISSING_VALUE_MARKERS, get_decimal_mark, parse_numbers
from topicdice.io.readers.documents import BATCH_ROWS, DocumentReader, ReadOptions, build_read_options
from topicdice.io.readers.table import Row, Table, fold_text, format_cell, normalize_name

MAX_ITEM_COLUMNS = 64  # NumPy's maximum number of dimensions
_COUNT_NAMES = frozenset({"count", "counts", "freq", "frequency", "次数", "频次", "频数"})
_POSSIBLE_COUNT_NAMES = _COUNT_NAMES | {"n", "quantity", "qty", "weight", "数量"}
_ROUNDED_ID = re.compile(r"[1-9][.,]\d{1,5}E\+[1-9]\d")  # Excel's format for numbers of 12 or more digits
_ZERO_DECIMALS = re.compile(r"(-?\d+)\.0+")


@dataclass
class LongTable:
    """The rows of a long table in input order, with each item encoded as its index in `items`."""

    source_name: str  # for messages
    columns: list[str]  # as spelled in the header
    items: list[list[str]]  # per column, sorted, and therefore independent of row order
    codes: np.ndarray  # columns by rows
    counts: np.ndarray  # of each row; 1 without a count column
    count: str | None  # the name of the count column, requested or detected
    warning_messages: list[str] = field(default_factory=list)  # what was skipped or assumed

    def to_array(self) -> sp.coo_array:
        """Return the counts with one axis per column. Duplicate rows are summed, and zeros are dropped."""
        cells = sp.coo_array((self.counts, tuple(self.codes)), shape=tuple(map(len, self.items)), copy=True)
        cells.sum_duplicates()
        cells.eliminate_zeros()
        return cells


def build_table_read_options(options: dict[str, Any]) -> ReadOptions:
    """Build the read options from the keyword arguments of a long-table method."""
    if unknown_options := options.keys() - {"sheet", "header", "encoding"}:
        raise InputError(
            f"A long table has no reading option {min(unknown_options)!r}; it has sheet, header and encoding."
        )
    return build_read_options(**options)


def check_column_count(columns: Sequence[str]) -> None:
    if len(columns) > MAX_ITEM_COLUMNS:
        raise InputError(
            f"A long table may have {MAX_ITEM_COLUMNS} columns of items, not {len(columns):,}; select fewer."
        )


def read_long_table(
    source: Any,
    columns: Sequence[str],
    count: str | None = None,
    read_options: ReadOptions | None = None,
    parameters: Sequence[str] = (),
) -> LongTable:
    """Read `columns` as strings and `count` as numbers from files, a directory, a frame or a list of rows.

    `parameters` names the Parameter that set each column, for messages. Of `read_options`, sheet, header and encoding
    apply. If `count` is None, a column with a name like count is used; if it is "", each row counts once.
    """
    check_column_count(columns)
    names = [*map(str, columns), *([] if count in (None, "") else [str(count)])]
    parameters = [*(parameters or [Parameter("columns")] * len(columns)), Parameter("count")]
    read_options = replace(read_options or ReadOptions(), text=tuple(names), id=None)
    if read_options.header is None and not all(map(str.isdigit, names)):
        read_options = replace(read_options, header=True)
    return _LongTableReader(source, read_options).read_rows(parameters, count)


class _LongTableReader(DocumentReader):
    """Reads tables like a DocumentReader, with `read_options.text` as the item columns and the count column."""

    def read_rows(self, parameters: Sequence[str], count: str | None) -> LongTable:
        tables = self._iterate_long_tables()
        first_tables = list(islice(tables, 1))
        if count is None and first_tables and (count := _detect_count_column(first_tables[0], self.read_options.text)):
            self.read_options = replace(self.read_options, text=(*self.read_options.text, count))
            self.warning_messages.append(
                Message(
                    t"{first_tables[0].source_name}: {count!r} is the count column; set "
                    t'{Parameter("count")} to "" to omit it.'
                )
            )
        names, has_count = self.read_options.text, count not in (None, "")
        codebooks: list[dict[Any, int]] = [defaultdict(numbering().__next__) for _ in names]
        batches, sources, column_names = [], [], list[str]()
        for table in chain(first_tables, tables):
            indices = self._get_column_indices(table, parameters, count)
            column_names = column_names or [table.names[source_name] for source_name in indices]
            line_numbers = array("q")
            rows = _iterate_nonblank_rows(table, line_numbers)
            sources.append((table.source_name, "Line" if table.line_numbers else "Row", line_numbers))
            while batch := list(islice(rows, BATCH_ROWS)):
                cells = [_convert_cells(table, batch, i, is_count=has_count and i == indices[-1]) for i in indices]
                batches.append(
                    np.array(
                        [
                            list(map(values.__getitem__, column_cells))
                            for values, column_cells in zip(codebooks, cells, strict=True)
                        ],
                        np.int32,
                    )
                )
        source_name = ", ".join(source_name for source_name, _, _ in sources[:5]) or "the list"
        if not batches:
            raise InputError(f"There are no rows in {source_name}; use a table with a row for each co-occurrence.")
        self.warning_messages += self.describe_encodings()
        encoded_rows = _EncodedRows(
            sources, column_names, [list(values) for values in codebooks], np.concatenate(batches, axis=1)
        )
        encoded_rows.check_missing_cells()
        counts = encoded_rows.parse_counts() if has_count else np.ones(encoded_rows.codes.shape[1])
        items, codes = zip(*map(encoded_rows.sort_items, range(len(names) - has_count)), strict=True)
        for name, values in zip(column_names, items, strict=False):
            self.warning_messages += _describe_ambiguous_items(source_name, name, values)
        return LongTable(
            source_name, column_names[: len(items)], list(items), np.array(codes), counts, count, self.warning_messages
        )

    def _iterate_long_tables(self) -> Iterator[Table]:
        source, names = self.source, list(self.read_options.text)
        if isinstance(source, list | tuple) and source and all(isinstance(row, list | tuple) for row in source):
            for number, row in enumerate(source, 1):
                if len(row) != len(names):
                    raise InputError(
                        f"Row {number} of the list has {format_count(len(row), 'cell')}; expected {format_list(names)}."
                    )
            yield Table("the list", names, iter(source))
            return
        if len(getattr(getattr(source, "index", None), "names", ())) > 1:  # a MultiIndex, as pandas groupby returns
            self.source = source.reset_index()
        yield from self._iterate_tables()

    def _get_column_indices(self, table: Table, parameters: Sequence[str], count: str | None) -> list[int]:
        indices = [
            table.get_column_index(name, parameter)
            for name, parameter in zip(self.read_options.text, parameters, strict=False)
        ]
        if len(set(indices)) < len(indices):
            duplicate_name = table.names[Counter(indices).most_common(1)[0][0]]
            raise InputError(
                f"The column {duplicate_name!r} of {table.source_name} is given twice; name each column once."
            )
        unused_names = [
            name
            for index, name in enumerate(table.names)
            if index not in indices and normalize_name(name) in _POSSIBLE_COUNT_NAMES
        ]
        if unused_names and count is None:
            self.warning_messages.append(
                Message(
                    t"{table.source_name}: each row counts once; set {Parameter('count')} to "
                    t"{unused_names[0]!r} to use it."
                )
            )
        return indices


@dataclass
class _EncodedRows:
    """Dictionary-encoded cells: `values[c][codes[c, r]]` is the cell of column c in row r."""

    sources: list[tuple[str, str, Any]]  # per table: its name, "Line" or "Row", and the number of each row
    names: list[str]
    values: list[list[Any]]
    codes: np.ndarray

    def check_missing_cells(self) -> None:
        for column, values in enumerate(self.values):
            if "" in values:
                missing_mask = self.codes[column] == values.index("")
                total_text = f" (missing in {missing_mask.sum():,} rows in all)" if missing_mask.sum() > 1 else ""
                raise self._build_error(
                    missing_mask, f"has no {self.names[column]!r}{total_text}; fill the missing cell or remove the row"
                )

    def parse_counts(self) -> np.ndarray:
        """Parse the last column as non-negative numbers."""
        name, values = self.names[-1], self.values[-1]
        texts = {value: fold_text(value) for value in values if isinstance(value, str)}
        parsed_numbers, ambiguous_text = parse_numbers(list(texts.values()), get_decimal_mark(values))
        numbers = np.array(
            [parsed_numbers.get(texts[value], math.nan) if value in texts else value for value in values]
        )
        counts = numbers.astype(float)[self.codes[-1]]
        if not np.isfinite(counts).all():
            raise self._build_error(
                ~np.isfinite(counts), f"has a {name!r} that is not a number; correct or remove the row"
            )
        if ambiguous_text:
            ungrouped_text = ambiguous_text.replace(",", "").replace(".", "")
            raise self._build_error(
                self.codes[-1] == [texts.get(value) for value in values].index(ambiguous_text),
                f"has a {name!r} whose separator may be for thousands or for decimals; write the column without "
                f"digit grouping, as in {ungrouped_text}, or add a fourth decimal to this cell",
            )
        if (counts < 0).any():
            raise self._build_error(counts < 0, f"has a negative {name!r}; correct or remove the row")
        if not counts.any():
            raise InputError(
                t"Every {name!r} in {self.sources[0][0]} is 0; set {Parameter('count')} to another column, or omit it."
            )
        return counts

    def sort_items(self, column: int) -> tuple[list[str], np.ndarray]:
        """Return a column's sorted items, integers first in numeric order, and the item index of each row."""
        items = self.values[column]
        for code in (code for code, item in enumerate(items) if _ROUNDED_ID.fullmatch(item)):
            raise self._build_error(
                self.codes[column] == code,
                f"has a {self.names[column]!r} that a spreadsheet has rounded, which makes different ids equal; "
                "export that column again as text",
            )
        forms = [unicodedata.normalize("NFC", item) for item in items]  # composed and decomposed é are equal
        item_by_form = dict(sorted(zip(forms, items, strict=True), reverse=True))
        sorted_items = sorted(item_by_form.values(), key=lambda item: (len(item) if item.isdigit() else math.inf, item))
        indices = {item: index for index, item in enumerate(sorted_items)}
        return sorted_items, np.array([indices[item_by_form[form]] for form in forms], np.int32)[self.codes[column]]

    def _build_error(self, error_mask: np.ndarray, description: str) -> InputError:
        row = int(error_mask.argmax())
        cells = (format_cell(values[code]) for values, code in zip(self.values, self.codes[:, row], strict=True))
        row_text = ", ".join(f"{name} {cell!r:.60}" for name, cell in zip(self.names, cells, strict=True) if cell)
        starts = np.cumsum([0, *(len(line_numbers) for _, _, line_numbers in self.sources)])
        source_index = int(np.searchsorted(starts, row, "right")) - 1
        source_name, unit, line_numbers = self.sources[source_index]
        location = f"{unit} {line_numbers[row - starts[source_index]]} of {source_name}"
        return InputError(f"{location} ({row_text}) {description}." if row_text else f"{location} {description}.")


def _detect_count_column(table: Table, items: Sequence[str]) -> str | None:
    """Return the name of the only numeric column that is not in `items` and matches _COUNT_NAMES."""
    item_indices = set(map(table.find_column_index, items))
    indices = [
        index
        for index, name in enumerate(table.names)
        if index not in item_indices
        and normalize_name(name) in _COUNT_NAMES
        and any(parse_numbers([format_cell(row[index]) for row in table.sample], None)[0].values())
    ]
    return table.names[indices[0]] if len(indices) == 1 else None


def _iterate_nonblank_rows(table: Table, line_numbers: Any) -> Iterator[Row]:
    """Yield the non-blank rows, and append each one's line number, or else row number, to `line_numbers`."""
    lines = table.line_numbers
    for number, row in enumerate(table.rows, 1):
        line = lines.popleft() if lines else number
        if any(row) or any(cell not in (None, "") for cell in row):
            line_numbers.append(line)
            yield row


def _convert_cells(table: Table, rows: list[Row], index: int, *, is_count: bool) -> list[Any]:
    """Convert a column's cells to strings. Numeric cells of a count column stay numbers."""
    cells = [row[index] for row in rows]
    cell_types = set(map(type, cells))
    if cell_types & {list, tuple, dict}:
        raise InputError(
            f"The column {table.names[index]!r} of {table.source_name} contains lists; use one row per item."
        )
    if is_count and (numeric_types := {cell_type for cell_type in cell_types if issubclass(cell_type, Number)}):
        return [cell if type(cell) in numeric_types and cell == cell else format_cell(cell) for cell in cells]
    return list(map(str if cell_types == {int} else format_cell, cells))


def strip_zero_decimals(text: str) -> str:
    """Convert "1.0" to "1". pandas writes the former for integer columns with missing values."""
    return match[1] if (match := _ZERO_DECIMALS.fullmatch(text)) else text


def _describe_ambiguous_items(source_name: str, name: str, items: list[str]) -> Iterator[str]:
    """Yield warnings about ambiguous items, which are retained: NA may be Namibia, and ids may be case-sensitive."""
    if markers := [item for item in items if item in MISSING_VALUE_MARKERS]:
        yield f"{source_name}: {markers[0]!r} in {name!r} is read as an item; if it is missing, remove its rows."
    item_by_key: dict[str, str] = {}
    for item in items:
        key = strip_zero_decimals(fold_text(item)).rstrip(".。")
        if (similar_item := item_by_key.setdefault(key, item)) != item:
            yield (
                f"{source_name}: {similar_item!r:.60} and {item!r:.60} in {name!r} are two items; "
                "spell them alike to merge."
            )
            return
