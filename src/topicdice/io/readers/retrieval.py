"""Read queries and relevance judgments in the BEIR format, and write rankings in the TREC format."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from topicdice.core.errors import InputError
from topicdice.core.types import StrPath
from topicdice.io.readers import delimited
from topicdice.io.readers.documents import DocumentReader, ReadOptions, build_read_options
from topicdice.io.readers.formats import JSON, JSON_LINES, PARQUET, WORKBOOK, get_format
from topicdice.io.readers.streams import read_lines, resolve_existing_path
from topicdice.io.readers.table import format_cell, normalize_name

_QUERY_COLUMNS = ("queryid", "qid", "query", "topic", "topicid")
_QUERY_ID_COLUMNS = (*_QUERY_COLUMNS, "number", "1")  # the last is the first column of a table without a header
_STRUCTURED_FORMATS = (JSON, JSON_LINES, PARQUET, WORKBOOK)
_DOCUMENT_COLUMNS = ("corpusid", "docid", "documentid", "docno", "doc", "document", "pid")
_GRADE_COLUMNS = ("score", "relevance", "rel", "grade", "label")
_NUMBER = re.compile(r"[-+]?\d{1,9}(?:[.,]\d+)?(?:[eE][-+]?0?\d)?")
_WHITESPACE_JUDGMENT = re.compile(
    rf'\s*[^\s"]*[^\s",;|]\s+(?:(?P<iteration>[^\s",;|]+)\s+)?[^\s"]*[^\s",;|]\s+{_NUMBER.pattern}\s*'
)


def read_queries(path: StrPath, warning_messages: list[str], **options: Any) -> dict[str, Any]:
    """Return the text of each query by id. All document formats and read options are supported."""
    reader = DocumentReader(path, build_read_options(**options))
    queries = reader.read()
    if reader.read_options.header is None and _is_query(list(queries.cells)):
        return read_queries(path, warning_messages, **options | {"header": False})
    warning_messages += reader.warning_messages
    id_columns = [cells for name, cells in queries.columns.items() if normalize_name(name) in _QUERY_ID_COLUMNS]
    if list(queries.columns) == ["2"] and find_duplicate(queries.columns["2"]) is None:  # each id follows its text
        id_columns = [queries.columns["2"]]
    has_id_column = reader.read_options.id or normalize_name(reader.resolved_options.id or "") in (
        "id",
        *_QUERY_ID_COLUMNS,
    )
    ids = list(map(format_cell, id_columns[0])) if id_columns and not has_id_column else queries.ids
    if "" in ids:
        raise InputError(f"Query {ids.index('') + 1} in {path} has no id; add one.")
    if (duplicate_id := find_duplicate(ids)) is not None:
        raise InputError(f"Several queries in {path} have the id {duplicate_id!r:.60}; make the ids unique.")
    return dict(zip(ids, queries.texts, strict=True))


def _is_query(names: list[str]) -> bool:
    """Return whether the detected header is really a query: an id such as q1, and a text."""
    if len(names) != 2 or names == ["1", "2"] or normalize_name(names[1]) in ("text", "query"):
        return False
    return bool(re.fullmatch(r"\S*\d\S*", names[0]))


def find_duplicate(ids: Sequence[str]) -> str | None:
    """Return the most frequent duplicate in `ids`, or None."""
    return Counter(ids).most_common(1)[0][0] if len(set(ids)) < len(ids) else None


def read_judgments(path: StrPath) -> dict[str, dict[str, float]]:
    """Return the grades by query and document, from BEIR's three columns or TREC's four without a header."""
    file = resolve_existing_path(path)
    judgments: dict[str, dict[str, float]] = {}
    indices: list[int] = []
    unit = "Row" if get_format(file) in _STRUCTURED_FORMATS else "Line"
    for number, cells in _iterate_rows(file):
        if not indices:
            if header_indices := _find_column_indices(cells):
                indices = header_indices
                continue
            if len(cells) not in (3, 4) or not _NUMBER.fullmatch(cells[-1]):
                continue  # a title, or a header with other names
            indices = [0, len(cells) - 2, len(cells) - 1]
        query, document, grade = (cells[index] if index < len(cells) else "" for index in indices)
        if not (query and document and _NUMBER.fullmatch(grade)):
            raise InputError(
                f"{unit} {number} of {path} is not a query id, a document id and a number; correct or remove it."
            )
        value = float(grade.replace(",", "."))
        if judgments.setdefault(query, {}).setdefault(document, value) != value:
            raise InputError(f"{unit} {number} of {path} repeats a pair with another score; keep one of the two.")
    if not judgments:
        raise InputError(f"There are no judgments in {path}; use the columns query-id, corpus-id and score.")
    return judgments


def _iterate_rows(file: Path) -> Iterable[tuple[int, list[str]]]:
    """Yield the non-blank rows. The separator is the one that splits the most lines into three or more cells."""
    if get_format(file) in _STRUCTURED_FORMATS:  # only in a workbook is the header a row
        yield from enumerate(
            DocumentReader(file, ReadOptions(header=False)).read_grid(), int(get_format(file) is WORKBOOK)
        )
        return
    lines = list(read_lines(file, None))
    if _is_whitespace_separated(lines[:1000]):
        yield from ((number, line.split()) for number, line in enumerate(lines, 1) if not line.isspace())
        return
    separator = max(
        " \t;|,",
        key=lambda candidate: sum(line.count(candidate) >= 2 for line in lines[:1000]) - (candidate == " ") / 2,
    )
    for number, cells in delimited.parse_records(lines, separator, str(file), []):
        if row := [cell for cell in cells if cell] if separator == " " else cells[: _measure_row_width(cells)]:
            yield number, row


def _is_whitespace_separated(lines: list[str]) -> bool:
    """Return whether most lines are TREC judgments, whose fields are separated by any whitespace, as in trec_eval."""
    matches = [match for line in lines if (match := _WHITESPACE_JUDGMENT.fullmatch(line))]
    # Three tab-separated fields are BEIR's, in which an id may contain a space.
    is_beir = all(match[0].count("\t") == 2 for match in matches) and any(
        match["iteration"] not in (None, "0", "Q0") for match in matches
    )
    return not is_beir and 2 * len(matches) > sum(not line.isspace() for line in lines)


def _measure_row_width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _find_column_indices(cells: list[str]) -> list[int]:
    keys = list(map(normalize_name, cells))
    indices = [
        [keys.index(name) for name in names if name in keys]
        for names in (_QUERY_COLUMNS, _DOCUMENT_COLUMNS, _GRADE_COLUMNS)
    ]
    return [matches[0] for matches in indices] if all(indices) else []


def escape_trec_id(id: str) -> str:
    """Percent-encode the whitespace in `id`, since whitespace separates the fields of TREC files."""
    return re.sub(r"\s", lambda space: quote(space[0]), id)


def drop_self_hits(
    rankings: Mapping[str, list[tuple[str, float]]], judgments: Mapping[str, Mapping[str, float]]
) -> dict[str, list[tuple[str, float]]]:
    """Apply BEIR's rule: remove a hit whose document id equals the query id.

    A hit that is judged relevant is retained, since queries and documents may both be numbered from 1.
    """
    relevant = {
        escape_trec_id(query)
        for query, grades in judgments.items()
        if any(grade > 0 and escape_trec_id(id) == escape_trec_id(query) for id, grade in grades.items())
    }
    return {
        query: ranking if escape_trec_id(query) in relevant else [hit for hit in ranking if hit[0] != query]
        for query, ranking in rankings.items()
    }


def write_run(path: Path, rankings: Mapping[str, Iterable[tuple[str, float]]]) -> None:
    """Write each query's (document id, score) pairs in rank order.

    trec_eval ignores the ranks and sorts by float32 score, so a tied score is lowered by one unit in the last place.
    """
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        for query, ranking in rankings.items():
            prefix, max_score = f"{escape_trec_id(query)} Q0", np.inf
            for rank, (document, score) in enumerate(ranking, 1):
                output_score = float(np.float32(min(score, max_score)))
                max_score = output_score - max(abs(output_score) * 2**-23, 1e-30)
                file.write(f"{prefix} {escape_trec_id(document)} {rank} {output_score:.9g} topicdice\n")
