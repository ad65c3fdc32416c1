"""The mixture of unigrams: one topic per document."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from topicdice.backends.registry import get_host_backend
from topicdice.core.errors import InputError
from topicdice.inference.driver import run_passes
from topicdice.inference.initialization import initialize_topics
from topicdice.inference.likelihood import normalize_rows
from topicdice.inference.mixture import MixtureEM, compute_posteriors
from topicdice.inference.sampled_initialization import initialize_from_sample
from topicdice.io.archive.schema import MIXTURE_SCHEMA
from topicdice.models.base import IterativeModel
from topicdice.models.validation import PRIOR_RANGE, check_number, check_weights, resolve_seed
from topicdice.models.whole_documents import DocumentMixtureModel
from topicdice.runtime.blocks import BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool


class UnigramMixture(IterativeModel, DocumentMixtureModel):
    """Each document has one topic, which generates all its words. Recommended for very short texts.

    Parameters
    ----------
    n_components : int, default=20
        Number of topics.
    smoothing : float, default=0.1
        A pseudo-count for each word in each topic. 0 disables smoothing.
    max_iter, tol, random_state, n_jobs, verbose
        As in `LDA`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_words)
        P(w|z). Each row sums to one.
    weights_ : ndarray of shape (n_components,)
        P(z), the proportion of documents in each topic.
    doc_topic_ : ndarray of shape (n_docs, n_components)
        The posterior of each training document's topic.
    history_ : ndarray of shape (n_iter_,)
        Training perplexity at the start of each pass.
    n_iter_ : int
        Number of passes run.
    """

    accepts_partitions = True
    _schema = MIXTURE_SCHEMA

    def __init__(
        self,
        n_components: int = 20,
        *,
        smoothing: float = 0.1,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.smoothing = smoothing
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("smoothing", self.smoothing, 0, PRIOR_RANGE[1])

    def _fit_counts(self, counts: Any, thread_pool: ThreadPool) -> None:
        topic_count, seed = int(self.n_components), resolve_seed(self.random_state)
        corpus = BlockMatrix(counts, topic_count, thread_pool, get_host_backend())
        initial_topics = initialize_from_sample(
            corpus, partial(initialize_topics, use_general_topic=False), topic_count, seed
        )
        engine = MixtureEM(corpus, initial_topics, float(self.smoothing))
        self._record_history(run_passes(engine, self.max_iter, self.tol))
        self.weights_, self.components_ = engine.weights, engine.word_topic.T
        if corpus.in_memory:
            self.doc_topic_ = self._infer_proportions(counts, thread_pool)

    def _infer_proportions(self, counts: Any, thread_pool: ThreadPool) -> NDArray[np.float64]:
        return compute_posteriors(counts, self.components_, self.weights_)

    @classmethod
    def from_parameters(cls, components: ArrayLike, weights: ArrayLike) -> Self:
        """Return the model with these `components`, of shape (n_topics, n_words), and these mixture `weights`."""
        model = cls._build_from_topics(check_weights("components", components, 2))
        model.weights_ = normalize_rows(check_weights("weights", weights, 1))
        if len(model.weights_) != model.n_components:
            raise InputError(f"components has {model.n_components} topics, but weights has {len(model.weights_)}.")
        return model
