"""Select the largest values of a long row."""

import numpy as np

_GROUP_COUNT = 256


def find_largest_columns(row: np.ndarray, top_count: int) -> np.ndarray:
    """Return, in ascending order, the columns of the `top_count` largest values and of those tied with the last.

    `np.partition` is slow on rows with many equal values, as topics are. The maxima of disjoint groups of columns
    give a lower bound on the last value, so only the columns above that bound are partitioned.
    """
    if len(row) >= 4 * _GROUP_COUNT and 2 * top_count <= _GROUP_COUNT:
        maxima = row[: len(row) - len(row) % _GROUP_COUNT].reshape(-1, _GROUP_COUNT).max(axis=0)
        lower_bound = np.sort(maxima)[-top_count]
        candidates = row[row > lower_bound]
        threshold = np.partition(candidates, -top_count)[-top_count] if len(candidates) >= top_count else lower_bound
    else:
        threshold = np.partition(row, -top_count)[-top_count]
    return np.flatnonzero(row >= threshold)
