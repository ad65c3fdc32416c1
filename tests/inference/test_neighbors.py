"""Nearest neighbors, matrix products and cluster merging agree with dense NumPy."""

from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from topicdice.inference import neighbors
from topicdice.inference.matrix_products import multiply_matrices, normalize_rows
from topicdice.inference.neighbors import find_neighbors
from topicdice.inference.spherical_kmeans import merge_clusters
from topicdice.runtime.thread_pool import ThreadPool


def generate_rows(is_sparse, row_count, seed=0):
    """Return unit rows in 30 clusters, as a dense array. Sparse rows have Zipf-distributed columns."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(30, size=row_count)
    if not is_sparse:
        centers = np.random.default_rng(99).normal(size=(30, 24))
        return normalize_rows(centers[labels] + rng.normal(size=(row_count, 24))).astype(np.float32)
    columns = rng.zipf(1.3, (row_count, 12))
    columns[:, 4:] += 10 * labels[:, None]
    rows = np.zeros((row_count, 300), np.float32)
    np.put_along_axis(rows, columns % 300, rng.uniform(0.5, 1, columns.shape), axis=1)
    return normalize_rows(rows * np.log(row_count / (1 + np.count_nonzero(rows, axis=0)))).astype(np.float32)


def search_rows(rows, is_sparse, queries=None, thread_count=1):
    convert = sp.csr_array if is_sparse else np.asarray
    with ThreadPool(thread_count) as thread_pool:
        return find_neighbors(convert(rows), 5, thread_pool, queries=None if queries is None else convert(queries))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("has_queries", [False, True])
def test_small_searches_are_exact(is_sparse, has_queries):
    rows = generate_rows(is_sparse, 150)
    queries = generate_rows(is_sparse, 40, seed=1) if has_queries else None
    cosines = queries @ rows.T if has_queries else rows @ rows.T - 2 * np.eye(150)
    result = search_rows(rows, is_sparse, queries)
    assert_allclose(result.similarities, -np.sort(-cosines, axis=1)[:, :5], atol=1e-5)
    assert_allclose(np.take_along_axis(cosines, result.indices, axis=1), result.similarities, atol=1e-5)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_approximate_search_has_high_recall_on_any_number_of_threads(is_sparse, monkeypatch):
    monkeypatch.setattr(neighbors, "POSTING_BUDGET", 1000)
    rows = generate_rows(is_sparse, 2500)
    cosines = rows[:300] @ rows.T - 2 * np.eye(300, 2500)
    result = search_rows(rows, is_sparse)
    assert np.mean(result.similarities[:300] >= np.sort(cosines, axis=1)[:, [-5]] - 1e-5) > 0.9
    assert_array_equal(search_rows(rows, is_sparse, thread_count=3), result)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_missing_neighbors_are_padded(is_sparse):
    result = search_rows(np.array([[1, 0], [1, 0], [0, 1], [0, 0]], np.float32), is_sparse)
    assert_array_equal(result.indices[:, :2], [[1, -1], [0, -1], [-1, -1], [-1, -1]])
    assert_array_equal(result.to_csr(4).toarray(), [[0, 1, 0, 0], [1, 0, 0, 0], [0] * 4, [0] * 4])


@pytest.mark.parametrize("is_sparse", [False, True])
def test_identical_rows_are_neighbors_of_each_other(is_sparse):
    result = search_rows(np.full((2100, 4), 0.5, np.float32), is_sparse)
    assert_allclose(result.similarities, 1)
    assert (result.indices != np.arange(2100)[:, None]).all()


def test_queries_must_have_the_columns_of_the_rows():
    with pytest.raises(ValueError, match="queries has 3 columns, but rows has 2"):
        search_rows(np.eye(2), True, np.eye(3))


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_products_agree_with_numpy(convert):
    rng = np.random.default_rng(0)
    left, right = rng.poisson(0.3, (600, 30)).astype(np.float32), rng.normal(size=(30, 13))
    assert_allclose(multiply_matrices(convert(left), right, ThreadPool(1)), left @ right, atol=1e-5)


def test_merging_agrees_with_exhaustive_search():
    rng, norm = np.random.default_rng(0), np.linalg.norm
    sums = rng.normal(size=(25, 6)) * rng.uniform(1, 9, (25, 1))
    expected = list(sums)
    while len(expected) > 6:
        pairs = combinations(enumerate(expected), 2)
        _, target, source = min((norm(a) + norm(b) - norm(a + b), i, j) for (i, a), (j, b) in pairs)
        expected[target] = expected[target] + expected.pop(source)
    assert_allclose(np.sort(merge_clusters(sums, 6), axis=0), np.sort(expected, axis=0), rtol=1e-5)
