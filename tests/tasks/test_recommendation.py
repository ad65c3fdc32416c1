import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import topicdice as td
from topicdice.backends.cpu.kernels.ranking import compute_neighbor_scores, select_top_items
from topicdice.runtime.thread_pool import ThreadPool
from topicdice.tasks import ranking
from topicdice.tasks.recommendation import Recommender

ITEM_DISTRIBUTIONS = np.kron(np.eye(4), 1 / np.arange(2, 42))  # four groups of forty items
TABLE = sp.csr_array(td.LDA.from_parameters(ITEM_DISTRIBUTIONS + 1e-4, 0.02).sample(300, 14, random_state=0).counts)
ROWS = [("ann", "tea"), ("ann", "milk"), ("bob", "tea"), ("bob", "milk"), ("bob", "sugar"), ("cy", "tea")]
ROWS += [("di", "nails"), ("di", "saw"), ("ed", "nails"), ("ed", "saw"), ("ed", "glue"), ("flo", "saw"), ("flo", "tea")]


def get_item_ids(recommendations):
    return [item for item, _ in recommendations]


@pytest.fixture(scope="module")
def fitted_recommender():
    return Recommender().fit(ROWS)


def test_recommends_cooccurring_items(fitted_recommender):
    assert get_item_ids(fitted_recommender.recommend("ann", 1)) == ["sugar"] and get_item_ids(
        fitted_recommender.recommend("di", 1)
    ) == ["glue"]
    assert sorted(get_item_ids(fitted_recommender.recommend("bob", 100))) == ["glue", "nails", "saw"]


@pytest.mark.parametrize("model", [None, td.PLSA(4), td.LDA(4)], ids=repr)
def test_retrieves_held_out_items_and_excludes_history(model):
    held_out_mask = sp.csr_array(
        (np.random.default_rng(0).random(TABLE.nnz) < 0.2, TABLE.indices, TABLE.indptr)
    ).toarray()
    training_counts, users = TABLE.toarray() * ~held_out_mask, np.arange(300)[:, None]
    recommendations = Recommender(model).fit(training_counts).recommend_all(20)
    items = recommendations.items.astype(int)
    assert not training_counts[users, items].any() and (np.diff(recommendations.scores) <= 0).all()
    assert held_out_mask[users, items].sum() > 0.6 * held_out_mask.sum()  # ranking by popularity has recall 1/3


def test_a_topic_model_ranks_by_the_probability_of_the_item():
    has_item = (TABLE > 0).astype(float)
    recommender = Recommender(td.PLSA(4)).fit(has_item)
    has_item = has_item[:, recommender.items_].toarray()
    expected = np.where(has_item, -1, recommender.model_.word_probabilities(has_item))
    assert_allclose(recommender.recommend_all(15).scores, -np.sort(-expected)[:, :15], rtol=1e-4)


@pytest.mark.parametrize("hybrid_weights", ranking.WEIGHT_GRID)
def test_hybrid_scorer_matches_dense_formula(hybrid_weights):
    weights = ranking.dampen_counts(TABLE)
    scorer = ranking.HybridScorer.fit(weights, np.random.default_rng(0), hybrid_weights)
    x = ranking._scale_interactions(weights, scorer.item_scales).toarray()
    eigenvalues, axes = scorer.squared_singular_values, scorer.factors[:, : len(scorer.squared_singular_values)]
    gram = x.T @ x * eigenvalues[0] / np.linalg.norm(x, 2) ** 2
    residual_gram = gram - (axes * eigenvalues) @ axes.T
    scores = (
        x
        @ ((axes * eigenvalues / (eigenvalues + hybrid_weights.ridge)) @ axes.T + hybrid_weights.votes * residual_gram)
        * scorer.item_boosts
    )
    scores = np.where(x > 0, -np.inf, scores + hybrid_weights.popularity * (x > 0).mean(axis=0))
    with ThreadPool(1) as thread_pool:
        recommendations = scorer.rank_items(weights, 30, thread_pool)
    assert_allclose(recommendations.scores, -np.sort(-scores)[:, :30], atol=2e-5)
    assert_allclose(recommendations.scores, np.take_along_axis(scores, recommendations.items, axis=1), atol=2e-5)
    assert len(compute_neighbor_scores.signatures) == len(select_top_items.signatures) == 1


def test_noise_selects_stronger_regularization():
    rng = np.random.default_rng(0)
    noise = sp.csr_array((rng.random((600, 300)) < 1 / np.arange(2, 302)).astype(float))
    with ThreadPool(1) as thread_pool:
        assert ranking.select_hybrid_weights(noise, rng, thread_pool).ridge > ranking.WEIGHT_GRID[0].ridge


def test_sampled_neighbors_cover_all_users(monkeypatch):
    monkeypatch.setattr(ranking, "MAX_NEIGHBOR_ENTRIES", 1500)
    monkeypatch.setattr(ranking, "MAX_ENTRIES_PER_ITEM", 1)
    top_items = Recommender().fit(TABLE).recommend_all(1).items[:, 0].astype(int)
    assert (top_items // 40 == (TABLE @ (ITEM_DISTRIBUTIONS.T > 0)).argmax(axis=1)).mean() > 0.9


@pytest.mark.parametrize("model", [None, td.LDA(2)], ids=repr)
def test_empty_history_ranks_by_popularity_then_item_id(model):
    recommender = Recommender(model).fit([(*row, 1) for row in ROWS] + [("gus", "glue", 0)])
    for user in ("stranger", "gus", None):
        recommendations = recommender.recommend(user, 4)
        assert get_item_ids(recommendations) == ["tea", "saw", "milk", "nails"]
        assert_allclose([score for _, score in recommendations], np.array([4, 3, 2, 2]) / 7, rtol=1e-6)


def test_new_user_matches_fitted_user_with_equal_history(fitted_recommender):
    initial_pickle = pickle.dumps(fitted_recommender)
    assert fitted_recommender.recommend(history=["milk", "tea"]) == fitted_recommender.recommend("ann")
    assert fitted_recommender.recommend("cy", history={"milk": 1}) == fitted_recommender.recommend("ann")
    with pytest.warns(UserWarning, match="Ignored 1 item .* 'kite'"):
        recommendations = fitted_recommender.recommend_all(
            new=[("zed", "tea"), ("zed", "milk"), ("zed", "kite"), ("cy", "milk")]
        )
    assert (
        recommendations.users == ["cy", "zed"]
        and recommendations.items[0].tolist() == recommendations.items[1].tolist()
    )
    assert [item for user, _, item, _ in recommendations if user == "zed"] == get_item_ids(
        fitted_recommender.recommend("ann")
    )
    assert pickle.dumps(fitted_recommender) == initial_pickle


def test_deduplicates_requested_users(fitted_recommender):
    assert fitted_recommender.recommend_all(users=["bob", "ann", "bob"]).users == ["bob", "ann"]


def test_counts_affect_ranking(fitted_recommender):
    def compute_rank_difference(history):
        order = get_item_ids(fitted_recommender.recommend(history=history))
        return order.index("sugar") - order.index("glue")

    assert compute_rank_difference({"milk": 500, "nails": 1}) < 0 < compute_rank_difference({"milk": 1, "nails": 500})


def test_ranking_is_independent_of_thread_count_and_batch():
    first, second = (Recommender(n_jobs=n_jobs).fit(TABLE) for n_jobs in (1, 3))
    recommendations = first.recommend_all(12)
    assert_array_equal(recommendations.scores, pickle.loads(pickle.dumps(second)).recommend_all(12).scores)
    assert second.recommend(137, 12) == list(zip(recommendations.items[137], recommendations.scores[137], strict=True))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_preserves_id_types(frame):
    table = frame({"Buyer": ["007", "007", "7", "7", "7"], "sku": [10**17 + 1, 5, 10**17 + 1, 5, 10**17 + 3]})
    recommender = Recommender().fit(table, "buyer", "sku")
    assert get_item_ids(recommender.recommend("007")) == [10**17 + 3] and recommender.recommend(7) == []
    assert recommender.recommend_all().to_frame().select("user", "rank", "item").rows() == [("007", 1, 10**17 + 3)]


@pytest.mark.parametrize("rows", [[("a", "x")], [("a", "x"), ("b", "y")], [("a", "x"), ("a", "y"), ("b", "x")]])
def test_fits_minimal_tables(rows):
    recommendations = list(Recommender().fit(rows).recommend_all())
    users, items = map(set, zip(*rows, strict=True))
    assert {(user, item) for user, _, item, _ in recommendations} == {(u, i) for u in users for i in items} - set(rows)
    assert np.isfinite([row[3] for row in recommendations]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fitted_recommender: fitted_recommender.recommend("ann", 0), "^n must be .* not 0"),
        (lambda fitted_recommender: fitted_recommender.recommend(["tea"]), "history="),
        (lambda fitted_recommender: fitted_recommender.recommend(pd.Series(["ann", "bob"])), "one user"),
        (lambda fitted_recommender: fitted_recommender.recommend_all(users=7), r"such as \[7\]"),
        (lambda fitted_recommender: fitted_recommender.recommend(history="tea"), "list of items"),
        (lambda fitted_recommender: fitted_recommender.recommend(history={"tea": -1}), "count of 'tea'"),
        (lambda fitted_recommender: fitted_recommender.recommend_all(users="ann"), "must be a list"),
        (lambda fitted_recommender: Recommender().fit(np.array([(1, 10), (1, 11), (2, 10), (2, 12)])), "tolist"),
        (lambda fitted_recommender: Recommender().fit(ROWS, sep=";"), "no reading option 'sep'"),
        (lambda fitted_recommender: fitted_recommender.recommend_all().write("next.json"), "ends in .csv"),
        (lambda fitted_recommender: Recommender("plsa").fit(ROWS), "topic model"),
        (lambda fitted_recommender: Recommender().fit(np.zeros((2, 2))), "No user has any item"),
    ],
)
def test_rejects_invalid_arguments(fitted_recommender, call, message):
    with pytest.raises(td.InputError, match=message):
        call(fitted_recommender)
