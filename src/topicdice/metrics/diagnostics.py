"""Flag unreliable topics, and suggest a smaller topic count if many are flagged."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.core.flag_names import CATCH_ALL, COMMON_WORDS, NEAR_COPY, NOISE, SINGLE_DOCUMENT, UNUSED
from topicdice.core.topics import find_top_columns
from topicdice.metrics.association import MIN_LIFT, measure_association
from topicdice.metrics.run_stability import compute_cosines, find_nearest_topics

MIN_RELATIVE_PROPORTION = 0.02  # relative to the uniform token proportion, 1 / topic_count
MIN_DUPLICATE_COSINE = 0.9
MIN_ASSOCIATED_PAIRS = 2  # of the 45 pairs of the top 10 words; the expectation under the null is below 0.45
MIN_KEYWORD_PROBABILITY = 0.5  # a topic whose top two words reach this probability is never flagged as noise
CATCH_ALL_RELATIVE_PROPORTION, CATCH_ALL_COSINE, CATCH_ALL_LIFT, CATCH_ALL_PAIRS = 1.5, 0.5, 1.15, 5
MIN_DOCUMENT_WORDS = 15  # shorter duplicates are frequent answers, not copies of one document
MIN_FLAGGED_FRACTION, MIN_DOCUMENTS_PER_TOPIC = 0.3, 10


def flag_topics(topics: NDArray, counts: Any, doc_topic: NDArray, n_jobs: int | None = 1) -> list[list[str]]:
    """Return each topic's flags, from the `counts` and `doc_topic` of non-empty documents."""
    topic_count = len(topics)
    if topic_count == 1:
        return [[]]
    lengths = np.asarray(counts.sum(axis=1), np.float64).ravel()
    proportions = np.einsum("d,dk->k", lengths, doc_topic) / lengths.sum()
    corpus_cosines = compute_cosines(topics, np.asarray(counts.sum(axis=0), np.float64).reshape(1, -1))[:, 0]
    neighbors, neighbor_cosines = find_nearest_topics(topics, proportions, 1)
    pair_counts, lifts = measure_association(topics, counts, n_jobs)
    required_pairs = np.where(lifts < MIN_LIFT, 2 * MIN_ASSOCIATED_PAIRS, MIN_ASSOCIATED_PAIRS)
    is_single_document = _detect_single_documents(counts, lengths, doc_topic)

    flags: list[list[str]] = [[] for _ in range(topic_count)]
    for topic, topic_flags in enumerate(flags):
        if proportions[topic] * topic_count < MIN_RELATIVE_PROPORTION:
            topic_flags.append(UNUSED)
            continue
        is_general = (
            proportions[topic] * topic_count >= CATCH_ALL_RELATIVE_PROPORTION
            and corpus_cosines[topic] >= CATCH_ALL_COSINE
        )
        if pair_counts[topic] <= CATCH_ALL_PAIRS and not _has_keywords(topics[topic]):
            if is_general and lifts[topic] < CATCH_ALL_LIFT:
                topic_flags.append(CATCH_ALL)
            elif pair_counts[topic] < required_pairs[topic] and not is_single_document[topic]:
                topic_flags.append(NOISE)
        # A topic with a large proportion necessarily has a high cosine with the corpus distribution.
        if not topic_flags and corpus_cosines[topic] >= MIN_DUPLICATE_COSINE and proportions[topic] < 0.25:
            topic_flags.append(COMMON_WORDS)
        is_neighbor_used = proportions[neighbors[topic, 0]] * topic_count >= MIN_RELATIVE_PROPORTION
        if neighbor_cosines[topic, 0] >= MIN_DUPLICATE_COSINE and is_neighbor_used:
            topic_flags.append(NEAR_COPY.format(neighbors[topic, 0]))
        if is_single_document[topic]:
            topic_flags.append(SINGLE_DOCUMENT)
    return flags


def suggest_topic_count(flags: list[list[str]], document_count: int) -> int | None:
    """Return a smaller topic count if at least `MIN_FLAGGED_FRACTION` of the topics are flagged, otherwise None."""
    flagged_count = sum(map(bool, flags))
    if flagged_count < max(2, MIN_FLAGGED_FRACTION * len(flags)):
        return None
    size_limit = document_count // MIN_DOCUMENTS_PER_TOPIC
    suggestion = max(2, min(len(flags) - flagged_count, len(flags) * 2 // 3, size_limit))
    return suggestion if suggestion < len(flags) else None


def _has_keywords(topic: NDArray) -> bool:
    return len(topic) < 3 or topic[find_top_columns(topic[None], 2)].sum() >= MIN_KEYWORD_PROBABILITY * topic.sum()


def _detect_single_documents(counts: Any, lengths: NDArray, doc_topic: NDArray) -> NDArray[np.bool_]:
    """Return whether each topic's documents have near-identical word sets of at least `MIN_DOCUMENT_WORDS` words."""
    rows, topics = np.nonzero(doc_topic >= 0.1)  # smaller proportions have negligible weight
    weights = lengths[rows] * doc_topic[rows, topics] ** 2
    weights /= np.bincount(topics, weights)[topics]
    topic_weights = sp.csr_array((weights, (topics, rows)), shape=doc_topic.shape[::-1])
    type_counts = np.diff(counts.indptr)
    unit_vectors = sp.csr_array(
        (np.repeat(np.maximum(type_counts, 1) ** -0.5, type_counts), counts.indices, counts.indptr), counts.shape
    )
    centroids = topic_weights @ unit_vectors
    return (centroids.power(2).sum(axis=1) >= MIN_DUPLICATE_COSINE) & (
        topic_weights @ type_counts >= MIN_DOCUMENT_WORDS
    )
