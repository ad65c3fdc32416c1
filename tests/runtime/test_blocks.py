import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from topicdice.backends.cpu import tiling
from topicdice.backends.registry import get_host_backend
from topicdice.runtime import blocks
from topicdice.runtime.thread_pool import ThreadPool


def build_blocks(X, topic_count=10):
    with ThreadPool(2) as thread_pool:
        return blocks.BlockMatrix(X, topic_count, thread_pool, get_host_backend()).map_blocks(lambda block, _: block)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 60), st.integers(1, 60), st.floats(0.02, 1), st.integers(0, 99))
def test_tiles_partition_the_cells_and_diagonals_have_disjoint_rows(document_count, vocabulary_size, density, seed):
    dense = np.random.default_rng(seed).poisson(density, (document_count, vocabulary_size))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiling, "MIN_TILE_SIZE", 32)
        patch.setattr(blocks, "BLOCK_CELLS", 400)
        built_blocks = build_blocks(sp.csr_array(dense))
    rebuilt = np.zeros(dense.shape)
    for block in built_blocks:
        docs, words, counts = block.layout.cells
        for diagonal in block.layout.diagonals:
            for indices in (docs, words):
                rows = np.concatenate([np.unique(indices[start:stop]) for start, stop in diagonal])
                assert len(rows) == len(set(rows))
            for start, stop in diagonal:
                np.add.at(rebuilt[block.span], (docs[start:stop], words[start:stop]), counts[start:stop])
    assert (rebuilt == dense).all()
    assert (np.concatenate([block.lengths for block in built_blocks]) == dense.sum(axis=1)).all()


def test_small_matrix_has_one_tile_and_large_matrix_has_balanced_tiles():
    rng = np.random.default_rng(0)
    assert build_blocks(sp.csr_array(rng.poisson(1, (30, 50))))[0].layout.diagonals.shape == (1, 1, 2)
    docs, words = rng.integers(5000, size=600_000), rng.zipf(1.2, 600_000) % 20_000
    (block,) = build_blocks(sp.csr_array((np.ones(len(docs)), (docs, words))), topic_count=1000)
    sizes = np.diff(block.layout.diagonals, axis=2)
    assert len(block.layout.diagonals) >= 32
    assert sizes.max() < 1.5 * sizes.mean()
