"""Track each topic's top distinct texts and their duplicate counts over batches in input order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np

from topicdice.core.doc_topics import DocTopics
from topicdice.core.topics import find_top_columns

MAX_TIED_TEXTS = 200  # tracked beyond `limit`, because a merge may change the order of ties with the last entry


class _TopDocumentFields(NamedTuple):
    row: int  # the zero-based input row
    id: str
    share: float
    text: Any  # the unmodified input; None for a count matrix


class TopDocument(_TopDocumentFields):
    """A tuple (row, id, share, text) for the first of the `copies` documents that have this text."""

    copies: int = 1

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, copies={self.copies})"


@dataclass
class _Entry:
    proportion: float
    copies: int
    record: Any  # None for an entry ranked beyond `limit`


class TopDocumentTracker:
    """Up to `limit` records per topic, by descending proportion and then by row. Empty documents are excluded."""

    def __init__(self, topic_count: int, limit: int, min_proportion: float = -1) -> None:
        self._entries: list[dict[Any, _Entry]] = [{} for _ in range(topic_count)]  # keyed by text hash, in rank order
        self._limit, self._min_proportion = limit, min_proportion

    def get_records(self, topic: int) -> list[tuple[Any, int]]:
        """Return (record, copies) pairs in rank order."""
        return [(entry.record, entry.copies) for entry in list(self._entries[topic].values())[: self._limit]]

    def add(self, batch: DocTopics, texts: Sequence[Any], make_record: Callable[[int, int], Any]) -> None:
        """`make_record(row, topic)` is called only for rows that enter a list. Without `texts`, all rows differ."""
        rows, copies = find_distinct_rows(batch, texts)
        if not len(rows):
            return
        keys: dict[int, Any] = {}
        for topic, entries in enumerate(self._entries):
            proportions = batch.doc_topic[rows, topic]
            ranked = find_top_columns(proportions[None], self._limit + MAX_TIED_TEXTS * bool(texts))[0]
            threshold = max(proportions[ranked[: self._limit][-1]], self._get_threshold(entries))
            new_entries = {}
            for index in ranked[
                (proportions[ranked] >= threshold) & (proportions[ranked] > self._min_proportion)
            ].tolist():
                row = int(rows[index])
                if row not in keys:
                    keys[row] = _hash_text(texts[row]) if texts else object()
                new_entries[keys[row]] = _Entry(float(proportions[index]), int(copies[index]), None), row
            self._merge_entries(topic, {key: entry for key, (entry, _) in new_entries.items()})
            for key, entry in list(self._entries[topic].items())[: self._limit]:
                if entry.record is None:
                    entry.record = make_record(new_entries[key][1], topic)

    def merge(self, other: Self) -> None:
        for topic, entries in enumerate(other._entries):
            self._merge_entries(topic, entries)

    def _get_threshold(self, entries: dict[Any, _Entry]) -> float:
        return list(entries.values())[self._limit - 1].proportion if len(entries) >= self._limit else -1

    def _merge_entries(self, topic: int, new_entries: dict[Any, _Entry]) -> None:
        entries = self._entries[topic]
        for key, entry in new_entries.items():
            if key in entries:
                entries[key].copies += entry.copies
            else:
                entries[key] = entry
        ranked = dict(sorted(entries.items(), key=lambda item: -item[1].proportion)[: self._limit + MAX_TIED_TEXTS])
        threshold = self._get_threshold(ranked)
        self._entries[topic] = {key: entry for key, entry in ranked.items() if entry.proportion >= threshold}


def find_top_documents(results: DocTopics, texts: Sequence[Any], topic: int, limit: int) -> list[TopDocument]:
    """Return up to `limit` distinct texts with the largest proportion of `topic`."""
    rows, copies = find_distinct_rows(results, texts)
    proportions, documents = results.doc_topic[rows, topic], []
    for index in np.argsort(-proportions, kind="stable")[: max(limit, 0)].tolist():
        row = int(rows[index])
        documents.append(TopDocument(row, results.ids[row], float(proportions[index]), texts[row] if texts else None))
        documents[-1].copies = int(copies[index])
    return documents


def find_distinct_rows(batch: DocTopics, texts: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct text that has an in-vocabulary word, and its number of copies."""
    rows = np.flatnonzero(batch.tokens)
    if not texts:
        return rows, np.ones(len(rows), np.intp)
    first_rows: dict[str, int] = {}
    representative_rows = [first_rows.setdefault(_convert_to_string(texts[row]), row) for row in rows.tolist()]
    copies = np.bincount(np.array(representative_rows, np.intp))
    return np.flatnonzero(copies), copies[copies > 0]


def _convert_to_string(text: Any) -> str:
    if isinstance(text, str):
        return text
    return "\0".join(map(str, text)) if isinstance(text, list | tuple | np.ndarray) else str(text)


def _hash_text(text: Any) -> bytes:
    return blake2b(_convert_to_string(text).encode(errors="surrogatepass"), digest_size=16).digest()
