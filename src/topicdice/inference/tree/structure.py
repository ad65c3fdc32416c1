"""Assign similar topics to adjacent leaves, of a given tree shape or of one built from their similarity."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import silhouette_score

from topicdice.core.tree_shape import TreeShape
from topicdice.runtime.blas import limit_blas_threads

RESTART_COUNT, MAX_RESTART_LEAVES = 20, 100  # larger trees use no random restarts
MAX_BRANCHES, MAX_LEARNED_DEPTH = 8, 3
MIN_SILHOUETTE = 0.06  # a clustering with a lower silhouette is rejected


def _compute_gram_matrix(topics: NDArray) -> NDArray[np.float64]:
    """Return the Gram matrix of the centered square roots of `topics`."""
    deviations = np.sqrt(topics, dtype=np.float64)
    deviations -= deviations.mean(axis=0)
    with limit_blas_threads():
        return deviations @ deviations.T


def compute_similarity(topics: NDArray) -> NDArray[np.float64]:
    """Return the correlation matrix of the square roots of `topics`."""
    products = _compute_gram_matrix(topics)
    norms = np.sqrt(np.maximum(products.diagonal(), 1e-300))
    return np.clip(products / norms / norms[:, None], -1, 1)


def merge_topics(topics: NDArray, sizes: NDArray, topic_count: int) -> NDArray:
    """Merge topics by Ward's criterion until `topic_count` remain."""
    products, topics, sizes = _compute_gram_matrix(topics), topics.copy(), sizes + 1e-12
    merged_penalty = np.zeros(len(topics))  # infinite for a merged topic
    for _ in range(len(topics) - topic_count):
        squared_norms = products.diagonal() + merged_penalty
        costs = (squared_norms[:, None] + squared_norms - 2 * products) / (1 / sizes[:, None] + 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        target, source = np.unravel_index(costs.argmin(), costs.shape)
        sizes[target], merged_penalty[source] = sizes[target] + sizes[source], np.inf
        for rows in (topics, products, products.T):
            rows[target] += (rows[source] - rows[target]) * (sizes[source] / sizes[target])
    return topics[merged_penalty == 0]


def assign_leaves(similarity: NDArray, shape: TreeShape, rng: np.random.Generator) -> NDArray[np.intp]:
    """Assign a topic to each leaf, to maximize the sum over pairs of similarity times the common ancestor count."""
    if len(similarity) < 3:
        return np.arange(len(similarity))
    ancestor_counts = np.einsum("jv,kv->jk", shape.paths, shape.paths, dtype=np.float64)
    np.fill_diagonal(ancestor_counts, 0)
    orders = [leaves_list(_compute_linkage(_compute_distances(similarity)))]
    orders += [rng.permutation(len(similarity)) for _ in range(RESTART_COUNT * (len(similarity) <= MAX_RESTART_LEAVES))]
    orders = [_optimize_by_swaps(similarity, ancestor_counts, order) for order in orders]
    # Symmetric orders have equal objectives; round so that floating-point error does not break the tie.
    return max(orders, key=lambda order: (similarity[np.ix_(order, order)] * ancestor_counts).sum().round(9))


def _optimize_by_swaps(similarity: NDArray, ancestor_counts: NDArray, order: NDArray) -> NDArray[np.intp]:
    """Swap the pair of topics with the largest gain until no swap has a positive gain."""
    ordered_similarity = similarity[np.ix_(order, order)]
    np.fill_diagonal(ordered_similarity, 0)
    leaf_scores = np.einsum("ik,kj->ij", ordered_similarity, ancestor_counts)  # [i, j]: leaf i's topic moved to leaf j
    while True:
        move_gains = leaf_scores - leaf_scores.diagonal()[:, None]
        gains = move_gains + move_gains.T + 2 * ordered_similarity * ancestor_counts
        i, j = np.unravel_index(gains.argmax(), gains.shape)
        if gains[i, j] < 1e-9:
            return order
        leaf_scores += np.outer(
            ordered_similarity[:, j] - ordered_similarity[:, i], ancestor_counts[i] - ancestor_counts[j]
        )
        for rows in (order, leaf_scores, ordered_similarity, ordered_similarity.T):
            rows[[i, j]] = rows[[j, i]]


def build_tree_shape(similarity: NDArray) -> tuple[TreeShape, NDArray[np.intp]]:
    """Split the topics recursively into the groups with the highest silhouette. Return the shape and leaf order."""
    distances, order = _compute_distances(similarity), []

    def build_branches(members: NDArray, depth: int) -> list[Any]:
        if len(members) == 1 and depth:
            order.append(members[0])
            return []
        member_distances = distances[np.ix_(members, members)]
        groups = _select_groups(member_distances) if depth + 1 < MAX_LEARNED_DEPTH else np.arange(len(members))
        return [build_branches(members[groups == group], depth + 1) for group in np.unique(groups)]

    return TreeShape.from_nested_lists(build_branches(np.arange(len(similarity)), 0)), np.array(order)


def _select_groups(distances: NDArray) -> NDArray:
    best_score, groups = MIN_SILHOUETTE, np.arange(len(distances))
    for group_count in range(2, min(MAX_BRANCHES + 1, len(distances))):
        cluster_labels = fcluster(_compute_linkage(distances), group_count, "maxclust")
        if (
            cluster_labels.max() > 1
            and (score := silhouette_score(distances, cluster_labels, metric="precomputed")) > best_score
        ):
            best_score, groups = score, cluster_labels
    return groups


def _compute_distances(similarity: NDArray) -> NDArray[np.float64]:
    return squareform(squareform(1 - similarity, checks=False))


def _compute_linkage(distances: NDArray) -> NDArray:
    return linkage(squareform(distances), "average")
