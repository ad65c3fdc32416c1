"""Hofmann's Fisher kernel between a query and each document, computed without explicit feature vectors.

K1(d,q) = sum_z P(z|d) P(z|q) / P(z)                                          shared topics
K2(d,q) = sum_w f(d,w) f(q,w) sum_z P(z|d) P(z|q) P(w|z) / (P(w|d) P(w|q))    shared words, where f = n(d,w) / n(d)
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.search import MIN_FACTOR, score_fisher
from topicdice.core.arrays import LANE_COUNT, allocate_zeros, get_padded_width
from topicdice.inference.likelihood import compute_cell_probabilities, get_row_indices
from topicdice.runtime.thread_pool import ThreadPool, split_range
from topicdice.tasks.search.collection import Arrays, Collection, Query, compute_reciprocals, get_postings
from topicdice.tasks.search.ensemble import build_model_slices, find_word_indices, select_model_columns
from topicdice.tasks.search.methods import EnsembleMethod, LatentMethod

_DOCUMENTS_PER_BLOCK = 128
_MIN_SPAN_LENGTH = 2**13  # the minimum number of documents per thread


class FisherMethod(EnsembleMethod):
    """The mean over the models of K(d,q) / sqrt(K(d,d) K(q,q)), where K = word_weight K2 + (1 - word_weight) K1.

    Without this normalization, the shortest documents would rank first.
    """

    supported_parameters = ("n_components", "inverse_temperature", "word_weight")
    vector_layout = LatentMethod.vector_layout | {"scales": (np.float32, "DM")}

    def embed_documents(self, counts: sp.csr_array, thread_pool: ThreadPool) -> Arrays:
        ensemble, word_weight = self.ensemble, self.settings.word_weight
        mixtures, (model_counts, word_indices) = (
            ensemble.infer_doc_topics(counts, thread_pool),
            select_model_columns(counts, ensemble.words),
        )
        rows, topics = get_row_indices(model_counts), ensemble.compute_word_topic(word_indices).T
        frequencies = model_counts.data / counts.sum(axis=1)[rows]
        kernels = []
        for span in build_model_slices(ensemble.topic_counts):
            squares = np.square(mixtures[:, span])
            ratios = frequencies * compute_reciprocals(
                compute_cell_probabilities(model_counts, mixtures[:, span], topics[span], thread_pool)
            )
            word_kernel_terms = np.square(ratios) * compute_cell_probabilities(
                model_counts, squares, topics[span], thread_pool
            )
            topic_kernel = np.einsum("dk,k->d", squares, compute_reciprocals(ensemble.weights[span].astype(np.float64)))
            kernels.append(
                word_weight * np.bincount(rows, word_kernel_terms, len(mixtures)) + (1 - word_weight) * topic_kernel
            )
        return {
            "vectors": mixtures,
            "scales": compute_reciprocals(np.sqrt(np.column_stack(kernels))).astype(np.float32),
        }

    def score_documents(self, query: Query, documents: Collection, thread_pool: ThreadPool) -> NDArray:
        ensemble, word_weight = self.ensemble, self.settings.word_weight
        in_model, word_indices = find_word_indices(ensemble.words, query.words)
        frequencies, topics = query.counts / query.counts.sum(), ensemble.compute_word_topic(word_indices)
        array = self.embed_documents(query.to_sparse_row(), ThreadPool(1))
        mixture, scales = array["vectors"][0].astype(np.float64), array["scales"][0] / len(ensemble.topic_counts)

        # Pad each model to complete SIMD vectors, with its topics at the same lane offsets as in the document vectors.
        starts = np.cumsum(ensemble.topic_counts, dtype=np.int64) - ensemble.topic_counts
        aligned_starts = starts // LANE_COUNT * LANE_COUNT
        widths = np.array(list(map(get_padded_width, starts - aligned_starts + ensemble.topic_counts)))
        model_layouts = np.column_stack([aligned_starts, np.cumsum(widths) - widths, widths])
        columns = np.arange(len(mixture)) + np.repeat(model_layouts[:, 1] - aligned_starts, ensemble.topic_counts)

        def pad_columns(values: NDArray) -> NDArray:
            result = allocate_zeros(len(values), widths.sum())
            result[:, columns] = np.where(values < MIN_FACTOR, 0, values)
            return result

        joint = topics * mixture
        ratios = frequencies[in_model, None] * compute_reciprocals(np.add.reduceat(joint, starts, axis=1))
        word_factors = word_weight * joint * np.repeat(ratios * scales, ensemble.topic_counts, axis=1)
        topic_factors = (
            (1 - word_weight)
            * mixture
            * compute_reciprocals(ensemble.weights.astype(float))
            * np.repeat(scales, ensemble.topic_counts)
        )
        tables = pad_columns(topics), pad_columns(word_factors), pad_columns(topic_factors[None])
        counts, scores = documents.counts[:, query.words[in_model]], np.empty(len(documents), np.float32)
        document_arrays = documents.lengths, documents.vectors["vectors"], documents.vectors["scales"]

        def score_span(span: slice) -> None:
            postings, work_buffer = (
                get_postings(counts[span], np.arange(len(word_indices))),
                allocate_zeros(_DOCUMENTS_PER_BLOCK, len(mixture)),
            )
            score_fisher(
                *postings,
                *(array[span] for array in document_arrays),
                model_layouts,
                *tables,
                work_buffer,
                scores[span],
            )

        thread_pool.map(
            score_span, split_range(len(scores), max(_MIN_SPAN_LENGTH, -(-len(scores) // thread_pool.thread_count)))
        )
        # Terms outside the model are scored by cosine. The call is unconditional, so the first query caches the norms.
        unmodeled_query = Query(query.words[~in_model], frequencies[~in_model])
        scores += word_weight * unmodeled_query.counts.sum() * documents.compute_cosines(unmodeled_query, "tfidf")
        return scores
