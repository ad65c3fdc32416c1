"""Operations on sparse or dense rows. Row blocks are fixed, so results do not depend on the thread count."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.registry import get_host_backend
from topicdice.runtime.thread_pool import ThreadPool, split_range

BLOCK_OPERATION_COUNT = 2**23  # multiplications in one job


def get_csr_arrays(matrix: Any) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """Return indptr, indices and data in the dtypes for which the kernels are compiled."""
    return (
        np.asarray(matrix.indptr, np.int64),
        np.asarray(matrix.indices, np.int32),
        np.asarray(matrix.data, np.float32),
    )


def normalize_rows(vectors: NDArray) -> NDArray:
    """Scale rows to unit L2 norm. Zero rows stay zero."""
    return vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-20)[:, None]


def scale_rows(matrix: Any, factors: NDArray) -> Any:
    """Return the CSR `matrix` with row i multiplied by factors[i], in float32."""
    values = (matrix.data * np.repeat(factors, np.diff(matrix.indptr))).astype(np.float32, copy=False)
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def multiply_matrices(left: Any, right: NDArray, thread_pool: ThreadPool) -> NDArray[np.float32]:
    """Return left @ right in float32. `left` is CSR or dense. Dense products need `limit_blas_threads`."""
    right = np.ascontiguousarray(right, np.float32)
    product = np.empty((left.shape[0], right.shape[1]), np.float32)

    def multiply_block(block: slice) -> None:
        if sp.issparse(left):
            get_host_backend().multiply_csr_rows(arrays, block.start, right, product[block])
        else:
            np.matmul(left[block], right, out=product[block])

    arrays: Any = get_csr_arrays(left) if sp.issparse(left) else None
    operation_count = left.size * right.shape[1] * (4 if sp.issparse(left) else 1)
    thread_pool.map(
        multiply_block,
        split_range(len(product), max(256, len(product) * BLOCK_OPERATION_COUNT // (operation_count + 1))),
    )
    return product
