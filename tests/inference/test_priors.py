from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import digamma

from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import copy_to_table
from topicdice.inference.dirichlet import compute_log_evidence, fit_symmetric_prior
from topicdice.inference.priors import LEARNED_RANGE, Priors
from topicdice.runtime.blocks import BlockMatrix


def iterate_prior_updates(counts, thread_pool, step_count):
    """Learn alpha from the rows of a table of integer counts, and beta from its columns."""
    topic_count = counts.shape[1]
    corpus, priors = (
        BlockMatrix(sp.csr_array(counts), topic_count, thread_pool, get_host_backend()),
        Priors.from_parameters(topic_count, None, None, "gibbs"),
    )
    corpus.map_blocks(lambda block, _: setattr(block, "state", SimpleNamespace(counts=copy_to_table(counts))))
    for _ in range(step_count):
        yield priors.alpha, priors.beta
        priors.update_estimates(corpus, copy_to_table(counts), counts.sum(axis=0), is_expected=False)


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    return rng.multinomial(30, rng.dirichlet([0.2, 0.5, 1.5], 2000))


@pytest.fixture(autouse=True)
def unregularized_priors(monkeypatch):
    monkeypatch.setattr("topicdice.inference.priors.INITIAL_PRIOR_WEIGHT", 0)


def test_update_matches_minkas_fixed_point(counts, thread_pool):
    (alpha, beta), (new_alpha, new_beta) = iterate_prior_updates(counts, thread_pool, 2)
    rows, columns, size = counts.sum(axis=1), counts.sum(axis=0), len(counts)
    alpha_ratio = (digamma(counts + alpha) - digamma(alpha)).sum(axis=0) / (digamma(rows + 0.3) - digamma(0.3)).sum()
    beta_ratio = (digamma(counts + beta) - digamma(beta)).sum() / (
        digamma(columns + size * beta) - digamma(size * beta)
    ).sum()
    assert_allclose(new_alpha, alpha * alpha_ratio, rtol=1e-4)
    assert new_beta == pytest.approx(beta * beta_ratio / size, rel=1e-4)


def test_updates_increase_evidence_and_recover_the_true_prior(counts, thread_pool):
    estimates = list(iterate_prior_updates(counts, thread_pool, 60))
    assert np.diff([compute_log_evidence(counts, alpha).sum() for alpha, _ in estimates]).min() > -1e-3
    assert np.diff([compute_log_evidence(counts.T, beta).sum() for _, beta in estimates]).min() > -1e-3
    assert_allclose(estimates[-1][0], [0.2, 0.5, 1.5], rtol=0.1)


def test_an_unused_topic_keeps_a_positive_prior(counts, thread_pool):
    counts[:, 0] = 0
    assert list(iterate_prior_updates(counts, thread_pool, 3))[-1][0][0] == LEARNED_RANGE[0]


def test_fitted_symmetric_prior_is_the_fixed_point():
    rng = np.random.default_rng(0)
    word_counts = rng.multinomial(3000, rng.dirichlet(np.full(500, 0.3))).astype(float)
    prior = fit_symmetric_prior(word_counts)
    assert (digamma(word_counts + prior) - digamma(prior)).sum() == pytest.approx(
        500 * (digamma(3000 + 500 * prior) - digamma(500 * prior))
    )
    assert prior == pytest.approx(0.3, rel=0.2)
