"""Multithreaded table operations that the engines share."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from topicdice.backends.cpu.kernels.dirichlet import add_prior_evidence
from topicdice.core.arrays import allocate_empty, allocate_zeros, copy_to_table
from topicdice.runtime.thread_pool import ThreadPool, split_range, split_table_rows


def allocate_table(row_count: int, topic_count: int, thread_pool: ThreadPool, dtype: DTypeLike = np.float32) -> NDArray:
    table = allocate_empty(row_count, topic_count, dtype)
    thread_pool.map(lambda span: table[span].fill(0), split_range(row_count, max(1, 2**21 // table.shape[1])))
    return table


def broadcast_table(values: NDArray, row_count: int, topic_count: int) -> NDArray[np.float32]:
    counts = allocate_zeros(row_count, topic_count)
    counts[:, :topic_count] = values
    return counts


def clear_table(counts: NDArray) -> None:
    counts.fill(0)


def scale_columns(counts: NDArray, factors: NDArray) -> None:
    counts[:, : len(factors)] *= factors.astype(np.float32)


def add_table(sums: NDArray, counts: NDArray, thread_pool: ThreadPool) -> None:
    thread_pool.map(lambda span: np.add(sums[span], counts[span], out=sums[span]), split_table_rows(*sums.shape))


def add_pseudo_counts(word_topic: NDArray, pseudo_counts: Any, weight: float = 1.0) -> NDArray | float:
    if pseudo_counts is None:
        return 0.0
    word_topic[pseudo_counts.coords] += np.float32(weight) * pseudo_counts.data
    return weight * pseudo_counts.sum(axis=0, dtype=np.float64)


def sum_columns(counts: NDArray, topic_count: int, thread_pool: ThreadPool) -> NDArray[np.float64]:
    partial_sums = thread_pool.map(
        lambda span: counts[span].sum(axis=0, dtype=np.float64), split_table_rows(*counts.shape)
    )
    return np.sum(partial_sums, axis=0)[:topic_count]


def normalize_topics(
    word_topic: NDArray, totals: NDArray, prior: float, thread_pool: ThreadPool
) -> NDArray[np.float64]:
    topic_count, scale = len(totals), 1 / (totals + len(word_topic) * prior)
    topics = np.empty((len(word_topic), topic_count))

    def fill_rows(span: slice) -> None:
        np.add(word_topic[span, :topic_count], prior, out=topics[span], dtype=np.float64)
        topics[span] *= scale

    thread_pool.map(fill_rows, split_table_rows(*word_topic.shape))
    return topics.T  # Fortran order, because fold-in reads all topics of one word


def normalize_mixtures(doc_topic: NDArray, prior: NDArray, thread_pool: ThreadPool) -> NDArray[np.float64]:
    mixtures = np.empty((len(doc_topic), len(prior)))

    def fill_rows(span: slice) -> None:
        chunk = np.maximum(doc_topic[span, : len(prior)], 0, out=mixtures[span])
        chunk += prior
        chunk /= chunk.sum(axis=1, keepdims=True)

    thread_pool.map(fill_rows, split_table_rows(*doc_topic.shape))
    return mixtures


def sum_prior_evidence(
    counts: NDArray, unit: float, prior: NDArray, is_expected: bool, thread_pool: ThreadPool
) -> NDArray[np.float64]:
    prior_row = copy_to_table(prior)
    prior_row[0, len(prior) :] = 1

    def sum_rows(span: slice) -> NDArray:
        sums = allocate_zeros(1, len(prior))
        add_prior_evidence(counts[span], np.float32(1 / unit), prior_row, is_expected, sums)
        return sums[0, : len(prior)]

    return np.sum(thread_pool.map(sum_rows, split_table_rows(*counts.shape)), axis=0, dtype=np.float64)
