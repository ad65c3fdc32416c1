"""CSV exports of a model, for R and other tools."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from topicdice.core.doc_topics import DocTopics
from topicdice.core.topics import Topics, find_top_columns
from topicdice.io.readers.table import format_cell
from topicdice.io.writers.csv_files import escape_cell, open_csv, write_probabilities, write_rows
from topicdice.metrics.words import frex
from topicdice.report.top_documents import TopDocumentTracker

MAX_EXCERPT_LENGTH = 1000  # characters


def write_topic_words(path: Path, topics: Topics) -> None:
    """Write a row for each word and a column for each topic."""
    with open_csv(path, ["word", *(f"topic_{k}" for k in range(len(topics.names)))]) as file:
        write_probabilities(file, map(escape_cell, topics.vocabulary), topics.components.T)


def write_frex(path: Path, topics: Topics, word_count: int) -> None:
    scores = frex(topics.components)
    rows = (
        (topic, topics.names[topic], rank, topics.vocabulary[word], scores[topic, word], topics.components[topic, word])
        for topic, words in enumerate(find_top_columns(scores, word_count))
        for rank, word in enumerate(words, 1)
    )
    write_rows(path, ["topic", "name", "rank", "word", "frex", "probability"], rows)


def write_top_documents(
    path: Path, topics: Topics, batches: Iterable[tuple[DocTopics, Sequence[Any]]], document_count: int
) -> None:
    """Each of `batches` is the topic proportions of some documents, and their texts if they have any."""
    tracker, row_offset = TopDocumentTracker(len(topics.names), document_count), 0
    for batch, texts in batches:
        tracker.add(batch, texts, partial(_build_document_record, batch, texts, row_offset))
        row_offset += len(batch.ids)
    rows = (
        (topic, topics.names[topic], rank, row, document_id, proportion, text, copies)
        for topic in range(len(topics.names))
        for rank, ((proportion, row, document_id, text), copies) in enumerate(tracker.get_records(topic), 1)
    )
    write_rows(path, ["topic", "name", "rank", "row", "id", "share", "text", "copies"], rows)


def _build_document_record(
    batch: DocTopics, texts: Sequence[Any], row_offset: int, row: int, topic: int
) -> tuple[Any, ...]:
    return (
        batch.doc_topic[row, topic],
        row_offset + row + 1,
        batch.ids[row],
        format_cell(texts[row])[:MAX_EXCERPT_LENGTH] if texts else "",
    )
