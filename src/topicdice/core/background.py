"""Background words: those among the top words of many topics. They stay in the model, but rank lower in word lists."""

from math import ceil

import numpy as np

from topicdice.core.selection import find_largest_columns

TOP_WORD_COUNT = 10
MIN_TOPIC_COUNT, MIN_TOPIC_FRACTION = 3, 0.2  # of the topics that must have a word among their top words
BACKGROUND_WEIGHT = 2.0  # the multiple of P(w) that is subtracted
MIN_REMAINDER = 0.1  # of P(w|z)
MAIN_TOPIC_FACTOR = 1.25  # raises a word in its most prominent topic, so that it wins near-ties there
_MAX_ITERATIONS = 5


def find_background_columns(components: np.ndarray, word_probabilities: np.ndarray) -> list[int]:
    """The columns among the top words of many topics, including those that rise when others are lowered."""
    topic_count, word_count = components.shape
    if topic_count < 2:
        return []
    threshold = max(min(MIN_TOPIC_COUNT, topic_count), ceil(MIN_TOPIC_FRACTION * topic_count))
    columns, top_count = np.zeros(0, np.intp), min(TOP_WORD_COUNT, word_count)
    maxima = components.max(axis=1)
    for _ in range(_MAX_ITERATIONS):
        appearances = np.zeros(word_count, np.int64)
        for row, weights in zip(
            components, _lower_columns(components, word_probabilities, columns, maxima), strict=True
        ):
            ranking_row = row.copy()
            ranking_row[columns] = weights
            top_columns = find_largest_columns(ranking_row, top_count)
            # With a small vocabulary, the top words include words that the topic does not use.
            appearances[top_columns[ranking_row[top_columns] >= word_probabilities[top_columns] / 2]] += 1
        extended = np.union1d(columns, np.flatnonzero(appearances >= threshold))
        if len(extended) == len(columns):
            break
        columns = extended
    return columns.tolist()


def subtract_background(components: np.ndarray, word_probabilities: np.ndarray, columns: list[int]) -> np.ndarray:
    """Ranking weights: P(w|z), lowered in `columns` except in the topic in which the word is most prominent."""
    if not columns:
        return components
    weights = components.copy()
    weights[:, columns] = _lower_columns(components, word_probabilities, np.array(columns), components.max(axis=1))
    return weights


def _lower_columns(
    components: np.ndarray, word_probabilities: np.ndarray, columns: np.ndarray, row_maxima: np.ndarray
) -> np.ndarray:
    """Return the ranking weights in `columns`, as topics by columns."""
    probabilities = components[:, columns]
    lowered = np.maximum(probabilities - BACKGROUND_WEIGHT * word_probabilities[columns], MIN_REMAINDER * probabilities)
    prominence = probabilities**2 / np.maximum(row_maxima[:, None], 1e-300)
    main_cells = prominence.argmax(axis=0), np.arange(len(columns))
    lowered[main_cells] = MAIN_TOPIC_FACTOR * probabilities[main_cells]
    return lowered
