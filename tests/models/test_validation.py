import sys

import dask.array
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import topicdice as td


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8])
def test_duplicate_entries_of_a_narrow_dtype_sum_without_overflow(dtype):
    words = np.repeat([0, 1], [300, 100])
    tokens = sp.coo_array((np.ones(400, dtype), (np.zeros(400, int), words)))
    assert_allclose(td.Unigram().fit(tokens).components_, [[0.75, 0.25]], atol=0.01)


def test_counts_in_the_other_byte_order_are_read():
    counts = np.array([[300, 100]], np.dtype(np.int32).newbyteorder())
    assert_allclose(td.Unigram().fit(counts).components_, [[0.75, 0.25]], atol=0.01)


def test_a_dask_array_needs_no_distributed(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "topicdice.models.dask_arrays", raising=False)
    assert td.LDA(2, max_iter=2, random_state=0).fit(dask.array.ones((4, 3))).components_.shape == (2, 3)
