"""Topic coherence from the co-occurrence counts of the top words. No other words are counted."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.scoring import count_intersections
from topicdice.core.errors import InputError
from topicdice.core.topics import find_top_columns
from topicdice.metrics.words import convert_to_topics, convert_to_word_lists
from topicdice.models.validation import check_choice, check_integer, check_matrix
from topicdice.runtime.thread_pool import ThreadPool, split_range

WINDOW_SIZES = {"umass": None, "npmi": 10, "c_v": 110}  # window sizes in tokens; None uses each text as one window
EPSILON = 1e-12


class WordPresence(NamedTuple):
    """The windows that contain each word: word i has the sorted, disjoint ranges from bounds[i] to bounds[i + 1]."""

    bounds: NDArray[np.int64]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    window_count: int


def coherence(
    topics: Iterable[Sequence[str]],
    texts: Iterable[Sequence[str]],
    measure: str = "npmi",
    *,
    window: int | None = None,
    per_topic: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Return the mean coherence of `topics`, each a list of its top words in rank order. Higher is better.

    `texts` are token lists. `measure` is "umass" (one window per text), "npmi" (windows of 10 tokens) or "c_v" (110);
    `window` overrides the size. Pairs with a word that is absent from `texts` are omitted, with a warning.
    """
    check_choice("measure", measure, WINDOW_SIZES)
    if window is not None:
        check_integer("window", window, 2)
    word_lists = convert_to_word_lists(topics)
    words = list(dict.fromkeys(chain.from_iterable(word_lists)))
    word_indices = {word: index for index, word in enumerate(words)}
    top_word_indices = [
        np.array([word_indices[word] for word in dict.fromkeys(top_words)], np.int64) for top_words in word_lists
    ]
    presence = _find_window_presence(texts, word_indices, window or WINDOW_SIZES[measure])
    return _summarize_scores(score_topics(top_word_indices, presence, [measure], n_jobs)[0], presence, words, per_topic)


def document_coherence(
    topics: Any, X: Any, measure: str = "npmi", *, n_words: int = 10, per_topic: bool = False, n_jobs: int | None = None
) -> Any:
    """Return `coherence` for a topics-by-words array and the count matrix `X`, with each document as one window."""
    check_choice("measure", measure, WINDOW_SIZES)
    check_integer("n_words", n_words, 2)
    topics, counts = convert_to_topics(topics), check_matrix(X)
    if counts.shape[1] != topics.shape[1]:
        raise InputError(f"X has {counts.shape[1]} columns, and the topics have {topics.shape[1]} words.")
    columns, top_word_indices, presence = find_document_presence(topics, counts, n_words)
    names = [f"column {column}" for column in columns]
    return _summarize_scores(score_topics(top_word_indices, presence, [measure], n_jobs)[0], presence, names, per_topic)


def find_document_presence(
    topics: NDArray, counts: Any, top_word_count: int
) -> tuple[NDArray, list[NDArray], WordPresence]:
    """Return the columns of all top words, each topic's indices into them, and the documents that contain them."""
    top_columns = find_top_columns(topics, top_word_count)
    columns, word_indices = np.unique(top_columns, return_inverse=True)
    document_word = sp.csc_array(counts[:, columns])
    starts = document_word.indices.astype(np.int64)
    presence = WordPresence(document_word.indptr.astype(np.int64), starts, starts + 1, counts.shape[0])
    return columns, list(word_indices.reshape(top_columns.shape).astype(np.int64)), presence


def _find_window_presence(texts: Any, word_indices: dict[str, int], window: int | None) -> WordPresence:
    texts = [texts] if isinstance(texts, str) else list(texts)
    if not texts or any(
        issubclass(token_type, str) or not hasattr(token_type, "__len__") for token_type in set(map(type, texts))
    ):
        raise InputError("texts must be a non-empty list of token lists; tokenize each text first.")
    token_indices: Iterable[int] = map(word_indices.get, chain.from_iterable(texts), repeat(-1))
    if window is None or max(map(len, texts)) <= window:  # positions are irrelevant, so drop the other words first
        texts = [
            [*map(word_indices.get, matched_words)] for matched_words in map(set(word_indices).intersection, texts)
        ]
        token_indices, window = chain.from_iterable(texts), len(word_indices)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    token_type = np.int16 if len(word_indices) < 2**15 else np.int32  # NumPy sorts 16-bit keys in linear time
    tokens: NDArray = np.fromiter(token_indices, token_type, lengths.sum())
    positions = np.flatnonzero(tokens >= 0)
    positions = positions[np.argsort(tokens[positions], kind="stable")]
    words, text_indices = tokens[positions], np.repeat(np.arange(len(texts)), lengths)[positions]

    window_counts = np.maximum(lengths - window + 1, 1)
    offsets, first_windows = (
        positions - (np.cumsum(lengths) - lengths)[text_indices],
        (np.cumsum(window_counts) - window_counts)[text_indices],
    )
    starts, stops = (
        first_windows + np.maximum(offsets - window + 1, 0),
        first_windows + np.minimum(offsets + 1, window_counts[text_indices]),
    )
    is_range_start = np.ones(len(words) + 1, bool)  # overlapping or adjacent ranges of one word are merged
    is_range_start[1:-1] = (words[1:] != words[:-1]) | (starts[1:] > stops[:-1])
    bounds = np.searchsorted(words[is_range_start[:-1]], np.arange(len(word_indices) + 1)).astype(np.int64)
    return WordPresence(bounds, starts[is_range_start[:-1]], stops[is_range_start[1:]], int(window_counts.sum()))


def score_topics(
    top_word_indices: list[NDArray], presence: WordPresence, measures: Sequence[str], n_jobs: int | None
) -> NDArray:
    """Return scores by measure and topic. The score is NaN if fewer than two of the top words occur."""
    top_word_indices = [
        top_words[presence.bounds[top_words + 1] > presence.bounds[top_words]] for top_words in top_word_indices
    ]
    joint_probabilities = [
        counts / presence.window_count for counts in count_cooccurrences(top_word_indices, presence, n_jobs)
    ]
    return np.array(
        [
            [
                _compute_coherence(probabilities, name) if len(probabilities) > 1 else np.nan
                for probabilities in joint_probabilities
            ]
            for name in measures
        ]
    )


def count_cooccurrences(top_word_indices: list[NDArray], presence: WordPresence, n_jobs: int | None) -> list[NDArray]:
    """Return, for each topic, a square matrix of the number of windows that contain both words of a pair."""
    word_count = len(presence.bounds) - 1
    keys = [
        np.minimum.outer(top_words, top_words) * word_count + np.maximum.outer(top_words, top_words)
        for top_words in top_word_indices
    ]
    unique_keys = np.unique(np.concatenate([pair_keys.ravel() for pair_keys in keys]))
    pairs, overlaps = np.column_stack(np.divmod(unique_keys, word_count)), np.empty(len(unique_keys), np.int64)
    with ThreadPool(n_jobs) as thread_pool:
        thread_pool.map(
            lambda span: count_intersections(*presence[:3], pairs[span], overlaps[span]), split_range(len(pairs), 512)
        )
    return [overlaps[np.searchsorted(unique_keys, pair_keys)] for pair_keys in keys]


def _compute_coherence(joint_probabilities: NDArray, measure: str) -> float:
    """`joint_probabilities` holds the fraction of windows with both words, and the marginals on its diagonal."""
    marginals, smoothed_joint = joint_probabilities.diagonal(), joint_probabilities + EPSILON
    if measure == "umass":
        return float(np.log(smoothed_joint / marginals)[np.tril_indices(len(marginals), -1)].mean())
    npmi = np.log(smoothed_joint / np.outer(marginals, marginals)) / -np.log(smoothed_joint)
    if measure == "npmi":
        return float(npmi[np.tril_indices(len(marginals), -1)].mean())
    context_vector = npmi.sum(axis=0)
    return float(
        (
            (npmi * context_vector).sum(axis=1) / np.sqrt((npmi**2).sum(axis=1) * (context_vector**2).sum() + 1e-300)
        ).mean()
    )


def _summarize_scores(scores: NDArray, presence: WordPresence, names: Sequence[str], per_topic: bool) -> Any:
    if np.isnan(scores).any():
        topic = np.isnan(scores).argmax()
        raise InputError(f"Fewer than two words of topic {topic} occur in the texts; pass the training texts.")
    if absent_words := [str(names[word]) for word in np.flatnonzero(np.diff(presence.bounds) == 0).tolist()]:
        word_list = ", ".join(absent_words[:20]) + (
            f" and {len(absent_words) - 20} more" if len(absent_words) > 20 else ""
        )
        warnings.warn(
            f"These top words do not occur in the texts, so their pairs are omitted: {word_list}.", stacklevel=3
        )
    window_counts = np.diff(np.r_[0, np.cumsum(presence.stops - presence.starts)][presence.bounds])
    if (window_counts == presence.window_count).sum() > 1:
        warnings.warn("Some top words are in every window, so NPMI scores their pairs -1; add texts.", stacklevel=3)
    return scores if per_topic else float(scores.mean())
