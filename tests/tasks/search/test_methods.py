"""Compare each search method with its formula on dense arrays."""

from dataclasses import replace

import bm25s
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import cosine_similarity

import topicdice as td
from topicdice.backends.cpu.kernels.search import score_expanded, score_fisher
from topicdice.tasks.search import ensemble, fisher, hybrid

QUERY = "sky1 sky1 sky2 sea3 any4"


class DenseReference:
    """A fitted index, with its counts, term weights and scores as dense arrays."""

    def __init__(self, texts, method, query=QUERY, **settings):
        self.index = td.SearchIndex(method, **settings).fit(texts)
        self.contents, columns = self.index._contents, self.index.vocabulary_
        self.X, self.q = (
            np.array(
                [np.bincount([columns[word] for word in text.split()], minlength=len(columns)) for text in source_texts]
            )
            for source_texts in (texts, [query])
        )
        document_frequencies = (self.X > 0).sum(axis=0)
        self.idf = np.log(1 + (len(texts) - document_frequencies + 0.5) / (document_frequencies + 0.5))
        self.g = np.ones(len(columns)) if settings.get("weighting") == "tf" else self.idf
        ranking = dict(self.index.run({"q": query})["q"])
        self.scores = np.array([ranking[id] for id in self.index.ids_])

    def compute_cosines(self, documents):
        return cosine_similarity(documents * self.g, self.q * self.g)[:, 0]

    def iterate_models(self):
        """Yield P(z|d), P(z|q), P(w|z) and P(z) for each model, using the estimator's fold-in."""
        fitted_ensemble: ensemble.Ensemble = self.contents.method.ensemble
        for span in ensemble.build_model_slices(fitted_ensemble.topic_counts):
            topics = fitted_ensemble.compute_word_topic(slice(None))[:, span].T.astype(float)
            model = td.PLSA.from_nmf(np.ones((1, len(topics))), topics)
            model.inverse_temperature_ = fitted_ensemble.inverse_temperature
            yield model.transform(self.X), model.transform(self.q), topics, fitted_ensemble.weights[span]


@pytest.mark.parametrize("weighting", ["tf", "tfidf"])
def test_cosine_matches_dense_formula(texts, weighting):
    dense = DenseReference(texts, "cosine", weighting=weighting)
    assert_allclose(dense.scores, dense.compute_cosines(dense.X), atol=1e-6)


def test_bm25_matches_bm25s(texts):
    peer = bm25s.BM25()
    peer.index([text.split() for text in texts], show_progress=False)
    assert_allclose(DenseReference(texts, "bm25").scores, peer.get_scores(QUERY.split()), atol=1e-5)


@pytest.mark.parametrize("method", ["lsa", "plsi-u", "plsi-q"])
def test_word_weight_one_equals_cosine(texts, method):
    dense = DenseReference(texts, method, n_components=4, word_weight=1)
    assert_allclose(dense.scores, dense.compute_cosines(dense.X), atol=1e-6)


def test_lsa_is_the_cosine_in_the_leading_singular_vectors(texts):
    dense = DenseReference(texts, "lsa", n_components=4, word_weight=0.25)
    axes = np.linalg.svd(dense.X * dense.g)[2][:4].T
    latent = cosine_similarity(dense.X * dense.g @ axes, dense.q * dense.g @ axes)[:, 0]
    assert_allclose(dense.scores, 0.25 * dense.compute_cosines(dense.X) + 0.75 * latent, atol=1e-3)


@pytest.mark.parametrize(("topic_counts", "weighting"), [(5, "tf"), ((4, 6, 20), "tfidf")])
def test_plsi_u_is_the_cosine_with_the_mean_word_probabilities(texts, topic_counts, weighting):
    dense = DenseReference(texts, "plsi-u", n_components=topic_counts, weighting=weighting, word_weight=0)
    mean = np.mean([mixtures @ topics for mixtures, _, topics, _ in dense.iterate_models()], axis=0)
    assert_allclose(dense.scores, dense.compute_cosines(mean), atol=1e-3)


@pytest.mark.parametrize(("topic_counts", "weighting"), [(5, "tf"), ((4, 6), "tfidf")])
def test_plsi_q_is_the_mean_cosine_of_weighted_mixtures(texts, topic_counts, weighting):
    dense = DenseReference(texts, "plsi-q", n_components=topic_counts, weighting=weighting, word_weight=0)
    cosines = [
        cosine_similarity(mixtures * (topics @ dense.g), query_mixture * (topics @ dense.g))[:, 0]
        for mixtures, query_mixture, topics, _ in dense.iterate_models()
    ]
    assert_allclose(dense.scores, np.mean(cosines, axis=0), atol=3e-3)


@pytest.mark.parametrize("method", ["plsi-u", "plsi-q", "fisher"])
def test_duplicated_ensemble_equals_single_model(texts, method, monkeypatch):
    dense = DenseReference(texts, method, n_components=5)
    single: ensemble.Ensemble = dense.contents.method.ensemble
    duplicated = replace(
        single,
        topic_counts=np.tile(single.topic_counts, 2),
        sqrt_word_topic=np.tile(single.sqrt_word_topic, 2),
        weights=np.tile(single.weights, 2),
    )
    monkeypatch.setattr(ensemble.Ensemble, "fit", lambda *_: duplicated)
    assert_allclose(DenseReference(texts, method).scores, dense.scores, atol=1e-5)


@pytest.mark.parametrize(("topic_counts", "word_weight"), [((4, 6), 0.5), ((13, 21, 16, 1), 0.9), (16, 0)])
def test_fisher_is_the_mean_cosine_of_hofmanns_features(texts, topic_counts, word_weight):
    dense = DenseReference(texts, "fisher", n_components=topic_counts, word_weight=word_weight)

    def compute_features(counts, mixtures, topics, weights):
        ratios = counts / counts.sum(axis=1, keepdims=True) / (mixtures @ topics + 1e-100)
        word_features = np.einsum("dw,dk,kw->dkw", ratios, mixtures, np.sqrt(topics))
        return np.hstack(
            [mixtures * np.sqrt((1 - word_weight) / weights), word_weight**0.5 * word_features.reshape(len(counts), -1)]
        )

    cosines = [
        cosine_similarity(
            compute_features(dense.X, mixtures, *model), compute_features(dense.q, query_mixture, *model)
        )[:, 0]
        for mixtures, query_mixture, *model in dense.iterate_models()
    ]
    assert_allclose(dense.scores, np.mean(cosines, axis=0), atol=3e-3)
    assert len(score_fisher.signatures) == 1


def test_fisher_scores_are_independent_of_thread_count(texts, monkeypatch):
    index = td.SearchIndex("fisher", (4, 6), n_jobs=1).fit(texts)
    single_thread_hits = index.search(like="7", n=300)
    monkeypatch.setattr(fisher, "_MIN_SPAN_LENGTH", 1)
    index.n_jobs = 7
    assert index.search(like="7", n=300) == single_thread_hits
    assert len(score_fisher.signatures) == 1


@pytest.mark.parametrize("query", [QUERY, " ".join(f"{theme}{w}" for theme in ("sky", "law") for w in range(19))])
def test_hybrid_method_matches_dense_formula(texts, query):
    dense = DenseReference(texts, "blend", query, n_components=(4, 6))
    models, lengths = list(dense.iterate_models()), dense.X.sum(axis=1, keepdims=True)
    probabilities = np.mean([mixtures @ topics for mixtures, _, topics, _ in models], axis=0)
    norms = 0.25 + 0.75 * lengths / lengths.mean()
    counts = dense.X / norms + 1.5 * probabilities * np.sqrt(lengths.mean() * lengths / norms)
    posteriors = [(weights[:, None] * topics / (weights @ topics), weights) for _, _, topics, weights in models]
    divergences = np.mean(
        [(posterior * np.log(posterior / prior[:, None] + 1e-30)).sum(axis=0) for posterior, prior in posteriors],
        axis=0,
    )
    burstiness = (dense.X.sum(axis=0) + 1) / ((dense.X > 0).sum(axis=0) + 1)
    tfidf = dense.q[0] * dense.idf
    weights = tfidf * np.maximum(divergences, 0.01) ** 0.25 * np.sqrt(burstiness)
    scores = counts / (counts + 1.5) @ weights / weights.sum()
    scores += ((dense.X > 0) @ tfidf / tfidf.sum()) ** 6 * scores * (1 - scores)

    candidates = np.argsort(-scores)[:200]
    cosines = cosine_similarity(((dense.X > 0) + np.log(np.maximum(dense.X, 1)))[candidates] * dense.idf)
    np.fill_diagonal(cosines, 0)
    edge_weights = cosines**2 * (cosines >= np.sort(cosines)[:, -5, None] - 1e-6)
    increments = 0.8 * np.maximum(edge_weights @ scores[candidates] / edge_weights.sum(axis=1) - scores[candidates], 0)
    assert increments.max() > 0.02
    scores[candidates] += increments
    assert_allclose(dense.scores, scores, atol=2e-3)
    assert len(score_expanded.signatures) == 1


def test_long_query_retains_highest_weighted_terms(texts, monkeypatch):
    index = td.SearchIndex(n_components=4).fit(texts)
    monkeypatch.setattr(hybrid, "MAX_QUERY_WORDS", 2)
    assert index.search("any1 sky1 any2 sea2") == index.search("sky1 sea2")


@pytest.mark.parametrize("method", ["blend", "lsa", "plsi-u", "plsi-q", "fisher"])
def test_sampled_training_covers_all_documents_and_terms(texts, method, monkeypatch):
    monkeypatch.setattr(ensemble, "MAX_SAMPLE_ENTRIES", 1500)
    monkeypatch.setattr(ensemble, "MAX_MODEL_WORDS", 100)
    index = td.SearchIndex(method, 4).fit([*texts, "zebra"])
    assert len(index._contents.method.model["words"]) == 100
    assert [hit.row for hit in index.search("zebra")] == [300]
    assert np.mean([hit.row % 4 == 2 for hit in index.search("war1 war2 war3 war4", 75)]) > 0.95
