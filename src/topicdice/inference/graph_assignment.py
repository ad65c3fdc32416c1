"""Topics of documents under a fitted graph mixture. No graph is used, so each row depends on its document alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.registry import get_host_backend
from topicdice.inference.document_graph import center_rows, compute_tfidf
from topicdice.inference.likelihood import drop_empty_columns
from topicdice.inference.matrix_products import get_csr_arrays, normalize_rows
from topicdice.runtime.thread_pool import ThreadPool, split_range

LENGTH_EXPONENT = 0.6  # the word log-likelihood ratio is divided by this power of the document length
FOLD_IN_ITERATION_COUNT = 8
UNIFORM_PSEUDO_COUNT = 0.05  # over all topics
MAIN_TOPIC_MARGIN = 0.01  # the least lead of the most probable topic where fold-in would rank another first
MIN_PROBABILITY = 1e-20
BLOCK_CELL_COUNT = 2**16  # documents times topics in one job


@dataclass(frozen=True)
class GraphParameters:
    """A fitted graph mixture with K topics, V words and document vectors of E dimensions."""

    components: NDArray  # (K, V): P(word | topic)
    weights: NDArray  # (K,): P(topic)
    word_frequencies: NDArray  # (V,): the unigram distribution, which is the baseline of the likelihood ratios
    idf: NDArray  # (V,)
    word_coefficients: NDArray  # (K, V): logits are linear in the tf-idf row
    word_intercepts: NDArray  # (K,)
    component_norms: NDArray  # (K,): the L2 norms of components * idf
    content_topic_count: int  # K, or K - 1 if the last topic is the background
    background_thresholds: NDArray  # (3,): least cosines of a tf-idf row, a vector, and the vector of an empty row
    background_word_mask: NDArray  # (V,): 1 for a background word, 0 for a content word
    vector_mean: NDArray | None = None  # (E,): of the unit vectors
    vector_coefficients: NDArray | None = None  # (K, E): logits are linear in the centered unit vector
    vector_centroids: NDArray | None = None  # (K, E): mean directions of the uncentered unit vectors


def compute_softmax(logits: NDArray) -> NDArray:
    """Normalize exp(logits) by row. Clipping avoids subnormal numbers, which are slow."""
    probabilities = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def compute_temperatures(lengths: NDArray) -> NDArray:
    """Return the divisor of each document's word log-likelihood ratio, as a column."""
    return (np.maximum(lengths, 1) ** LENGTH_EXPONENT)[:, None]


def center_vectors(vectors: NDArray, mean: NDArray | None) -> NDArray[np.float32]:
    """Normalize, subtract `mean` and normalize again. A zero row stands for a missing vector, and stays zero."""
    return center_rows(normalize_rows(vectors), mean) * vectors.any(axis=1, keepdims=True)


def compute_word_cosines(parameters: GraphParameters, counts: Any) -> NDArray[np.float32]:
    """Return each document's largest tf-idf cosine with a content topic."""
    counts, words = drop_empty_columns(counts)
    topics, idf = slice(parameters.content_topic_count), parameters.idf[words]
    centroids = parameters.components[topics, words] * idf / parameters.component_norms[topics, None]
    return _multiply_rows(compute_tfidf(counts, idf), centroids.T).max(axis=1)


def compute_vector_cosines(parameters: GraphParameters, vectors: NDArray) -> NDArray[np.float32]:
    """Return each vector's largest cosine with the centroid of a content topic."""
    assert parameters.vector_centroids is not None
    return _multiply_vectors(
        normalize_rows(vectors), parameters.vector_centroids[: parameters.content_topic_count]
    ).max(axis=1)


def detect_contentless(counts: Any, background_word_mask: NDArray) -> NDArray[np.bool_]:
    """Return whether each document is empty or has only background words."""
    return counts @ (background_word_mask == 0).astype(np.float32) == 0


def detect_outliers(parameters: GraphParameters, counts: Any, vectors: NDArray | None) -> NDArray[np.bool_]:
    """Return whether each document is far from every content topic: by its vector if it has one, else by its words."""
    word_threshold, vector_threshold, empty_threshold = parameters.background_thresholds
    empty_mask = detect_contentless(counts, parameters.background_word_mask)
    outlier_mask = empty_mask | (compute_word_cosines(parameters, counts) < word_threshold)
    if vectors is None:
        return outlier_mask
    thresholds = np.where(empty_mask, empty_threshold, vector_threshold)
    return np.where(vectors.any(axis=1), compute_vector_cosines(parameters, vectors) < thresholds, outlier_mask)


def compute_logits(parameters: GraphParameters, counts: Any, vectors: NDArray | None) -> NDArray[np.float64]:
    """Return the unnormalized log P(topic | document)."""
    local_counts, words = drop_empty_columns(counts)
    probabilities = np.maximum(parameters.components[:, words].T, MIN_PROBABILITY)
    log_ratios = np.log(probabilities / parameters.word_frequencies[words, None])
    lengths = counts.sum(axis=1, dtype=np.float64)
    logits = _multiply_rows(local_counts, log_ratios) / compute_temperatures(lengths)
    logits += _multiply_rows(
        compute_tfidf(local_counts, parameters.idf[words]), parameters.word_coefficients[:, words].T
    )
    logits += (lengths > 0)[:, None] * parameters.word_intercepts + np.log(
        np.maximum(parameters.weights, MIN_PROBABILITY)
    )
    if vectors is not None:
        assert parameters.vector_coefficients is not None
        logits += _multiply_vectors(center_vectors(vectors, parameters.vector_mean), parameters.vector_coefficients)
    return logits


def compute_posteriors(parameters: GraphParameters, counts: Any, vectors: NDArray | None) -> NDArray[np.float64]:
    """Return P(topic | document). If there is a background topic, an outlier belongs to it entirely."""
    logits = compute_logits(parameters, counts, vectors)
    if parameters.content_topic_count < len(parameters.components):
        logits[detect_outliers(parameters, counts, vectors), :-1] = -np.inf
    return compute_softmax(logits)


def detect_background(parameters: GraphParameters, counts: Any, vectors: NDArray | None) -> NDArray[np.bool_]:
    """Return whether each document has the background as its main topic or, without that topic, is an outlier."""
    if parameters.content_topic_count == len(parameters.components):
        return detect_outliers(parameters, counts, vectors)
    return compute_posteriors(parameters, counts, vectors).argmax(axis=1) == parameters.content_topic_count


def compute_proportions(parameters: GraphParameters, counts: Any, vectors: NDArray | None) -> NDArray[np.float64]:
    """Return mixed memberships: fold in the tokens, with 1 + sqrt(length) pseudo-counts that follow the posterior.

    The topic with the largest posterior always has the largest proportion.
    """
    posteriors = compute_posteriors(parameters, counts, vectors)
    topic_count, main_topics = posteriors.shape[1], posteriors.argmax(axis=1)
    counts, words = drop_empty_columns(counts)
    lengths = counts.sum(axis=1, dtype=np.float64)[:, None]
    padding = (0, 0), (0, -topic_count % 4)
    pseudo_counts = (1 + np.sqrt(lengths)) * posteriors + UNIFORM_PSEUDO_COUNT / topic_count * (lengths > 0)
    word_topic = np.maximum(parameters.components[:, words].T, MIN_PROBABILITY)
    word_topic, pseudo_counts, topic_counts = (
        np.ascontiguousarray(np.pad(table, padding), np.float32)
        for table in (word_topic, pseudo_counts, posteriors + 0.5 / topic_count)
    )
    work_buffer = np.empty(word_topic.shape[1], np.float32)
    get_host_backend().fold_in_with_priors(
        get_csr_arrays(counts), word_topic, pseudo_counts, FOLD_IN_ITERATION_COUNT, work_buffer, topic_counts
    )

    proportions = topic_counts[:, :topic_count].astype(np.float64)
    proportions /= proportions.sum(axis=1, keepdims=True)
    rows = np.flatnonzero(proportions.argmax(axis=1) != main_topics)
    proportions[rows, main_topics[rows]] = proportions[rows].max(axis=1) + MAIN_TOPIC_MARGIN
    return proportions / proportions.sum(axis=1, keepdims=True)


def map_document_blocks(
    function: Callable[[GraphParameters, Any, NDArray | None], NDArray],
    parameters: GraphParameters,
    counts: Any,
    vectors: NDArray | None,
    thread_pool: ThreadPool,
) -> NDArray:
    """Concatenate `function(parameters, counts, vectors)` over blocks of documents."""
    blocks = split_range(counts.shape[0], max(512, BLOCK_CELL_COUNT // len(parameters.components)))
    return np.concatenate(
        thread_pool.map(
            lambda block: function(parameters, counts[block], None if vectors is None else vectors[block]), blocks
        )
    )


def _multiply_rows(matrix: Any, table: NDArray) -> NDArray[np.float32]:
    product = np.empty((matrix.shape[0], table.shape[1]), np.float32)
    get_host_backend().multiply_csr_rows(get_csr_arrays(matrix), 0, np.ascontiguousarray(table, np.float32), product)
    return product


def _multiply_vectors(vectors: NDArray, centroids: NDArray) -> NDArray[np.float32]:
    """Return vectors @ centroids.T without BLAS, whose rounding depends on the number of rows."""
    return np.einsum("de,ke->dk", vectors, centroids)
