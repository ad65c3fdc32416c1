"""Multinomial asymmetric hierarchical analysis, after Vinokourov and Girolami (2002)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.registry import get_host_backend
from topicdice.core.tree_shape import TreeShape
from topicdice.inference.driver import run_passes
from topicdice.inference.likelihood import compute_doc_log_probabilities, drop_empty_columns, normalize_rows
from topicdice.inference.mixture import compute_posteriors
from topicdice.inference.tree.leaf_clustering import (
    TreeMixtureEM,
    compute_inverse_temperatures,
    compute_parent_priors,
    scale_rows,
)
from topicdice.inference.tree.node_topics import NodeTopics
from topicdice.io.archive.schema import MASHA_SCHEMA
from topicdice.models.hierarchy import TreeModel
from topicdice.models.validation import is_auto
from topicdice.models.whole_documents import DocumentMixtureModel
from topicdice.runtime.blocks import BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

DEFAULT_SMOOTHING = 0.1


class MASHA(TreeModel, DocumentMixtureModel):
    """A tree of topics, in which each document belongs to one root-to-leaf path that generates all its words.

    Parameters
    ----------
    n_components, tree
        As in `HPLSA`.
    inverse_temperature : "auto" or float, default="auto"
        The exponent of a document's likelihood; 1 is standard EM. For a document of n tokens, "auto" is
        min(1, `sharpness_` / sqrt(n)). With labels, the exponent is learned.
    smoothing : "auto" or float, default="auto"
        The mean pseudo-count of a word in a node. Pseudo-counts are proportional to the parent's word distribution.
        "auto" is 0.1. With labels, the smoothing is learned.
    max_iter, tol, random_state, n_jobs, verbose
        As in `HPLSA`.

    Attributes
    ----------
    tree_, components_, weights_, doc_topic_, trust_, odds_, history_, n_iter_
        As in `HPLSA`.
    sharpness_ : float
        Without labels only: the smallest of 1, 2, 4, ... at which the leaves remain distinct.
    """

    _schema = MASHA_SCHEMA
    _label_feature_count = 2

    def _temper_counts(self, counts: Any) -> Any:
        uses_sharpness = is_auto(self.inverse_temperature)
        return scale_rows(
            counts,
            compute_inverse_temperatures(counts, self.sharpness_)
            if uses_sharpness
            else float(self.inverse_temperature),
        )

    def _fit_tree(
        self, counts: Any, shape: TreeShape, topics: NDArray, sharpness: float, thread_pool: ThreadPool
    ) -> NodeTopics:
        self.sharpness_ = sharpness
        tempered_counts = self._temper_counts(counts)
        self._fit_leaves(
            tempered_counts, shape, topics, tempered_counts.data.sum() / counts.data.sum(dtype=np.float64), thread_pool
        )
        self.doc_topic_ = compute_posteriors(tempered_counts, self.components_, self.weights_)
        return NodeTopics.from_leaf_topics(shape, self.components_)

    def _fit_leaves(
        self,
        tempered_counts: Any,
        shape: TreeShape,
        topics: NDArray,
        mean_inverse_temperature: float,
        thread_pool: ThreadPool,
    ) -> None:
        word_counts = (tempered_counts.T @ compute_posteriors(tempered_counts, topics, np.ones(len(topics)))).T
        word_counts = compute_parent_priors(
            shape, word_counts, self._resolve_parameter("smoothing", DEFAULT_SMOOTHING) * mean_inverse_temperature
        )
        engine = TreeMixtureEM(
            BlockMatrix(tempered_counts, len(topics), thread_pool, get_host_backend()), topics, word_counts
        )
        self._record_history(run_passes(engine, self.max_iter, self.tol))
        self.weights_, self.components_ = engine.weights, np.ascontiguousarray(engine.word_topic.T)

    def _infer_unlabeled_proportions(self, counts: Any, thread_pool: ThreadPool) -> NDArray[np.float64]:
        return compute_posteriors(self._temper_counts(counts), self.components_, self.weights_)

    def _compute_label_features(self, counts: Any, topics: NDArray, thread_pool: ThreadPool) -> NDArray[np.float64]:
        """Return the log-likelihood and the sum of P(leaf|w) over tokens. The latter is robust to rare words."""
        compact_counts, word_ids = drop_empty_columns(scale_rows(counts, compute_inverse_temperatures(counts, 1.0)))
        log_likelihoods = compute_doc_log_probabilities(compact_counts, topics[:, word_ids], min_probability=1e-300)
        return np.stack(
            [
                log_likelihoods - log_likelihoods.max(axis=1, keepdims=True),
                compact_counts @ normalize_rows(topics.T[word_ids]),
            ]
        )
