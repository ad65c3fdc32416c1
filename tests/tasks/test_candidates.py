import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import topicdice as td
from topicdice.core.arrays import allocate_zeros
from topicdice.runtime.thread_pool import ThreadPool
from topicdice.tasks import candidates, ranking


def make_counts(user_count):
    """Return ten interactions per user over user_count // 3 items, clustered in groups of 50 items."""
    rng, item_count = np.random.default_rng(0), user_count // 3
    users = np.repeat(np.arange(user_count), 10)
    cluster_items = users % (item_count // 50) * 50 + 50 * rng.random(len(users)) ** 2
    items = np.where(rng.random(len(users)) < 0.7, cluster_items, item_count * rng.random(len(users)) ** 3).astype(int)
    return sp.csr_array((np.ones(len(users)), (users, items)), (user_count, item_count))


def force_candidate_scoring(monkeypatch):
    monkeypatch.setattr(ranking, "needs_candidates", lambda user_count, *_: user_count > 0)


@pytest.mark.parametrize("model", [None, td.LDA(4, max_iter=5)])
def test_candidate_ranking_matches_exhaustive_ranking_for_any_thread_count_and_batch(model, monkeypatch):
    recommender = td.Recommender(model, n_jobs=1).fit(make_counts(900))
    expected = recommender.recommend_all(5)
    force_candidate_scoring(monkeypatch)
    actual = recommender.recommend_all(5)
    assert_allclose(actual.scores, expected.scores, rtol=1e-3, atol=1e-6)
    assert np.mean(actual.items == expected.items) > 0.99
    assert_array_equal(recommender.set_params(n_jobs=3).recommend_all(5).scores, actual.scores)
    assert [item for item, _ in recommender.recommend(700, 5)] == actual.items[700].tolist()
    assert [item for item, _ in recommender.recommend("new user", 3)] == recommender.items_[:3]


def test_small_candidate_set_yields_complete_rankings_of_new_items(monkeypatch):
    force_candidate_scoring(monkeypatch)
    for name in ("MAX_RELATED_ITEMS", "POPULAR_ITEM_COUNT", "EXTREME_ITEM_COUNT", "MIN_EXTREME_ITEMS"):
        monkeypatch.setattr(candidates, name, 1)
    counts = make_counts(900)
    items = td.Recommender().fit(counts).recommend_all(200).items.astype(int)
    assert not counts[np.arange(900)[:, None], items].nnz
    assert all(len(set(row)) == 200 for row in items)


def test_related_items_are_the_largest_entries_of_the_gram_matrix(monkeypatch):
    monkeypatch.setattr(candidates, "MAX_RELATED_ITEMS", 6)
    item_user_matrix = sp.random_array((40, 30), density=0.15, format="csr", dtype=np.float32, rng=0)
    with ThreadPool(1) as thread_pool:
        related_items = candidates._compute_related_items(item_user_matrix, np.arange(1, 40, 2), thread_pool)
    actual = sp.csr_array(
        (related_items.counts, related_items.words.astype(int), related_items.indptr), (40, 40)
    ).toarray()
    expected = (item_user_matrix @ item_user_matrix.T).toarray()
    expected[expected < np.sort(expected)[:, [-6]]] = expected[::2] = 0
    assert_allclose(actual, expected, rtol=1e-5)


def test_candidate_count_per_user_is_bounded(monkeypatch):
    monkeypatch.setattr(candidates, "MAX_RELATED_ITEMS", 32)
    votes_per_user = []
    for user_count in (900, 9000):
        counts = make_counts(user_count)
        with ThreadPool(1) as thread_pool:
            related_items = candidates._compute_related_items(counts.T.tocsr(), np.arange(counts.shape[1]), thread_pool)
        votes_per_user.append(np.diff(related_items.indptr)[counts.indices].sum() / user_count)
    assert votes_per_user[1] < 1.2 * votes_per_user[0] <= 1.2 * 320


@pytest.mark.parametrize(("user_count", "expected"), [(1500, False), (150_000, True)])
def test_only_a_large_table_is_ranked_by_candidates(user_count, expected):
    item_user_matrix = make_counts(user_count).T
    assert (
        candidates.needs_candidates(user_count, item_user_matrix, allocate_zeros(item_user_matrix.shape[0], 48))
        == expected
    )
