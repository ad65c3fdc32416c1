"""Seed words and previous topics, as persistent pseudo-counts in the word table and a matching initialization."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.protocol import Backend
from topicdice.core.arrays import allocate_zeros
from topicdice.inference.initialization import InitialTopics, initialize_topics
from topicdice.inference.likelihood import normalize_rows, sum_word_counts
from topicdice.runtime.thread_pool import ThreadPool

# A seed word's pseudo-count, as a fraction of its corpus count. A much larger value suppresses the topic's other words.
SEED_WEIGHT = 0.3
_MIN_PROBABILITY = 1e-6  # less probable words of a previous topic get no pseudo-count
_BACKGROUND_WEIGHT = 0.02  # of the mean cluster in a guided topic's initial counts, so that none is zero


@dataclass(frozen=True)
class GuidedPriors:
    """The seed words and previous word counts of the guided topics."""

    seeds: dict[int, list[int]]  # topic index: column indices
    previous_topics: NDArray | None = None  # counts of the first topics, topics by words
    token_count: float | None = None  # of the entire corpus, if initialization uses a sample

    def initialize_topics(
        self, counts: Any, topic_count: int, rng: np.random.Generator, thread_pool: ThreadPool, backend: Backend
    ) -> InitialTopics:
        """Initialize a seeded topic from the documents that contain its seeds, and cluster the other documents into
        the other topics. Each previous topic then replaces its most similar cluster."""
        if not self.seeds and self.previous_topics is None:
            return initialize_topics(counts, topic_count, rng, thread_pool, backend)
        initialized = (
            set() if self.previous_topics is None else set(np.flatnonzero(self.previous_topics.any(axis=1)).tolist())
        )
        seeded = {
            topic_index: _count_seeded_words(counts, seed_columns, topic_count)
            for topic_index, seed_columns in self.seeds.items()
            if topic_index not in initialized
        }
        seeded = {topic: words for topic, words in seeded.items() if words.any()}
        unseeded_topics = np.setdiff1d(np.arange(topic_count), list(seeded))

        unseeded = counts[
            np.diff(counts[:, [word for topic_index in seeded for word in self.seeds[topic_index]]].indptr) == 0
        ]
        cluster_input = unseeded if unseeded.nnz > counts.nnz * len(unseeded_topics) / (4 * topic_count) else counts
        use_general_topic = self.previous_topics is None and topic_count - 1 not in seeded
        initial_topics = initialize_topics(
            cluster_input, max(len(unseeded_topics), 1), rng, thread_pool, backend, use_general_topic=use_general_topic
        )
        clusters = initial_topics.word_topic[:, : len(initial_topics.weights)]
        mean_cluster = clusters.mean(axis=1)

        previous_topics = (
            None
            if self.previous_topics is None
            else self.previous_topics[unseeded_topics[unseeded_topics < len(self.previous_topics)]]
        )
        word_topic, weights = allocate_zeros(len(mean_cluster), topic_count), np.ones(topic_count)
        word_topic[:, unseeded_topics], weights[unseeded_topics] = (
            clusters[:, _match_clusters(clusters, previous_topics)],
            initial_topics.weights,
        )
        for topic, words in (*enumerate(() if self.previous_topics is None else self.previous_topics), *seeded.items()):
            if words.any():
                word_topic[:, topic] = mean_cluster * _BACKGROUND_WEIGHT + words * (mean_cluster.sum() / words.sum())
        return InitialTopics(word_topic, weights, self.build_pseudo_counts(counts, topic_count))

    def build_pseudo_counts(self, counts: Any, topic_count: int) -> Any:
        """Return a sparse words-by-topics table. To limit topic drift, it includes the words of the seeds' documents,
        each weighted by the square root of the fraction of its tokens that occur in those documents."""
        totals, columns = sum_word_counts(counts), [sp.csc_array((counts.shape[1], 1))] * topic_count
        corpus_scale = self.token_count / totals.sum() if self.token_count else 1.0
        for topic, seeds in self.seeds.items():
            word_counts = _count_seeded_words(counts, seeds, topic_count)
            word_counts *= np.sqrt(word_counts / np.maximum(totals, 1e-300))
            word_counts[seeds] += SEED_WEIGHT * totals[seeds]
            columns[topic] = sp.csc_array(corpus_scale * word_counts[:, None])
        for topic, word_counts in enumerate(() if self.previous_topics is None else self.previous_topics):
            columns[topic] = columns[topic] + sp.csc_array(
                (word_counts * (word_counts > _MIN_PROBABILITY * word_counts.sum()))[:, None]
            )
        return sp.hstack(columns, "coo", np.float32)


def _count_seeded_words(counts: Any, seeds: list[int], topic_count: int) -> NDArray[np.float64]:
    """Return the word counts of the documents with the highest seed density, at most 1 / `topic_count` of all."""
    lengths = np.maximum(counts.sum(axis=1, dtype=np.float64), 1e-300)
    scores = np.sqrt(counts[:, seeds].astype(np.float64)).sum(axis=1) / np.sqrt(lengths)
    top_rows = np.argsort(-scores, kind="stable")[: -(-len(scores) // topic_count)]
    return sum_word_counts(counts[top_rows[scores[top_rows] > 0]]).astype(np.float64)


def _match_clusters(clusters: NDArray, previous_topics: NDArray | None) -> NDArray[np.intp]:
    """Return the indices of the clusters matched to `previous_topics`, followed by the unmatched ones."""
    cluster_indices = np.arange(clusters.shape[1])
    if previous_topics is None or len(previous_topics) == len(cluster_indices):
        return cluster_indices
    from scipy.optimize import linear_sum_assignment

    similarity = np.einsum(
        "aw,wb->ab",
        np.sqrt(normalize_rows(previous_topics), dtype=np.float32),
        np.sqrt(clusters / clusters.sum(axis=0)),
    )
    matches = linear_sum_assignment(similarity, maximize=True)[1]
    return np.concatenate([matches, np.setdiff1d(cluster_indices, matches)])
