"""The change in topic proportions between two periods, standardized over strata such as sources."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from topicdice.metrics.debiasing import project_to_simplex
from topicdice.metrics.effects import Moments, get_critical_value, sum_moments

MIN_PERIOD_DOCUMENTS = 3


def combine_strata(strata_columns: Sequence[NDArray], document_count: int) -> NDArray:
    """Return the index of each document's combination of the codes in `strata_columns`."""
    strata = np.zeros(document_count, np.intp)
    for codes in strata_columns:
        strata = np.unique(strata * (int(codes.max()) + 1) + codes, return_inverse=True)[1]
    return strata


def compare_periods(
    proportions: NDArray, early_weights: NDArray, late_weights: NDArray, strata_columns: Sequence[NDArray], level: float
) -> tuple[NDArray, NDArray]:
    """Return the standardized mean proportions of both periods, and whether each topic's change is significant.

    A stratum is a combination of the codes in `strata_columns`. It has the same Mantel-Haenszel weight in both
    periods, which is 0 if it is absent from either. A document outside a period has weight 0 for that period.
    """
    strata = combine_strata(strata_columns, len(proportions))
    totals = np.array([np.bincount(strata, weights) for weights in (early_weights, late_weights)])
    stratum_weights = totals.prod(axis=0) / np.maximum(totals.sum(axis=0), 1e-100)
    influence = np.array([early_weights, late_weights]) * (stratum_weights / np.maximum(totals, 1e-100))[:, strata]
    if (document_count := np.count_nonzero(influence, axis=1).min()) < MIN_PERIOD_DOCUMENTS:
        return np.zeros((2, proportions.shape[1])), np.zeros(proportions.shape[1], bool)

    rows = np.flatnonzero(influence.any(axis=0))
    influence, proportions = influence[:, rows] / stratum_weights.sum(), proportions[rows]
    _, strata, sizes = np.unique(strata[rows], return_inverse=True, return_counts=True)
    means = np.einsum("pd,dk->pk", influence, proportions)

    # Residuals are taken under the null hypothesis. The pooled variance is a floor, since a period may lack outliers.
    stratum_means = Moments(*sum_moments(proportions, np.ones((len(rows), 1)), strata, len(sizes))).mean
    squares = (proportions - stratum_means[strata]) ** 2 * (sizes / (sizes - 1))[strata, None]
    influence_squares = (influence**2).sum(axis=0)
    variance = np.maximum(
        np.einsum("d,dk->k", influence_squares, squares), influence_squares.sum() * squares.mean(axis=0)
    )
    threshold = get_critical_value(document_count - 1, level) * np.sqrt(variance)
    return project_to_simplex(means), np.abs(means[1] - means[0]) > threshold
