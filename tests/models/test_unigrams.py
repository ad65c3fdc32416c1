from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import beta

import topicdice as td

X = np.random.default_rng(0).poisson(2.0, size=(12, 7))


def count_all_sequences(vocabulary_size, length):
    return np.array(
        [np.bincount(words, minlength=vocabulary_size) for words in product(range(vocabulary_size), repeat=length)]
    )


def test_large_int32_counts_do_not_overflow():
    model = td.Unigram().fit(np.array([[2_000_000_000, 1_000_000_000]], np.int32))
    assert model.n_tokens_ == 3_000_000_000
    assert_allclose(model.components_, [[2 / 3, 1 / 3]], rtol=1e-15)


def test_a_sequence_is_not_a_count_vector():
    model = td.Unigram().fit(X)
    p = X.sum(axis=0) / X.sum()
    assert_allclose(model.log_probability(X), X @ np.log(p))
    assert_allclose(model.log_probability(X, as_counts=True), stats.multinomial.logpmf(X, X.sum(axis=1), p))
    assert model.log_likelihood(X) == pytest.approx((X @ np.log(p)).sum())


def test_an_unseen_word_has_no_probability_without_a_prior():
    assert td.Unigram().fit([[3, 0]]).perplexity([[9, 9]]) == np.inf
    assert td.Unigram().fit([[3, 0]]).log_probability([[1, 0], [1, 1]]).tolist() == [0, -np.inf]
    assert np.isfinite(td.BayesianUnigram().fit([[3, 0]]).perplexity([[9, 9]]))


@pytest.mark.parametrize(
    "model",
    [
        td.Unigram.from_parameters([1, 2, 3]),
        td.BayesianUnigram.from_parameters([0.3, 1, 2]),
        td.UnigramMixture.from_parameters([[1, 2, 3], [5, 1, 0]], [0.3, 0.7]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_probabilities_sum_to_one_and_draws_follow_them(model):
    sequences = count_all_sequences(3, 4)
    assert np.exp(model.log_probability(sequences)).sum() == pytest.approx(1)
    assert np.exp(model.log_probability(np.unique(sequences, axis=0), as_counts=True)).sum() == pytest.approx(1)
    sampled_sequences = [model.sample(1, 2, random_state=seed).words[0] @ [3, 1] for seed in range(2000)]
    expected = 2000 * np.exp(model.log_probability(count_all_sequences(3, 2)))
    assert stats.chisquare(np.bincount(sampled_sequences, minlength=9), expected).pvalue > 0.001


def test_the_evidence_of_aab():
    assert np.exp(td.BayesianUnigram(1).fit([[2, 1]]).log_evidence_) == pytest.approx(1 / 12)
    assert np.exp(td.Dirichlet([1, 1]).log_probability([2, 1], as_counts=True)) == pytest.approx(1 / 4)


def test_the_evidence_is_the_product_of_running_predictions():
    distribution, probability = td.Dirichlet([0.3, 1, 2]), 1
    for word in (2, 0, 0, 1, 2, 2):
        probability *= distribution.mean()[word]
        distribution = distribution.posterior(np.eye(3)[word])
    assert np.exp(td.BayesianUnigram([0.3, 1, 2]).fit([[2, 1, 0], [0, 0, 3]]).log_evidence_) == pytest.approx(
        probability
    )


def test_unseen_documents_score_under_the_posterior():
    alpha = np.linspace(0.2, 2, 7)
    model = td.BayesianUnigram(alpha).fit(X[:8])
    assert_allclose(model.posterior_, alpha + X[:8].sum(axis=0))
    exact = stats.dirichlet_multinomial.logpmf(X[8:], model.posterior_, X[8:].sum(axis=1))
    assert_allclose(model.log_probability(X[8:], as_counts=True), exact)
    corpus_evidence = td.BayesianUnigram(alpha).fit(X).log_evidence_
    assert model.log_evidence_ + model.log_likelihood(X[8:]) == pytest.approx(corpus_evidence)


def test_the_posteriors_mean_mode_and_intervals():
    model = td.BayesianUnigram(2).fit([[6, 2, 0]])
    posterior = model.posterior()
    assert_allclose([posterior.mean(), model.components_[0]], [np.array([8, 4, 2]) / 14] * 2)
    assert_allclose(posterior.mode(), np.array([7, 3, 1]) / 11)
    assert_allclose(posterior.interval(0.9).T, stats.beta.interval(0.9, [8, 4, 2], [6, 10, 12]))
    assert td.Dirichlet([2, 3.5]).log_delta() == pytest.approx(np.log(beta(2, 3.5)))
    with pytest.raises(td.InputError, match="at least 1"):
        td.BayesianUnigram(0.5).fit([[6, 2, 0]]).posterior().mode()


def test_the_learned_prior_maximizes_the_evidence():
    counts = td.BayesianUnigram.from_parameters(np.full(300, 0.2)).sample(20, 100, random_state=0).counts
    model = td.BayesianUnigram().fit(counts)
    prior = model.word_prior_[0]
    assert prior == pytest.approx(0.2, rel=0.3)
    assert all(
        td.BayesianUnigram(prior * factor).fit(counts).log_evidence_ < model.log_evidence_ for factor in (0.98, 1.02)
    )
    assert np.isfinite(td.BayesianUnigram().fit(np.ones((3, 4))).log_evidence_)


def test_dirichlet_samples_are_correct_for_tiny_pseudo_counts():
    samples = td.Dirichlet([0.5, 2, 1]).sample(5000, random_state=0)
    assert stats.kstest(samples[:, 0], stats.beta(0.5, 3).cdf).pvalue > 0.001
    assert_allclose(td.Dirichlet([1e-9, 3e-9]).sample(5000, random_state=0).mean(axis=0), [0.25, 0.75], atol=0.02)


def test_mixture_em_never_lowers_its_objective():
    counts = np.random.default_rng(1).poisson(0.3, size=(80, 12))
    fits = [
        td.UnigramMixture(3, smoothing=0.2, max_iter=max_iter, tol=0, random_state=0).fit(counts)
        for max_iter in range(1, 20)
    ]
    values = [fit.log_likelihood(counts) + 0.2 * np.log(fit.components_).sum() for fit in fits]
    assert np.diff(values).min() > -1e-9
    assert values[-1] > values[0]


def test_a_mixture_pass_matches_the_em_equations():
    before, after = (
        td.UnigramMixture(3, smoothing=0.2, max_iter=max_iter, random_state=0).fit(X) for max_iter in (1, 2)
    )
    responsibilities = before.weights_ * np.exp(X @ np.log(before.components_).T)
    responsibilities /= responsibilities.sum(axis=1, keepdims=True)
    words = responsibilities.T @ X + 0.2
    assert_allclose(before.doc_topic_, responsibilities)
    assert_allclose(after.weights_, responsibilities.mean(axis=0))
    assert_allclose(after.components_, words / words.sum(axis=1, keepdims=True))


def test_a_mixture_of_one_is_the_smoothed_unigram():
    assert_allclose(td.UnigramMixture(1, smoothing=0.3).fit(X).components_, td.BayesianUnigram(0.3).fit(X).components_)


def test_the_mixture_recovers_topics_from_very_short_texts(max_topic_distance):
    topics, weights = td.Dirichlet(np.full(300, 0.05)).sample(6, random_state=0), np.arange(3, 9) / 33
    sample = td.UnigramMixture.from_parameters(topics, weights).sample(6000, 5, random_state=0)
    model = td.UnigramMixture(6, random_state=0).fit(sample.counts)
    assert max_topic_distance(model.components_, topics) < 0.08
    assert_allclose(np.sort(model.weights_), weights, atol=0.02)
    assert all(len(set(topics)) == 1 for topics in sample.topics)
