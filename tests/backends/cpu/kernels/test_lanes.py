import os
import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from topicdice.backends.cpu.kernels.dirichlet import digamma
from topicdice.backends.cpu.kernels.lanes import (
    compute_prefix_sum,
    exp,
    hash_to_uniforms,
    load_columns,
    load_items,
    load_lanes,
    log,
    store_lanes,
    sum_lanes,
    sum_rows,
)
from topicdice.backends.cpu.kernels.loops import iterate_vectors
from topicdice.core.arrays import LANE_COUNT, allocate_zeros, copy_to_table


def apply_lanewise(function, values):
    @njit
    def apply_to_row(source, target):
        for column in iterate_vectors(source.shape[1]):
            store_lanes(target, 0, column, function(load_lanes(source, 0, column)))

    target = allocate_zeros(1, len(values))
    apply_to_row(copy_to_table(values), target)
    return target[0, : len(values)]


@pytest.mark.parametrize(
    ("function", "reference_function", "values"),
    [
        (log, np.log, np.logspace(-35, 35, 640)),
        (exp, np.exp, np.linspace(-80, 80, 640)),
        (digamma, special.digamma, np.logspace(-10, 10, 640)),
        (compute_prefix_sum, np.cumsum, np.arange(LANE_COUNT)),
    ],
)
def test_functions_match_scipy(function, reference_function, values):
    values = values.astype(np.float32)
    assert_allclose(
        apply_lanewise(function, values),
        reference_function(values.astype(np.float64)),
        rtol=1e-5,
        atol=2e-6 * (function is not exp),
    )


def test_load_columns_transposes_and_sum_lanes_adds():
    @njit
    def transpose_square(source, target, sums):
        for index, column in enumerate(load_columns(source, 1, LANE_COUNT)):
            store_lanes(target, index, 0, column)
            sums[index] = sum_lanes(column)

    source = copy_to_table(np.arange(17 * 32).reshape(17, 32))
    target, sums = allocate_zeros(LANE_COUNT, LANE_COUNT), np.zeros(LANE_COUNT)
    transpose_square(source, target, sums)
    assert_array_equal(target, source[1:, LANE_COUNT:].T)
    assert_array_equal(sums, source[1:, LANE_COUNT:].sum(axis=0))


def test_sum_rows_is_bit_identical_to_sum_lanes():
    @njit
    def compute_sums(source, items, batched_sums, separate_sums):
        store_lanes(batched_sums, 0, 0, sum_rows(source, 2))
        store_lanes(batched_sums, 1, 0, load_items(items, 3))
        for index in range(LANE_COUNT):
            separate_sums[index] = sum_lanes(load_lanes(source, 2 + index, 0))

    source = copy_to_table(np.random.default_rng(0).random((18, 32)))
    batched_sums, separate_sums = allocate_zeros(2, LANE_COUNT), np.zeros(LANE_COUNT, np.float32)
    compute_sums(source, source[0], batched_sums, separate_sums)
    assert_array_equal(batched_sums, [separate_sums, source[0, 3:19]])


def test_hashed_values_are_uniform_and_lanes_uncorrelated():
    @njit
    def fill_rows(keys, target):
        for index in range(len(keys)):
            store_lanes(target, index, 0, hash_to_uniforms(keys[index]))

    numbers = allocate_zeros(20_000, LANE_COUNT)
    fill_rows(np.random.default_rng(0).integers(2**32, size=len(numbers), dtype=np.uint32), numbers)
    assert numbers.min() > 0 and numbers.max() < 1
    assert stats.kstest(numbers.ravel(), "uniform").pvalue > 0.001
    assert abs(np.corrcoef(numbers.T) - np.eye(LANE_COUNT)).max() < 0.03


def test_tables_are_cache_line_aligned():
    assert all(
        allocate_zeros(row_count, 20).ctypes.data % 64 == 0 and allocate_zeros(row_count, 20).shape == (row_count, 32)
        for row_count in range(1, 30)
    )


def test_bounds_check_rejects_out_of_range_loads():
    code = """
from numba import njit
from topicdice.core.arrays import allocate_zeros
from topicdice.backends.cpu.kernels.lanes import load_lanes, sum_lanes
sum_vector = njit(lambda t, row, column: sum_lanes(load_lanes(t, row, column)))
assert sum_vector(allocate_zeros(2, 16), 1, 0) == 0
for indices in ((2, 0), (0, 1), (-1, 0)):
    try:
        sum_vector(allocate_zeros(2, 16), *indices)
    except IndexError:
        print("caught")
"""
    env = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    process = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True)
    assert process.stdout.split() == ["caught"] * 3
