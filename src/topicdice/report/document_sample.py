"""Retain the documents that the page lists under their main topics, batch by batch in bounded memory."""

from typing import Any, NamedTuple, Self

import numpy as np

from topicdice.core.doc_topics import DocTopics
from topicdice.corpus.batch import DocumentBatch
from topicdice.report.excerpts import extract_prefix
from topicdice.report.metadata import get_row_cells
from topicdice.text.tokenizer import Tokenizer

MAX_LISTED_DOCUMENTS = 30_000  # about as many short texts as fit into a page
MAX_MIXTURE_TOPICS = 3


class ListedDocument(NamedTuple):
    row: int
    id: str
    prefix: str  # of the unmasked text
    topics: list[int]  # the largest, in descending order
    shares: list[float]
    cells: dict[str, Any]


class DocumentSample:
    """Each topic's documents with the largest proportions, up to a limit that is equal for all topics.

    The result is independent of batching, because that limit only decreases as documents are added.
    """

    def __init__(self, topic_count: int, tokenizer: Tokenizer | None, limit: int | None = None) -> None:
        self._limit = limit or MAX_LISTED_DOCUMENTS
        self.documents: list[ListedDocument] = []  # by rank within the main topic, so any prefix is balanced
        self._tokenizer, self._topic_sizes = tokenizer, np.zeros(topic_count, np.int64)
        self._keys = np.zeros((0, 3))  # the main topic, negated proportion and row of each of `documents`

    def add(self, batch: DocumentBatch, results: DocTopics, first_row: int) -> None:
        rows, retained_count = np.flatnonzero(results.tokens), len(self.documents)
        topics = results.doc_topic.argmax(axis=1)[rows]
        self._topic_sizes += np.bincount(topics, minlength=len(self._topic_sizes))
        indices = self._merge_keys(np.column_stack([topics, -results.doc_topic[rows, topics], first_row + rows]))
        new_rows = rows[indices[indices >= retained_count] - retained_count]
        mixtures = results.doc_topic[new_rows]
        top_topics = np.argsort(-mixtures, axis=1, kind="stable")[:, :MAX_MIXTURE_TOPICS]
        top_shares = np.take_along_axis(mixtures, top_topics, 1)
        new_documents = (
            ListedDocument(
                first_row + row,
                results.ids[row],
                extract_prefix(batch.texts[row], self._tokenizer) if batch.texts else "",
                row_topics,
                shares,
                get_row_cells(batch.columns, row),
            )
            for row, row_topics, shares in zip(new_rows.tolist(), top_topics.tolist(), top_shares.tolist(), strict=True)
        )
        self.documents = [
            self.documents[index] if index < retained_count else next(new_documents) for index in indices.tolist()
        ]

    def merge(self, other: Self) -> None:
        self._topic_sizes = self._topic_sizes + other._topic_sizes
        documents = self.documents + other.documents
        self.documents = [documents[index] for index in self._merge_keys(other._keys).tolist()]

    def _merge_keys(self, new_keys: np.ndarray) -> np.ndarray:
        """Append `new_keys`, apply the limit, and return the indices of the retained keys in rank order."""
        keys = np.concatenate([self._keys, new_keys])
        order = np.lexsort(keys.T[::-1])
        topics = keys[order, 0]
        ranks = np.arange(len(order)) - np.searchsorted(topics, topics)
        retain_mask = ranks < find_size_limit(self._topic_sizes, self._limit)
        indices = order[retain_mask][np.argsort(ranks[retain_mask], kind="stable")]
        self._keys = keys[indices]
        return indices


def find_size_limit(sizes: np.ndarray, budget: float) -> float:
    """Return the largest integer for which `minimum(sizes, limit)` sums to at most `budget`; infinity if all fit."""
    sizes = np.sort(sizes)
    limits = (budget - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)
    return next(iter(limits[limits < sizes]), np.inf)
