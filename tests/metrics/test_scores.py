import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import LatentDirichletAllocation

import topicdice as td

PHI, ALPHA = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), [0.1, 0.2]
RANDOM_TOPICS = td.Dirichlet(np.full(60, 0.2)).sample(4, random_state=0)


def test_perplexity_is_consistent_across_model_types():
    X = td.LDA.from_parameters(RANDOM_TOPICS).sample(200, 40, random_state=0).counts
    model, sklearn_model = td.LDA(4, random_state=0).fit(X), LatentDirichletAllocation(4, random_state=0).fit(X)
    assert td.metrics.perplexity(np.ones((3, 60)), X) == pytest.approx(60)
    assert td.metrics.perplexity(model, X) == model.perplexity(X)
    array_perplexity = td.metrics.perplexity(model.components_ * 7, X, doc_topic_prior=model.doc_topic_prior_)
    assert array_perplexity == pytest.approx(model.perplexity(X))
    assert td.metrics.perplexity(sklearn_model, X) == pytest.approx(model.perplexity(X), rel=0.2)


def test_left_to_right_is_exact_for_one_topic_or_one_token():
    assert_allclose(td.metrics.left_to_right(PHI[:1], [[0, 2, 2], []]), [np.log(0.007), 0])
    assert_allclose(td.metrics.left_to_right(PHI[:1], sp.csr_array([[1, 0, 2]])), [np.log(0.007)])
    assert_allclose(td.metrics.left_to_right(PHI, [[0]], doc_topic_prior=ALPHA), [np.log(0.3)])


@pytest.mark.parametrize(
    ("words", "resample", "expected"),
    [([0, 2], True, np.log(0.0307 / 0.39)), ([0, 2, 2], True, -3.494851), ([0, 2, 2], False, -3.437605)],
)
def test_left_to_right_converges_to_the_enumerated_values(words, resample, expected):
    (actual,) = td.metrics.left_to_right(PHI, [words], doc_topic_prior=ALPHA, n_particles=400_000, resample=resample)
    assert actual == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize("documents", [[[3]], [[-1]], [[0.5]], np.full((1, 3), 0.5), [[0] * 100_000]])
def test_left_to_right_rejects_invalid_documents(documents):
    with pytest.raises(td.InputError):
        td.metrics.left_to_right(PHI, documents)


def test_diversity_and_exclusivity_reach_bounds():
    identical, disjoint = np.tile(RANDOM_TOPICS[0], (4, 1)), np.kron(np.eye(4), np.ones(25))
    assert (td.metrics.diversity(identical), td.metrics.diversity(disjoint)) == (1 / 4, 1)
    assert td.metrics.diversity([["a", "b"], ["b", "c"]]) == 3 / 4
    assert_allclose([td.metrics.exclusivity(identical), td.metrics.exclusivity(disjoint)], [[1 / 4] * 4, [1] * 4])


def test_relevance_and_frex_match_formulas():
    counts = RANDOM_TOPICS.sum(axis=0)
    for scores in (td.metrics.relevance(RANDOM_TOPICS, counts, 1), td.metrics.frex(RANDOM_TOPICS, 0)):
        assert_array_equal(np.argsort(scores), np.argsort(RANDOM_TOPICS))
    assert_allclose(
        td.metrics.relevance(RANDOM_TOPICS, counts),
        0.6 * np.log(RANDOM_TOPICS) + 0.4 * np.log(RANDOM_TOPICS / (counts / 4)),
    )
    assert_allclose(td.metrics.frex([[0.5, 0.3, 0.2], [0.7, 0.3, 0]])[0], [1 / 2, 2 / 3, 1 / 2])


def test_stability_returns_representative_run_and_match_rates():
    topics = np.eye(8) + 0.01
    runs = [topics[[0, 5, 6]], topics[[2, 1, 0]], topics[[0, 1, 7]], topics[[1, 4, 0]], topics[[3, 0, 2]]]
    run, match_rates = td.metrics.stability(runs)
    assert (run, match_rates.tolist()) == (1, [0.25, 0.5, 1])
    assert td.metrics.match_topics(topics[:3], topics[[2, 7, 0, 1]])[0].tolist() == [2, 3, 0]
