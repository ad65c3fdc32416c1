"""Rank a bounded candidate set per user, so that time is linear in the interaction count, not in users times items.

The candidates are the items that co-occur most with the user's history, the extremes of each factor, and the most
popular items. A user's ranking is independent of the other users in the call.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.ranking import find_related_items, select_top_candidates
from topicdice.core.arrays import LANE_COUNT, Rows, convert_to_rows, copy_to_table
from topicdice.runtime.thread_pool import ThreadPool, split_range

MAX_EXHAUSTIVE_COST = 2**33  # multiplications to score every item for every fitted user
MAX_RELATED_ITEMS, RELATED_ITEMS_PER_USER = 1024, 64  # an item's related-item count is the smaller of the two limits
MAX_NEIGHBOR_HISTORY = 2048  # only a neighbor's most popular items receive its votes
POPULAR_ITEM_COUNT, EXTREME_ITEM_COUNT = (
    256,
    1024,
)  # candidates for every user; the latter are divided among the factors
MIN_EXTREME_ITEMS = 16  # per factor and sign
_SPAN_COUNT, _MIN_SPAN_LENGTH = 64, 256  # each range of users allocates work buffers of length item_count


def needs_candidates(user_count: int, item_user_matrix: Any, factors: NDArray) -> bool:
    """Return whether exhaustive scoring exceeds MAX_EXHAUSTIVE_COST and costs over twice as much as candidates."""
    cost_per_user = factors.size + item_user_matrix.nnz
    mean_history_length = item_user_matrix.nnz / max(item_user_matrix.shape[1], 1)
    candidate_cost = (POPULAR_ITEM_COUNT + EXTREME_ITEM_COUNT) * factors.shape[
        1
    ] + mean_history_length * MAX_RELATED_ITEMS * LANE_COUNT
    return user_count * cost_per_user > MAX_EXHAUSTIVE_COST and cost_per_user > 2 * candidate_cost


def select_common_items(factors: NDArray, item_boosts: NDArray, top_count: int) -> NDArray[np.int32]:
    """Return the indices of the most popular items and of the items with extreme values of each factor."""
    signed_factors = [(column, sign) for column in factors.T for sign in (1, -1) if (sign * column > 0).any()]
    count_per_factor = min(
        max(EXTREME_ITEM_COUNT // len(signed_factors), MIN_EXTREME_ITEMS, 2 * top_count if factors.min() >= 0 else 0),
        len(factors),
    )
    extreme_items = [
        np.argpartition(sign * column * item_boosts, -count_per_factor)[-count_per_factor:]
        for column, sign in signed_factors
    ]
    return np.unique(np.concatenate([np.arange(min(POPULAR_ITEM_COUNT, len(factors))), *extreme_items])).astype(
        np.int32
    )


def rank_candidates(
    histories: Any,
    item_user_matrix: Any,
    factors: NDArray,
    item_boosts: NDArray,
    vote_weight: float,
    user_factors: NDArray,
    scores: NDArray,
    items: NDArray,
    thread_pool: ThreadPool,
) -> None:
    """Fill `scores` and `items` with each user's top candidates, unsorted."""
    item_count = len(factors)
    related_items = _compute_related_items(item_user_matrix, np.unique(histories.indices), thread_pool)
    item_norms = np.linalg.norm(factors, axis=1) * np.float32(1.0001)  # a margin for rounding
    common_items = select_common_items(factors, item_boosts, scores.shape[1])

    def rank_span(span: slice) -> None:
        work_buffers = (
            np.zeros(item_count, np.float32),
            np.zeros(item_count, np.int32),
            np.empty(item_count + 1, np.int32),
        )
        span_factors = copy_to_table(user_factors[span])
        norms = item_norms, np.linalg.norm(span_factors, axis=1)
        model_arguments = related_items, float(vote_weight), common_items, factors, span_factors, item_boosts, *norms
        select_top_candidates(
            convert_to_rows(histories, span.start, span.stop),
            *model_arguments,
            *work_buffers,
            scores[span],
            items[span],
        )

    thread_pool.map(rank_span, _split_into_spans(len(scores)))


def compile_candidate_kernels() -> None:
    """Compile the candidate kernels, which a fit on a small table never calls."""
    counts, ones = sp.csr_array(np.ones((1, 1), np.float32)), np.ones((1, 1), np.float32)
    with ThreadPool(1) as thread_pool:
        rank_candidates(
            counts, counts, copy_to_table(ones), ones[0], 1, ones, ones.copy(), np.zeros((1, 1), np.int32), thread_pool
        )


def _compute_related_items(item_user_matrix: Any, used_items: NDArray, thread_pool: ThreadPool) -> Rows:
    """Return an item-item matrix of the largest co-occurrence weights of `used_items`. Unused entries are zero."""
    item_count, user_item_matrix, selected_item_users = (
        item_user_matrix.shape[0],
        item_user_matrix.T.tocsr(),
        item_user_matrix[used_items],
    )
    vote_counts = np.cumsum(
        np.r_[0, np.minimum(np.diff(user_item_matrix.indptr), MAX_NEIGHBOR_HISTORY)[selected_item_users.indices]]
    )
    limits = np.minimum(
        RELATED_ITEMS_PER_USER * np.diff(selected_item_users.indptr).astype(np.int64),
        min(MAX_RELATED_ITEMS, item_count),
    )
    lengths = np.zeros(item_count + 1, np.int64)
    lengths[used_items + 1] = np.minimum(limits, np.diff(vote_counts[selected_item_users.indptr]))
    indptr, neighbor_rows = np.cumsum(lengths), convert_to_rows(user_item_matrix)
    starts = np.append(indptr[used_items], indptr[-1])
    values, items = np.zeros((1, indptr[-1]), np.float32), np.zeros((1, indptr[-1]), np.uint32)

    def fill_span(span: slice) -> None:
        work_buffers = np.zeros(item_count, np.float32), np.empty(item_count + 1, np.uint32)
        rows = convert_to_rows(selected_item_users, span.start, span.stop)
        find_related_items(
            rows, neighbor_rows, MAX_NEIGHBOR_HISTORY, starts[span.start :], *work_buffers, values, items
        )

    thread_pool.map(fill_span, _split_into_spans(len(used_items)))
    return Rows(indptr, items[0], values[0])


def _split_into_spans(length: int) -> list[slice]:
    return split_range(length, max(_MIN_SPAN_LENGTH, -(-length // _SPAN_COUNT)))
