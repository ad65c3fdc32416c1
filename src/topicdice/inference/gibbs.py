"""LDA by collapsed Gibbs sampling, with estimates averaged over the second half of the sweeps."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.protocol import HostBackend
from topicdice.core.errors import InputError, Parameter
from topicdice.inference.collapsed import CollapsedEngine
from topicdice.inference.dirichlet import compute_log_evidence
from topicdice.inference.driver import has_converged
from topicdice.inference.initialization import InitialTopics
from topicdice.inference.likelihood import get_row_indices, sum_word_counts
from topicdice.inference.priors import Priors
from topicdice.runtime.blocks import Block, BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

MAX_TOKENS = 2**31
MAX_EXACT_COUNT = 2**24  # tokens of one word or document: the limit of exact float32 integers
BURN_IN, PRIOR_UPDATE_INTERVAL = 10, 5
MAX_SAMPLE_COUNT = 16  # at most this many sweeps enter the average
_REMEDY = t"set {Parameter('method')} to cvb0 or variational, which accept these counts."


class Gibbs(CollapsedEngine):
    """A topic assignment for every token, resampled in each sweep."""

    corpus: BlockMatrix[HostBackend]

    def __init__(self, corpus: BlockMatrix, initial_topics: InitialTopics, priors: Priors, seed: int) -> None:
        if initial_topics.pseudo_counts is not None:  # integer counts stay exact under increments and decrements
            initial_topics = initial_topics._replace(pseudo_counts=initial_topics.pseudo_counts.rint())
        super().__init__(corpus, initial_topics, priors, seed)
        self._word_sum = self.corpus.backend.allocate_table(
            corpus.vocabulary_size, self.topic_count, corpus.thread_pool
        )
        self._sample_count = 0
        corpus.map_blocks(corpus.backend.allocate_gibbs_state, self.topic_count)

    def run_pass(self, pass_index: int, pass_count: int) -> float:
        if pass_index >= BURN_IN and pass_index % PRIOR_UPDATE_INTERVAL == 0:
            self.priors.update_estimates(self.corpus, self.word_topic, self.totals, is_expected=False)
        score = self.update_blocks(self.corpus.backend.sample_gibbs_block, pass_index, recount=pass_index == 0)
        if (
            pass_index >= pass_count // 2
            and (pass_count - 1 - pass_index) % (pass_count // (2 * MAX_SAMPLE_COUNT) + 1) == 0
        ):
            self._sample_count += 1
            self.corpus.backend.add_table(self._word_sum, self.word_topic, self.corpus.thread_pool)
            self.corpus.map_blocks(
                lambda block, thread_pool: block.backend.add_table(block.state.doc_sum, block.state.counts, thread_pool)
            )
        return score

    def plan_pass_count(self, scores: list[float], tol: float) -> float:
        """After convergence, run the same number of sweeps again for the average."""
        return 2 * len(scores) if has_converged(scores, tol) else math.inf

    def get_token_topics(self) -> NDArray[np.uint16]:
        """Return each token's current topic, ordered by document and then by word."""
        return np.concatenate(self.corpus.map_blocks(self.corpus.backend.get_token_topics, self.corpus.vocabulary_size))

    def compute_log_joint(self) -> float:
        """Return log p(w, z) of the current topic assignments."""
        alpha, beta, topic_count = self.priors.alpha, self.priors.beta, self.topic_count
        doc_evidence = self.corpus.map_blocks(
            lambda block, _: compute_log_evidence(block.state.counts[:, :topic_count], alpha).sum()
        )
        token_counts = self.word_topic[:, :topic_count].copy()
        self.corpus.backend.add_pseudo_counts(token_counts, self.pseudo_counts, -1)
        return float(sum(doc_evidence) + compute_log_evidence(token_counts.T, beta).sum())

    def average_samples(self) -> None:
        """Replace the final counts by their means over the samples. No sweep can run afterwards."""
        self.word_topic = self._word_sum / np.float32(self._sample_count)
        self.corpus.map_blocks(_average_block, np.float32(self._sample_count))


def check_counts(counts: Any) -> None:
    """Raise InputError for non-integer counts, or counts beyond the sampler's limits, before any allocation."""
    if counts.dtype.kind == "f" and (fractions := counts.data[counts.data % 1 > 0]).size:
        raise InputError(t"Gibbs sampling requires integer counts, but X contains {fractions[0]:g}; {_REMEDY}")
    token_count = counts.data.sum(dtype=np.float64)
    if token_count >= MAX_EXACT_COUNT and (
        token_count >= MAX_TOKENS
        or max(sum_word_counts(counts).max(), counts.sum(axis=1, dtype=np.float64).max()) >= MAX_EXACT_COUNT
    ):
        limits = f"fewer than {MAX_TOKENS:,} tokens, and fewer than {MAX_EXACT_COUNT:,} of one word or in one document"
        raise InputError(t"Gibbs sampling requires {limits}; {_REMEDY}")


def check_corpus(corpus: BlockMatrix) -> None:
    """Apply `check_counts` to each block of an out-of-core corpus, whose total token count is unlimited."""
    vocabulary_size = corpus.vocabulary_size
    corpus.map_blocks(lambda block, _: check_counts(block.build_csr(vocabulary_size)))
    if corpus.token_count >= MAX_EXACT_COUNT and corpus.compute_word_totals().max() >= MAX_EXACT_COUNT:
        raise InputError(t"Gibbs sampling requires fewer than {MAX_EXACT_COUNT:,} tokens of one word; {_REMEDY}")


def count_assignments(counts: Any, token_topics: NDArray, topic_count: int) -> tuple[Any, Any]:
    """Return sparse documents-by-topics and topics-by-words counts of the assignments `token_topics`."""
    repeats, ones = counts.data.astype(np.int64), np.ones(len(token_topics))
    docs, words = np.repeat(get_row_indices(counts), repeats), np.repeat(counts.indices, repeats)
    return (
        sp.csr_array((ones, (docs, token_topics)), (counts.shape[0], topic_count)),
        sp.csr_array((ones, (token_topics, words)), (topic_count, counts.shape[1])),
    )


def _average_block(block: Block, thread_pool: ThreadPool, sample_count: np.float32) -> None:
    block.state.counts = block.state.doc_sum / sample_count
