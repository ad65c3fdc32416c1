"""Hierarchical PLSA, after Gaussier, Goutte, Popat and Chen (2002)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.registry import get_host_backend
from topicdice.core.tree_shape import TreeShape
from topicdice.inference.driver import run_passes
from topicdice.inference.em import Smoothing
from topicdice.inference.fold_in import extract_mixtures, fold_in_tempered
from topicdice.inference.mixture import compute_posteriors
from topicdice.inference.sampling import Sample, sample_dirichlet, sample_from_mixtures
from topicdice.inference.tree.leaf_clustering import compute_inverse_temperatures, scale_rows
from topicdice.inference.tree.node_topics import NodeTopics, TreeEM
from topicdice.io.archive.schema import HPLSA_SCHEMA
from topicdice.models.hierarchy import TreeModel
from topicdice.models.validation import check_lengths, resolve_seed
from topicdice.runtime.blocks import BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

DEFAULT_INVERSE_TEMPERATURE, LABELED_INVERSE_TEMPERATURE, DEFAULT_SMOOTHING = 0.9, 0.7, 0.01


class HPLSA(TreeModel):
    """A tree of topics, in which a document mixes leaves, and each word comes from its leaf or an ancestor.

    Parameters
    ----------
    n_components : int, optional
        The number of leaves for `tree="auto"`. None estimates it from the data.
    tree : "auto", tuple of int, or taxonomy, default="auto"
        (4, 3) is four branches of three leaves. A taxonomy is a nested mapping or a list of paths, and is used with
        labels in `fit`. "auto" derives the tree from the labels or, without labels, from the data.
    inverse_temperature : "auto" or float, default="auto"
        As in `PLSA`. "auto" is 0.9, or 0.7 with labels.
    smoothing : "auto" or float, default="auto"
        A pseudo-count for each word in each leaf. "auto" is 0.01. With labels, the smoothing is learned.
    max_iter, tol, random_state, n_jobs, verbose
        As in `PLSA`. With labels there is one pass.

    Attributes
    ----------
    tree_ : Tree
        The nodes, their names and their word distributions.
    components_ : ndarray of shape (n_leaves, n_words)
        P(w|leaf), including the words that a leaf draws from its ancestors.
    weights_ : ndarray of shape (n_leaves,)
        P(leaf).
    doc_topic_ : ndarray of shape (n_docs, n_leaves)
        P(leaf|d) for the training documents.
    concentration_ : float
        The Dirichlet concentration that reproduces the variance of `doc_topic_`. `sample` uses it.
    trust_, odds_ : ndarray
        With labels only: the coefficients and class priors that convert topic proportions to label probabilities.
    history_, n_iter_
        As in `PLSA`.
    """

    _schema = HPLSA_SCHEMA
    _label_feature_count = 1

    def _fit_tree(
        self, counts: Any, shape: TreeShape, topics: NDArray, sharpness: float, thread_pool: ThreadPool
    ) -> NodeTopics:
        leaf_count = len(topics)
        proportions = (
            compute_posteriors(
                scale_rows(counts, compute_inverse_temperatures(counts, sharpness)), topics, np.ones(leaf_count)
            )
            + 0.1 / leaf_count
        )
        corpus, smoothing = (
            BlockMatrix(counts, leaf_count, thread_pool, get_host_backend()),
            Smoothing(1 / leaf_count, self._resolve_parameter("smoothing", DEFAULT_SMOOTHING)),
        )
        engine = TreeEM(
            corpus,
            NodeTopics.from_medians(shape, topics),
            proportions,
            smoothing,
            self._resolve_parameter("inverse_temperature", DEFAULT_INVERSE_TEMPERATURE),
        )
        self._record_history(run_passes(engine, self.max_iter, self.tol))
        self.components_, self.weights_ = engine.topics, engine.em.compute_topic_weights()
        self.doc_topic_ = extract_mixtures(corpus, np.zeros(leaf_count))
        return engine.node_topics

    def _store_tree(
        self, shape: TreeShape, names: list[str], labels: list[str] | None, node_topics: NodeTopics
    ) -> None:
        super()._store_tree(shape, names, labels, node_topics)
        # Under Dir(c m), the mean of sum theta^2 is (c sum m^2 + 1) / (c + 1).
        mean_square, squared_mean = (
            np.square(self.doc_topic_).sum(axis=1).mean(),
            np.square(self.doc_topic_.mean(axis=0)).sum(),
        )
        self.concentration_ = float(max(1 - mean_square, 1e-6) / max(mean_square - squared_mean, 1e-6))

    def _infer_unlabeled_proportions(self, counts: Any, thread_pool: ThreadPool) -> NDArray[np.float64]:
        return _fold_in_documents(
            counts,
            self.components_,
            self._resolve_parameter("inverse_temperature", DEFAULT_INVERSE_TEMPERATURE),
            thread_pool,
        )

    def _compute_label_features(self, counts: Any, topics: NDArray, thread_pool: ThreadPool) -> NDArray[np.float64]:
        return np.log(
            _fold_in_documents(
                counts, topics, self._resolve_parameter("inverse_temperature", LABELED_INVERSE_TEMPERATURE), thread_pool
            )
        )[None]

    def sample(self, n_documents: int, length: Any = 100, *, random_state: Any = None) -> Sample:
        """Sample documents of `length` tokens, with topic proportions that have the training mean and variance."""
        topics, rng = self._get_components(), np.random.default_rng(resolve_seed(random_state))
        lengths = check_lengths(n_documents, length)
        proportions = sample_dirichlet(np.maximum(self.concentration_ * self.weights_, 1e-12), n_documents, rng)
        return sample_from_mixtures(proportions, topics, lengths, rng)


def _fold_in_documents(
    counts: Any, topics: NDArray, inverse_temperature: float, thread_pool: ThreadPool
) -> NDArray[np.float64]:
    pseudo_counts, backend = np.full(len(topics), 1 / len(topics)), get_host_backend()
    return backend.normalize_mixtures(
        fold_in_tempered(counts, topics, pseudo_counts, inverse_temperature, thread_pool, backend),
        pseudo_counts,
        thread_pool,
    )
