"""The training inputs of a GraphMixture, which differ from those of the other estimators.

Each copy of a short text is a row, because the model has no prior for which pooling would have to compensate. Texts
without a known word are rows too, because they determine whether there is a background topic.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from topicdice.core.fit_inputs import FitInputs
from topicdice.corpus.protocol import Corpus
from topicdice.models.graph import GraphMixture
from topicdice.models.validation import is_auto
from topicdice.pipeline.vectors import detect_non_answers
from topicdice.text.non_answers import find_non_answer_columns
from topicdice.text.vectorizer import Vectorizer

MIN_NON_ANSWER_COUNT, MIN_NON_ANSWER_FRACTION = 3, 0.005  # for a background topic
MIN_TOPIC_COUNT = 3  # including the background topic


def build_graph_inputs(
    corpus: Corpus, estimator: GraphMixture, vectorizer: Vectorizer, prior_counts: np.ndarray | None
) -> tuple[FitInputs, dict[str, Any]]:
    """Return the inputs, and the estimator's parameters that hold for this fit only."""
    corpus.sample_counts(estimator)  # raises if the corpus is empty or exceeds the memory budget
    matrices, empty_count, non_answer_count, vectors = [], 0, 0, None
    for batch, counts, training_mask, weights in corpus.iterate_batches():
        wordless_rows = np.flatnonzero(~counts.is_nonempty)
        if batch.distinct_texts:  # blank cells are missing data, not answers
            wordless_rows = wordless_rows[[bool("".join(batch.distinct_texts[row]).strip()) for row in wordless_rows]]
        copy_counts = weights * training_mask.astype(np.int64)
        copy_counts[wordless_rows] = np.bincount(batch.row_indices, minlength=len(weights))[wordless_rows]
        non_answer_count += copy_counts[detect_non_answers(counts, vectorizer)].sum()
        if batch.vectors is None:
            empty_count += copy_counts[wordless_rows].sum()
            copy_counts[wordless_rows] = 0
        else:  # an in-memory corpus, which is a single batch
            vectors = batch.vectors[_select_copies(batch.row_indices, copy_counts)]
        matrices.append(counts.matrix[np.repeat(np.arange(len(weights)), copy_counts)])
    matrix = sp.vstack([*matrices, sp.csr_matrix((empty_count, matrices[0].shape[1]), dtype=np.int32)], "csr")

    guided_count = max([0 if prior_counts is None else len(prior_counts), *(k + 1 for k in estimator.seed_words or ())])
    requires_background = (
        is_auto(estimator.background)
        and estimator.n_components >= max(MIN_TOPIC_COUNT, guided_count + 1)
        and non_answer_count >= max(MIN_NON_ANSWER_COUNT, MIN_NON_ANSWER_FRACTION * matrix.shape[0])
    )
    background_words = find_non_answer_columns(vectorizer.vocabulary_)
    inputs = FitInputs(matrix, None, prior_counts, vectors, background_words)
    return inputs, {"background": True} if requires_background else {}


def _select_copies(row_indices: np.ndarray, copy_counts: np.ndarray) -> np.ndarray:
    """Return the first `copy_counts[i]` positions at which `row_indices` is i, for each i in ascending order."""
    order = np.argsort(row_indices, kind="stable")
    sorted_indices = row_indices[order]
    return order[np.arange(len(order)) - np.searchsorted(sorted_indices, sorted_indices) < copy_counts[sorted_indices]]
