import numpy as np
import pytest

from topicdice.core.selection import find_largest_columns


@pytest.mark.parametrize("column_count", [200, 1024, 5001])
@pytest.mark.parametrize("top_count", [1, 10, 128, 200])
def test_largest_columns_equal_those_of_a_full_sort(column_count, top_count):
    rng = np.random.default_rng(0)
    rows = [
        rng.random(column_count),
        rng.poisson(0.002, column_count),
        np.arange(column_count),
        np.where(np.arange(column_count) % 256 == 3, rng.random(column_count), -np.inf),
    ]
    for row in rows:
        expected = np.flatnonzero(row >= np.sort(row)[-top_count])
        assert find_largest_columns(row, top_count).tolist() == expected.tolist()
