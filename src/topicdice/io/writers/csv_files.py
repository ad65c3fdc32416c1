"""Write topics and topic proportions as CSV files that spreadsheets open correctly."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson

from topicdice.core.doc_topics import DocTopics, Passages
from topicdice.core.topics import TopicGroups

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"-\d+(?:\.\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_CHUNK_SIZE = 2**16
_DIGITS = 8  # significant digits
_POWERS_OF_TEN = np.array([float(10**power) for power in range(309)])


@contextmanager
def open_csv(path: Path, names: Iterable[str]) -> Iterator[IO[str]]:
    """Open a CSV file and write its header. Excel requires the byte order mark to detect UTF-8."""
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        file.write(",".join(names) + "\r\n")
        yield file


def escape_cell(text: str) -> str:
    """Quote `text` as a CSV cell. Prefix an apostrophe if a spreadsheet would evaluate it as a formula."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unescape_cell(text: str) -> str:
    """Remove the apostrophe that `escape_cell` adds."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def write_records(path: Path, records: list[dict[str, Any]]) -> None:
    """Write the records of topics or of nodes."""
    rows = (
        record | {"words": " ".join("_".join(word.lower().split()) for word in record["words"])} for record in records
    )
    write_rows(path, records[0], (row.values() for row in rows))


def write_frame(path: Path, frame: Any) -> None:
    """Write a small Polars frame."""
    write_rows(path, frame.columns, frame.iter_rows())


def write_rows(path: Path, names: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    with open_csv(path, names) as file:
        for row in rows:
            _write_row(file, row)


def _write_row(file: IO[str], values: Iterable[Any]) -> None:
    texts = ("; ".join(value) if isinstance(value, list) else "" if value is None else value for value in values)
    file.write(
        ",".join(escape_cell(value) if isinstance(value, str) else _format_number(value) for value in texts) + "\r\n"
    )


def _format_number(value: Any) -> str:
    return str(value) if isinstance(value, int | np.integer) else f"{value:.{_DIGITS}g}"


def list_proportion_columns(
    topic_count: int, *, passages: bool = False, perplexity: bool = False, named: bool = False
) -> list[str]:
    topic_columns = (f"topic_{topic_index}" for topic_index in range(topic_count))
    leading_columns = ["id", *["passage", "start"] * passages, *["perplexity"] * perplexity]
    return [*leading_columns, "tokens", "topic", *["name"] * named, *topic_columns]


def write_doc_topics(
    file: IO[str],
    doc_topics: DocTopics,
    perplexity: np.ndarray | None = None,
    topic_groups: TopicGroups | None = None,
    *,
    excerpts: bool = True,
) -> None:
    """Append rows for the header `list_proportion_columns`. Without `excerpts`, a passage's `start` is empty."""
    labels = list(map(escape_cell, doc_topics.ids))
    if isinstance(doc_topics, Passages):
        prefixes = (escape_cell(" ".join(text[:400].split())[:80]) if excerpts else "" for text in doc_topics.texts)
        labels = [",".join(map(str, cells)) for cells in zip(labels, doc_topics.numbers, prefixes, strict=True)]
    if perplexity is not None:
        labels = [
            f"{label},{'' if np.isnan(row_perplexity) else f'{row_perplexity:.6g}'}"
            for label, row_perplexity in zip(labels, perplexity, strict=True)
        ]
    names = topic_groups.topic_names if topic_groups else None
    main_topics = (
        topic_groups.find_main_topics(doc_topics.doc_topic) if topic_groups else doc_topics.doc_topic.argmax(axis=1)
    )
    topic_cells = [
        f"{topic_index},{escape_cell(names[topic_index])}" if names else str(topic_index)
        for topic_index in range(doc_topics.doc_topic.shape[1])
    ]
    empty_topic_cells = "," if names else ""
    rows = zip(
        labels, doc_topics.tokens.tolist(), main_topics.tolist(), doc_topics.main_topic_mask.tolist(), strict=True
    )
    prefixes = (
        f"{label},{token_count:.15g},{topic_cells[main_topic] if has_topic else empty_topic_cells}"
        for label, token_count, main_topic, has_topic in rows
    )
    write_probabilities(file, prefixes, doc_topics.doc_topic)


def write_probabilities(file: IO[str], prefixes: Iterable[str], table: np.ndarray) -> None:
    """Append a line per row of `table`, after its prefix. orjson formats floats much faster than Python does."""
    prefixes, chunk_rows = iter(prefixes), 1 + _CHUNK_SIZE // table.shape[1]
    for first_row in range(0, len(table), chunk_rows):
        chunk = np.ascontiguousarray(table[first_row : first_row + chunk_rows], np.float64)
        scale = _POWERS_OF_TEN[(_DIGITS - np.log10(np.maximum(chunk, 1e-300))).astype(np.intp)]
        rows = (
            orjson.dumps(np.rint(chunk * scale) / scale, option=orjson.OPT_SERIALIZE_NUMPY).decode()[2:-2].split("],[")
        )
        file.write("".join([f"{prefix},{row}\r\n" for row, prefix in zip(rows, prefixes, strict=False)]))
