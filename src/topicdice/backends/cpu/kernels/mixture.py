"""The mixture of unigrams, in float64: a long document's log-probability is large, and its differences are small."""

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.compiler import compile_kernel
from topicdice.backends.cpu.kernels.loops import claim_next_tile
from topicdice.core.arrays import Cells, Tiles


# out[output_row, k] += n(d,w) values[input_row, k], where one row index is d and the other is w
@compile_kernel
def add_products(tiles: Tiles, cells: Cells, transpose: bool, values: NDArray, out: NDArray) -> None:
    """Add the product of the counts, or with `transpose` their transpose, and `values` to `out`."""
    output_rows, input_rows = (cells.words, cells.docs) if transpose else (cells.docs, cells.words)
    tile_index = claim_next_tile(tiles, np.intp(-1))
    while tile_index >= 0:
        for cell_index in range(tiles.spans[tile_index, 0], tiles.spans[tile_index, 1]):
            source, target, count = (
                values[input_rows[cell_index]],
                out[output_rows[cell_index]],
                np.float64(cells.counts[cell_index]),
            )
            for k in range(len(source)):
                target[k] += count * source[k]
        tile_index = claim_next_tile(tiles, tile_index)
