"""The summation order of BLAS depends on its thread count, so reproducible matrix products run on one thread."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)  # scanning the loaded libraries is slower than a small product


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Limit NumPy's BLAS to one thread. A library that is loaded after the first call is not affected."""
    return _get_controller().limit(limits=1, user_api="blas")
