"""Combine a graph mixture that was refreshed on few documents with the model from which it started.

The words of the topics have the previous counts as their prior. All other parameters were estimated from the new
documents alone, so each is averaged with its previous value, weighted by the tokens behind both.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.inference.graph_assignment import GraphParameters
from topicdice.inference.matrix_products import normalize_rows


def blend_parameters(
    current: GraphParameters, previous: GraphParameters, column_mapping: Any, previous_weight: float
) -> GraphParameters:
    """`column_mapping` is previous words by current words. `previous_weight` is relative to the new documents."""
    topics = np.arange(len(previous.components))  # the current index of each previous topic
    topics[previous.content_topic_count :] = len(current.components) - 1
    sizes = current.weights.copy()
    sizes[topics] += previous_weight * previous.weights
    topic_fractions, fraction = (
        previous_weight * previous.weights / sizes[topics],
        previous_weight / (1 + previous_weight),
    )

    def blend_rows(table: NDArray, previous_table: NDArray) -> NDArray:
        blended = table.copy()
        blended[topics] += (topic_fractions * (previous_table - table[topics]).T).T
        return blended

    def blend_values(values: NDArray, previous_values: NDArray) -> NDArray:
        return (values + fraction * (previous_values - values)).astype(values.dtype)

    previous_idf = previous.idf @ column_mapping
    idf = blend_values(current.idf, np.where(previous_idf > 0, previous_idf, previous.idf.max()))
    components = current.components.copy()
    if previous.content_topic_count < len(topics):  # the background topic has no prior
        components[-1] += topic_fractions[-1] * (previous.components[-1] @ column_mapping - components[-1])
        components[-1] /= components[-1].sum()
    thresholds = blend_values(current.background_thresholds, previous.background_thresholds)
    blended = replace(
        current,
        components=components,
        weights=sizes / sizes.sum(),
        idf=idf,
        word_coefficients=blend_rows(current.word_coefficients, previous.word_coefficients @ column_mapping),
        word_intercepts=blend_rows(current.word_intercepts, previous.word_intercepts),
        component_norms=np.linalg.norm(components * idf, axis=1),
        background_thresholds=np.append(thresholds[0], current.background_thresholds[1:]),
    )
    if current.vector_mean is None or previous.vector_mean is None:
        return blended
    current_arrays: Any = current
    previous_arrays: Any = previous
    return replace(
        blended,
        background_thresholds=thresholds,
        vector_mean=blend_values(current.vector_mean, previous.vector_mean),
        vector_coefficients=blend_rows(current_arrays.vector_coefficients, previous_arrays.vector_coefficients),
        vector_centroids=normalize_rows(blend_rows(current_arrays.vector_centroids, previous_arrays.vector_centroids)),
    )
