"""The unigram model: one word distribution."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from topicdice.inference.likelihood import compute_doc_log_probabilities, sum_word_counts
from topicdice.inference.sampling import Sample, sample_unigram_mixture
from topicdice.io.archive.schema import UNIGRAM_SCHEMA
from topicdice.models.validation import check_lengths, check_weights, resolve_seed
from topicdice.models.whole_documents import SingleTopicDocumentModel
from topicdice.runtime.thread_pool import ThreadPool


class Unigram(SingleTopicDocumentModel):
    """All tokens are drawn from one word distribution, estimated by maximum likelihood: P(w) = n(w) / N.

    A word that is absent from the training corpus has probability 0, so held-out perplexity can be infinite.
    `BayesianUnigram` avoids that by smoothing.

    Attributes
    ----------
    components_ : ndarray of shape (1, n_words)
        P(w).
    doc_topic_ : ndarray of shape (n_docs, 1)
        All ones, because the model has one topic.
    n_tokens_ : float
        N, the sum of the training counts.
    """

    _schema = UNIGRAM_SCHEMA

    def _fit_counts(self, counts: Any, thread_pool: ThreadPool) -> None:
        totals = sum_word_counts(counts)
        self.n_tokens_ = float(totals.sum())
        self.components_, self.doc_topic_ = totals[None] / self.n_tokens_, self._infer_proportions(counts, thread_pool)

    def _infer_proportions(self, counts: Any, thread_pool: ThreadPool) -> NDArray[np.float64]:
        return np.ones((counts.shape[0], 1))

    def _compute_log_probabilities(self, counts: Any) -> NDArray[np.float64]:
        return compute_doc_log_probabilities(counts, self.components_)[:, 0]

    @classmethod
    def from_parameters(cls, probabilities: ArrayLike) -> Self:
        """Return the model with these word `probabilities`, which are normalized to sum to one."""
        model = cls._build_from_topics(check_weights("probabilities", probabilities, 1)[None])
        model.n_tokens_ = 0.0
        return model

    def sample(self, n_documents: int, length: Any = 100, *, random_state: Any = None) -> Sample:
        """Sample documents of `length` tokens (a scalar, or one value per document)."""
        rng = np.random.default_rng(resolve_seed(random_state))
        return sample_unigram_mixture(np.ones(1), self._get_components(), check_lengths(n_documents, length), rng)
