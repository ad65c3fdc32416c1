"""Estimate a given tree's word distributions from labeled documents, and calibrate its class probabilities.

All parameters are tuned by leave-one-out evaluation on the training documents.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from threadpoolctl import threadpool_limits

from topicdice.core.tree_shape import TreeShape
from topicdice.inference.likelihood import get_row_indices, normalize_rows
from topicdice.inference.tree.leaf_clustering import scale_rows

MAX_VALIDATION_SIZE = 2**23  # cells times nodes
SHRINKAGE_STEPS = 15
MIN_COEFFICIENT, COEFFICIENT_PENALTY = 0.05, 0.5


class LeaveOneOutSample(NamedTuple):
    """Labeled documents with their leave-one-out word probabilities. Each cell has a separate column."""

    counts: Any
    topics: NDArray[np.float64]
    leaves: NDArray[np.intp]


def fit_shrunk_topics(
    counts: Any, leaves: NDArray, shape: TreeShape, rng: np.random.Generator
) -> tuple[NDArray, LeaveOneOutSample]:
    """Shrink each leaf's word distribution toward its ancestors' and the uniform one, by leave-one-out likelihood.

    `counts` has no empty row, and `leaves` has each row's topic. A document's weight is the square root of its length.
    """
    (document_count, vocabulary_size), leaf_count = counts.shape, len(shape.leaves)
    doc_weights = counts.sum(axis=1, dtype=np.float64) ** -0.5
    node_counts = shape.sum_subtrees(
        (
            sp.csr_array((doc_weights, (leaves, np.arange(document_count))), (leaf_count, document_count)) @ counts
        ).toarray()
    )
    totals, ancestors = node_counts.sum(axis=1), shape.ancestors.copy()
    for level in range(ancestors.shape[1] - 2, -1, -1):  # replace a node without documents by its parent
        ancestors[:, level] = np.where(totals[ancestors[:, level]] > 0, ancestors[:, level], ancestors[:, level + 1])

    rows = rng.permutation(np.flatnonzero(np.bincount(leaves)[leaves] > 1))
    rows = rows[np.cumsum(np.diff(counts.indptr)[rows]) * len(node_counts) <= MAX_VALIDATION_SIZE]
    sample = counts[rows]
    docs, weighted_counts = get_row_indices(sample), scale_rows(sample, doc_weights[rows]).data
    is_ancestor = shape.paths[leaves[rows]].T
    loo_probabilities = node_counts[:, sample.indices] - is_ancestor[:, docs] * weighted_counts
    loo_probabilities /= np.maximum(totals[:, None] - is_ancestor / doc_weights[rows], 1e-300)[:, docs]
    np.clip(loo_probabilities, 0, 1, out=loo_probabilities)

    cells = np.arange(sample.nnz)
    level_probabilities = np.vstack(
        [loo_probabilities[ancestors[leaves[rows][docs]].T, cells], np.full(sample.nnz, 1 / vocabulary_size)]
    )
    level_weights = _fit_level_weights(
        level_probabilities, weighted_counts / weighted_counts.mean() if sample.nnz else weighted_counts
    )
    weights = (
        np.tile(level_weights[:-1], leaf_count),
        (np.repeat(np.arange(leaf_count), ancestors.shape[1]), ancestors.ravel()),
    )
    path_weights, uniform_term = sp.csr_array(weights, shape.paths.shape), level_weights[-1] / vocabulary_size
    cell_counts = sp.csr_array((sample.data, cells, sample.indptr), (len(rows), sample.nnz))
    node_counts /= np.maximum(totals, 1e-300)[:, None]
    return path_weights @ node_counts + uniform_term, LeaveOneOutSample(
        cell_counts, path_weights @ loo_probabilities + uniform_term, leaves[rows]
    )


def _fit_level_weights(level_probabilities: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """Return the mixture weights of the levels that maximize the likelihood of the cells, by EM."""
    level_weights = np.full(len(level_probabilities), 1 / len(level_probabilities))
    for _ in range(SHRINKAGE_STEPS):
        level_weights = normalize_rows(
            level_weights
            * np.einsum(
                "lc,c->l", level_probabilities, weights / np.einsum("l,lc->c", level_weights, level_probabilities)
            )
            + 1
        )
    return level_weights


# P(leaf | d) = softmax(log class_prior[leaf] + sum_i coefficients[i] evidence[i, d, leaf])
def apply_calibration(evidence: NDArray, coefficients: NDArray, class_prior: NDArray) -> NDArray[np.float64]:
    """Convert `evidence`, of shape (features, documents, leaves), to class probabilities."""
    return softmax(np.einsum("i,idk->dk", coefficients, evidence) + np.log(np.maximum(class_prior, 1e-300)), axis=1)


def fit_calibration(evidence: NDArray, leaves: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Fit the coefficients and class prior that predict `leaves`, regularized toward 1 and `weights`."""
    feature_count, rows = len(evidence), np.arange(len(leaves))

    def compute_loss(parameters: NDArray) -> tuple[float, NDArray]:
        coefficients, intercepts = parameters[:feature_count], parameters[feature_count:]
        logs = log_softmax(np.einsum("i,idk->dk", coefficients, evidence) + intercepts + np.log(weights), axis=1)
        errors = np.exp(logs)
        errors[rows, leaves] -= 1
        penalty = (COEFFICIENT_PENALTY * np.square(coefficients - 1).sum() + np.square(intercepts).sum()) / 2
        gradients = (
            np.einsum("idk,dk->i", evidence, errors) + COEFFICIENT_PENALTY * (coefficients - 1),
            errors.sum(axis=0) + intercepts,
        )
        return penalty - logs[rows, leaves].sum(), np.concatenate(gradients)

    initial_parameters = np.r_[np.ones(feature_count), np.zeros(len(weights))]
    bounds = [(MIN_COEFFICIENT, None)] * feature_count + [(None, None)] * len(weights)
    with threadpool_limits(1):
        parameters = minimize(
            compute_loss, initial_parameters, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 60}
        ).x
    return parameters[:feature_count], softmax(parameters[feature_count:] + np.log(weights))
