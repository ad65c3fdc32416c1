"""A sparse tensor unfolded to a matrix, so that the document-word operations apply to it.

One mode, the leaf, indexes the columns. Each observed combination of the other modes' items, a fiber, is a row.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import allocate_empty, convert_to_rows, copy_to_table, get_padded_width
from topicdice.inference.fold_in import build_uniform_counts, refine_doc_topics
from topicdice.inference.likelihood import drop_empty_columns, split_tokens
from topicdice.runtime.blocks import split_rows, sum_rows
from topicdice.runtime.thread_pool import ThreadPool, split_table_rows

MAX_BLOCK_VALUES = 2**20  # fibers times padded topics: the maximum size of the stored products
MIN_FACTOR = 1e-13


class Fibers(NamedTuple):
    """Item indices are consecutive across modes, with the leaf mode last, so that one table stores all factors."""

    shape: tuple[int, ...]  # with the leaf mode last
    items: NDArray[np.uint32]  # non-leaf modes by fibers
    counts: Any  # a CSR matrix, fibers by leaf items

    @property
    def modes(self) -> list[slice]:
        """The item index range of each mode."""
        return [slice(sum(self.shape[:mode]), sum(self.shape[: mode + 1])) for mode in range(len(self.shape))]


def move_leaf_last(values: Sequence[Any], leaf: int) -> list[Any]:
    """Reorder `values`, one for each mode, to the mode order of `Fibers`."""
    return [*values[:leaf], *values[leaf + 1 :], values[leaf]]


def unfold_tensor(counts: Any, leaf: int) -> Fibers:
    """Unfold a COO array. Duplicate cells are summed, and the result is independent of the cell order."""
    shape, (*other_coords, leaves) = move_leaf_last(counts.shape, leaf), move_leaf_last(counts.coords, leaf)
    fiber_indices, fiber_count = np.zeros(counts.nnz, np.int64), 1
    for coords, size in zip(other_coords, shape, strict=False):
        fiber_indices, fiber_count = _rank_keys(fiber_indices * size + coords, fiber_count * size)
    items = np.empty((len(other_coords), fiber_count), np.uint32)
    for mode, coords in enumerate(other_coords):
        items[mode, fiber_indices] = coords
        items[mode] += sum(shape[:mode])
    return Fibers(tuple(shape), items, sp.csr_array((counts.data, (fiber_indices, leaves)), (fiber_count, shape[-1])))


def _rank_keys(keys: NDArray, limit: int) -> tuple[NDArray, int]:
    """Return each key's index among the sorted distinct keys, and the number of distinct keys."""
    if limit > 4 * len(keys):
        distinct, ranks = np.unique(keys, return_inverse=True)
        return ranks, len(distinct)
    is_present = np.zeros(limit, bool)
    is_present[keys] = True
    return (np.cumsum(is_present) - 1)[keys], int(is_present.sum())


def fold_in_slices(
    fibers: Fibers,
    factors: Sequence[NDArray],
    pseudo_counts: NDArray,
    inverse_temperature: float,
    thread_pool: ThreadPool,
) -> NDArray:
    """Infer the topic counts of each leaf item independently, with the other modes' `factors` fixed."""
    topic_count, slices = len(pseudo_counts), fibers.counts.T.tocsr()  # slices as documents, fibers as words
    values = copy_to_table(np.maximum(np.concatenate(factors) ** inverse_temperature, MIN_FACTOR))
    backend = get_host_backend()
    result = build_uniform_counts(sum_rows(convert_to_rows(slices)), topic_count, backend)
    chunk_count = (
        slices.nnz * get_padded_width(topic_count) // MAX_BLOCK_VALUES
        if slices.shape[1] * get_padded_width(topic_count) > MAX_BLOCK_VALUES
        else 1
    )
    for start_row, stop_row in split_rows(slices.indptr, chunk_count):
        compact_counts, fiber_indices = drop_empty_columns(slices[start_row:stop_row])
        products = allocate_empty(len(fiber_indices), topic_count)
        backend.multiply_factors(fibers.items[:, fiber_indices], values, np.ones(topic_count), products, thread_pool)
        refine_doc_topics(
            convert_to_rows(compact_counts),
            products,
            pseudo_counts,
            result[start_row:stop_row],
            thread_pool,
            backend,
            inverse_temperature=inverse_temperature,
        )
    return result


def split_slices(fibers: Fibers) -> tuple[Fibers, Fibers]:
    """Split each leaf item's counts randomly into two tensors, with a seed that depends only on those counts."""
    keys = np.zeros(fibers.items.shape[1], np.uint64)
    for items in fibers.items:  # hash the fiber, since its row index depends on the other slices
        keys = (keys * np.uint64(0x9E3779B97F4A7C15) + items) % np.uint64(2**62)
    slices, order = fibers.counts.T.tocsr(), np.argsort(keys)
    hashed_slices = sp.csr_array(
        (slices.data, keys[slices.indices].astype(np.int64), slices.indptr), (slices.shape[0], 2**62)
    )

    def rebuild_fibers(half: Any) -> Fibers:
        rows = order[np.searchsorted(keys[order], half.indices.astype(np.uint64))]
        return fibers._replace(counts=sp.csr_array((half.data, rows, half.indptr), slices.shape).T.tocsr())

    observed, held_out = split_tokens(hashed_slices)
    return rebuild_fibers(observed), rebuild_fibers(held_out)


def get_cell_items(fibers: Fibers) -> NDArray[np.uint32]:
    """Return the item indices of each stored count, modes by cells."""
    leaves = fibers.counts.indices.astype(np.uint32) + np.uint32(sum(fibers.shape[:-1]))
    return np.vstack([np.repeat(fibers.items, np.diff(fibers.counts.indptr), axis=1), leaves])


def compute_log_likelihood(fibers: Fibers, factors: Sequence[NDArray], thread_pool: ThreadPool) -> float:
    """The sum of n(cell) log sum_z prod_m factors[m][item of m, z], in float64."""
    stacked, cells = np.concatenate(factors), get_cell_items(fibers)

    def score_chunk(span: slice) -> float:
        with np.errstate(divide="ignore"):
            return float((fibers.counts.data[span] * np.log(stacked[cells[:, span]].prod(axis=0).sum(axis=1))).sum())

    return sum(thread_pool.map(score_chunk, split_table_rows(cells.shape[1], len(factors) * stacked.shape[1])))
