"""An ensemble of PLSA models with different topic counts, concatenated into one word-topic matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.runtime.thread_pool import ThreadPool
from topicdice.tasks.search.collection import compute_reciprocals

MAX_SAMPLE_ENTRIES = 2**20  # the approximate limit on non-zero counts in the training sample
MAX_MODEL_WORDS = 40_000  # the vocabulary limit of the topics; other terms are matched only lexically
PASS_COUNT = 50


def sample_training_counts(counts: sp.csr_array, seed: int) -> tuple[sp.csr_array, NDArray[np.int32]]:
    """Return a document sample restricted to the terms of highest document frequency, and those terms' columns."""
    rows = np.random.default_rng(seed).permutation(counts.shape[0])
    entry_counts = np.diff(counts.indptr)[rows]
    sample = counts[np.sort(rows[(np.cumsum(entry_counts) - entry_counts < MAX_SAMPLE_ENTRIES) & (entry_counts > 0)])]
    document_frequencies = np.bincount(sample.indices)
    words = np.sort(
        np.argsort(-document_frequencies, kind="stable")[: min(MAX_MODEL_WORDS, np.count_nonzero(document_frequencies))]
    )
    return sample[:, words], words.astype(np.int32)


def find_word_indices(model_words: NDArray, words: NDArray) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """Return a mask of the `words` that occur in the sorted array `model_words`, and their indices in it."""
    word_indices = np.minimum(np.searchsorted(model_words, words), len(model_words) - 1)
    in_model = model_words[word_indices] == words
    return in_model, word_indices[in_model]


def select_model_columns(counts: sp.csr_array, model_words: NDArray) -> tuple[sp.csr_array, NDArray[np.intp]]:
    """Return the non-empty columns of `counts` that are in `model_words`, and their indices in `model_words`."""
    used_columns = np.unique(counts.indices)
    in_model, word_indices = find_word_indices(model_words, used_columns)
    return counts[:, used_columns[in_model]], word_indices


def build_model_slices(topic_counts: Sequence[int] | NDArray) -> list[slice]:
    """Return the slice of topic columns of each model."""
    return [slice(*bounds) for bounds in pairwise(accumulate(map(int, topic_counts), initial=0))]


@dataclass
class Ensemble:
    """The K topics of all models, indexed consecutively."""

    words: NDArray[np.int32]  # the term columns of the model vocabulary, ascending
    topic_counts: NDArray[np.int32]  # the number of topics of each model
    sqrt_word_topic: NDArray[np.float16]  # sqrt P(w|z), words by topics; the square root avoids float16 underflow
    weights: NDArray[np.float32]  # P(z)
    inverse_temperature: float

    @classmethod
    def fit(
        cls,
        counts: sp.csr_array,
        topic_counts: Sequence[int],
        inverse_temperature: float,
        seed: int,
        thread_pool: ThreadPool,
    ) -> Self:
        from topicdice.models.plsa import PLSA

        sample, words = sample_training_counts(counts, seed)
        sqrt_word_topic, weights = (
            np.empty((len(words), sum(topic_counts)), np.float16),
            np.empty(sum(topic_counts), np.float32),
        )
        seeds = np.random.SeedSequence(seed).generate_state(len(topic_counts)).tolist()
        for topic_count, span, model_seed in zip(topic_counts, build_model_slices(topic_counts), seeds, strict=True):
            model = PLSA(
                topic_count,
                inverse_temperature=inverse_temperature,
                smoothing=0,
                max_iter=PASS_COUNT,
                tol=0,
                random_state=model_seed,
            )
            model.set_params(n_jobs=thread_pool.thread_count).fit(sample)
            sqrt_word_topic[:, span], weights[span] = np.sqrt(model.components_.T), model.weights_
        return cls(words, np.array(topic_counts, np.int32), sqrt_word_topic, weights, inverse_temperature)

    def compute_word_topic(self, word_indices: NDArray | slice) -> NDArray[np.float32]:
        """Return P(w|z), words by topics, for the given indices into `words`."""
        return np.square(self.sqrt_word_topic[word_indices], dtype=np.float32)

    def infer_doc_topics(self, counts: sp.csr_array, thread_pool: ThreadPool) -> NDArray[np.float32]:
        """Return P(z|d) under each model by fold-in. A document without in-vocabulary words gets zeros."""
        from topicdice.backends.registry import get_host_backend
        from topicdice.inference.fold_in import fold_in_tempered

        model_counts, word_indices = select_model_columns(counts, self.words)
        doc_topic = np.zeros((counts.shape[0], len(self.weights)), np.float32)
        if not len(word_indices):
            return doc_topic
        word_topic, backend = self.compute_word_topic(word_indices), get_host_backend()
        for topic_count, span in zip(self.topic_counts, build_model_slices(self.topic_counts), strict=True):
            expected_counts = fold_in_tempered(
                model_counts,
                word_topic[:, span].T,
                np.zeros(topic_count),
                self.inverse_temperature,
                thread_pool,
                backend,
            )[:, :topic_count]
            doc_topic[:, span] = expected_counts * compute_reciprocals(expected_counts.sum(axis=1, keepdims=True))
        return doc_topic
