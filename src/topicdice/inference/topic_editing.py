"""The arithmetic of topic edits: divide a topic's tokens into parts, and find the words that only some topics use."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.core.topics import find_top_columns
from topicdice.inference.graph_assignment import compute_posteriors, map_document_blocks
from topicdice.inference.graph_mixture import fit_graph_mixture
from topicdice.inference.guided_priors import GuidedPriors
from topicdice.inference.likelihood import (
    compute_cell_probabilities,
    drop_empty_columns,
    get_row_indices,
    normalize_rows,
    replace_values,
)
from topicdice.runtime.thread_pool import ThreadPool

MIN_RESPONSIBILITY = 0.05  # a document or token with a smaller probability of the topic is left out of its split
MIN_CLUSTERED_PROPORTION = 0.3  # of the topic, in the documents that are clustered
MIN_CLUSTERED_ROWS_PER_PART = 25  # these rows are clustered even if their proportion is smaller
MAX_CLUSTERED_ROWS, MAX_CLUSTERED_CELLS = 3000, 40_000
MAX_REFINED_PRODUCTS = 400_000  # cells times parts
CLUSTERING_ITERATIONS, CLUSTERING_TOLERANCE = 15, 2e-3
REFINEMENT_ITERATIONS = 16
PART_PRIOR, WORD_PRIOR = 0.05, 0.05  # pseudo-counts of a part in a document, and of a word in a part
INITIAL_PART_PRIOR = 0.5  # relative to the mean length; it decays, so tokens can first leave their document's cluster
MIN_EXCLUSIVE_FRACTION = 0.9  # of a word's tokens
PROTECTED_WORD_COUNT = 20  # a top word of another topic is never exclusive


class TopicTokens(NamedTuple):
    """The documents that contain a topic."""

    rows: NDArray  # their indices in the corpus
    counts: Any  # their tokens of the topic: expected counts in an admixture, and whole documents in a mixture
    proportions: NDArray  # of the topic in each


class Division(NamedTuple):
    """The parts of a topic, in descending order of size."""

    word_counts: NDArray  # parts by words
    responsibilities: NDArray  # P(part | topic, document), for the rows of the TopicTokens


def extract_topic_tokens(
    counts: Any, doc_topic: NDArray, components: NDArray, topic: int, thread_pool: ThreadPool, *, is_admixture: bool
) -> TopicTokens:
    """In an admixture each token has a topic. In a mixture each document has one, with the posterior `doc_topic`."""
    proportions = doc_topic[:, topic]
    if not is_admixture:
        rows = np.flatnonzero((proportions >= MIN_RESPONSIBILITY) & (np.diff(counts.indptr) > 0))
        return TopicTokens(rows, sp.csr_array(counts[rows], dtype=np.float64), proportions[rows])
    rows = np.flatnonzero(proportions >= min(MIN_RESPONSIBILITY, proportions.max() / 4))
    counts = sp.csr_array(counts[rows], dtype=np.float64)
    marginals = compute_cell_probabilities(counts, doc_topic[rows], components, thread_pool)
    joints = proportions[rows][get_row_indices(counts)] * components[topic, counts.indices]
    responsibilities = joints / np.maximum(marginals, 1e-300)
    counts = replace_values(counts, counts.data * responsibilities * (responsibilities >= MIN_RESPONSIBILITY))
    nonempty_rows = np.flatnonzero(np.diff(counts.indptr))
    return TopicTokens(rows[nonempty_rows], counts[nonempty_rows], proportions[rows[nonempty_rows]])


def divide_tokens(
    tokens: TopicTokens,
    vectors: NDArray | None,
    part_count: int,
    seed: int,
    thread_pool: ThreadPool,
    *,
    is_admixture: bool,
) -> Division | None:
    """Cluster the documents by their tokens of the topic. Return None if they do not form `part_count` clusters.

    `vectors` has a row for each document of the corpus.
    """
    if len(tokens.rows) < part_count:
        return None
    counts, columns = drop_empty_columns(tokens.counts)
    vectors = None if vectors is None else vectors[tokens.rows]
    rows = _select_clustered_rows(counts, tokens.proportions, part_count)
    parameters, _ = fit_graph_mixture(
        counts[rows],
        None if vectors is None else vectors[rows],
        part_count,
        background=False,
        background_word_mask=np.zeros(counts.shape[1], np.uint8),
        guided_priors=GuidedPriors({}),
        max_iter=CLUSTERING_ITERATIONS,
        tol=CLUSTERING_TOLERANCE,
        seed=seed,
        thread_pool=thread_pool,
    )
    responsibilities = map_document_blocks(compute_posteriors, parameters, counts, vectors, thread_pool)
    if len(np.unique(responsibilities.argmax(axis=1))) < part_count:
        return None
    if is_admixture:
        word_part = _refine_token_parts(counts, responsibilities)
    else:
        word_part = counts.T @ (responsibilities * tokens.proportions[:, None])
    order = np.argsort(-word_part.sum(axis=0), kind="stable")
    word_counts = np.zeros((part_count, tokens.counts.shape[1]))
    word_counts[:, columns] = word_part.T[order]
    return Division(word_counts, responsibilities[:, order])


def _select_clustered_rows(counts: Any, proportions: NDArray, part_count: int) -> NDArray:
    """Return evenly spaced rows among those in which the topic is prominent."""
    min_row_count = min(MIN_CLUSTERED_ROWS_PER_PART * part_count, len(proportions))
    threshold = min(MIN_CLUSTERED_PROPORTION, np.partition(proportions, -min_row_count)[-min_row_count])
    rows = np.flatnonzero(proportions >= threshold)
    cell_limit = int(MAX_CLUSTERED_CELLS / np.diff(counts.indptr)[rows].mean())
    row_count = min(len(rows), max(min(MAX_CLUSTERED_ROWS, cell_limit), min_row_count))
    return rows[np.arange(row_count) * len(rows) // row_count]


def _refine_token_parts(counts: Any, responsibilities: NDArray) -> NDArray:
    """Return words-by-parts counts after CVB0 passes, in which one document may have tokens of several parts."""
    step = -(-counts.nnz * responsibilities.shape[1] // MAX_REFINED_PRODUCTS)
    counts, responsibilities = counts[::step], responsibilities[::step]
    (row_count, column_count), rows, columns = counts.shape, get_row_indices(counts), counts.indices.astype(np.intp)
    cell_parts, self_counts = np.ascontiguousarray(responsibilities[rows].T), np.minimum(counts.data, 1)

    def sum_cells(indices: NDArray, size: int) -> NDArray:
        return np.array([np.bincount(indices, counts.data * probabilities, size) for probabilities in cell_parts])

    initial_prior = INITIAL_PART_PRIOR * counts.data.sum() / row_count
    for part_prior in np.geomspace(initial_prior, PART_PRIOR, REFINEMENT_ITERATIONS):
        part_doc, part_word = sum_cells(rows, row_count), sum_cells(columns, column_count)
        excluded_counts = self_counts * cell_parts
        cell_parts = (part_doc.take(rows, axis=1) - excluded_counts + part_prior) * (
            part_word.take(columns, axis=1) - excluded_counts + WORD_PRIOR
        )
        cell_parts /= part_word.sum(axis=1, keepdims=True) + WORD_PRIOR * column_count
        cell_parts /= cell_parts.sum(axis=0)
    return sum_cells(columns, column_count).T


def divide_distribution(distribution: NDArray, word_counts: NDArray) -> tuple[NDArray, NDArray]:
    """Divide each word's probability among the parts in proportion to their `word_counts`.

    Return the parts' distributions and sizes, whose mixture is exactly `distribution`.
    """
    smoothed_counts = word_counts + WORD_PRIOR * normalize_rows(word_counts.sum(axis=1) + WORD_PRIOR)[:, None]
    joint = distribution * smoothed_counts / smoothed_counts.sum(axis=0)
    return normalize_rows(joint), normalize_rows(joint.sum(axis=1))


def find_exclusive_columns(components: NDArray, token_proportions: NDArray, topics: list[int]) -> NDArray:
    """Return the columns of the words that only `topics` use. A topic's least probability is its smoothing."""
    word_masses = (components - components.min(axis=1, keepdims=True)) * token_proportions[:, None]
    exclusive_mask = word_masses[topics].sum(axis=0) > MIN_EXCLUSIVE_FRACTION * word_masses.sum(axis=0)
    other_components = np.delete(components, topics, axis=0)
    top_columns = find_top_columns(other_components, PROTECTED_WORD_COUNT)
    is_frequent = np.take_along_axis(other_components, top_columns, axis=1) > 1 / components.shape[1]
    exclusive_mask[top_columns[is_frequent]] = False
    return np.flatnonzero(exclusive_mask)
