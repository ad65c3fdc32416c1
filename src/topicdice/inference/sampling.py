"""Sample corpora from the models' generative processes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sample:
    """A sampled corpus, with its latent distributions and topic assignments.

    Attributes
    ----------
    counts : sparse array of shape (n_docs, n_words)
        The input of `fit`.
    words : list of ndarray
        Each document's tokens, as column indices, in the order drawn.
    topics : list of ndarray
        The topic of each of those tokens.
    doc_topic : ndarray of shape (n_docs, n_topics)
        Each document's distribution over topics.
    components : ndarray of shape (n_topics, n_words)
        Each topic's distribution over words.
    """

    counts: Any
    words: list[NDArray[np.int64]]
    topics: list[NDArray[np.int64]]
    doc_topic: NDArray[np.float64]
    components: NDArray[np.float64]


def sample_dirichlet(alpha: NDArray, size: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Draw from Dir(alpha). Gamma(a) is Gamma(a + 1) U^(1/a), whose logarithm does not underflow for a small a."""
    shape = size, len(alpha)
    logs = np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha
    distributions = np.exp(logs - logs.max(axis=1, keepdims=True))
    return distributions / distributions.sum(axis=1, keepdims=True)


def sample_from_mixtures(
    mixtures: NDArray, topics: NDArray, lengths: NDArray, rng: np.random.Generator, *, interleaved: bool = False
) -> Sample:
    """Sample each token's topic from its document's mixture, and its word from that topic.

    All topics are drawn first and then all words, topic by topic. With `interleaved`, each word follows its topic.
    """
    docs = np.repeat(np.arange(len(lengths)), lengths)
    if interleaved:
        topic_uniforms, word_uniforms = rng.random((len(docs), 2)).T
        token_topics = _invert_cdf(mixtures, docs, topic_uniforms)
    else:
        token_topics = _invert_cdf(mixtures, docs, rng.random(len(docs)))
        word_uniforms = np.empty(len(docs))
        word_uniforms[np.argsort(token_topics, kind="stable")] = rng.random(len(docs))
    words = _invert_cdf(topics, token_topics, word_uniforms)
    counts = sp.csr_array((np.ones(len(docs), np.int64), (docs, words)), (len(lengths), topics.shape[1]))
    split_indices = np.cumsum(lengths)[:-1]
    return Sample(
        counts, np.split(words, split_indices), np.split(token_topics, split_indices), mixtures.copy(), topics.copy()
    )


def sample_unigram_mixture(weights: NDArray, topics: NDArray, lengths: NDArray, rng: np.random.Generator) -> Sample:
    """Sample one topic for each document, and all its words from that topic."""
    mixtures = np.zeros((len(lengths), len(weights)))
    mixtures[np.arange(len(lengths)), rng.choice(len(weights), len(lengths), p=weights)] = 1
    return sample_from_mixtures(mixtures, topics, lengths, rng)


def _invert_cdf(distributions: NDArray, row_indices: NDArray, uniforms: NDArray) -> NDArray[np.int64]:
    """Return the inverse CDF of `distributions[row_indices[i]]` at `uniforms[i]`, by a vectorized binary search."""
    cdf = np.cumsum(distributions, axis=1)
    targets = uniforms * cdf[row_indices, -1]
    low, high = np.zeros(len(row_indices), np.int64), np.full(len(row_indices), distributions.shape[1] - 1)
    for _ in range((distributions.shape[1] - 1).bit_length()):
        middle = (low + high) // 2
        is_above_middle = (cdf[row_indices, middle] <= targets) & (middle < high)
        low, high = np.where(is_above_middle, middle + 1, low), np.where(is_above_middle, high, middle)
    return low
