"""Read lookup tables, which give a name to each item id of a long table's column."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from topicdice.core.errors import InputError, Parameter
from topicdice.core.formatting import format_count, format_list
from topicdice.io.readers.documents import DocumentReader, ReadOptions, get_source_paths
from topicdice.io.readers.long_tables import LongTable
from topicdice.io.readers.table import ID_NAMES, Table, format_cell, normalize_name

type Lookup = tuple[str | None, Any]  # the column, or None to infer it from the header; a file, frame or mapping

_NAME_SUFFIXES = "name", "title", "label", "名称", "名稱", "名字", "标题", "標題", "名"


def list_lookups(lookup: Any) -> list[Lookup]:
    """Normalize a mapping from columns to sources, one source, or a list of sources and (column, source) pairs."""
    if isinstance(lookup, Mapping):
        return list(lookup.items())
    sources = [] if lookup is None else lookup if isinstance(lookup, list | tuple) else [lookup]
    return [source if isinstance(source, tuple) and len(source) == 2 else (None, source) for source in sources]


def read_item_names(lookups: list[Lookup], table: LongTable, warning_messages: list[str]) -> dict[str, list[str]]:
    """Return a name for each item of each column that has a lookup. An item that it lacks is named by its id."""
    item_names: dict[str, list[str]] = {}
    header = Table(table.source_name, table.columns, iter(()))
    for requested_column, source in lookups:
        source_name = ", ".join(map(str, get_source_paths(source))) or "The lookup table"
        rows = _read_rows(source, warning_messages)
        if len(rows[0] if rows else ()) < 2:
            raise InputError(f"{source_name} needs a column of ids and a column of names.")
        if requested_column is None:
            mode = _infer_mode(source_name, rows[0], table.columns)
        else:
            mode = header.get_column_index(str(requested_column), Parameter("lookup"))
        column, items = table.columns[mode], table.items[mode]
        if column in item_names:
            raise InputError(f"The column {column!r} has two lookup tables; join them into one.")
        names = _match_names(source_name, rows, column, items)
        if unnamed_items := [item for item, name in zip(items, names, strict=True) if not name]:
            example = f"such as {unnamed_items[0]!r:.60}"
            if len(unnamed_items) == len(items):
                raise InputError(f"{source_name} names no item of {column!r}, {example}; check its column of ids.")
            item_count = format_count(len(unnamed_items), "item")
            warning_messages.append(f"{source_name} has no name for {item_count} of {column!r}, {example}.")
        item_names[column] = [name or item for item, name in zip(items, names, strict=True)]
    return item_names


def _read_rows(source: Any, warning_messages: list[str]) -> list[list[str]]:
    """Return the rows as strings, starting with the header if there is one."""
    if isinstance(source, Mapping):
        return [["id", "name"], *([format_cell(item), format_cell(name)] for item, name in source.items())]
    reader = DocumentReader(source, ReadOptions())
    rows = reader.read_grid()
    warning_messages += reader.describe_encodings()
    return rows


def _get_column_key(name: str) -> str:
    """Return a key that is equal for artist, artistID and artist_id."""
    return normalize_name(name).removesuffix("id") or "id"


def _infer_mode(source_name: str, header: list[str], columns: list[str]) -> int:
    keys = list(map(_get_column_key, columns))
    for key in map(_get_column_key, header):
        if key in keys:
            return keys.index(key)
    raise InputError(
        t"{source_name} has no column called {format_list(columns)}; give {Parameter('lookup')} the column that its "
        t"ids belong to, as in {columns[0]}=FILE."
    )


def _match_names(source_name: str, rows: list[list[str]], column: str, items: list[str]) -> list[str]:
    """Return the name of each of `items`, or "". Without a known header, ids come first and names second."""
    keys = list(map(normalize_name, rows[0]))
    id_keys = f"{_get_column_key(column)}id", *ID_NAMES, normalize_name(column), _get_column_key(column)
    id_indices = [keys.index(key) for key in id_keys if key in keys]
    id_index = next(iter(id_indices), 0)
    other_indices = [index for index in range(len(keys)) if index != id_index]
    name_index = next((index for index in other_indices if keys[index].endswith(_NAME_SUFFIXES)), other_indices[0])
    names = {unicodedata.normalize("NFC", item): "" for item in items}
    for row in rows[bool(id_indices) :]:
        item, name = unicodedata.normalize("NFC", row[id_index]), " ".join(row[name_index].split())
        if name and item in names:
            if names[item] not in ("", name):
                raise InputError(
                    f"{source_name} names {item!r:.60} both {names[item]!r:.60} and {name!r:.60}; keep one row."
                )
            names[item] = name
    return list(names.values())
