"""PLSA by tempered, smoothed EM, by the multiplicative updates of KL-NMF, or by alternating the two.

The tables store counts plus pseudo-counts. Document normalizers cancel in the E-step, and topic normalizers are
passed as one vector, so no table is normalized between passes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.protocol import Backend, DeviceArray
from topicdice.inference.driver import CONVERGENCE_WINDOW, Engine
from topicdice.inference.factors import DocState, Factor
from topicdice.inference.initialization import InitialTopics
from topicdice.runtime.blocks import Block, BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

COUNT_FLOOR = 1e-10  # times the mean cell, added to every count: zero is a fixed point of EM
METHODS = ("em", "nmf", "hybrid")


class Smoothing(NamedTuple):
    """Pseudo-counts of each topic in a document, and of each word in a topic."""

    doc: float
    word: float


class EM(Engine):
    """PLSA at a fixed `inverse_temperature`."""

    resumable = True

    def __init__(
        self,
        corpus: BlockMatrix[Backend],
        initial_topics: InitialTopics,
        smoothing: Smoothing,
        inverse_temperature: float,
        method: str,
    ) -> None:
        self.corpus, self.inverse_temperature, self.method = corpus, inverse_temperature, method
        self.topic_count = initial_topics.weights.shape[-1]
        floor = COUNT_FLOOR * corpus.token_count / corpus.cell_count
        self.pseudo_counts = Smoothing(smoothing.doc + floor, smoothing.word + floor)
        word_topic = corpus.backend.copy_to_device(initial_topics.word_topic)
        self.words, self.guided_counts = (
            Factor(word_topic, self.topic_count, corpus.backend, corpus.thread_pool),
            initial_topics.pseudo_counts,
        )
        self.totals = corpus.backend.sum_columns(word_topic, self.topic_count, corpus.thread_pool)
        corpus.map_blocks(_allocate_state, initial_topics.weights)

    @property
    def word_topic(self) -> DeviceArray:
        return self.words.counts

    def run_pass(self, pass_index: int, pass_count: int) -> float:
        """Return the tempered log-likelihood per token from before the update."""
        corpus, scale = self.corpus, self.totals**-self.inverse_temperature
        is_nmf_pass = self.method == "nmf" or (
            self.method == "hybrid" and pass_index % CONVERGENCE_WINDOW < CONVERGENCE_WINDOW // 2
        )
        self.words.prepare_tempered(corpus.thread_pool, self.inverse_temperature)
        words = self.words.copy_without_counts()
        results = corpus.map_blocks(
            _update_block, words, scale, self.inverse_temperature, self.pseudo_counts.doc, accumulators=[words.gradient]
        )
        scores, doc_totals = zip(*results, strict=True)
        if is_nmf_pass:  # NMF uses the updated document factor, where EM uses the previous one
            corpus.backend.clear_table(words.gradient)
            corpus.map_blocks(_add_word_gradient, words, scale, self.inverse_temperature, accumulators=[words.gradient])
        self.totals = corpus.backend.collect_counts(self.words, scale, self.pseudo_counts.word, corpus.thread_pool)
        if is_nmf_pass:  # NMF applies the change in each topic's total to the product of both factors
            word_side_totals = self.totals + corpus.document_count * self.pseudo_counts.doc
            corpus.map_blocks(
                _rescale_block, word_side_totals / (sum(doc_totals) + corpus.vocabulary_size * self.pseudo_counts.word)
            )
        self.totals += corpus.backend.add_pseudo_counts(self.word_topic, self.guided_counts)
        return sum(scores) / (self.inverse_temperature * corpus.token_count)

    def compute_topic_weights(self) -> NDArray[np.float64]:
        """Return P(z): the mean of the documents' topic proportions, weighted by document length."""
        return np.sum(self.corpus.map_blocks(_count_topic_tokens, self.topic_count), axis=0) / self.corpus.token_count


def _count_topic_tokens(block: Block[Backend], thread_pool: ThreadPool, topic_count: int) -> NDArray[np.float64]:
    mixtures = block.backend.normalize_mixtures(block.state.counts, np.zeros(topic_count), thread_pool)
    return np.einsum("d,dk->k", block.lengths, mixtures)


def _allocate_state(block: Block[Backend], thread_pool: ThreadPool, weights: NDArray) -> None:
    values = weights if weights.ndim == 1 else weights[block.span]
    block.state = DocState(block.backend.broadcast_table(values, len(block.lengths), weights.shape[-1]))


def _update_block(
    block: Block[Backend],
    thread_pool: ThreadPool,
    words: Factor,
    scale: NDArray,
    inverse_temperature: float,
    pseudo_counts: float,
) -> tuple[float, NDArray]:
    docs = Factor(block.state.counts, len(scale), block.backend, thread_pool)
    normalizer = inverse_temperature * block.backend.sum_log_normalizers(block, docs.counts)
    docs.prepare_tempered(thread_pool, inverse_temperature)
    score = block.backend.accumulate_gradients(block, thread_pool, docs, words, scale)
    return score - normalizer, block.backend.collect_counts(docs, scale, pseudo_counts, thread_pool)


def _add_word_gradient(
    block: Block[Backend], thread_pool: ThreadPool, words: Factor, scale: NDArray, inverse_temperature: float
) -> None:
    docs = Factor(block.state.counts, len(scale), block.backend, thread_pool)
    docs.prepare_tempered(thread_pool, inverse_temperature)
    block.backend.accumulate_gradients(block, thread_pool, docs, words, scale)


def _rescale_block(block: Block[Backend], thread_pool: ThreadPool, scale_factors: NDArray) -> None:
    block.backend.scale_columns(block.state.counts, scale_factors)
