import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import digamma
from sklearn.decomposition import LatentDirichletAllocation

import topicdice as td
from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import copy_to_table
from topicdice.inference import fold_in, variational
from topicdice.inference.priors import Priors
from topicdice.runtime.blocks import BlockMatrix

ALPHA, BETA = 0.6, 0.3


def compute_factor(parameters):
    return np.exp(digamma(parameters) - digamma(parameters.sum(axis=1, keepdims=True)))


def run_reference_pass(X, gamma, lam, inner_steps):
    B = compute_factor(lam)
    for _ in range(inner_steps):
        gamma = ALPHA + compute_factor(gamma) * ((X / (compute_factor(gamma) @ B)) @ B.T)
    A = compute_factor(gamma)
    return ALPHA + A * ((X / (A @ B)) @ B.T), BETA + B * (A.T @ (X / (A @ B)))


@pytest.fixture
def initial_parameters(X, monkeypatch):
    monkeypatch.setattr(fold_in, "TOLERANCE", 0.0)
    words = np.random.default_rng(1).gamma(2, 2, (X.shape[1], 4))
    return words, ALPHA + np.outer(X.sum(axis=1), np.full(4, 0.25)), BETA + words.T


def test_passes_match_the_dense_reference(X, thread_pool, layout, initial_parameters):
    words, gamma, lam = initial_parameters
    engine = variational.Variational(
        BlockMatrix(X, 4, thread_pool, get_host_backend()),
        copy_to_table(words),
        Priors.from_parameters(4, ALPHA, BETA, "variational"),
    )
    for pass_index in range(3):
        engine.run_pass(pass_index, 3)
        gamma, lam = run_reference_pass(X.toarray(), gamma, lam, variational.INNER_STEPS)
    docs = np.concatenate(engine.corpus.map_blocks(lambda block, _: block.state.counts[:, :4]))
    assert_allclose(docs + ALPHA, gamma, rtol=2e-5)
    assert_allclose(engine.word_topic[:, :4].T + BETA, lam, rtol=2e-5)
    assert_allclose(docs.sum(axis=1), X.sum(axis=1), rtol=1e-5)
    assert_allclose(engine.word_topic.sum(axis=1), X.sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize(("offset", "rate"), [(0, 1), (10, 11**-0.7)])
def test_online_step_interpolates_toward_the_scaled_batch_update(X, thread_pool, initial_parameters, offset, rate):
    words, gamma, lam = initial_parameters
    schedule, priors = (
        variational.LearningSchedule(offset, 0.7, 99),
        Priors.from_parameters(4, ALPHA, BETA, "variational"),
    )
    engine = variational.OnlineVariational(X, copy_to_table(words), priors, schedule, 0, thread_pool)
    engine.document_count *= 3
    engine.run_pass(0, 1)
    target = BETA + 3 * (run_reference_pass(X.toarray(), gamma, lam, fold_in.MAX_STEPS)[1] - BETA)
    assert_allclose(engine.word_topic[:, :4].T + BETA, (1 - rate) * lam + rate * target, rtol=1e-4)


def fit_model(X, pass_count):
    parameters = {"doc_topic_prior": ALPHA, "topic_word_prior": BETA, "tol": 0, "random_state": 0}
    return td.LDA(4, method="variational", max_iter=pass_count, **parameters).fit(X)


def test_elbo_is_nondecreasing(X):
    bounds = [fit_model(X, pass_count).bound_ for pass_count in range(1, 25)]
    assert np.diff(bounds).min() > -1e-3
    assert bounds[-1] > bounds[0] + 1


def test_mixtures_and_bound_equal_scikit_learns_for_the_same_topics(X, monkeypatch):
    monkeypatch.setattr(fold_in, "TOLERANCE", 1e-7)
    monkeypatch.setattr(fold_in, "MAX_STEPS", 1000)
    model = fit_model(X, 30)
    reference = LatentDirichletAllocation(4, doc_topic_prior=ALPHA, topic_word_prior=BETA, max_iter=1).fit(X)
    reference.set_params(mean_change_tol=1e-9, max_doc_update_iter=1000)
    reference.components_ = model.components_ * (model.topic_sizes_ + X.shape[1] * BETA)[:, None]
    reference.exp_dirichlet_component_ = compute_factor(reference.components_)
    assert_allclose(model.transform(X), reference.transform(X), atol=2e-3)
    assert model.bound(X) == pytest.approx(reference.score(X), rel=1e-5)
