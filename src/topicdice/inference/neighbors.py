"""Approximate nearest neighbors by dot product, of sparse or dense rows. Results do not depend on the thread count."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.registry import get_host_backend
from topicdice.inference.matrix_products import get_csr_arrays, normalize_rows
from topicdice.inference.spherical_kmeans import run_spherical_kmeans
from topicdice.runtime.blas import limit_blas_threads
from topicdice.runtime.thread_pool import ThreadPool, split_range

POSTING_BUDGET = 8000  # postings that one sparse query reads
CANDIDATES_PER_NEIGHBOR = 3  # sparse rows that are rescored exactly
MAX_EXACT_ROW_COUNT = 2000  # dense searches of at most this many rows are exact
PROBE_COUNT = 12  # clusters that one dense query reads
MAX_CLUSTER_RATIO = 8  # a cluster is truncated at this multiple of the mean size, which bounds the cost of duplicates
SAMPLE_ROWS_PER_CLUSTER = 40
BLOCK_ROW_COUNT = 1024


class Neighbors(NamedTuple):
    """Arrays of shape (query_count, neighbor_count), most similar first.

    Only positive similarities count. Unused positions have the index -1 and the similarity 0.
    """

    indices: NDArray[np.int32]
    similarities: NDArray[np.float32]

    def to_csr(self, row_count: int) -> Any:
        """Return the similarities as a sparse array of shape (query_count, row_count)."""
        valid_mask = self.indices >= 0
        offsets = np.concatenate([[0], np.cumsum(valid_mask.sum(axis=1))])
        return sp.csr_array(
            (self.similarities[valid_mask], self.indices[valid_mask], offsets), (len(valid_mask), row_count)
        )


def find_neighbors(
    rows: Any, neighbor_count: int, thread_pool: ThreadPool, *, queries: Any = None, seed: int = 0
) -> Neighbors:
    """Find the `neighbor_count` rows with the largest dot product for each query.

    `rows` and `queries` are both sparse and non-negative, or both dense. L2-normalized rows give cosines. Without
    `queries`, each row is a query and is not its own neighbor. Sparse search takes linear time. Dense search reads
    O(sqrt(row_count)) rows for each query, and `seed` initializes its clusters.
    """
    if queries is not None and queries.shape[1] != rows.shape[1]:
        raise ValueError(f"queries has {queries.shape[1]} columns, but rows has {rows.shape[1]}.")
    shape = (rows if queries is None else queries).shape[0], neighbor_count
    heaps = Neighbors(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
    if min(*shape, *rows.shape) == 0:
        return heaps
    if sp.issparse(rows):
        _search_sparse(rows, queries, heaps, thread_pool)
    else:
        with limit_blas_threads():
            _search_dense(np.asarray(rows, np.float32), queries, heaps, thread_pool, np.random.default_rng(seed))
    order = np.argsort(-heaps.similarities, axis=1, kind="stable")
    return Neighbors(np.take_along_axis(heaps.indices, order, 1), np.take_along_axis(heaps.similarities, order, 1))


def _search_sparse(rows: Any, queries: Any, heaps: Neighbors, thread_pool: ThreadPool) -> None:
    """Search an inverted index whose posting lists descend in weight."""
    rows = sp.csr_array(rows, dtype=np.float32)
    column_order = np.argsort(np.bincount(rows.indices, minlength=rows.shape[1]), kind="stable")
    columns = rows.tocsc()[:, column_order]
    row_arrays = query_arrays = get_csr_arrays(columns.tocsr())
    if queries is not None:
        query_arrays = get_csr_arrays(sp.csc_array(queries, dtype=np.float32)[:, column_order].tocsr())

    # Positive float32 values have the order of their bit patterns, so one integer key sorts by column and weight.
    offsets, posting_rows, weights = get_csr_arrays(columns)
    column_keys = np.repeat(np.arange(rows.shape[1], dtype=np.int64) << 32, np.diff(offsets))
    order = np.argsort(column_keys - weights.view(np.int32), kind="stable")
    postings = offsets, posting_rows[order], weights[order]
    candidate_count = CANDIDATES_PER_NEIGHBOR * heaps.indices.shape[1]

    def search_block(block: slice) -> None:
        work_buffers = (
            np.zeros(rows.shape[0], np.float32),
            np.empty(POSTING_BUDGET + 1, np.int32),
            np.zeros(rows.shape[1], np.float32),
            np.empty(candidate_count, np.float32),
            np.empty(candidate_count, np.int32),
        )
        outputs = heaps.similarities[block], heaps.indices[block]
        get_host_backend().search_postings(
            query_arrays, row_arrays, postings, block.start, queries is None, POSTING_BUDGET, work_buffers, *outputs
        )

    thread_pool.map(search_block, split_range(len(heaps.indices), max(BLOCK_ROW_COUNT, max(rows.shape) // 256)))


def _search_dense(
    rows: NDArray, queries: Any, heaps: Neighbors, thread_pool: ThreadPool, rng: np.random.Generator
) -> None:
    """Search an inverted file: each query reads the members of its PROBE_COUNT nearest clusters."""
    query_vectors = rows if queries is None else np.asarray(queries, np.float32)
    centroids, cluster_members = _cluster_rows(rows, thread_pool, rng)
    probe_count = min(PROBE_COUNT, len(centroids))

    def search_block(block: slice) -> None:
        probes = np.concatenate(
            [
                np.argpartition(query_vectors[block][chunk] @ centroids.T, -probe_count, axis=1)[
                    :, -probe_count:
                ].copy()
                for chunk in split_range(block.stop - block.start, BLOCK_ROW_COUNT)
            ]
        )
        for members, positions in zip(cluster_members, _group_indices(probes.ravel(), len(centroids)), strict=True):
            member_vectors = rows[members]
            for chunk in split_range(len(positions), BLOCK_ROW_COUNT):
                query_indices = block.start + positions[chunk] // probe_count
                similarities = query_vectors[query_indices] @ member_vectors.T
                get_host_backend().push_similarities(
                    similarities, query_indices, members, queries is None, heaps.similarities, heaps.indices
                )

    thread_pool.map(search_block, split_range(len(query_vectors), max(BLOCK_ROW_COUNT, 20 * len(centroids))))


def _cluster_rows(
    rows: NDArray, thread_pool: ThreadPool, rng: np.random.Generator
) -> tuple[NDArray, list[NDArray[np.intp]]]:
    """Return the centroids of about sqrt(len(rows)) clusters, and the row indices of each cluster."""
    if len(rows) <= MAX_EXACT_ROW_COUNT:
        return rows[:1], [np.arange(len(rows))]
    cluster_count = math.isqrt(len(rows))
    sample = rows[rng.permutation(len(rows))[: SAMPLE_ROWS_PER_CLUSTER * cluster_count]]
    centroids = normalize_rows(run_spherical_kmeans(sample, sample[:cluster_count], 4, thread_pool)[1])
    labels = run_spherical_kmeans(rows, centroids, 1, thread_pool)[0]
    max_size = MAX_CLUSTER_RATIO * cluster_count
    return centroids, [members[:max_size] for members in _group_indices(labels, cluster_count)]


def _group_indices(labels: NDArray, label_count: int) -> list[NDArray[np.intp]]:
    """Return, for each label, the ascending indices at which it occurs."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=label_count))[:-1])
