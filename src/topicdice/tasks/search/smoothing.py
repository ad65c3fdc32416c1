"""Smooth scores over the nearest-neighbor graph of a query's top documents.

Similar documents tend to be relevant to the same queries. The graph is built per query, so it adds nothing to indexing
time and includes added documents. Scores only increase, and never above the top score, so an exact match stays first.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.core.topics import find_top_columns
from topicdice.runtime.thread_pool import split_range
from topicdice.tasks.search.collection import Collection, compute_reciprocals

CANDIDATE_COUNT = 200
NEIGHBOR_COUNT = 5
_MIN_TERM_WEIGHT = 0.04  # in a unit tf-idf vector; omitting smaller weights bounds the cost of long documents
_DUPLICATE_COSINE = 0.9999  # a duplicate is no evidence of relevance
_SCORE_TOLERANCE = 1e-4  # relative; duplicates, whose scores differ by rounding, are all candidates or none is
_DOCUMENTS_PER_BLOCK = 2048


class NeighborSmoother:
    """Raises a document's score toward the mean score of its nearest candidates, the top documents of the index."""

    def __init__(self, indexed_documents: Collection, scores: NDArray, weight: float) -> None:
        top_rows = find_top_columns(scores[None], CANDIDATE_COUNT + 1)[0]
        self._min_score = scores[top_rows[-1]] * (1 + _SCORE_TOLERANCE) if len(top_rows) > CANDIDATE_COUNT else 0
        candidate_rows = top_rows[scores[top_rows] > self._min_score]
        self._candidate_scores, self._weight = scores[candidate_rows], weight
        self._term_candidates = _build_unit_vectors(indexed_documents, candidate_rows).T.tocsr()

    def smooth_scores(self, documents: Collection, scores: NDArray) -> NDArray:
        """Return `scores`, updated in place. A document that scores below all candidates is unchanged."""
        rows = np.flatnonzero(scores > self._min_score)
        neighbor_count = min(NEIGHBOR_COUNT, len(self._candidate_scores))
        for block in split_range(len(rows) if neighbor_count else 0, _DOCUMENTS_PER_BLOCK):
            vectors = _build_unit_vectors(documents, rows[block])
            vectors.resize(vectors.shape[0], self._term_candidates.shape[0])  # drops the terms that only a stream has
            cosines = (vectors @ self._term_candidates).toarray()
            cosines[cosines > _DUPLICATE_COSINE] = 0
            # Ties with the last neighbor are included, so that the result does not depend on the document order.
            min_cosines = np.partition(cosines, -neighbor_count)[:, -neighbor_count, None]
            edge_weights = np.square(cosines) * (cosines >= min_cosines * (1 - _SCORE_TOLERANCE))
            totals = np.einsum("dc,c->d", edge_weights, self._candidate_scores)
            neighbor_means = totals * compute_reciprocals(edge_weights.sum(axis=1))
            scores[rows[block]] += self._weight * np.maximum(neighbor_means - scores[rows[block]], 0)
        return scores


def _build_unit_vectors(documents: Collection, rows: NDArray) -> sp.csr_array:
    """Return the (1 + log tf) * idf vectors of `rows`, without their small weights, scaled to unit norm."""
    vectors = documents.row_major_counts[rows]
    entry_rows = np.repeat(np.arange(len(rows)), np.diff(vectors.indptr))

    def normalize_entries(values: NDArray) -> NDArray:
        squared_norms = np.bincount(entry_rows, np.square(values), len(rows))
        return values / np.sqrt(np.maximum(squared_norms, 1e-30))[entry_rows]

    weights = normalize_entries((1 + np.log(vectors.data)) * documents.compute_term_weights(vectors.indices))
    vectors.data = normalize_entries(weights * (weights >= _MIN_TERM_WEIGHT)).astype(np.float32)
    vectors.eliminate_zeros()
    return vectors
