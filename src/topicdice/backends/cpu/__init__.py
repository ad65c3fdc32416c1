"""The CPU back end: NumPy tables, tiled blocks and Numba kernels."""
