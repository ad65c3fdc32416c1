"""The default search method, "blend": BM25 with document expansion by topic models.

A document's term counts are increased by the expected counts under its topics. BM25 saturation applies to the sum
per term, so a top-ranked document must match all query terms. Adding a topic score after saturation instead would
favor documents that match one term strongly.
"""

from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.cpu.kernels.search import score_expanded
from topicdice.core.arrays import allocate_zeros, copy_to_table
from topicdice.runtime.thread_pool import ThreadPool, split_table_rows
from topicdice.tasks.search.collection import Arrays, Collection, Query, compute_reciprocals, get_postings
from topicdice.tasks.search.ensemble import Ensemble, find_word_indices
from topicdice.tasks.search.methods import BM25_K1, HOFMANN_TOPIC_COUNTS, EnsembleMethod, Layout
from topicdice.tasks.search.ranking import RankingSettings

TOP_TOPIC_COUNT = 16  # topics retained per document, over all models
MAX_QUERY_WORDS = 64  # a longer query is truncated to its highest-weighted terms
MAX_BURSTINESS = 4  # a term that is repeated in one document must not dominate a query
COVERAGE_EXPONENT = 6  # only a nearly complete match gets a bonus
_DOCUMENTS_PER_BLOCK = 256


class HybridMethod(EnsembleMethod):
    default_topic_counts = HOFMANN_TOPIC_COUNTS * 2
    supported_parameters = ("n_components", "inverse_temperature", "embeddings")
    model_layout = EnsembleMethod.model_layout | {"focus": (np.float32, "W")}
    vector_layout: ClassVar[Layout] = {"main_topics": (np.uint16, "DT"), "shares": (np.float32, "DT")}

    @staticmethod
    def derive_model_arrays(ensemble: Ensemble, term_weights: NDArray) -> Arrays:
        """Compute each word's topic specificity, sqrt(KL(P(z|w) || P(z))), which is low for words like "paper"."""

        def compute_divergences(span: slice) -> NDArray:
            topics = ensemble.compute_word_topic(span)
            word_probabilities = np.einsum("wk,k->w", topics, ensemble.weights) / len(ensemble.topic_counts)
            lifts = topics * compute_reciprocals(word_probabilities)[:, None]
            return np.einsum("wk,wk,k->w", lifts, np.log(lifts + 1e-30), ensemble.weights) / len(ensemble.topic_counts)

        divergences = np.concatenate(list(map(compute_divergences, split_table_rows(*ensemble.sqrt_word_topic.shape))))
        return {"focus": np.sqrt(np.maximum(divergences, 0.01))}

    def embed_documents(self, counts: sp.csr_array, thread_pool: ThreadPool) -> Arrays:
        mixtures = self.ensemble.infer_doc_topics(counts, thread_pool)
        top_topics = np.zeros((len(mixtures), TOP_TOPIC_COUNT), np.uint16)
        proportions = np.zeros(top_topics.shape, np.float32)
        retained_count = min(TOP_TOPIC_COUNT, mixtures.shape[1])

        def select_top_topics(span: slice) -> None:
            topic_indices = np.sort(np.argpartition(mixtures[span], -retained_count)[:, -retained_count:])
            top_topics[span, :retained_count], proportions[span, :retained_count] = (
                topic_indices,
                np.take_along_axis(mixtures[span], topic_indices, 1),
            )

        thread_pool.map(select_top_topics, split_table_rows(*mixtures.shape))
        return {
            "main_topics": top_topics,
            "shares": proportions * compute_reciprocals(proportions.sum(axis=1, keepdims=True)),
        }

    def score_documents(self, query: Query, documents: Collection, thread_pool: ThreadPool) -> NDArray:
        """Return scores from 0 to 1: the weighted mean of the query terms' saturated counts, plus a coverage bonus."""
        ranking = self.get_ranking(query)
        words, weights, tfidf_weights = self._weight_query_terms(query, documents)
        in_model, word_indices = find_word_indices(self.ensemble.words, words)
        topic_word = allocate_zeros(len(self.ensemble.weights), len(words))
        topic_word[:, np.flatnonzero(in_model)] = self.ensemble.compute_word_topic(word_indices).T

        lengths, mean_length, count_scale = documents.lengths, documents.mean_length, documents.count_scales
        # The expansion grows with the length, because a short document's topic proportions have high variance.
        topic_scale = ranking.expansion_ratio * np.sqrt(mean_length * lengths * count_scale)
        mixtures = documents.vectors["main_topics"], documents.vectors["shares"]
        scores = np.empty(len(documents), np.float32)
        score_expanded(
            *get_postings(documents.counts, words),
            *(copy_to_table(weights), topic_word, *mixtures, count_scale, topic_scale, BM25_K1),
            *(allocate_zeros(_DOCUMENTS_PER_BLOCK, len(words)), scores),
        )
        if ranking.coverage_weight:
            bonuses = documents.compute_coverage(words, tfidf_weights) ** COVERAGE_EXPONENT
            scores += ranking.coverage_weight * bonuses * scores * (1 - scores)
        return scores

    def get_ranking(self, query: Query) -> RankingSettings:
        return self.settings.ranking.adapt_to_examples() if query.has_examples else self.settings.ranking

    def _weight_query_terms(self, query: Query, documents: Collection) -> tuple[NDArray, NDArray, NDArray]:
        """Return the top query terms, their normalized weights, and their tf-idf weights."""
        ranking = self.get_ranking(query)
        in_model, word_indices = find_word_indices(self.ensemble.words, query.words)
        specificities = np.full(len(in_model), self.model["focus"].mean())  # the mean for terms outside the model
        specificities[in_model] = self.model["focus"][word_indices]
        burstiness = np.minimum(documents.compute_burstiness(query.words), MAX_BURSTINESS)
        tfidf_weights = query.counts * documents.compute_term_weights(query.words)
        weights = tfidf_weights * specificities**ranking.specificity_exponent * burstiness**ranking.burstiness_exponent
        weights[np.isin(query.words, query.letters)] *= ranking.letter_weight
        top_indices = np.argsort(-weights, kind="stable")[:MAX_QUERY_WORDS]
        return query.words[top_indices], weights[top_indices] / weights[top_indices].sum(), tfidf_weights[top_indices]
