"""The inner loops of search: one query against every document."""

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.compiler import compile_kernel
from topicdice.backends.cpu.kernels.lanes import (
    fma,
    load_lanes,
    prefetch_for_read,
    splat_scalar,
    store_lanes,
    sum_lanes,
)
from topicdice.backends.cpu.kernels.loops import get_width, iterate_vectors
from topicdice.core.arrays import EPSILON, LANE_COUNT

_MIN_PROPORTION = np.float32(1e-12)  # its product with MIN_FACTOR is not denormal
MIN_FACTOR = 1e-25


# score(d) = sum_w weight(w) t / (t + saturation), where t = n(d,w) count_scale(d) + topic_scale(d) P(w|d)
@compile_kernel
def score_expanded(
    cursors: NDArray,
    stops: NDArray,
    docs: NDArray,
    counts: NDArray,
    weights: NDArray,
    topic_word: NDArray,
    main_topics: NDArray,
    proportions: NDArray,
    count_scale: NDArray,
    topic_scale: NDArray,
    saturation: float,
    work_buffer: NDArray,
    scores: NDArray,
) -> None:
    """Score every document for the words in the columns of `weights` and `topic_word`.

    Word j occurs in the ascending documents `docs[cursors[j]:stops[j]]`. Their counts are scattered into the zeroed
    `work_buffer`, one document in each row. A document has an even number of main topics.
    """
    width = get_width(topic_word)
    for start_row in range(0, len(scores), len(work_buffer)):
        stop_row = min(start_row + len(work_buffer), len(scores))
        for word in range(len(cursors)):
            cell_index = np.uintp(cursors[word])
            while cell_index < np.uintp(stops[word]) and docs[cell_index] < stop_row:
                work_buffer[np.uintp(docs[cell_index] - start_row), np.uintp(word)] = counts[cell_index]
                cell_index += np.uintp(1)
            cursors[word] = cell_index
        for row in range(stop_row - start_row):
            d, sums = np.uintp(start_row + row), splat_scalar(0)
            for column in iterate_vectors(width):
                even_sum, odd_sum = splat_scalar(0), splat_scalar(0)  # two accumulators hide the FMA latency
                for pair in range(proportions.shape[1] // 2):
                    even_index, odd_index = np.uintp(2 * pair), np.uintp(2 * pair + 1)
                    even_sum = fma(
                        load_lanes(topic_word, main_topics[d, even_index], column), proportions[d, even_index], even_sum
                    )
                    odd_sum = fma(
                        load_lanes(topic_word, main_topics[d, odd_index], column), proportions[d, odd_index], odd_sum
                    )
                expanded = fma(
                    even_sum + odd_sum, topic_scale[d], load_lanes(work_buffer, row, column) * count_scale[d]
                )
                sums = fma(expanded / (expanded + saturation), load_lanes(weights, 0, column), sums)
                store_lanes(work_buffer, row, column, splat_scalar(0))
            scores[d] = sum_lanes(sums)


# score(d) = sum_m scale(d,m) (P(z|d) . topic_terms + sum_w n(d,w) / n(d) P(z|d) . word_terms[w] / P(z|d) . P(w|z))
@compile_kernel
def score_fisher(
    cursors: NDArray,
    stops: NDArray,
    docs: NDArray,
    counts: NDArray,
    lengths: NDArray,
    mixtures: NDArray,
    scales: NDArray,
    models: NDArray,
    word_topic: NDArray,
    word_terms: NDArray,
    topic_terms: NDArray,
    work_buffer: NDArray,
    scores: NDArray,
) -> None:
    """Score every document for the words in the rows of `word_topic` and `word_terms`, indexed as in `score_expanded`.

    A row of `models` has a model's first column in `mixtures`, its first column in the query's three tables, and its
    width, all aligned to vectors. Those tables are zero where a vector overlaps an adjacent model. Mixtures are copied
    to the zeroed `work_buffer`, where they stay cached for all the words.
    """
    for start_row in range(0, len(scores), len(work_buffer)):
        stop_row = min(start_row + len(work_buffer), len(scores))
        for row in range(stop_row - start_row):
            source, target = mixtures[start_row + row], work_buffer[row]
            for z in range(len(source)):
                target[z] = source[z] + _MIN_PROPORTION
        prefetch_offset, end = 0, len(work_buffer) * mixtures.shape[1]  # prefetch the next batch of mixtures
        for row in range(stop_row - start_row):
            d, sums = np.uintp(start_row + row), splat_scalar(0)
            for m in range(len(models)):
                mixture_column, query_column, dot_product = models[m, 0], models[m, 1], splat_scalar(0)
                for column in iterate_vectors(models[m, 2]):
                    dot_product = fma(
                        load_lanes(work_buffer, row, mixture_column + column),
                        load_lanes(topic_terms, 0, query_column + column),
                        dot_product,
                    )
                    prefetch_for_read(mixtures, stop_row, min(prefetch_offset, end))
                    prefetch_offset += LANE_COUNT // 4
                sums = fma(dot_product, scales[d, m], sums)
            scores[d] = sum_lanes(sums)
        for word in range(len(cursors)):
            cell_index = np.uintp(cursors[word])
            while cell_index < np.uintp(stops[word]) and docs[cell_index] < stop_row:
                d, row, sums = np.uintp(docs[cell_index]), docs[cell_index] - start_row, splat_scalar(0)
                for m in range(len(models)):
                    mixture_column, query_column, dot_product, word_probability = (
                        models[m, 0],
                        models[m, 1],
                        splat_scalar(0),
                        splat_scalar(EPSILON),
                    )
                    for column in iterate_vectors(models[m, 2]):
                        proportions = load_lanes(work_buffer, row, mixture_column + column)
                        dot_product = fma(proportions, load_lanes(word_terms, word, query_column + column), dot_product)
                        word_probability = fma(
                            proportions, load_lanes(word_topic, word, query_column + column), word_probability
                        )
                    sums = fma(dot_product, scales[d, m] / sum_lanes(word_probability), sums)
                    prefetch_for_read(mixtures, stop_row, min(prefetch_offset, end))
                    prefetch_offset += LANE_COUNT
                scores[d] += sum_lanes(sums) * (counts[cell_index] / lengths[d])
                cell_index += np.uintp(1)
            cursors[word] = cell_index
