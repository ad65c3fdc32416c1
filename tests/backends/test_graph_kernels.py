"""The kernels of the graph mixture agree with dense NumPy."""

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose

from topicdice.backends.cpu.kernels.graph import MIN_RESPONSIBILITY, fold_in_with_priors, sum_leave_one_out_logs
from topicdice.inference.matrix_products import get_csr_arrays


def test_leave_one_out_logs():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.4, (40, 25)).astype(np.float32)
    responsibilities = rng.dirichlet(np.full(7, 0.3), 40).astype(np.float32)
    responsibilities[responsibilities < MIN_RESPONSIBILITY] = 0
    word_topic = counts.T @ responsibilities
    actual = np.empty_like(responsibilities)
    rows = get_csr_arrays(sp.csr_array(counts))
    sum_leave_one_out_logs(rows, responsibilities, word_topic, np.log(word_topic + 0.1), 0.1, actual)
    for document in range(40):
        other_counts = np.delete(counts, document, axis=0).T @ np.delete(responsibilities, document, axis=0)
        assert_allclose(actual[document], counts[document] @ np.log(other_counts + 0.1), atol=1e-3)


def test_fold_in_with_priors():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.4, (40, 25)).astype(np.float32)
    components = rng.dirichlet(np.ones(25), 8).astype(np.float32)
    pseudo_counts = rng.random((40, 8), np.float32)
    actual, expected = np.ones((40, 8), np.float32), np.ones((40, 8))
    rows = get_csr_arrays(sp.csr_array(counts))
    fold_in_with_priors(rows, components.T.copy(), pseudo_counts, 5, np.empty(8, np.float32), actual)
    for _ in range(5):
        expected = expected * (counts / (expected @ components) @ components.T) + pseudo_counts
    assert_allclose(actual, expected, rtol=1e-4)
