"""Baseline search methods: cosine, BM25, LSA, and Hofmann's PLSI-U and PLSI-Q."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.runtime.thread_pool import ThreadPool
from topicdice.tasks.search.collection import BM25_B, Arrays, Collection, Query, compute_reciprocals, normalize_vectors
from topicdice.tasks.search.ensemble import (
    Ensemble,
    build_model_slices,
    find_word_indices,
    sample_training_counts,
    select_model_columns,
)
from topicdice.tasks.search.ranking import RankingSettings

BM25_K1 = 1.5  # BM25's k1
HOFMANN_TOPIC_COUNTS = (32, 48, 64, 80, 128)

# The dtype and axes of each stored array: D documents, W model words, M models, K topics of all models,
# T retained topics per document, A LSA axes, C non-zero counts, V vocabulary size + 1, E embedding dimensions.
Layout = dict[str, tuple[type | str, str]]


@dataclass(frozen=True)
class MethodSettings:
    weighting: str
    word_weight: float
    inverse_temperature: float
    ranking: RankingSettings


class IndexTrainingData(NamedTuple):
    counts: sp.csr_array
    documents: Collection  # the same counts in CSC format
    topic_counts: tuple[int, ...]
    seed: int
    thread_pool: ThreadPool


class SearchMethod:
    """A scoring method. `model` contains its fitted arrays; `embed_documents` returns its per-document vectors."""

    default_topic_counts: ClassVar[tuple[int, ...]] = ()
    supported_parameters: ClassVar[tuple[str, ...]] = ()  # the SearchIndex parameters that apply to this method
    model_layout: ClassVar[Layout] = {}
    vector_layout: ClassVar[Layout] = {}

    def __init__(self, settings: MethodSettings, model: Arrays) -> None:
        self.settings, self.model = settings, model

    @classmethod
    def fit(cls, training_data: IndexTrainingData, settings: MethodSettings) -> Self:
        return cls(settings, {})

    def embed_documents(self, counts: sp.csr_array, thread_pool: ThreadPool) -> Arrays:
        return {}

    def score_documents(self, query: Query, documents: Collection, thread_pool: ThreadPool) -> NDArray:
        raise NotImplementedError


class Cosine(SearchMethod):
    supported_parameters = ("weighting",)

    def score_documents(self, query: Query, documents: Collection, thread_pool: ThreadPool) -> NDArray:
        return documents.compute_cosines(query, self.settings.weighting)


class BM25(SearchMethod):
    """Lucene's BM25: the sum over query terms of idf * tf / (k1 * (1 - b + b * length / mean_length) + tf)."""

    def score_documents(self, query: Query, documents: Collection, thread_pool: ThreadPool) -> NDArray:
        postings = documents.counts[:, query.words]
        lengths = documents.lengths[postings.indices]
        length_norms = (1 - BM25_B) + BM25_B * lengths / documents.mean_length
        postings.data = postings.data / (BM25_K1 * length_norms + postings.data)
        return postings @ (query.counts * documents.compute_term_weights(query.words)).astype(np.float32)


class LatentMethod(SearchMethod):
    """Scores by word_weight * the lexical cosine + (1 - word_weight) * a dot product in a latent space."""

    vector_layout: ClassVar[Layout] = {"vectors": (np.float32, "DK")}

    def score_documents(self, query: Query, documents: Collection, thread_pool: ThreadPool) -> NDArray:
        word_weight = self.settings.word_weight
        latent_scores = np.einsum("dk,k->d", documents.vectors["vectors"], self.embed_query(query).astype(np.float32))
        return (
            word_weight * documents.compute_cosines(query, self.settings.weighting) + (1 - word_weight) * latent_scores
        )

    def embed_query(self, query: Query) -> NDArray:
        return self.embed_documents(query.to_sparse_row(), ThreadPool(1))["vectors"][0]

    def build_mean_cosine_vectors(self, blocks: list[NDArray]) -> Arrays:
        """Return concatenated vectors whose dot product is the mean of the cosines within each of `blocks`."""
        return {"vectors": np.hstack(list(map(normalize_vectors, blocks)), dtype=np.float32) * len(blocks) ** -0.5}


class LSA(LatentMethod):
    default_topic_counts = (128,)
    supported_parameters = ("n_components", "weighting", "word_weight")
    model_layout: ClassVar[Layout] = {"words": (np.int32, "W"), "sizes": (np.int32, "M"), "axes": (np.float32, "WA")}

    @classmethod
    def fit(cls, training_data: IndexTrainingData, settings: MethodSettings) -> Self:
        from sklearn.utils.extmath import randomized_svd
        from threadpoolctl import threadpool_limits

        seed = training_data.seed % 2**32  # scikit-learn requires a 32-bit seed
        sample, words = sample_training_counts(training_data.counts, seed)
        weights = training_data.documents.compute_term_weights(words, settings.weighting).astype(np.float32)
        sizes = np.minimum(training_data.topic_counts, min(sample.shape)).astype(np.int32)
        with threadpool_limits(1):
            axes = randomized_svd(sp.csr_array(sample * weights), int(sizes.max()), random_state=seed)[2]
        return cls(settings, {"words": words, "sizes": sizes, "axes": np.ascontiguousarray((axes * weights).T)})

    def embed_documents(self, counts: sp.csr_array, thread_pool: ThreadPool) -> Arrays:
        model_counts, word_indices = select_model_columns(counts, self.model["words"])
        coordinates = model_counts @ self.model["axes"][word_indices]
        return self.build_mean_cosine_vectors([coordinates[:, :size] for size in self.model["sizes"]])


class EnsembleMethod(SearchMethod):
    """A method based on an ensemble of PLSA models."""

    default_topic_counts: ClassVar[tuple[int, ...]] = HOFMANN_TOPIC_COUNTS
    supported_parameters: ClassVar[tuple[str, ...]] = (
        "n_components",
        "inverse_temperature",
        "weighting",
        "word_weight",
    )
    model_layout: ClassVar[Layout] = {
        "words": (np.int32, "W"),
        "sizes": (np.int32, "M"),
        "roots": (np.float16, "WK"),
        "weights": (np.float32, "K"),
    }

    @classmethod
    def fit(cls, training_data: IndexTrainingData, settings: MethodSettings) -> Self:
        ensemble = Ensemble.fit(
            training_data.counts,
            training_data.topic_counts,
            settings.inverse_temperature,
            training_data.seed,
            training_data.thread_pool,
        )
        model: Arrays = {
            "words": ensemble.words,
            "sizes": ensemble.topic_counts,
            "roots": ensemble.sqrt_word_topic,
            "weights": ensemble.weights,
        }
        term_weights = training_data.documents.compute_term_weights(ensemble.words, settings.weighting)
        return cls(settings, model | cls.derive_model_arrays(ensemble, term_weights))

    @staticmethod
    def derive_model_arrays(ensemble: Ensemble, term_weights: NDArray) -> Arrays:
        """Return additional model arrays, computed from `ensemble` and the `term_weights` of its words."""
        return {}

    @cached_property
    def ensemble(self) -> Ensemble:
        model = self.model
        return Ensemble(
            model["words"], model["sizes"], model["roots"], model["weights"], self.settings.inverse_temperature
        )


class PLSIU(EnsembleMethod, LatentMethod):
    """cos(g * P(w|d), g * q), where P(w|d) is the mean over the models. Norms use a K x K Gram matrix."""

    model_layout = EnsembleMethod.model_layout | {"term_weights": (np.float32, "W"), "gram": (np.float32, "KK")}

    @staticmethod
    def derive_model_arrays(ensemble: Ensemble, term_weights: NDArray) -> Arrays:
        weighted = ensemble.compute_word_topic(slice(None)) * term_weights.astype(np.float32)[:, None]
        return {"term_weights": term_weights.astype(np.float32), "gram": np.einsum("wk,wl->kl", weighted, weighted)}

    def embed_documents(self, counts: sp.csr_array, thread_pool: ThreadPool) -> Arrays:
        mixtures = self.ensemble.infer_doc_topics(counts, thread_pool)
        squared_norms = np.einsum("dk,dk->d", np.einsum("dk,kl->dl", mixtures, self.model["gram"]), mixtures)
        return {"vectors": mixtures * compute_reciprocals(np.sqrt(squared_norms))[:, None]}

    def embed_query(self, query: Query) -> NDArray:
        in_model, word_indices = find_word_indices(self.ensemble.words, query.words)
        weights = self.model["term_weights"][word_indices]
        return np.einsum(
            "w,wk->k",
            normalize_vectors(query.counts[in_model] * weights) * weights,
            self.ensemble.compute_word_topic(word_indices),
        )


class PLSIQ(EnsembleMethod, LatentMethod):
    """The mean over the models of cos(h * P(z|d), h * P(z|q)), where h(z) = sum_w P(w|z) g(w)."""

    model_layout = EnsembleMethod.model_layout | {"topic_weights": (np.float32, "K")}

    @staticmethod
    def derive_model_arrays(ensemble: Ensemble, term_weights: NDArray) -> Arrays:
        return {
            "topic_weights": np.einsum("w,wk->k", term_weights, ensemble.compute_word_topic(slice(None))).astype(
                np.float32
            )
        }

    def embed_documents(self, counts: sp.csr_array, thread_pool: ThreadPool) -> Arrays:
        weighted = self.ensemble.infer_doc_topics(counts, thread_pool) * self.model["topic_weights"]
        return self.build_mean_cosine_vectors(
            [weighted[:, span] for span in build_model_slices(self.ensemble.topic_counts)]
        )
