import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import topicdice as td
from topicdice.backends.cpu import collapsed


@pytest.mark.parametrize("method", ["cvb0", "gibbs", "variational"])
def test_alpha_is_a_pseudo_count_for_each_topic(method):
    model = td.LDA(4, doc_topic_prior=0.5, topic_word_prior=1e-6, method=method, random_state=0)
    model.fit(np.kron(np.eye(4), np.full((10, 4), 2)))
    document = np.eye(16)[[model.components_[0].argmax()]] * 8
    assert_array_equal(model.doc_topic_prior_, [0.5] * 4)
    assert_allclose(model.transform(document), [[0.85, 0.05, 0.05, 0.05]], atol=1e-4)
    assert_allclose(model.doc_posterior(document), [[8.5, 0.5, 0.5, 0.5]], atol=1e-3)


@pytest.mark.parametrize("method", ["cvb0", "gibbs"])
def test_learns_asymmetric_priors(method):
    alpha = np.array([0.05, 0.1, 0.2, 0.4])
    truth = td.LDA.from_parameters(np.ones((4, 400)), alpha, 0.05).sample(2000, 80, new_topics=True, random_state=0)
    model = td.LDA(4, method=method, random_state=0).fit(truth.counts)
    assert_allclose(np.sort(model.doc_topic_prior_), alpha, rtol=0.3)
    assert 0.03 < model.topic_word_prior_ < 0.12


@pytest.mark.parametrize("dense_bytes", [10**9, 0])
def test_dense_and_compact_stores_recover_imbalanced_topics(monkeypatch, max_topic_distance, dense_bytes):
    monkeypatch.setattr(collapsed, "MAX_DENSE_BYTES", dense_bytes)
    model = td.LDA.from_parameters(np.ones((24, 1000)), np.linspace(0.03, 0.15, 24), 0.02)
    truth = model.sample(3000, 60, new_topics=True, random_state=0)
    assert max_topic_distance(td.LDA(24, random_state=0).fit(truth.counts).components_, truth.components) < 0.15


@pytest.mark.parametrize("length", [1, 3, 300])
def test_disjoint_documents_get_separate_topics(length):
    X = np.kron(np.eye(3), [2, 1, 1]) * length
    proportions = td.LDA(3, random_state=0).fit_transform(X)
    assert sorted(proportions.argmax(axis=1)) == [0, 1, 2] and proportions.max(axis=1).min() > 0.8


def test_learned_priors_preserve_weakly_separated_topics():
    truth = td.LDA.from_parameters(np.ones((30, 1500)), 0.1, 0.2).sample(2000, 50, new_topics=True, random_state=1)
    _, cosines = td.metrics.match_topics(td.LDA(30, random_state=0).fit(truth.counts), truth.components)
    assert np.mean(cosines > 0.75) > 0.8


@pytest.mark.parametrize("method", ["cvb0", "variational"])
def test_priors_scale_with_fractional_weights(planted, max_topic_distance, method):
    model = td.LDA(5, method=method, random_state=0).fit(planted.counts * 0.01)
    assert max_topic_distance(model.components_, planted.components) < 0.2
    assert model.doc_topic_prior_.max() < 0.05


def test_gibbs_fold_in_mixes_with_large_counts():
    X = np.random.default_rng(0).poisson(0.5, (30, 40)) * 50
    model = td.LDA(17, method="gibbs", random_state=0).fit(X)
    assert np.median(abs(model.transform(X) - model.doc_topic_).sum(axis=1)) < 0.05


def test_background_words_get_a_separate_topic():
    rng = np.random.default_rng(0)
    background_topic = np.r_[np.full(10, 0.1), np.zeros(990)]
    specific_topics = np.c_[np.zeros((30, 10)), rng.dirichlet(np.full(990, 0.02), 30)]
    X = (
        td.LDA.from_parameters([*specific_topics, background_topic], [0.03] * 30 + [1])
        .sample(2000, 80, random_state=0)
        .counts
    )
    proportions = td.LDA(12, random_state=0).fit(X).components_[:, :10].sum(axis=1)
    assert proportions[-1] > 0.8 and np.median(proportions) < 0.01


def test_the_compact_store_takes_under_64_bytes_a_cell(monkeypatch):
    monkeypatch.setattr(collapsed, "MAX_DENSE_BYTES", 0)
    X, topic_count = sp.csr_array(np.random.default_rng(0).poisson(1, (1000, 800))), 200
    td.LDA(2, max_iter=4).fit(X[:9])
    tracemalloc.start()
    td.LDA(topic_count, max_iter=4).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * X.nnz + 3 * sum(X.shape) * topic_count * 4


def test_gibbs_sampling_requires_integer_counts(planted):
    model, X = td.LDA(5, method="gibbs", max_iter=20, random_state=0), planted.counts
    assert_array_equal(model.fit(X * 1.0).components_.copy(), model.fit(X).components_)
    for call in (model.fit, model.transform):
        with pytest.raises(td.InputError, match=r"integer counts.*0\.37.*cvb0"):
            call((X > 0) * 0.37)
    with pytest.raises(td.InputError, match=r"requires fewer than.*cvb0"):
        model.fit(np.array([[2_000_000_000, 1_000_000_000]], np.int32))


def test_gibbs_sampling_reports_each_tokens_topic_and_their_probability(planted):
    X = planted.counts
    model = td.LDA(5, method="gibbs", random_state=0).fit(X)
    assert model.log_joint_ == pytest.approx(model.log_joint(X, model.token_topics_))
    assert model.log_joint_ > model.log_joint(X, np.roll(model.token_topics_, 1000)) + 10_000
    most_probable_topics = model.components_.argmax(axis=0)[np.repeat(X.indices, X.data)]
    assert np.mean(model.token_topics_ == most_probable_topics) > 0.85
    assert (abs(model.topic_sizes_ - np.round(model.topic_sizes_)) > 1e-3).any()  # averaged over sweeps, so fractional


def test_partial_fit_learns_from_a_stream_and_resumes_from_a_file(planted, max_topic_distance, tmp_path):
    model, batches = (
        td.LDA(5, random_state=0),
        [planted.counts[first_row : first_row + 100] for first_row in range(0, 500, 100)] * 3,
    )
    for batch in batches[:-1]:
        model.partial_fit(batch)
    model.save(tmp_path / "model")
    assert_array_equal(td.load(tmp_path / "model").partial_fit(batch).components_, model.partial_fit(batch).components_)
    assert (model.method_, model.n_online_steps_, model.doc_topic_.shape) == ("variational", 15, (100, 5))
    assert max_topic_distance(model.components_, planted.components) < 0.12
    with pytest.raises(td.InputError, match="199 features"):
        model.partial_fit(batch[:, 1:])


def test_partial_fit_after_fit_preserves_the_topics(planted):
    model = td.LDA(5, random_state=0).fit(planted.counts[:400])
    previous_components = model.components_
    assert 0 < abs(model.partial_fit(planted.counts[400:]).components_ - previous_components).sum(axis=1).max() < 0.1


@pytest.mark.parametrize("method", ["cvb0", "gibbs"])
def test_partial_fit_error_names_the_variational_method(method):
    assert not hasattr(td.LDA(method=method), "partial_fit")
    with pytest.raises(td.InputError, match="variational"):
        td.LDA(method=method).partial_fit(np.ones((2, 2)))


@pytest.mark.parametrize(
    "parameters",
    [{"doc_topic_prior": 0}, {"doc_topic_prior": [1, 2]}, {"topic_word_prior": np.nan}, {"method": "lda"}],
    ids=str,
)
def test_errors_name_the_invalid_parameter(parameters):
    with pytest.raises(td.InputError, match=next(iter(parameters))):
        td.LDA(3, **parameters).fit(np.ones((3, 3)))


@pytest.mark.parametrize("order", ["topics_first", "in_turn"])
def test_both_orders_draw_from_the_same_exact_distribution(order):
    topics, prior = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), td.Dirichlet([0.5, 1])
    sample = td.LDA.from_parameters(topics, prior.alpha).sample(40_000, 2, order=order, random_state=0)
    exact = np.einsum("ac,bd->abcd", topics, topics)
    for pair in np.ndindex(2, 2):
        exact[pair] *= np.exp(prior.log_probability(np.bincount(pair, minlength=2)))
    observed = np.ravel_multi_index(np.c_[sample.topics, sample.words].T, exact.shape)
    assert stats.chisquare(np.bincount(observed, minlength=36), 40_000 * exact.ravel()).pvalue > 0.001


def test_sample_returns_its_latent_variables():
    model = td.LDA.from_parameters(np.ones((3, 6)), 0.5, 1e-6)
    sample = model.sample(3, [20_000, 0, 7], new_topics=True, random_state=0)
    assert sample.counts.sum(axis=1).tolist() == [len(words) for words in sample.words] == [20_000, 0, 7]
    assert_allclose(np.bincount(sample.topics[0], minlength=3) / 20_000, sample.doc_topic[0], atol=0.015)
    assert_array_equal(sample.words[0], sample.components.argmax(axis=1)[sample.topics[0]])
