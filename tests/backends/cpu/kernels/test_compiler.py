import pkgutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numba.core import caching
from numba.core.dispatcher import Dispatcher

import topicdice as td
from topicdice.backends.cpu import kernels
from topicdice.backends.cpu.kernels import compiler


def list_cached_kernels():
    modules = [import_module(f"{kernels.__name__}.{info.name}") for info in pkgutil.iter_modules(kernels.__path__)]
    dispatchers = [item for module in modules for item in vars(module).values() if isinstance(item, Dispatcher)]
    return [item for item in dispatchers if isinstance(item._cache, compiler._PackageCache)]


def test_kernels_have_one_signature_for_all_topic_counts_and_dtypes():
    X = np.random.default_rng(0).poisson(1.0, size=(60, 90))
    read_only_counts = sp.csr_array(X.astype(np.float32))
    read_only_counts.data.flags.writeable = read_only_counts.indices.flags.writeable = False
    int64_counts = sp.csr_array(X)
    int64_counts.indices, int64_counts.indptr = (
        int64_counts.indices.astype(np.int64),
        int64_counts.indptr.astype(np.int64),
    )
    for counts, topic_count in (
        (X, 1),
        (read_only_counts, np.int32(17)),
        (int64_counts, 40),
        (sp.coo_matrix(X.astype(np.uint8)), 3),
    ):
        methods = [td.LDA(topic_count, method=method) for method in ("cvb0", "gibbs", "variational")]
        for model in (
            *methods,
            td.PLSA(topic_count),
            td.PLSA(topic_count, inverse_temperature=1, smoothing=0),
            td.UnigramMixture(topic_count),
        ):
            model.set_params(max_iter=np.int64(20)).fit(counts).transform(counts)
        td.metrics.document_coherence(model, counts), td.metrics.left_to_right(model, counts, n_particles=1)
    td.metrics.coherence([["a", "b"]], [["a", "b"] * 9, ["c"]])
    assert {item.__name__: len(item.signatures) for item in list_cached_kernels() if len(item.signatures) > 1} == {}


def test_a_new_process_loads_kernels_from_the_cache():
    td.LDA(2).fit(np.eye(4))
    code = """
import numpy as np, topicdice as td
from topicdice.backends.cpu.kernels.cvb0 import update_cells
td.LDA(37).fit(np.eye(4))
print(len(update_cells.stats.cache_hits), len(update_cells.stats.cache_misses))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split() == ["1", "0"]


def double_value(x):
    return 2 * x


def count_cache_hits():
    kernel = compiler.compile_kernel(double_value)
    assert kernel(4) == 8
    return len(kernel.stats.cache_hits)


def deny_writes(monkeypatch, directory):
    """File permissions do not restrict root, so patch the call by which Numba tests a directory."""
    original_function = tempfile.TemporaryFile

    def open_temporary_file(*, dir):
        if Path(dir).is_relative_to(directory):
            raise PermissionError(dir)
        return original_function(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", open_temporary_file)


@pytest.mark.skipif(sys.platform != "linux", reason="Numba reads XDG_CACHE_HOME only on Linux")
def test_read_only_install_uses_the_user_cache_directory(monkeypatch, tmp_path):
    monkeypatch.setattr(caching.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    deny_writes(monkeypatch, Path(__file__).parent)
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
    assert list(tmp_path.rglob("*.nbi"))


def test_read_only_numba_cache_dir_is_used(monkeypatch, tmp_path):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    assert count_cache_hits() == 0
    deny_writes(monkeypatch, tmp_path.anchor)
    assert count_cache_hits() == 1


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_corrupt_cache_is_replaced(monkeypatch, tmp_path, pattern):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    count_cache_hits()
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_kernel_runs_without_a_cache_directory(monkeypatch):
    monkeypatch.setattr(compiler._PackageCacheImpl, "_locator_classes", [])
    assert compiler.compile_kernel(double_value)(4) == 8


def test_source_change_invalidates_the_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
    monkeypatch.setattr(compiler, "_SOURCE_HASH", "other sources")
    assert count_cache_hits() == 0
