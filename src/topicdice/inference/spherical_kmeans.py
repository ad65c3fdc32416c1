"""Spherical k-means of dense vectors, and agglomerative merging of its clusters."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.inference.matrix_products import multiply_matrices, normalize_rows
from topicdice.runtime.thread_pool import ThreadPool, split_range

BLOCK_ROW_COUNT = 2048


def sum_by_label(vectors: NDArray, labels: NDArray, label_count: int, thread_pool: ThreadPool) -> NDArray[np.float32]:
    """Return the sum of the rows that have each label."""
    entries = np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1)
    return multiply_matrices(sp.csc_array(entries, (label_count, len(labels))).tocsr(), vectors, thread_pool)


def run_spherical_kmeans(
    vectors: NDArray, centroids: NDArray, iteration_count: int, thread_pool: ThreadPool
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return each row's cluster index and each cluster's vector sum. Needs `limit_blas_threads`."""
    labels = np.zeros(len(vectors), np.intp)

    def assign_block(block: slice) -> None:
        labels[block] = (vectors[block] @ directions).argmax(axis=1)

    for _ in range(iteration_count):
        directions = normalize_rows(centroids).T
        thread_pool.map(assign_block, split_range(len(vectors), BLOCK_ROW_COUNT))
        centroids = sum_by_label(vectors, labels, len(centroids), thread_pool)
    return labels, centroids


def merge_clusters(sums: NDArray, cluster_count: int) -> NDArray[np.float32]:
    """Merge the pair of vector sums with the least |a| + |b| - |a + b| until `cluster_count` sums remain."""
    sums = sums.astype(np.float64)
    active_mask = np.ones(len(sums), bool)
    norms = np.linalg.norm(sums, axis=1)

    def compute_costs(index: int) -> NDArray[np.float64]:
        merged_norms = np.sqrt(np.maximum(norms**2 + norms[index] ** 2 + 2 * (sums @ sums[index]), 0))
        row = np.where(active_mask, norms + norms[index] - merged_norms, np.inf)
        row[index] = np.inf
        return row

    costs = np.array([compute_costs(index) for index in range(len(sums))])
    nearest, indices = costs.argmin(axis=1), np.arange(len(sums))
    for _ in range(len(sums) - cluster_count):
        target = int(costs[indices, nearest].argmin())
        source = nearest[target]
        sums[target] += sums[source]
        norms[target], active_mask[source] = np.linalg.norm(sums[target]), False
        costs[source] = costs[:, source] = np.inf
        costs[target] = costs[:, target] = compute_costs(target)
        stale_mask = active_mask & ((nearest == source) | (nearest == target) | (indices == target))
        nearest[stale_mask] = costs[stale_mask].argmin(axis=1)
    return sums[active_mask].astype(np.float32)
