"""The inner loops of coherence and of the left-to-right likelihood."""

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.compiler import compile_kernel
from topicdice.backends.cpu.kernels.random import draw_uniform


@compile_kernel
def count_intersections(bounds: NDArray, starts: NDArray, stops: NDArray, pairs: NDArray, overlaps: NDArray) -> None:
    """Count the intersection of each pair of sets. Set i is the sorted, disjoint ranges bounds[i] to bounds[i + 1]."""
    for pair in range(len(pairs)):
        left_index, left_end = np.uintp(bounds[pairs[pair, 0]]), np.uintp(bounds[pairs[pair, 0] + 1])
        right_index, right_end = np.uintp(bounds[pairs[pair, 1]]), np.uintp(bounds[pairs[pair, 1] + 1])
        intersection_size = 0
        while left_index < left_end and right_index < right_end:
            left_stop, right_stop = stops[left_index], stops[right_index]
            intersection_size += max(min(left_stop, right_stop) - max(starts[left_index], starts[right_index]), 0)
            left_index, right_index = (
                left_index + np.uintp(left_stop <= right_stop),
                right_index + np.uintp(right_stop <= left_stop),
            )
        overlaps[pair] = intersection_size


# p(w_n | z_m for m < n) = sum_k phi[k,w_n] (n_k + alpha_k) / (n - 1 + sum alpha)
@compile_kernel
def run_particles(
    word_topic: NDArray,
    alpha: NDArray,
    resample: bool,
    state: np.uint64,
    token_topics: NDArray,
    work_buffer: NDArray,
    predictions: NDArray,
) -> None:
    """Run one particle for each row of `predictions` over a document whose token n has the row word_topic[n]."""
    weights, prefix_sums, alpha_sum = work_buffer[0], work_buffer[1], alpha.sum()
    for particle in range(len(predictions)):
        for k in range(len(alpha)):
            weights[k] = alpha[k]
        for n in range(len(word_topic)):
            for m in range(0 if resample else n, n + 1):
                if m < n:
                    weights[token_topics[m]] = max(weights[token_topics[m]] - 1, alpha[token_topics[m]])
                mass = 0.0
                for k in range(len(alpha)):
                    mass += weights[k] * word_topic[m, k]
                    prefix_sums[k] = mass
                state, uniform = draw_uniform(state)
                sampled_topic = 0
                for k in range(len(alpha) - 1):
                    sampled_topic += prefix_sums[k] < uniform * mass
                token_topics[m] = sampled_topic
                weights[sampled_topic] += 1
            predictions[particle, n] = mass / (n + alpha_sum)
