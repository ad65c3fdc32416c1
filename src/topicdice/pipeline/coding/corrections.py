"""Match corrections, from sheets or from a mapping, to the documents and codes of a run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from topicdice.core.errors import InputError, Parameter
from topicdice.core.formatting import format_count, format_list
from topicdice.core.topics import Topics
from topicdice.io.readers.documents import Documents
from topicdice.io.readers.table import format_cell
from topicdice.io.writers.csv_files import unescape_cell
from topicdice.pipeline.coding.columns import name_code_column, name_input_columns
from topicdice.pipeline.coding.keys import hash_id, hash_model, hash_text
from topicdice.pipeline.coding.sheet_reader import CodedSheet, ReviewedRow, read_sheet
from topicdice.tasks.coding.codes import UNCLEAR, Codebook


@dataclass
class Corrections:
    """The arguments of `compute_coding`."""

    names_by_row: dict[int, list[str]] = field(default_factory=dict)
    extra_texts: list[Any] = field(default_factory=list)
    warning_messages: list[str] = field(default_factory=list)


def match_ids(names_by_id: Mapping[Any, Any], documents: Documents) -> Corrections:
    """Match a mapping from a document's id to a code name or a list of them."""
    rows_by_id, corrections = defaultdict(list), Corrections()
    for row, document_id in enumerate(documents.ids):
        rows_by_id[document_id].append(row)
    for document_id, value in names_by_id.items():
        if len(rows := rows_by_id[format_cell(document_id)]) != 1:
            raise InputError(
                t"{Parameter('corrections')} has the id {document_id!r:.60}, which {len(rows)} documents have; "
                t"use the id of one document. Without an id column, ids are row numbers from 1."
            )
        names = list(value) if isinstance(value, list | tuple | set) else [value]
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise InputError(t"{Parameter('corrections')} must map ids to code names, not to {value!r:.60}.")
        corrections.names_by_row[rows[0]] = sorted(
            " ".join(name.split()) for name in names if name.casefold() != UNCLEAR
        )
    return corrections


def match_sheets(paths: Sequence[Path], documents: Documents, topics: Topics, codebook: Codebook) -> Corrections:
    """Read the reviewed rows of `paths`. If several sheets have reviewed a row, the last one applies."""
    corrections, model_digest = Corrections(), hash_model(topics)
    input_columns = name_input_columns(list(documents.cells), codebook.names)
    reviewed: dict[tuple[str, str], list[tuple[ReviewedRow, list[str]]]] = {}
    for path in paths:
        sheet = read_sheet(path, list(map(name_code_column, codebook.names)), [*input_columns, *documents.cells])
        if sheet.model_digests - {model_digest}:
            raise InputError(
                f"{path} was coded with another model, whose topics differ; use that model, "
                "or correct a sheet from this one."
            )
        corrections.warning_messages += sheet.warning_messages
        if not sheet.rows:
            corrections.warning_messages.append(f"{path} has no changed code and no row marked as reviewed.")
        column_names, topic_names = _resolve_columns(path, sheet, topics, codebook)
        sheet_rows = defaultdict(list)
        for row in sheet.rows:
            names = [*map(column_names.get, row.columns), *map(topic_names.get, row.hidden_topics)]
            sheet_rows[row.key.text_digest, row.key.id_digest].append((row, list(filter(None, names))))
        reviewed |= sheet_rows
        if added_names := [name for name in column_names.values() if name and name not in codebook.names]:
            corrections.warning_messages.append(f"{path} adds codes that are no topics: {format_list(added_names)}.")
    _match_rows([entry for entries in reviewed.values() for entry in entries], documents, corrections)
    return corrections


def _resolve_columns(
    path: Path, sheet: CodedSheet, topics: Topics, codebook: Codebook
) -> tuple[dict[str, str | None], dict[int, str]]:
    """Return the code name of each marked column and of each topic. Topics may have been renamed since the sheet."""
    topic_names = {
        topic: name for name, members in zip(codebook.names, codebook.topics, strict=True) for topic in members
    }
    current_names = {name_code_column(name).casefold(): name for name in codebook.names}
    generated_topics = {name.casefold(): topic for topic, name in enumerate(topics.generated_names)}
    column_names: dict[str, str | None] = {}
    added_columns = []
    for column in sheet.code_columns:
        topic = sheet.column_topics.get(column, generated_topics.get(column.casefold()))
        if column.casefold() in current_names:
            column_names[column] = current_names[column.casefold()]
        elif topic is not None:
            column_names[column] = topic_names.get(topic)
        elif any(column in row.columns for row in sheet.rows):
            column_names[column] = column
            added_columns += [column] * (column not in sheet.column_topics)
    if added_columns and (missing_names := [name for name in codebook.names if name not in column_names.values()]):
        raise InputError(
            f"{path} has no column for {format_list(missing_names)}, and its column {added_columns[0]!r} is no "
            "code of the model; if a topic was renamed, rename its column too, or else restore the missing columns."
        )
    return column_names, topic_names


def _match_rows(entries: list[tuple[ReviewedRow, list[str]]], documents: Documents, corrections: Corrections) -> None:
    """Match by text and id, and then by text alone, since ids that are row numbers change with the input's order."""
    rows_by_text, rows_by_key = defaultdict(list), defaultdict(list)
    for row in reversed(range(len(documents.ids) if entries else 0)):
        rows_by_text[text_digest := hash_text(documents.texts[row])].append(row)
        rows_by_key[text_digest, hash_id(documents.ids[row])].append(row)

    def assign_row(rows: list[int], names: list[str]) -> bool:
        while rows and rows[-1] in corrections.names_by_row:
            rows.pop()
        if rows:
            corrections.names_by_row[rows[-1]] = names
        return bool(rows)

    entries = sorted(entries, key=lambda entry: entry[0].key[1:3])  # the sheet's order does not affect the result
    entries = [entry for entry in entries if not assign_row(rows_by_key[entry[0].key[1:3]], entry[1])]
    entries = [entry for entry in entries if not assign_row(rows_by_text[entry[0].key.text_digest], entry[1])]
    has_token_lists = any(isinstance(text, list | tuple) for text in documents.texts)
    for reviewed_row, names in entries:
        if text := _find_text(reviewed_row):
            corrections.names_by_row[len(documents.ids) + len(corrections.extra_texts)] = names
            corrections.extra_texts.append(text.split() if has_token_lists else text)
    if entries:
        corrections.warning_messages.append(
            f"The input lacks {format_count(len(entries), 'reviewed row')} of the corrections, which the output "
            f"omits; keep their sheet. The texts of {len(corrections.extra_texts):,} still guide the codes."
        )


def _find_text(row: ReviewedRow) -> str | None:
    """Return the cell, or the concatenation of two cells, that has the row's text digest."""
    cells = [unescape_cell(cell) for cell in row.cells if len(cell) > 1]
    pairs = (f"{first}\n\n{second}" for first in cells[:30] for second in cells[:30])
    return next((text for text in chain(cells, pairs) if hash_text(text) == row.key.text_digest), None)
