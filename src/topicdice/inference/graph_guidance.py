"""Seed words and previous topics in the graph mixture."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.inference.graph_assignment import compute_temperatures
from topicdice.inference.guided_priors import GuidedPriors

SEED_COEFFICIENT = 10.0  # logit of a seeded topic per unit of a seed word's tf-idf weight
UNIGRAM_WEIGHT = 0.1  # smooths the previous topics when they label new documents


def count_guided_topics(guided_priors: GuidedPriors) -> int:
    """Return one more than the largest index of a seeded or previous topic."""
    return max(
        0 if guided_priors.previous_topics is None else len(guided_priors.previous_topics),
        max(guided_priors.seeds, default=-1) + 1,
    )


def build_seed_coefficients(guided_priors: GuidedPriors, vocabulary_size: int, topic_count: int) -> Any:
    """Return the sparse (words by topics) coefficients that add the seed words to the logits."""
    pairs = np.array([(word, topic) for topic, words in guided_priors.seeds.items() for word in words], int).reshape(
        -1, 2
    )
    values = np.full(len(pairs), SEED_COEFFICIENT, np.float32)
    return sp.csr_array((values, tuple(pairs.T)), (vocabulary_size, topic_count))


def align_labels(
    labels: NDArray, counts: Any, seed_logits: NDArray, previous_topics: NDArray | None, word_frequencies: NDArray
) -> NDArray[np.intp]:
    """Renumber and reassign the initial cluster `labels`, so that each guided topic starts with its own documents.

    The clusters that the `previous_topics` explain least become the new topics, and the documents of the other
    clusters go to their most likely previous topic. A seeded topic takes the new cluster with most of its seeds, and
    every document that contains them.
    """
    topic_count, previous_count = seed_logits.shape[1], 0
    sizes = np.bincount(labels, minlength=topic_count)
    if previous_topics is not None:
        previous_count = len(previous_topics)
        ratios = previous_topics / np.maximum(previous_topics.sum(axis=1, keepdims=True), 1e-300) / word_frequencies
        scores = counts @ np.log(UNIGRAM_WEIGHT + ratios).T / compute_temperatures(counts.sum(axis=1))
        mean_scores = np.where(sizes > 0, np.bincount(labels, scores.max(axis=1), topic_count) / (sizes + 1e-9), np.inf)
        labels = previous_count + np.argsort(np.argsort(mean_scores, kind="stable"))[labels]
        labels = np.where(labels < topic_count, labels, scores.argmax(axis=1))
    if seed_logits.any():
        from scipy.optimize import linear_sum_assignment

        totals = np.zeros((topic_count, topic_count))
        np.add.at(totals, labels, seed_logits)
        new_topics = linear_sum_assignment(totals[previous_count:, previous_count:], maximize=True)[1]
        labels = np.concatenate([np.arange(previous_count), previous_count + new_topics])[labels]
        labels = np.where(seed_logits.any(axis=1), seed_logits.argmax(axis=1), labels)
    return labels
