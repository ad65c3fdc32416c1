import numpy as np
import pytest
from numba import njit

from topicdice.backends.cpu.kernels.loops import claim_next_tile
from topicdice.backends.cpu.tiling import run_tiles
from topicdice.runtime.thread_pool import ThreadPool


@njit(nogil=True)
def check_previous_diagonals(tiles, visits, failing_tile):
    """Score 1 for a tile if all tiles of the previous diagonals were visited, then run a variable-length delay."""
    tile = claim_next_tile(tiles, np.intp(-1))
    while tile >= 0:
        if tile == failing_tile:
            raise ValueError("a tile failed")
        tiles.scores[tile] = visits[: tile - tile % tiles.grid_size].all()
        visits[tile] += np.cos(np.arange(1 + tile % 7 * 20_000.0)).any()
        tile = claim_next_tile(tiles, tile)


@pytest.mark.parametrize("n_jobs", [1, 2, 7])
@pytest.mark.parametrize("grid_size", [1, 2, 5])
def test_each_tile_runs_once_after_all_previous_diagonals(grid_size, n_jobs):
    visits = np.zeros(grid_size**2, int)
    with ThreadPool(n_jobs) as thread_pool:
        assert (
            run_tiles(np.zeros((grid_size, grid_size, 2), np.int64), thread_pool, check_previous_diagonals, visits, -1)
            == grid_size**2
        )
    assert (visits == 1).all()


@pytest.mark.parametrize("failing_tile", [0, 3, 7])
def test_tile_exception_does_not_deadlock(failing_tile):
    with pytest.raises(ValueError, match="a tile failed"), ThreadPool(4) as thread_pool:
        run_tiles(np.zeros((4, 4, 2), np.int64), thread_pool, check_previous_diagonals, np.zeros(16, int), failing_tile)
