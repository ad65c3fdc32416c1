"""Nearest-neighbor search and the leave-one-out word likelihood. Each output row is written by one call."""

import math

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.compiler import compile_inline, compile_kernel
from topicdice.core.types import CsrArrays

MIN_RESPONSIBILITY = 1e-3  # below this, a document's own counts are not subtracted from a topic


@compile_inline
def _replace_heap_root(scores: NDArray, indices: NDArray, score: float, index: int) -> None:
    """Replace the minimum of the min-heap `scores`, and keep `indices` aligned with it."""
    position, size = 0, len(scores)
    while 2 * position + 1 < size:
        child = 2 * position + 1
        if child + 1 < size and scores[child + 1] < scores[child]:
            child += 1
        if scores[child] >= score:
            break
        scores[position], indices[position] = scores[child], indices[child]
        position = child
    scores[position], indices[position] = score, index


@compile_kernel
def search_postings(
    queries: CsrArrays,
    rows: CsrArrays,
    postings: CsrArrays,
    first_query: int,
    exclude_diagonal: bool,
    posting_budget: int,
    work_buffers: tuple[NDArray, NDArray, NDArray, NDArray, NDArray],
    scores: NDArray,
    indices: NDArray,
) -> None:
    """Push the best rows for queries first_query, first_query + 1, ... onto the heaps `scores` and `indices`.

    A query reads at most `posting_budget` postings, divided among its columns in proportion to their squared weights.
    The unused budget of a column passes to the later ones, so columns should ascend in frequency. The rows with the
    largest partial dot products are rescored exactly. `accumulators` and `dense_query` are zero before and after.
    """
    query_offsets, query_columns, query_weights = queries
    row_offsets, row_columns, row_weights = rows
    posting_offsets, posting_rows, posting_weights = postings
    accumulators, visited_rows, dense_query, candidate_scores, candidate_rows = work_buffers
    for output_row in range(len(scores)):
        query = first_query + output_row
        start, stop = query_offsets[query], query_offsets[query + 1]
        remaining_mass = 0.0
        for cell in range(start, stop):
            dense_query[query_columns[cell]] = query_weights[cell]
            remaining_mass += np.float64(query_weights[cell]) ** 2

        remaining_budget, visited_count = posting_budget, 0
        for cell in range(start, stop):
            column, weight = query_columns[cell], query_weights[cell]
            mass = np.float64(weight) ** 2
            limit = int(remaining_budget * mass / max(remaining_mass, mass, 1e-300))
            limit = min(limit, posting_offsets[column + 1] - posting_offsets[column])
            for posting in range(np.uint64(posting_offsets[column]), np.uint64(posting_offsets[column] + limit)):
                row = np.uint32(posting_rows[posting])
                visited_rows[np.uint64(visited_count)] = row
                visited_count += accumulators[row] == 0
                accumulators[row] += weight * posting_weights[posting]
            remaining_budget -= limit
            remaining_mass -= mass

        for position in range(len(candidate_scores)):
            candidate_scores[position] = 0
        if exclude_diagonal:
            accumulators[query] = 0
        for position in range(visited_count):
            row = np.uint32(visited_rows[position])
            if accumulators[row] > candidate_scores[0]:
                _replace_heap_root(candidate_scores, candidate_rows, accumulators[row], row)
            accumulators[row] = 0

        for position in range(len(candidate_scores)):
            if candidate_scores[position] > 0:
                candidate, score = candidate_rows[position], np.float32(0)
                for cell in range(np.uint64(row_offsets[candidate]), np.uint64(row_offsets[candidate + 1])):
                    score += row_weights[cell] * dense_query[np.uint32(row_columns[cell])]
                if score > scores[output_row, 0]:
                    _replace_heap_root(scores[output_row], indices[output_row], score, candidate)
        for cell in range(start, stop):
            dense_query[query_columns[cell]] = 0


@compile_kernel
def push_similarities(
    similarities: NDArray, queries: NDArray, rows: NDArray, exclude_diagonal: bool, scores: NDArray, indices: NDArray
) -> None:
    """Push similarities[i, j], with the index rows[j], onto the heap of queries[i]."""
    for i in range(len(queries)):
        query = queries[i]
        query_scores, query_indices = scores[query], indices[query]
        for j in range(len(rows)):
            if similarities[i, j] > query_scores[0] and not (exclude_diagonal and rows[j] == query):
                _replace_heap_root(query_scores, query_indices, similarities[i, j], rows[j])


@compile_kernel
def sum_leave_one_out_logs(
    weights: CsrArrays,
    responsibilities: NDArray,
    word_topic: NDArray,
    log_word_topic: NDArray,
    prior: float,
    out: NDArray,
) -> None:
    """out[d, k] = sum_w x(d,w) log(max(word_topic[w, k] - x(d,w) responsibilities[d, k], 0) + prior).

    x is `weights`, and `log_word_topic` is log(word_topic + prior).
    """
    offsets, words, values = weights
    for document in range(len(out)):
        start, stop = np.uint64(offsets[document]), np.uint64(offsets[document + 1])
        totals = out[document]
        for topic in range(len(totals)):
            totals[topic] = 0
        for cell in range(start, stop):
            logs, value = log_word_topic[words[cell]], values[cell]
            for topic in range(len(totals)):
                totals[topic] += value * logs[topic]
        for topic in range(len(totals)):
            responsibility = responsibilities[document, topic]
            if responsibility >= MIN_RESPONSIBILITY:
                total = np.float32(0)
                for cell in range(start, stop):
                    remainder = max(word_topic[words[cell], topic] - values[cell] * responsibility, np.float32(0))
                    total += values[cell] * math.log(remainder + np.float32(prior))
                totals[topic] = total


@compile_kernel
def multiply_csr_rows(matrix: CsrArrays, first_row: int, table: NDArray, out: NDArray) -> None:
    """out = matrix[first_row : first_row + len(out)] @ table."""
    offsets, columns, values = matrix
    for output_row in range(len(out)):
        totals = out[output_row]
        for j in range(len(totals)):
            totals[j] = 0
        cell, stop = offsets[first_row + output_row], offsets[first_row + output_row + 1]
        while cell + 4 <= stop:  # four cells for each load and store of `totals`
            a, b, c, d = (
                table[columns[cell]],
                table[columns[cell + 1]],
                table[columns[cell + 2]],
                table[columns[cell + 3]],
            )
            x, y, z, w = values[cell], values[cell + 1], values[cell + 2], values[cell + 3]
            for j in range(len(totals)):
                totals[j] += (x * a[j] + y * b[j]) + (z * c[j] + w * d[j])
            cell += 4
        while cell < stop:
            a, x = table[columns[cell]], values[cell]
            for j in range(len(totals)):
                totals[j] += x * a[j]
            cell += 1


@compile_kernel
def fold_in_with_priors(
    counts: CsrArrays,
    word_topic: NDArray,
    pseudo_counts: NDArray,
    iteration_count: int,
    work_buffer: NDArray,
    out: NDArray,
) -> None:
    """Update the topic proportions `out` by EM, with P(w|z) fixed and a row of `pseudo_counts` for each document.

    The result is unnormalized: expected counts plus pseudo-counts. The width of the tables is a multiple of 4.
    """
    offsets, words, values = counts
    width = np.uint64(len(work_buffer))
    for document in range(len(out)):
        proportions = out[document]
        for _ in range(iteration_count):
            for topic in range(width):
                work_buffer[topic] = 0
            for cell in range(offsets[document], offsets[document + 1]):
                row = word_topic[words[cell]]
                a = b = c = d = np.float32(0)  # independent partial sums hide the latency of addition
                for group in range(len(row) // 4):
                    a += row[4 * group] * proportions[4 * group]
                    b += row[4 * group + 1] * proportions[4 * group + 1]
                    c += row[4 * group + 2] * proportions[4 * group + 2]
                    d += row[4 * group + 3] * proportions[4 * group + 3]
                ratio = values[cell] / max((a + b) + (c + d), np.float32(1e-20))
                for topic in range(width):
                    work_buffer[topic] += ratio * row[topic]
            for topic in range(width):
                proportions[topic] = proportions[topic] * work_buffer[topic] + pseudo_counts[document, topic]
