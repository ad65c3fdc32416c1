import numpy as np
import pytest
import scipy.sparse as sp

from topicdice.backends.cpu import tiling
from topicdice.runtime import blocks
from topicdice.runtime.thread_pool import ThreadPool


@pytest.fixture
def thread_pool():
    with ThreadPool(2) as thread_pool:
        yield thread_pool


@pytest.fixture(params=["one tile", "blocks of tiles"])
def layout(request, monkeypatch):
    if request.param != "one tile":
        monkeypatch.setattr(tiling, "MIN_TILE_SIZE", 64)
        monkeypatch.setattr(blocks, "BLOCK_CELLS", 150)


@pytest.fixture
def X():
    counts = np.random.default_rng(0).poisson(1.5, size=(14, 30))
    counts[5] = 0
    return sp.csr_array(counts)
