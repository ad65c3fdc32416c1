from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import topicdice as td
from topicdice.backends.cpu import collapsed
from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import copy_to_table
from topicdice.inference import fold_in
from topicdice.inference.gibbs import Gibbs, count_assignments
from topicdice.inference.initialization import InitialTopics
from topicdice.inference.priors import Priors
from topicdice.runtime.blocks import BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

# The documents [0, 0, 1] and [1, 2, 2] have 64 states.
SMALL_CORPUS = sp.csr_array([[2, 1, 0], [0, 1, 2]])
DOCS, WORDS = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, 1, 2, 2])
ALPHA, BETA = np.array([0.5, 1.0]), 0.5
STATES = np.array(list(product(range(2), repeat=6)))


@pytest.fixture(scope="module")
def log_joints():
    model = td.LDA.from_parameters(np.ones((2, 3)), ALPHA, BETA)
    return np.array([model.log_joint(SMALL_CORPUS, state) for state in STATES])


def build_sampler(X, topic_count=2, alpha=ALPHA, seed=0, thread_pool=None):
    initial_topics = InitialTopics(copy_to_table(np.ones((X.shape[1], topic_count))), np.ones(topic_count))
    engine = Gibbs(
        BlockMatrix(X, topic_count, thread_pool or ThreadPool(1), get_host_backend()),
        initial_topics,
        Priors.from_parameters(topic_count, alpha, BETA, "gibbs"),
        seed,
    )
    engine.run_pass(0, 10**9)
    return engine


def compute_conditional(state, token_index, *, remove=True):
    other_tokens = np.arange(6) != (token_index if remove else -1)
    in_topic = (state[:, None] == np.arange(2)) & other_tokens[:, None]
    doc_counts, word_counts = (
        in_topic[DOCS[token_index] == DOCS].sum(axis=0),
        in_topic[WORDS[token_index] == WORDS].sum(axis=0),
    )
    weights = (doc_counts + ALPHA) * (word_counts + BETA) / (in_topic.sum(axis=0) + 3 * BETA)
    return weights / weights.sum()


def build_sweep_matrix(*, remove):
    sweep = np.eye(64)
    for token_index in range(6):
        transition, bit = np.zeros((64, 64)), 2 ** (5 - token_index)
        for state_index, state in enumerate(STATES):
            transition[state_index, [state_index & ~bit, state_index | bit]] = compute_conditional(
                state, token_index, remove=remove
            )
        sweep = sweep @ transition
    return sweep


def test_enumeration_matches_reference_values(log_joints):
    assert logsumexp(log_joints) == pytest.approx(-7.661626079, abs=1e-9)
    assert log_joints[0b000111] == pytest.approx(-9.839365611, abs=1e-9)
    assert np.exp(log_joints[0b000111] - logsumexp(log_joints)) == pytest.approx(0.113297346, abs=1e-9)


def test_a_sweep_leaves_the_posterior_unchanged_only_if_the_token_is_removed(log_joints):
    posterior = np.exp(log_joints - logsumexp(log_joints))
    assert_allclose(posterior @ build_sweep_matrix(remove=True), posterior, atol=1e-12)
    assert abs(posterior @ build_sweep_matrix(remove=False) - posterior).max() > 1e-3


def test_state_frequencies_match_the_posterior(log_joints):
    engine, visits = build_sampler(SMALL_CORPUS), np.zeros(64)
    (topics,) = engine.corpus.map_blocks(lambda block, _: block.state.tokens["topic"][:6])
    for pass_index in range(1, 6000 * 20 + 1):
        engine.run_pass(pass_index, 10**9)
        if pass_index % 20 == 0:
            visits[topics @ 2 ** np.arange(5, -1, -1)] += 1
    assert stats.chisquare(visits, 6000 * np.exp(log_joints - logsumexp(log_joints))).pvalue > 0.001
    biased_distribution = np.linalg.matrix_power(build_sweep_matrix(remove=False), 200)[0]
    assert stats.chisquare(visits, 6000 * biased_distribution).pvalue < 1e-10


def test_geweke_forward_draws_agree_with_the_chain():
    rng, draw_count = np.random.default_rng(0), 6000
    model = td.LDA.from_parameters(np.ones((2, 3)), ALPHA, BETA)

    def compute_statistics(z, w):
        return [z.mean(), z[0] == z[1], z[0] == z[3], w[0] == w[1], (z[0] == z[4]) & (w[0] == w[4]), (w == 0).mean()]

    samples = [model.sample(2, 3, new_topics=True, random_state=seed) for seed in range(draw_count)]
    forward = np.array(
        [compute_statistics(np.concatenate(sample.topics), np.concatenate(sample.words)) for sample in samples], float
    )

    engine, chained = build_sampler(SMALL_CORPUS), []
    (tokens,) = engine.corpus.map_blocks(lambda block, _: block.state.tokens)
    z, w = tokens["topic"][:6], tokens["word"][:6]
    for pass_index in range(1, 5 * draw_count + 1):
        cdf = rng.dirichlet([BETA] * 3, 2).cumsum(axis=1)
        w[:] = (cdf[z, :2] < rng.random((6, 1))).sum(axis=1)
        engine.word_topic.fill(0)
        np.add.at(engine.word_topic, (w, z), 1)
        engine.run_pass(pass_index, 10**9)
        chained.append(compute_statistics(z, w))
    batches = np.array(chained, float).reshape(100, -1, 6).mean(axis=1)
    errors = np.sqrt(forward.var(axis=0) / draw_count + batches.var(axis=0) / 100)
    assert (abs(forward.mean(axis=0) - batches.mean(axis=0)) < 4 * errors).all()


def test_sampled_topics_match_weights_across_lanes_and_vectors(thread_pool):
    weights = np.random.default_rng(0).random(37) + 0.05
    X = sp.csr_array(np.full((300, 100), 2))
    engine = Gibbs(
        BlockMatrix(X, 37, thread_pool, get_host_backend()),
        InitialTopics(copy_to_table(np.ones((100, 37))), weights),
        Priors.from_parameters(37, 1, 1, "gibbs"),
        0,
    )
    engine.run_pass(0, 9)
    assert stats.chisquare(np.bincount(engine.get_token_topics()), 60_000 * weights / weights.sum()).pvalue > 0.001


@pytest.mark.parametrize(("topic_count", "repeats"), [(3, 1), (40, 1), (3, 40)])
def test_count_tables_match_token_assignments(X, thread_pool, layout, monkeypatch, topic_count, repeats):
    monkeypatch.setattr(collapsed, "MIN_BATCHED_CELLS", 0)
    X = sp.vstack([X] * repeats, format="csr")
    engine = build_sampler(X, topic_count, 0.1, thread_pool=thread_pool)
    for pass_index in range(1, 6):
        engine.run_pass(pass_index, 99)
    docs, words = count_assignments(X, engine.get_token_topics(), topic_count)
    assert (
        np.concatenate(engine.corpus.map_blocks(lambda block, _: block.state.counts[:, :topic_count])) == docs.toarray()
    ).all()
    assert (engine.word_topic[:, :topic_count] == words.toarray().T).all()
    assert_allclose(engine.totals, words.sum(axis=1))


def test_folding_in_finds_the_enumerated_posterior_mean(thread_pool, monkeypatch):
    monkeypatch.setattr(fold_in, "SWEEP_COUNT_RANGE", (40_000, 40_000))
    topics, alpha, words = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.array([0.4, 0.6]), [0, 2, 2]
    states = np.array(list(product(range(2), repeat=3)))
    topic_counts = np.array([np.bincount(state, minlength=2) for state in states])
    weights = topics[states, words].prod(axis=1) * np.exp(
        [td.Dirichlet(alpha).log_probability(n) for n in topic_counts]
    )
    actual = fold_in.fold_in_sampled(sp.csr_array([[1, 0, 2]]), topics, alpha, thread_pool)
    assert_allclose(actual[0, :2], weights @ topic_counts / weights.sum(), atol=0.02)


@pytest.mark.parametrize("method", ["variational", "gibbs"])
def test_one_topic_gives_the_bayesian_unigram_evidence(X, method):
    model = td.LDA(1, topic_word_prior=BETA, method=method, max_iter=3).fit(X)
    actual = model.bound_ if method == "variational" else model.log_joint_
    assert actual == pytest.approx(td.BayesianUnigram(BETA).fit(X).log_evidence_, rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_elbo_is_below_the_enumerated_evidence(log_joints, seed):
    model = td.LDA(2, doc_topic_prior=ALPHA, topic_word_prior=BETA, method="variational", random_state=seed).fit(
        SMALL_CORPUS
    )
    assert logsumexp(log_joints) - 3 < model.bound_ < logsumexp(log_joints)
