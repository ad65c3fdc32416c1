"""The leaves of a tree as clusters of documents, by a mixture of unigrams that is tempered to each document's length.

Untempered EM has one-hot posteriors after one pass, so it stays at its initialization. Scaling a document of n tokens
by b = min(1, sharpness / sqrt(n)) keeps its posterior soft, and limits the weight of long documents in a cluster.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import copy_to_table
from topicdice.core.tree_shape import TreeShape
from topicdice.inference.em import EM, Smoothing
from topicdice.inference.fold_in import fold_in_tempered
from topicdice.inference.initialization import InitialTopics, initialize_topics
from topicdice.inference.likelihood import compute_log_likelihood, normalize_rows, split_tokens, sum_word_counts
from topicdice.inference.mixture import MixtureEM, compute_posteriors
from topicdice.inference.tree.structure import merge_topics
from topicdice.runtime.blocks import BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

PASS_COUNT = 6
DOCS_PER_LEAF, MIN_SAMPLE_SIZE = 800, 4000
BACKGROUND_WEIGHT = 0.5  # corpus-wide pseudo-counts, for each token of an average cluster
MIN_CONFIDENCE = 0.65  # the mean maximum posterior, on a scale from uniform (0) to one-hot (1)

CANDIDATE_LEAF_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
LEAF_PENALTY = 0.005  # the gain in held-out log-likelihood per token that each leaf must add
MIN_DOCS_PER_LEAF = 5


def scale_rows(counts: Any, inverse_temperatures: NDArray | float) -> Any:
    """Multiply each row of a CSR matrix by its inverse temperature."""
    factors = np.repeat(np.broadcast_to(inverse_temperatures, counts.shape[0]), np.diff(counts.indptr))
    return type(counts)((counts.data * factors, counts.indices, counts.indptr), counts.shape)


def compute_inverse_temperatures(counts: Any, sharpness: float) -> NDArray[np.float64]:
    """Return each document's inverse temperature."""
    return sharpness / np.maximum(np.sqrt(counts.sum(axis=1, dtype=np.float64)), sharpness)


class TreeMixtureEM(MixtureEM):
    """The mixture of unigrams, with a pseudo-count for each topic and word."""

    resumable = False

    def __init__(self, corpus: BlockMatrix, topics: NDArray, pseudo_counts: NDArray) -> None:
        super().__init__(corpus, InitialTopics(np.ascontiguousarray(topics.T), np.ones(len(topics))), 0.0)
        self.smoothing: Any = np.maximum(pseudo_counts, self.smoothing, out=pseudo_counts).T


def compute_parent_priors(shape: TreeShape, counts: NDArray, smoothing: float) -> NDArray[np.float64]:
    """Return each leaf's word pseudo-counts, with mean `smoothing` and proportional to its parent's distribution.

    Parents are estimated top down in the same way, from the `counts` of their leaves. The root's are uniform.
    """
    pseudo_counts = shape.sum_subtrees(counts)
    pseudo_counts[0] = smoothing
    for node in np.unique(shape.parents[1:])[1:]:
        pseudo_counts[node] = normalize_rows(pseudo_counts[node] + pseudo_counts[shape.parents[node]]) * (
            smoothing * counts.shape[1]
        )
    return pseudo_counts[shape.parents[shape.leaves]]


def fit_leaf_clusters(
    counts: Any, leaf_count: int, rng: np.random.Generator, thread_pool: ThreadPool
) -> tuple[NDArray, float]:
    """Cluster a sample of the documents. Return the word distributions and the lowest sharpness that separates them.

    EM neither splits nor removes clusters, so it starts with extra clusters and merges the closest.
    """
    sample = _sample_documents(counts, max(DOCS_PER_LEAF * leaf_count, MIN_SAMPLE_SIZE), rng)
    cluster_count, sharpness = leaf_count + leaf_count // 2 + 1, 1.0
    initial_topics = (
        initialize_topics(sample, cluster_count, rng, thread_pool, get_host_backend(), use_general_topic=False)
        .word_topic[:, :cluster_count]
        .T
    )
    while True:
        inverse_temperatures = compute_inverse_temperatures(sample, sharpness)
        tempered = scale_rows(sample, inverse_temperatures)
        corpus, totals = (
            BlockMatrix(tempered, cluster_count, thread_pool, get_host_backend()),
            sum_word_counts(tempered),
        )
        background = BACKGROUND_WEIGHT * (totals + 0.01 * totals.mean())
        topics = _refine_clusters(
            corpus, merge_topics(*_refine_clusters(corpus, initial_topics, background), leaf_count), background
        )[0]
        confidence = compute_posteriors(tempered[:1000], topics, np.ones(leaf_count)).max(axis=1).mean()
        if inverse_temperatures.min() == 1 or confidence > MIN_CONFIDENCE + (1 - MIN_CONFIDENCE) / (leaf_count + 1):
            return topics, sharpness
        sharpness *= 2


def _refine_clusters(corpus: BlockMatrix, topics: NDArray, background: NDArray) -> tuple[NDArray, NDArray]:
    """Return the clusters' word distributions and weights after PASS_COUNT passes."""
    engine = TreeMixtureEM(corpus, topics, background[None] / len(topics))
    uniform_weights = engine.weights
    for pass_index in range(PASS_COUNT):
        engine.weights = uniform_weights  # prevents small clusters from collapsing early
        engine.run_pass(pass_index, PASS_COUNT)
    return np.ascontiguousarray(engine.word_topic.T, np.float32), engine.weights


def select_leaf_count(counts: Any, rng: np.random.Generator, thread_pool: ThreadPool) -> int:
    """Return the leaf count that maximizes the held-out log-likelihood per token, minus LEAF_PENALTY for each leaf."""
    sample = _sample_documents(counts, MIN_SAMPLE_SIZE * 5 // 4, rng)
    training_counts, (observed, held_out) = sample[sample.shape[0] // 5 :], split_tokens(sample[: sample.shape[0] // 5])
    max_leaf_count = training_counts.shape[0] // MIN_DOCS_PER_LEAF
    if max_leaf_count <= 2 or held_out.nnz == 0:
        return 2
    seed, penalized_scores, backend = rng.integers(2**63), {}, get_host_backend()

    def score_leaf_count(leaf_count: int) -> None:
        # Refine the clusters by PLSA. Otherwise documents that mix two topics would favor an extra leaf.
        initial_topics, pseudo_counts = (
            fit_leaf_clusters(training_counts, leaf_count, np.random.default_rng(seed), thread_pool)[0],
            np.full(leaf_count, 0.1),
        )
        initial_state = InitialTopics(
            copy_to_table(initial_topics.T),
            compute_posteriors(training_counts, initial_topics, np.ones(leaf_count)) + 0.1 / leaf_count,
        )
        em = EM(
            BlockMatrix(training_counts, leaf_count, thread_pool, backend),
            initial_state,
            Smoothing(0.1, 0.05),
            1.0,
            "em",
        )
        for pass_index in range(2 * PASS_COUNT):
            em.run_pass(pass_index, 2 * PASS_COUNT)
        topics = backend.normalize_topics(em.word_topic, em.totals, 0.0, thread_pool)
        proportions = backend.normalize_mixtures(
            fold_in_tempered(observed, topics, pseudo_counts, 1.0, thread_pool, backend), pseudo_counts, thread_pool
        )
        penalized_scores[leaf_count] = (
            compute_log_likelihood(held_out, proportions, topics, thread_pool) / held_out.data.sum()
            - LEAF_PENALTY * leaf_count
        )

    for leaf_count in CANDIDATE_LEAF_COUNTS:
        if leaf_count > max_leaf_count or (
            penalized_scores and leaf_count > 2 * max(penalized_scores, key=penalized_scores.__getitem__)
        ):
            break
        score_leaf_count(leaf_count)
    while True:  # bisect on both sides of the best count, to a resolution of one eighth of it
        best_count, scored_counts = max(penalized_scores, key=penalized_scores.__getitem__), sorted(penalized_scores)
        adjacent_counts = scored_counts[
            max(scored_counts.index(best_count) - 1, 0) : scored_counts.index(best_count) + 2
        ]
        midpoints = [
            (best_count + adjacent_count) // 2
            for adjacent_count in adjacent_counts
            if abs(best_count - adjacent_count) > max(1, best_count // 8)
        ]
        if not midpoints:
            return best_count
        for leaf_count in midpoints:
            score_leaf_count(leaf_count)


def _sample_documents(counts: Any, size: int, rng: np.random.Generator) -> Any:
    """Return up to `size` non-empty documents, in random order."""
    return counts[rng.permutation(np.flatnonzero(np.diff(counts.indptr)))[:size]]
