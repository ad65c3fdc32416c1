"""A tree's word distributions: P(w|leaf) = sum_v P(v|leaf) P(w|v), over the nodes v on the leaf's path."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.core.arrays import copy_to_table
from topicdice.core.tree_shape import TreeShape
from topicdice.inference.driver import Engine
from topicdice.inference.em import EM, Smoothing
from topicdice.inference.initialization import InitialTopics
from topicdice.inference.likelihood import normalize_rows
from topicdice.runtime.blocks import BlockMatrix

LEAF_SMOOTHING = 0.01  # the initial weight of its leaves' words in each node; zero is a fixed point of EM
# Unregularized EM moves all probability to the leaves, so P(v|leaf) gets this many pseudo-counts per token.
PATH_PRIOR_WEIGHT = 1.0
DECOMPOSITION_STEPS, TOP_WORD_COUNT = 5, 500
_MIN_PROBABILITY = 1e-100  # prevents denormals


class NodeTopics(NamedTuple):
    """P(v|leaf) for each leaf, and P(w|v) for each node v."""

    path_weights: NDArray[np.float64]  # leaves by nodes, zero off the path
    words: NDArray[np.float64]  # nodes by words

    @classmethod
    def from_medians(cls, shape: TreeShape, topics: NDArray) -> NodeTopics:
        """Initialize each inner node to the word-wise lower median of its children.

        The likelihood does not identify a word's level, since the leaves alone can represent any topics.
        """
        words = np.empty((len(shape.parents), topics.shape[1]))
        words[shape.leaves] = topics
        for node in np.unique(shape.parents[1:])[::-1]:
            child_words = words[shape.children(node)]
            child_words.sort(axis=0)
            words[node] = child_words[(len(child_words) - 1) // 2]
        # Top down, subtract each node's ancestors. `path_sums` has the path's sum for the latest node at each depth.
        path_sums, child_counts, scales = {0: words[0].copy()}, np.bincount(shape.parents[1:]), np.ones(len(words))
        for node, parent in enumerate(shape.parents[1:], 1):
            ancestor_sum = path_sums[shape.depths[parent]]
            scale = _estimate_parent_scale(words[node], ancestor_sum)  # children differ in their use of general words
            scales[node] = scales[parent] * scale
            words[node] = np.maximum(words[node] - scale * ancestor_sum, 0)
            path_sums[shape.depths[node]] = words[node] + scale * ancestor_sum
            if child_counts[parent] == 1:  # an only child and its parent are not identifiable
                words[node] = words[parent] = words[parent] / 2
        for node_words, leaf_mask in zip(words, shape.paths.T, strict=True):
            node_words += (
                LEAF_SMOOTHING * normalize_rows(topics[_get_leaf_span(leaf_mask)].sum(axis=0, dtype=np.float64))
                + _MIN_PROBABILITY
            )
        node_totals = words.sum(axis=1)
        words /= node_totals[:, None]
        return cls(normalize_rows(shape.paths * (node_totals / scales)), words)

    @classmethod
    def from_leaf_topics(cls, shape: TreeShape, topics: NDArray) -> NodeTopics:
        """Decompose fitted leaf `topics` into node topics, by EM on one row for each leaf."""
        node_topics = cls.from_medians(shape, topics)
        pseudo_counts = PATH_PRIOR_WEIGHT * node_topics.path_weights
        for _ in range(DECOMPOSITION_STEPS):
            node_topics.run_em_step(topics, node_topics.compute_leaf_topics(), pseudo_counts)
        return node_topics

    def compute_leaf_topics(self) -> NDArray[np.float64]:
        """Return P(w|leaf), leaves by words."""
        return sp.csr_array(self.path_weights) @ self.words

    # R = n(leaf, w) / (T @ phi);  T <- rownorm(T * (R @ phi') + pseudo);  phi <- rownorm(phi * (T' @ R))
    def run_em_step(self, counts: NDArray, topics: NDArray, pseudo_counts: NDArray) -> None:
        """Run one EM step in place on the leaves' word `counts`. Overwrites `topics`, the current P(w|leaf)."""
        ratios = np.divide(counts, topics, out=topics)
        for path_weights, words in zip(self.path_weights.T, self.words, strict=True):
            leaf_span = _get_leaf_span(path_weights)
            expected_counts = (
                words * np.einsum("k,kw->w", path_weights[leaf_span], ratios[leaf_span]) + _MIN_PROBABILITY
            )
            path_weights[leaf_span] *= np.einsum("kw,w->k", ratios[leaf_span], words)
            words[:] = expected_counts / expected_counts.sum()
        self.path_weights[:] = normalize_rows(self.path_weights + pseudo_counts)


def _get_leaf_span(column: NDArray) -> slice:
    """Return the contiguous range of leaves under a node, from its column of `paths` or `path_weights`."""
    leaves = np.flatnonzero(column)
    return slice(leaves[0], leaves[-1] + 1)


def _estimate_parent_scale(child: NDArray, parent: NDArray) -> float:
    """Return the weighted lower quartile of child / parent over the parent's top words, clipped to [1, 10]."""
    words = np.argpartition(-parent, min(TOP_WORD_COUNT, len(parent) - 1))[:TOP_WORD_COUNT]
    parent_probabilities = parent[words] + _MIN_PROBABILITY
    return float(
        np.clip(
            np.quantile(child[words] / parent_probabilities, 0.25, weights=parent_probabilities, method="inverted_cdf"),
            1,
            10,
        )
    )


class TreeEM(Engine):
    """HPLSA. A PLSA pass gives each leaf's expected word counts, which are then divided among its path's nodes."""

    def __init__(
        self,
        corpus: BlockMatrix,
        node_topics: NodeTopics,
        proportions: Any,
        smoothing: Smoothing,
        inverse_temperature: float,
    ) -> None:
        self.node_topics, self.topics = node_topics, node_topics.compute_leaf_topics()
        self.pseudo_counts = node_topics.path_weights * (PATH_PRIOR_WEIGHT * corpus.token_count / len(self.topics))
        self.em = EM(
            corpus, InitialTopics(copy_to_table(self.topics.T), proportions), smoothing, inverse_temperature, "em"
        )

    def run_pass(self, pass_index: int, pass_count: int) -> float:
        score, counts = self.em.run_pass(pass_index, pass_count), self.em.word_topic[:, : len(self.topics)]
        self.node_topics.run_em_step(counts.T, self.topics, self.pseudo_counts)
        self.topics = self.node_topics.compute_leaf_topics()
        np.multiply(self.topics.T, self.em.totals, out=counts, casting="same_kind")
        return score
