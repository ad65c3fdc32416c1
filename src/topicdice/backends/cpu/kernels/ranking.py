"""The inner loops of recommendation.

Exhaustive scoring processes LANE_COUNT users at a time, one in each lane. Candidate scoring processes one user.
"""

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.compiler import compile_inline, compile_kernel
from topicdice.backends.cpu.kernels.lanes import fma, load_lanes, select_if_less, splat_scalar, store_lanes, sum_lanes
from topicdice.core.arrays import LANE_COUNT, Rows

_THRESHOLDS, _SCORES = range(2)  # row indices in the work buffer
WORK_BUFFER_ROWS = 2


# neighbor_scores[i,u] = sum_v F[v,i] (F[v] . x[u])
@compile_kernel
def compute_neighbor_scores(
    histories: Rows, start_row: int, stop_row: int, item_user: Rows, similarities: NDArray, neighbor_scores: NDArray
) -> None:
    """Sum the items of each neighbor v, weighted by its similarity to users `start_row` to `stop_row`.

    `item_user` is the transpose of F. Items in a user's history get minus infinity.
    """
    starts, neighbors, weights = item_user
    for v in range(len(similarities)):
        store_lanes(similarities, v, 0, splat_scalar(0))
    for u in range(start_row, stop_row):
        for cell_index in range(histories.indptr[u], histories.indptr[u + 1]):
            i, history_weight = histories.words[cell_index], histories.counts[cell_index]
            for neighbor_cell in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                similarities[neighbors[neighbor_cell], np.uintp(u - start_row)] += (
                    history_weight * weights[neighbor_cell]
                )
    for i in range(len(neighbor_scores)):
        sums = splat_scalar(0)
        for neighbor_cell in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            sums = fma(load_lanes(similarities, neighbors[neighbor_cell], 0), weights[neighbor_cell], sums)
        store_lanes(neighbor_scores, i, 0, sums)
    for u in range(start_row, stop_row):
        for cell_index in range(histories.indptr[u], histories.indptr[u + 1]):
            if histories.words[cell_index] < len(neighbor_scores):
                neighbor_scores[histories.words[cell_index], u - start_row] = -np.inf


@compile_inline
def _replace_heap_root(scores: NDArray, items: NDArray, user_index: int, score: float, item: int) -> None:
    """Replace the root of the min-heap in row `user_index`. Among equal scores, the higher item index ranks lower."""
    heap_index, size = 0, scores.shape[1]
    while 2 * heap_index + 1 < size:
        child = 2 * heap_index + 1
        if child + 1 < size and (
            scores[user_index, child + 1] < scores[user_index, child]
            or (
                scores[user_index, child + 1] == scores[user_index, child]
                and items[user_index, child + 1] > items[user_index, child]
            )
        ):
            child += 1
        if scores[user_index, child] >= score:
            break
        scores[user_index, heap_index], items[user_index, heap_index], heap_index = (
            scores[user_index, child],
            items[user_index, child],
            child,
        )
    scores[user_index, heap_index], items[user_index, heap_index] = score, item


# score[u,i] = item_scales[i] (weight neighbor_scores[i,u] + sum_k factors[i,k] user_factors[k,u])
@compile_kernel
def select_top_items(
    neighbor_scores: NDArray,
    weight: float,
    factors: NDArray,
    user_factors: NDArray,
    item_scales: NDArray,
    work_buffer: NDArray,
    scores: NDArray,
    items: NDArray,
) -> None:
    """Select each user's top items, unordered. `scores` has a row for each user, initialized to minus infinity."""
    for u in range(LANE_COUNT):
        work_buffer[_THRESHOLDS, u] = -np.inf if u < len(scores) else np.inf
    for i in range(len(neighbor_scores)):
        sum_0, sum_1, sum_2, sum_3 = (
            load_lanes(neighbor_scores, i, 0) * weight,
            splat_scalar(0),
            splat_scalar(0),
            splat_scalar(0),
        )  # four accumulators hide latency
        for k in range(0, factors.shape[1], 4):
            sum_0 = fma(load_lanes(user_factors, k, 0), factors[i, np.uintp(k)], sum_0)
            sum_1 = fma(load_lanes(user_factors, k + 1, 0), factors[i, np.uintp(k + 1)], sum_1)
            sum_2 = fma(load_lanes(user_factors, k + 2, 0), factors[i, np.uintp(k + 2)], sum_2)
            sum_3 = fma(load_lanes(user_factors, k + 3, 0), factors[i, np.uintp(k + 3)], sum_3)
        item_scores = ((sum_0 + sum_1) + (sum_2 + sum_3)) * item_scales[i]
        if sum_lanes(select_if_less(load_lanes(work_buffer, _THRESHOLDS, 0), item_scores, 1, 0)) > 0:
            store_lanes(work_buffer, _SCORES, 0, item_scores)
            for u in range(len(scores)):
                if work_buffer[_SCORES, u] > work_buffer[_THRESHOLDS, u]:
                    _replace_heap_root(scores, items, u, work_buffer[_SCORES, u], i)
                    work_buffer[_THRESHOLDS, u] = scores[u, 0]


# G[j,i] = sum_v F[v,j] F[v,i]
@compile_kernel
def find_related_items(
    item_user: Rows,
    user_item: Rows,
    max_history: int,
    indptr: NDArray,
    sums: NDArray,
    nonzero_items: NDArray,
    values: NDArray,
    items: NDArray,
) -> None:
    """Write the largest entries of G's row for each row j of `item_user` to columns `indptr[j]` to `indptr[j + 1]`.

    `user_item` is F, of which the first `max_history` items of each user are read. `values` and `items` have one row.
    They and `sums` must be zero.
    """
    for j in range(len(item_user.indptr) - 1):
        nonzero_count = 0
        for cell_index in range(item_user.indptr[j], item_user.indptr[j + 1]):
            v, weight = item_user.words[cell_index], item_user.counts[cell_index]
            start = user_item.indptr[v]
            for related_cell in range(start, min(user_item.indptr[v + 1], start + max_history)):
                i, contribution = user_item.words[related_cell], weight * user_item.counts[related_cell]
                if contribution > 0:
                    nonzero_items[nonzero_count] = i
                    nonzero_count += sums[i] == 0
                    sums[i] += contribution
        row_values, row_items = values[:, indptr[j] : indptr[j + 1]], items[:, indptr[j] : indptr[j + 1]]
        for cell_index in range(nonzero_count):
            i = nonzero_items[cell_index]
            if nonzero_count <= row_values.shape[1]:
                row_values[0, cell_index], row_items[0, cell_index] = sums[i], i
            elif sums[i] > row_values[0, 0]:
                _replace_heap_root(row_values, row_items, 0, sums[i], i)
            sums[i] = 0


# score[u,i] = item_scales[i] (weight sum_j x[u,j] G[j,i] + sum_k factors[i,k] user_factors[u,k])
@compile_kernel
def select_top_candidates(
    histories: Rows,
    related: Rows,
    weight: float,
    common_items: NDArray,
    factors: NDArray,
    user_factors: NDArray,
    item_scales: NDArray,
    item_norms: NDArray,
    user_norms: NDArray,
    neighbor_scores: NDArray,
    marks: NDArray,
    candidates: NDArray,
    scores: NDArray,
    items: NDArray,
) -> None:
    """As `select_top_items`, among `common_items`, those `related` to the history, and the lowest item indices.

    The row norms of `factors` and `user_factors` bound each score, so that most rows are not loaded.
    `neighbor_scores` and `marks` have an entry for each item, and must be zero.
    """
    for u in range(len(scores)):
        start, stop, mark, count = histories.indptr[u], histories.indptr[u + 1], u + 1, 0
        for cell_index in range(start, stop):
            marks[histories.words[cell_index]] = mark
        popular_count = min(len(neighbor_scores), scores.shape[1] + stop - start)
        for cell_index in range(popular_count + len(common_items)):
            i = cell_index if cell_index < popular_count else common_items[cell_index - popular_count]
            candidates[count] = i
            count += marks[i] != mark
            marks[i], neighbor_scores[i] = mark, 0
        for cell_index in range(start, stop):
            j, scale = histories.words[cell_index], weight * histories.counts[cell_index]
            for related_cell in range(related.indptr[j], related.indptr[j + 1]):
                related_item = related.words[related_cell]
                is_new = marks[related_item] != mark
                candidates[count] = related_item
                count += is_new
                marks[related_item], neighbor_scores[related_item] = (
                    mark,
                    (0 if is_new else neighbor_scores[related_item]) + scale * related.counts[related_cell],
                )
        for cell_index in range(count):
            candidate, products = candidates[cell_index], splat_scalar(0)
            if (neighbor_scores[candidate] + user_norms[u] * item_norms[candidate]) * item_scales[candidate] < scores[
                u, 0
            ]:
                continue
            for k in range(0, factors.shape[1], LANE_COUNT):
                products = fma(load_lanes(factors, candidate, k), load_lanes(user_factors, u, k), products)
            score = np.float32((sum_lanes(products) + neighbor_scores[candidate]) * item_scales[candidate])
            if score > scores[u, 0]:
                _replace_heap_root(scores, items, u, score, candidate)
