"""Each topic's top words at every weight of the relevance slider, and the topic distribution of each word."""

from typing import Any

import numpy as np

from topicdice.core.topics import find_top_columns

RELEVANCE_WEIGHTS = np.linspace(0, 1, 11)  # the weight of probability relative to lift
DEFAULT_WEIGHT_INDEX = 6
MAX_WORD_TOPICS, MIN_TOPIC_PROBABILITY = 8, 0.02  # limits on the topics listed for a word
_WORD_BATCH_SIZE = 2000


def rank_by_relevance(topic: np.ndarray, word_probabilities: np.ndarray, word_count: int) -> np.ndarray:
    """Return a row of the top `word_count` columns of `topic` per relevance weight, ranked as `metrics.relevance`."""
    lift = topic / np.where(word_probabilities > 0, word_probabilities, np.inf)
    # A word with a lower probability and a lower lift than `word_count` others cannot rank above them at any weight.
    reference_columns = find_top_columns((topic * lift)[None], word_count)[0]
    columns = np.flatnonzero((topic >= topic[reference_columns].min()) | (lift >= lift[reference_columns].min()))
    log_probabilities, log_lifts = (np.log(np.maximum(values[columns], 1e-300)) for values in (topic, lift))
    return columns[
        find_top_columns(
            RELEVANCE_WEIGHTS[:, None] * log_probabilities + (1 - RELEVANCE_WEIGHTS[:, None]) * log_lifts, word_count
        )
    ]


def compute_word_topics(components: np.ndarray, proportions: np.ndarray, columns: np.ndarray) -> dict[str, Any]:
    """Return P(z|w) for `columns`: "uses" holds (topic, per mille) pairs, and "starts" each word's offset in it."""
    pairs, sizes = [], [np.zeros(1, int)]
    for start in range(0, len(columns), _WORD_BATCH_SIZE):
        joint = components[:, columns[start : start + _WORD_BATCH_SIZE]].T * proportions
        posteriors = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
        words, topics = np.nonzero(
            posteriors >= np.clip(posteriors.max(axis=1, keepdims=True), 1e-9, MIN_TOPIC_PROBABILITY)
        )
        order = np.lexsort((-posteriors[words, topics], words))
        words, topics = words[order], topics[order]
        retain_mask = np.arange(len(words)) - np.searchsorted(words, words) < MAX_WORD_TOPICS
        pairs.append(np.column_stack([topics, np.round(posteriors[words, topics] * 1000).astype(int)])[retain_mask])
        sizes.append(2 * np.bincount(words[retain_mask], minlength=len(posteriors)))
    return {"uses": np.concatenate(pairs).ravel().tolist(), "starts": np.cumsum(np.concatenate(sizes)).tolist()}
