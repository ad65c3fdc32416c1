"""A tensor as a matrix whose rows are fibers: the observed item combinations of all modes but one."""

from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.compiler import compile_kernel
from topicdice.backends.cpu.kernels.lanes import load_lanes, select_max, splat_scalar, store_lanes, sum_lanes
from topicdice.backends.cpu.kernels.loops import get_width, iterate_vectors


# products[f,k] = weights[k] prod_m factors[items[m,f], k] / normalizers[f], so that each row sums to one
@compile_kernel
def multiply_item_factors(
    items: NDArray,
    start_row: int,
    stop_row: int,
    factors: NDArray,
    weights: NDArray,
    floor: NDArray,
    products: NDArray,
    normalizers: NDArray,
) -> None:
    """Fill rows `start_row` to `stop_row`. Normalizing after each mode, and `floor`, prevent float32 underflow."""
    width = get_width(products)
    for f in range(start_row, stop_row):
        normalizers[f] = 1.0
        for k in iterate_vectors(width):
            store_lanes(products, f, k, load_lanes(weights, 0, k))
    for mode in range(len(items)):
        for f in range(start_row, stop_row):
            item, sums = items[mode, f], splat_scalar(0)
            for k in iterate_vectors(width):
                product = load_lanes(products, f, k) * load_lanes(factors, item, k)
                store_lanes(products, f, k, product)
                sums = sums + product
            normalizer = sum_lanes(sums)
            normalizers[f] *= normalizer
            inverse = splat_scalar(1 / normalizer)
            for k in iterate_vectors(width):
                store_lanes(products, f, k, select_max(load_lanes(products, f, k) * inverse, load_lanes(floor, 0, k)))


# sums[items[f], k] += products[f,k] gradient[f,k]
@compile_kernel
def scatter_item_counts(items: NDArray, products: NDArray, gradient: NDArray, sums: NDArray) -> None:
    """Add each fiber's expected counts to its item's. `sums` is float64, as an item may have millions of fibers."""
    for f in range(len(items)):
        item = items[f]
        for k in range(products.shape[1]):
            sums[item, k] += products[f, k] * gradient[f, k]
