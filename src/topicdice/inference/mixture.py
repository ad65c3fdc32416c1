"""The mixture of unigrams by EM."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.protocol import HostBackend
from topicdice.inference.driver import Engine
from topicdice.inference.initialization import InitialTopics
from topicdice.inference.likelihood import compute_doc_log_probabilities
from topicdice.runtime.blocks import Block, BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool, split_table_rows

_MIN_PROBABILITY = 1e-300  # keeps a logarithm finite


class MixtureEM(Engine):
    """Each pass computes the documents' topic posteriors, then the topics' word distributions."""

    resumable = True

    def __init__(self, corpus: BlockMatrix[HostBackend], initial_topics: InitialTopics, smoothing: float) -> None:
        self.corpus, self.smoothing = corpus, max(smoothing, _MIN_PROBABILITY)
        topic_count = len(initial_topics.weights)
        self.weights = np.full(topic_count, 1 / topic_count)
        self.word_topic = initial_topics.word_topic[:, :topic_count].astype(np.float64)
        self.word_topic /= self.word_topic.sum(axis=0)

    def run_pass(self, pass_index: int, pass_count: int) -> float:
        logs, counts = self.word_topic, np.full_like(self.word_topic, self.smoothing)
        self.corpus.thread_pool.map(lambda span: np.log(logs[span], out=logs[span]), split_table_rows(*logs.shape))
        scores, topic_sizes = zip(
            *self.corpus.map_blocks(_update_block, np.log(self.weights), logs, counts, accumulators=[counts]),
            strict=True,
        )
        self.weights = np.maximum(np.sum(topic_sizes, axis=0) / np.sum(topic_sizes), _MIN_PROBABILITY)
        counts /= counts.sum(axis=0)
        self.word_topic = np.maximum(counts, _MIN_PROBABILITY, out=counts)
        return sum(scores) / self.corpus.token_count

    def plan_pass_count(self, scores: list[float], tol: float) -> float:
        """Posteriors become one-hot within a few passes, so one pass without a change shows convergence."""
        return len(scores) if len(scores) > 2 and abs(scores[-1] - scores[-2]) < tol else np.inf


def _update_block(
    block: Block[HostBackend], thread_pool: ThreadPool, log_weights: NDArray, logs: NDArray, counts: NDArray
) -> tuple[float, NDArray]:
    responsibilities = np.tile(log_weights, (len(block.lengths), 1))
    block.backend.multiply_counts(block, thread_pool, False, logs, responsibilities)
    score = sum(
        thread_pool.map(
            lambda span: _normalize_log_joint(responsibilities[span]).sum(), split_table_rows(*responsibilities.shape)
        )
    )
    block.backend.multiply_counts(block, thread_pool, True, responsibilities, counts)
    return float(score), responsibilities[block.lengths > 0].sum(axis=0)


def compute_posteriors(counts: Any, topics: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """Return P(topic | document) under the mixture of unigrams."""
    responsibilities = compute_doc_log_probabilities(counts, topics, min_probability=_MIN_PROBABILITY) + np.log(
        np.maximum(weights, _MIN_PROBABILITY)
    )
    _normalize_log_joint(responsibilities)
    return responsibilities


def _normalize_log_joint(logs: NDArray) -> NDArray[np.float64]:
    """Convert rows of log P(z, document) to P(z | document) in place, and return each log P(document)."""
    row_maxima = logs.max(axis=1, keepdims=True)
    np.exp(np.maximum(logs - row_maxima, np.log(_MIN_PROBABILITY) / 2), out=logs)  # the floor prevents denormals
    sums = logs.sum(axis=1, keepdims=True)
    logs /= sums
    return (row_maxima + np.log(sums))[:, 0]
