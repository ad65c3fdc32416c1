import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topicdice as td

ENGINES = [
    (td.LDA, {}),
    (td.LDA, {"method": "gibbs"}),
    (td.LDA, {"method": "variational"}),
    (td.LDA, {"batch_size": 100, "max_iter": 20}),
    (td.PLSA, {}),
    (td.PLSA, {"inverse_temperature": 1, "method": "nmf"}),
]
TOPICS = np.kron(np.eye(4), np.full(10, 0.1))


def sample_counts(topics=TOPICS, seed=0):
    return td.LDA.from_parameters(topics, 0.1).sample(300, 40, random_state=seed).counts


def match_planted_topics(model):
    """Return the index of the planted topic that dominates each fitted topic."""
    return model.components_.reshape(len(model.components_), 4, 10).sum(axis=2).argmax(axis=1).tolist()


@pytest.mark.parametrize(("model_class", "parameters"), ENGINES)
def test_seeded_topics_keep_their_indices(model_class, parameters):
    seeds = {"third": [20, 21], 0: [35], "first": [3]}
    assert match_planted_topics(
        model_class(4, seed_words=seeds, random_state=0, **parameters).fit(sample_counts())
    ) == [3, 2, 0, 1]


@pytest.mark.parametrize(("model_class", "parameters"), ENGINES)
def test_seed_priors_apply_in_every_pass(model_class, parameters):
    """Word 39 never occurs in planted topic 0, so only a prior applied in every pass gives it weight there."""
    parameters = {"tol": 0} | parameters
    model = model_class(4, seed_words=[[0, 1, 2, 39]], random_state=0, **parameters).fit(sample_counts())
    assert match_planted_topics(model)[0] == 0
    assert model.components_[0, 39] > 5 * model.components_[0, 38]


@pytest.mark.parametrize(("model_class", "parameters"), ENGINES)
def test_previous_topics_keep_their_indices_and_a_new_topic_is_appended(model_class, parameters):
    model = model_class(4, random_state=0, **parameters).fit(sample_counts(), earlier=500 * TOPICS[[2, 0, 3]])
    assert match_planted_topics(model) == [2, 0, 3, 1]


def test_retains_a_previous_topic_absent_from_the_corpus():
    model = td.LDA(4, random_state=0).fit(sample_counts(TOPICS[:3]), earlier=500 * TOPICS[::-1])
    assert match_planted_topics(model) == [3, 2, 1, 0]
    assert model.doc_topic_[:, 0].mean() < 0.01


def test_accepts_a_shared_seed_word_and_warns_of_an_unknown_one():
    frame = pd.DataFrame(sample_counts().toarray(), columns=[f"w{column}" for column in range(40)])
    with pytest.warns(UserWarning, match="zzyzx"):
        model = td.LDA(4, seed_words=[["w0", "zzyzx"], ["w0"]], random_state=0).fit(frame)
    assert model.components_[:2, 0].min() > 0.02 > 50 * model.components_[2:, 0].max()


def test_every_topic_may_be_seeded():
    assert match_planted_topics(td.LDA(4, seed_words=[[30], [0], [20], [10]], random_state=0).fit(sample_counts())) == [
        3,
        0,
        2,
        1,
    ]


def test_seed_words_apply_to_partial_fit():
    model = td.LDA(4, seed_words=[[30], [20], [10]], random_state=0)
    for seed in range(3):
        model.partial_fit(sample_counts(seed=seed))
    assert match_planted_topics(model) == [3, 2, 1, 0]


def test_log_joint_excludes_seed_pseudo_counts():
    X = sample_counts()
    model = td.LDA(4, method="gibbs", seed_words=[[0, 39]], random_state=0, max_iter=10).fit(X)
    assert_allclose(model.log_joint_, model.log_joint(X, model.token_topics_))


def test_seeded_model_round_trips_and_is_independent_of_thread_count(tmp_path):
    single_threaded, multi_threaded = (
        td.LDA(4, seed_words={2: [0, 1], "a": [10]}, random_state=0, n_jobs=n_jobs).fit(sample_counts())
        for n_jobs in (1, 2)
    )
    single_threaded.save(tmp_path / "m")
    assert_array_equal(td.load(tmp_path / "m").fit(sample_counts()).components_, multi_threaded.components_)


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        (["goal"], "a list of words"),
        ([[0]] * 5, "need 5 topics"),
        ([[40]], "out of range"),
        ([["goal"]], "use TopicModel"),
        ([[0.5]], "words or column indices"),
    ],
)
def test_rejects_invalid_seed_words(seeds, message):
    with pytest.raises(td.InputError, match=message):
        td.PLSA(4, seed_words=seeds).fit(sample_counts())
