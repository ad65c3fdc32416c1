"""Code shared by the CVB0 and Gibbs kernels, which both update counts in place, one batch at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.compiler import compile_inline
from topicdice.backends.cpu.kernels.lanes import fma, load_lanes, select_max, splat_scalar, store_lanes
from topicdice.backends.cpu.kernels.loops import iterate_vectors
from topicdice.core.arrays import LANE_COUNT, Tiles

# Row indices in a slot's work buffer. TILE_DELTA is the current tile's change to the topic totals.
TILE_DELTA, INVERSE_TOTALS, SUMS, COUNTS, WEIGHTS = range(5)
LANE_SUMS = WEIGHTS + LANE_COUNT
EXTRA_ROWS = LANE_SUMS + LANE_COUNT
_TOTALS = EXTRA_ROWS + 2
# The cumulative change from the slot's tiles. Double-buffered: a diagonal writes one row and reads the other.
SLOT_DELTA = _TOTALS + 1
WORK_BUFFER_ROWS = SLOT_DELTA + 2


class UpdateParameters(NamedTuple):
    """The parameters of one pass."""

    topic_count: int
    beta: np.float32
    in_place: np.float32  # 1 if the output tables are the input tables; 0 if they start at zero
    batch_size: int  # cells or tokens, at most LANE_COUNT, evaluated before any count is updated
    refresh_interval: int  # batches between two reads of the topic totals


@compile_inline
def begin_tile(
    tiles: Tiles, tile_index: int, totals: NDArray, parameters: UpdateParameters, work_buffers: NDArray
) -> None:
    """Set the tile's _TOTALS to the block's initial `totals` plus the changes from previous diagonals."""
    work_buffer, previous_row = (
        work_buffers[tile_index % tiles.grid_size],
        SLOT_DELTA + (tile_index // tiles.grid_size + 1) % 2,
    )
    for column in iterate_vectors(totals.shape[1]):
        delta = splat_scalar(0)
        for slot in range(tiles.grid_size):
            delta += load_lanes(work_buffers[slot], previous_row, column)
        store_lanes(work_buffer, _TOTALS, column, fma(delta, parameters.in_place, load_lanes(totals, 0, column)))
        store_lanes(work_buffer, TILE_DELTA, column, splat_scalar(0))


@compile_inline
def end_tile(tiles: Tiles, tile_index: int, work_buffer: NDArray) -> None:
    """Add TILE_DELTA to the slot's SLOT_DELTA."""
    parity = tile_index // tiles.grid_size % 2
    for column in iterate_vectors(work_buffer.shape[1]):
        store_lanes(
            work_buffer,
            SLOT_DELTA + parity,
            column,
            load_lanes(work_buffer, SLOT_DELTA + 1 - parity, column) + load_lanes(work_buffer, TILE_DELTA, column),
        )


@compile_inline
def refresh_inverse_totals(parameters: UpdateParameters, work_buffer: NDArray) -> None:
    """Set INVERSE_TOTALS to 1 / (n_k + V beta), including TILE_DELTA. The padding of the totals is infinite."""
    for column in iterate_vectors(work_buffer.shape[1]):
        current_totals = fma(
            load_lanes(work_buffer, TILE_DELTA, column), parameters.in_place, load_lanes(work_buffer, _TOTALS, column)
        )
        store_lanes(work_buffer, INVERSE_TOTALS, column, 1 / select_max(current_totals, parameters.beta))
