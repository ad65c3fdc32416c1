"""Limits on peak memory and thread use, each measured in a subprocess."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PROC_STATUS_PATH = Path("/proc/self/status")  # getrusage reports pytest's peak RSS, which a child process inherits


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


MATRIX_FIT_SCRIPT = """
words = np.random.default_rng(0).integers(0, 2500, (100_000, 20)) + 2500 * np.arange(20)
X = sp.csr_array((np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 20)), (100_000, 50_000))
td.LDA(50, max_iter=3).fit(X).transform(X[:1000])
td.PLSA(50, max_iter=16).fit(X).transform(X[:1000])
"""
TENSOR_FIT_SCRIPT = """
shape = 20_000, 20_000, 500
cells = np.random.default_rng(0).integers(0, shape, (10**6, 3)).T
td.TensorPLSA(20, max_iter=16).fit(sp.coo_array((np.ones(10**6), tuple(cells)), shape))
"""


@pytest.mark.skipif(not PROC_STATUS_PATH.exists(), reason="requires /proc/self/status")
@pytest.mark.parametrize("fit_script", [MATRIX_FIT_SCRIPT, TENSOR_FIT_SCRIPT], ids=["matrix", "tensor"])
def test_peak_rss_is_below_one_gigabyte_for_millions_of_nonzeros(fit_script):
    status = run_python(
        f"import numpy as np, scipy.sparse as sp, topicdice as td{fit_script}print(open('{PROC_STATUS_PATH}').read())"
    )
    assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 < 10**9


def test_single_job_uses_only_calling_thread_and_restores_thread_limits():
    """Compares process CPU time with the calling thread's CPU time, so the result is independent of system load."""
    code = """
import time, numpy as np, threadpoolctl, topicdice as td
X = td.LDA.from_parameters(np.random.default_rng(0).dirichlet(np.full(2000, 0.05), 20)).sample(2000, 100).counts
models = [model_class(40, max_iter=20, n_jobs=1) for model_class in (td.LDA, td.PLSA, td.UnigramMixture)]
for model in models:
    model.fit(X[:50]).score(X[:50])
settings, thread_start, process_start = threadpoolctl.threadpool_info(), time.thread_time(), time.process_time()
for model in models:
    model.fit(X).score(X)
ratio = (time.process_time() - process_start) / (time.thread_time() - thread_start)
print(ratio, threadpoolctl.threadpool_info() == settings)
"""
    ratio, restored = run_python(code).split()
    assert (float(ratio) < 1.2, restored) == (True, "True")
