"""A count matrix as a sequence of document blocks. The back end chooses the block count and the layout."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Final, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.core.arrays import Rows, convert_to_rows, get_padded_width
from topicdice.runtime.batch_store import BatchStore
from topicdice.runtime.partitions import COUNTS, DatasetKey, LocalPartitionSet, Partition, PartitionedCounts
from topicdice.runtime.thread_pool import ThreadPool

BLOCK_CELLS = 2**22
BLOCK_BYTES = 2**27  # including the engine's state
_CELL_BYTES = 20  # for the CSR entry and the tile entry
_DOC_TABLE_COUNT = 3  # document-topic tables that a step may use concurrently

BLOCKS: DatasetKey[BatchStore[Block]] = DatasetKey("blocks")


class BlockBackend(Protocol):
    """The back end methods that block planning and checkpoints use. `backends.protocol.Backend` extends it."""

    array_type: type

    def copy_to_device(self, array: NDArray, /) -> Any:
        """Return a host array as an `array_type` of the same shape and values. It may share memory with `array`."""

    def copy_to_host(self, array: Any, /) -> NDArray:
        """The inverse of `copy_to_device`."""

    def count_blocks(self, cell_count: int, byte_count: int) -> int:
        """Return the number of blocks for `cell_count` cells that take `byte_count` bytes with the engine's state."""

    def build_block(
        self, span: slice, rows: Rows, vocabulary_size: int, topic_count: int, thread_pool: ThreadPool
    ) -> Block:
        """Return a block of `rows` in the layout of this back end."""


@dataclass
class Block[B: BlockBackend]:
    """Consecutive documents, with the engine's state for them."""

    span: slice  # row indices in the full matrix
    rows: Rows
    lengths: NDArray[np.float64]
    backend: B
    layout: Any  # the cells in the back end's format; only its kernels read them
    state: Any = None
    derived_data: Any = None  # data that an engine derives from the counts alone; excluded from checkpoints

    @property
    def cell_count(self) -> int:
        return len(self.rows.words)

    def build_csr(self, vocabulary_size: int) -> Any:
        """Return the documents as a CSR array."""
        indptr, words, counts = self.rows
        return sp.csr_array(
            (counts, words.view(np.int32), indptr.astype(np.int32)), (len(self.lengths), vocabulary_size)
        )

    def derive_seed(self, *keys: int) -> np.uint64:
        """Return the seed of the random stream for this block and `keys`."""
        return np.random.SeedSequence((*keys, self.span.start)).generate_state(1, np.uint64)[0]


class BlockMatrix[B: BlockBackend]:
    """The blocks of a CSR matrix or of `PartitionedCounts`. Engines access them only through these methods.

    `cell_bytes` is the size of the engine's state per cell.
    """

    def __init__(self, counts: Any, topic_count: int, thread_pool: ThreadPool, backend: B, cell_bytes: int = 0) -> None:
        self.backend: Final = backend
        self.thread_pool, self.in_memory = thread_pool, not isinstance(counts, PartitionedCounts)
        self.document_count, self.vocabulary_size = counts.shape
        partitioned: PartitionedCounts = counts
        if self.in_memory:
            partitioned = PartitionedCounts.from_partitions(
                LocalPartitionSet(Partition(datasets={COUNTS: [counts]})), self.vocabulary_size, thread_pool
            )
        self.partitions = partitioned.partitions
        first_rows = np.cumsum([0, *(document_count for document_count, _ in partitioned.sizes)]).tolist()
        self.partitions.drop_dataset(thread_pool, BLOCKS)
        self.partitions.map_partitions(
            thread_pool, _build_blocks, backend, first_rows, self.vocabulary_size, topic_count, cell_bytes
        )
        self.update_sizes()

    def update_sizes(self) -> None:
        """Recompute `cell_count` and `token_count` from the blocks."""
        cell_counts, token_counts = zip(*self.map_blocks(_get_block_size), strict=True)
        self.cell_count, self.token_count = sum(cell_counts), sum(token_counts)

    def map_blocks[Result](
        self, step: Callable[..., Result], *args: Any, accumulators: Sequence[NDArray] = ()
    ) -> list[Result]:
        """Call `step(block, thread_pool, *args)` on each block in order. A step modifies the block's state, and may add
        to `accumulators`, which `args` references. On a cluster it sees only the additions of its partition."""
        return self.partitions.map_reduce(
            self.thread_pool, _run_step, list.__iadd__, step, args, accumulators=accumulators
        )

    def apply_to_sample[Result](
        self, function: Callable[[Any, ThreadPool], Result], seed: int, min_documents: int
    ) -> Result:
        """Call `function(counts, thread_pool)` on a CSR matrix of all documents, or on about BLOCK_CELLS cells."""
        sample_fraction = max(BLOCK_CELLS / self.cell_count, min_documents / self.document_count)
        arguments = _sample_block, (self.vocabulary_size, sample_fraction, seed)
        return self.partitions.map_reduce(
            self.thread_pool, _run_step, list.__iadd__, *arguments, finalize=partial(_apply_to_stacked, function)
        )

    def compute_word_totals(self) -> NDArray[np.float64]:
        """Return the total count of each word."""
        totals = np.zeros(self.vocabulary_size)
        self.map_blocks(_add_word_totals, totals, accumulators=[totals])
        return totals


def _run_step[Result](
    partition: Partition, thread_pool: ThreadPool, step: Callable[..., Result], args: tuple
) -> list[Result]:
    return partition[BLOCKS].update_items(lambda block: step(block, thread_pool, *args))


def _get_block_size(block: Block, thread_pool: ThreadPool) -> tuple[int, float]:
    return block.cell_count, float(block.lengths.sum())


def _sample_block(
    block: Block, thread_pool: ThreadPool, vocabulary_size: int, sample_fraction: float, seed: int
) -> Any:
    counts = block.build_csr(vocabulary_size)
    if sample_fraction >= 1:
        return counts
    nonempty_rows = np.flatnonzero(block.lengths)
    sampled_rows = np.random.default_rng(block.derive_seed(seed)).choice(
        nonempty_rows, math.ceil(sample_fraction * len(nonempty_rows)), replace=False
    )
    return counts[np.sort(sampled_rows)]


def _apply_to_stacked[Result](
    function: Callable[[Any, ThreadPool], Result], samples: list[Any], thread_pool: ThreadPool
) -> Result:
    stacked = samples[0] if len(samples) == 1 else sp.vstack(samples, format="csr")
    samples.clear()
    return function(stacked, thread_pool)


def _add_word_totals(block: Block, thread_pool: ThreadPool, totals: NDArray) -> None:
    totals += np.bincount(block.rows.words, block.rows.counts, len(totals))


def _build_blocks(
    partition: Partition,
    thread_pool: ThreadPool,
    backend: BlockBackend,
    first_rows: list[int],
    vocabulary_size: int,
    topic_count: int,
    cell_bytes: int,
) -> None:
    blocks, start_row = partition.create_store(BLOCKS), first_rows[partition.index]
    for rows in _split_into_blocks(
        partition[COUNTS], backend, _CELL_BYTES + cell_bytes, 4 * _DOC_TABLE_COUNT * get_padded_width(topic_count)
    ):
        stop_row = start_row + len(rows.indptr) - 1
        blocks.append(backend.build_block(slice(start_row, stop_row), rows, vocabulary_size, topic_count, thread_pool))
        start_row = stop_row


def _split_into_blocks(
    matrices: Iterable[Any], backend: BlockBackend, cell_bytes: int, doc_bytes: int
) -> Iterator[Rows]:
    """Split the rows of `matrices` into blocks of about equal byte size, regardless of the matrix boundaries."""
    cell_count, document_count = (
        sum(sizes) for sizes in zip((0, 0), *((matrix.nnz, matrix.shape[0]) for matrix in matrices), strict=True)
    )
    total_bytes = cell_count * cell_bytes + document_count * doc_bytes
    block_count = backend.count_blocks(cell_count, total_bytes)
    end_offsets = np.array(
        [total_bytes * (block_index + 1) // block_count for block_index in range(block_count)], np.int64
    )
    pending_rows: list[Rows] = []
    byte_offset = 0
    for counts in matrices:
        row_offsets = (
            byte_offset + counts.indptr.astype(np.int64) * cell_bytes + np.arange(len(counts.indptr)) * doc_bytes
        )
        start_row = 0
        for stop_row in np.unique(
            np.searchsorted(row_offsets, end_offsets[(end_offsets > byte_offset) & (end_offsets <= row_offsets[-1])])
        ).tolist():
            yield _concatenate_rows([*pending_rows, convert_to_rows(counts, start_row, stop_row)])
            pending_rows, start_row = [], stop_row
        pending_rows.append(convert_to_rows(counts, start_row))
        byte_offset = int(row_offsets[-1])


def _concatenate_rows(chunks: list[Rows]) -> Rows:
    if len(chunks) == 1:
        return chunks[0]
    sizes, words, counts = zip(*((np.diff(indptr), words, counts) for indptr, words, counts in chunks), strict=True)
    return Rows(np.cumsum(np.concatenate([[0], *sizes])), np.concatenate(words), np.concatenate(counts))


def count_host_blocks(cell_count: int, byte_count: int) -> int:
    """Return the fewest blocks within BLOCK_CELLS and BLOCK_BYTES, the limits that the memory budget assumes."""
    return max(-(-cell_count // BLOCK_CELLS), -(-byte_count // BLOCK_BYTES))


def split_rows(indptr: NDArray, chunk_count: int) -> list[tuple[int, int]]:
    """Split the rows into at most `chunk_count` ranges with about equal cell counts."""
    boundaries = np.searchsorted(indptr, np.arange(1, chunk_count) * (indptr[-1] / max(chunk_count, 1)))
    return list(pairwise(sorted({0, *boundaries.tolist(), len(indptr) - 1})))


def sum_rows(rows: Rows) -> NDArray[np.float64]:
    """Return the token count of each document."""
    lengths = np.zeros(len(rows.indptr) - 1)
    nonempty_rows = np.flatnonzero(np.diff(rows.indptr))
    lengths[nonempty_rows] = np.add.reduceat(rows.counts, rows.indptr[nonempty_rows], dtype=np.float64)
    return lengths
