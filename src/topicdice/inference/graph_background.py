"""Statistics that separate the background (off-topic and contentless documents) from the content topics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.inference.graph_assignment import GraphParameters, compute_vector_cosines, compute_word_cosines

WORD_OUTLIER_FRACTION = 0.1  # of the median cosine with the nearest topic
# Encoders differ in the cosine of unrelated texts, so these fractions start from the mean cosine of two documents.
VECTOR_OUTLIER_FRACTION = 0.1
EMPTY_OUTLIER_FRACTION = 0.5  # for a document that has a vector and no word
MAX_DIFFUSE_COHESION = 0.1  # relative to the median topic
THRESHOLD_SAMPLE_SIZE = 2000
COSINE_TOLERANCE = 1e-4  # identical documents are not outliers through rounding


def compute_background_thresholds(
    parameters: GraphParameters, counts: Any, vectors: NDArray | None
) -> NDArray[np.float64]:
    """Return `GraphParameters.background_thresholds` for non-empty documents. `vectors` are uncentered unit rows."""
    sample = slice(None, None, max(1, counts.shape[0] // THRESHOLD_SAMPLE_SIZE))
    thresholds = np.zeros(3)
    thresholds[0] = WORD_OUTLIER_FRACTION * np.median(compute_word_cosines(parameters, counts[sample]))
    if vectors is not None:
        median = float(np.median(compute_vector_cosines(parameters, vectors[sample])))
        baseline = min(_compute_mean_cosine(vectors), median)
        thresholds[1:] = baseline + (median - baseline) * np.array([VECTOR_OUTLIER_FRACTION, EMPTY_OUTLIER_FRACTION])
    return thresholds - COSINE_TOLERANCE


def find_diffuse_topic(rows: Any, responsibilities: NDArray, first_candidate: int) -> int | None:
    """Return a topic from `first_candidate` on whose documents are hardly more similar than random pairs, if any.

    Off-topic documents differ from the corpus mean in the same way, so EM collects them in one topic. A topic's
    cohesion is the mean cosine of two of its unit `rows`, minus that of any two rows.
    """
    sums = np.asarray(rows.T @ responsibilities, np.float64)
    sizes, self_pairs = responsibilities.sum(axis=0, dtype=np.float64), (responsibilities**2).sum(axis=0)
    pair_counts = sizes**2 - self_pairs
    topics = np.flatnonzero(pair_counts > 10)
    if len(topics) < 3 or topics[-1] < first_candidate:
        return None
    cohesions = ((sums**2).sum(axis=0) - self_pairs)[topics] / pair_counts[topics] - _compute_mean_cosine(rows)
    position = np.where(topics >= first_candidate, cohesions, np.inf).argmin()
    median = np.median(cohesions)
    return (
        int(topics[position])
        if median > COSINE_TOLERANCE and cohesions[position] < MAX_DIFFUSE_COHESION * median
        else None
    )


def _compute_mean_cosine(rows: Any) -> float:
    """Return the mean cosine of two different unit rows."""
    row_count = rows.shape[0]
    return float((rows.sum(axis=0, dtype=np.float64) ** 2).sum() - row_count) / max(row_count * (row_count - 1), 1)
