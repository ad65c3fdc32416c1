"""GraphMixture."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import normalized_mutual_info_score
from sklearn.utils.estimator_checks import check_estimator

import topicdice as td
from topicdice.inference import (
    document_graph,
    graph_assignment,
    graph_mixture,
    matrix_products,
    neighbors,
    spherical_kmeans,
)
from topicdice.models.serialization import decode_estimator, encode_estimator

VOCABULARY_SIZE = 1000  # topic k has the words 30 k to 30 k + 29, and no topic has those from 150 on


def generate_corpus(document_count=500, length=8, seed=0, topic_probabilities=(0.35, 0.25, 0.2, 0.12, 0.08)):
    """Return counts, noisy vectors and labels. A fifth of the tokens come from a random topic."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(5, document_count, p=topic_probabilities)
    shape = document_count, length
    token_topics = np.where(rng.random(shape) < 0.8, labels[:, None], rng.integers(5, size=shape))
    words = 30 * token_topics + (30 * rng.random(shape) ** 2).astype(int)
    return count_words(words), np.eye(16)[labels] + rng.normal(0, 0.15, (document_count, 16)), labels


def count_words(words):
    return np.array([np.bincount(row, minlength=VOCABULARY_SIZE) for row in words])


def compute_nmi(labels, proportions):
    return normalized_mutual_info_score(labels, proportions.argmax(axis=1))


def get_planted_topics(model):
    return model.components_[:, :150].reshape(-1, 5, 30).sum(axis=2).argmax(axis=1).tolist()


def assert_distributions(*tables):
    for table in tables:
        assert np.isfinite(table).all() and table.min() >= 0
        assert_allclose(table.sum(axis=1), 1, atol=1e-9)


@pytest.fixture(scope="module")
def corpus():
    return generate_corpus()


@pytest.fixture(scope="module", params=["words", "vectors"])
def fitted(request, corpus):
    vectors = corpus[1] if request.param == "vectors" else None
    return td.GraphMixture(5, random_state=0).fit(corpus[0], document_vectors=vectors), corpus[0], vectors


def test_scikit_learn_checks():
    results = check_estimator(td.GraphMixture(3), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_planted_topics_are_recovered_and_generalize(fitted, corpus):
    model, _, vectors = fitted
    counts, new_vectors, labels = generate_corpus(seed=1)
    assert sorted(get_planted_topics(model)) == [0, 1, 2, 3, 4] and model.background_topic_ is None
    assert compute_nmi(corpus[2], model.doc_topic_) > 0.9
    assert compute_nmi(labels, model.transform(counts)) > 0.9
    assert compute_nmi(labels, model.transform(counts, document_vectors=None if vectors is None else new_vectors)) > 0.9
    assert model.score(counts) > td.Unigram().fit(corpus[0]).score(counts)


def test_vectors_separate_documents_whose_words_do_not():
    counts, vectors, labels = generate_corpus(length=1)
    model = td.GraphMixture(5, random_state=0)
    assert compute_nmi(labels, model.fit_transform(counts)) < 0.5
    assert compute_nmi(labels, model.fit_transform(counts, document_vectors=vectors)) > 0.9


def test_each_row_depends_on_its_document_alone(fitted):
    model, counts, vectors = fitted
    for rows in (np.arange(500), np.random.default_rng(0).permutation(500)[:77], [7]):
        actual = model.transform(counts[rows], document_vectors=None if vectors is None else vectors[rows])
        assert_allclose(actual, model.doc_topic_[rows], rtol=0, atol=1e-12)


def test_a_document_with_two_themes_has_mixed_membership(fitted):
    model = fitted[0]
    topics = np.argsort(get_planted_topics(model))[:2]
    document = 300 * (0.6 * model.components_[topics[0]] + 0.4 * model.components_[topics[1]])
    assert_allclose(model.transform([document])[0, topics], [0.6, 0.4], atol=0.06)


@pytest.mark.parametrize("max_graph_size", [300, 1000])
def test_thread_count_changes_nothing(corpus, monkeypatch, max_graph_size):
    for module in (graph_mixture, neighbors, spherical_kmeans):
        monkeypatch.setattr(module, "BLOCK_ROW_COUNT", 64)
    monkeypatch.setattr(matrix_products, "BLOCK_OPERATION_COUNT", 1)
    monkeypatch.setattr(graph_assignment, "BLOCK_CELL_COUNT", 1)
    monkeypatch.setattr(neighbors, "MAX_EXACT_ROW_COUNT", 100)
    monkeypatch.setattr(document_graph, "MAX_GRAPH_SIZE", max_graph_size)
    monkeypatch.setattr(document_graph, "MIN_GRAPH_SIZE_PER_TOPIC", 1)
    counts, vectors, labels = generate_corpus(700)
    first, second = (td.GraphMixture(5, random_state=0, n_jobs=n).fit(counts, document_vectors=vectors) for n in (1, 3))
    assert compute_nmi(labels, first.doc_topic_) > 0.9
    for name in first._schema.results.keys() & vars(first).keys():
        assert_array_equal(getattr(first, name), getattr(second, name))


def test_saved_model_gives_the_same_results(fitted, tmp_path):
    model, counts, vectors = fitted
    model.save(tmp_path / "model.topicdice")
    loaded = td.load(tmp_path / "model.topicdice")
    assert_array_equal(loaded.transform(counts, document_vectors=vectors), model.doc_topic_)
    assert loaded.vector_dimension_ == (None if vectors is None else 16)
    assert all(len(counts) not in array.shape for array in encode_estimator(model, include_documents=False)[1].values())


@pytest.mark.parametrize(("name", "value"), [("background_thresholds_", np.zeros(2)), ("idf_", np.ones(3))])
def test_inconsistent_saved_arrays_are_rejected(fitted, name, value):
    description, arrays = encode_estimator(fitted[0], include_documents=False)
    with pytest.raises(td.InputError, match=name):
        decode_estimator(description, arrays | {name: value})


def test_samples_follow_the_topics(fitted):
    model = fitted[0]
    sample = model.sample(200, 30, random_state=0)
    assert np.mean(model.transform(sample.counts).argmax(axis=1) == sample.doc_topic.argmax(axis=1)) > 0.98


@pytest.mark.parametrize("has_vectors", [False, True])
def test_off_topic_and_empty_documents_go_to_the_background(corpus, has_vectors):
    rng = np.random.default_rng(1)
    off_topic_counts = count_words(rng.integers(150, VOCABULARY_SIZE, (60, 4)))
    counts = np.vstack([corpus[0], off_topic_counts, np.zeros((10, VOCABULARY_SIZE), int)])
    vectors = np.vstack([corpus[1], rng.normal(size=(70, 16)) * (np.arange(16) > 4)]) if has_vectors else None
    model = td.GraphMixture(6, random_state=0).fit(counts, document_vectors=vectors)
    background_mask = model.predict_background(counts, document_vectors=vectors)
    assert model.background_topic_ == 5 and sorted(get_planted_topics(model)[:5]) == [0, 1, 2, 3, 4]
    assert background_mask[500:].mean() > 0.9 and background_mask[:500].mean() < 0.02
    assert_array_equal(background_mask, model.doc_topic_.argmax(axis=1) == 5)


def test_a_few_outliers_are_detected_without_a_background_topic(corpus):
    counts = np.vstack([corpus[0], count_words([[900, 901, 902], [903, 904, 905]])])
    model = td.GraphMixture(5, random_state=0).fit(counts)
    assert model.background_topic_ is None
    assert_array_equal(np.flatnonzero(model.predict_background(counts)), [500, 501])
    assert_allclose(model.components_[:, 900], model.components_[:, 999])
    assert_allclose(model.transform(np.zeros((1, VOCABULARY_SIZE)))[0], model.weights_, atol=1e-6)


def test_background_can_be_forced_or_disabled(corpus):
    counts = np.vstack([corpus[0], np.zeros((200, VOCABULARY_SIZE), int)])
    assert td.GraphMixture(5, background=False, random_state=0).fit(counts).background_topic_ is None
    model = td.GraphMixture(6, background=True, random_state=0).fit(corpus[0])
    assert model.background_topic_ == 5 and model.transform(counts[-1:]).argmax() == 5
    assert compute_nmi(corpus[2], model.doc_topic_) > 0.9


def test_documents_of_background_words_form_no_content_topic(corpus):
    counts = np.vstack([corpus[0], count_words([[999]] * 200)])
    model = td.GraphMixture(6, random_state=0).fit(counts, background_words=[999])
    assert (model.doc_topic_[500:].argmax(axis=1) == model.background_topic_).all()
    assert model.components_[5].argmax() == 999 and sorted(get_planted_topics(model)[:5]) == [0, 1, 2, 3, 4]
    with pytest.raises(td.InputError, match="background_words must be column indices"):
        model.fit(counts, background_words=["comment"])


def test_background_topic_can_have_any_index(corpus):
    model = td.GraphMixture(6, background=True, random_state=0).fit(corpus[0])
    model._set_graph_parameters(model._get_graph_parameters(), background_index=2)
    loaded = decode_estimator(*encode_estimator(model, include_documents=False))
    assert loaded.background_topic_ == 2
    assert_array_equal(loaded.transform(corpus[0]), model.doc_topic_[:, [0, 1, 5, 2, 3, 4]])


def test_seed_words_fix_the_topic_order(corpus):
    model = td.GraphMixture(5, seed_words={0: [120, 121], 3: [30]}, random_state=0).fit(corpus[0])
    planted_topics = get_planted_topics(model)
    assert (planted_topics[0], planted_topics[3]) == (4, 1) and compute_nmi(corpus[2], model.doc_topic_) > 0.85


def test_earlier_topics_keep_their_indices_and_a_new_theme_gets_a_new_topic():
    old_counts = generate_corpus(topic_probabilities=(0.25, 0.25, 0.25, 0.25, 0))[0]
    old_model = td.GraphMixture(4, random_state=0).fit(old_counts)
    new_counts = generate_corpus(seed=1, topic_probabilities=(0, 0.3, 0.3, 0.2, 0.2))[0]
    model = td.GraphMixture(5, random_state=1).fit(new_counts, earlier=1000 * old_model.components_)
    assert get_planted_topics(model) == [*get_planted_topics(old_model), 4]


@pytest.mark.parametrize("background", ["auto", True])
@pytest.mark.parametrize(
    "counts",
    [
        [[3]],
        np.eye(3),
        np.ones((40, 6)),
        [[0, 0], [1, 2]],
        1e-10 * np.random.default_rng(0).poisson(1, (30, 9)),
        1e10 * np.random.default_rng(0).poisson(1, (30, 9)),
    ],
    ids=["one cell", "disjoint", "identical", "one non-empty", "tiny counts", "huge counts"],
)
def test_degenerate_corpora_give_distributions(counts, background):
    for vectors in (None, np.ones((len(counts), 3)), np.zeros((len(counts), 1))):
        model = td.GraphMixture(7, background=background, random_state=0).fit(counts, document_vectors=vectors)
        assert_distributions(model.components_, model.doc_topic_, model.transform(counts))


def test_identical_documents_share_one_content_topic():
    model = td.GraphMixture(4, random_state=0).fit(np.ones((40, 6)))
    assert len(set(model.doc_topic_.argmax(axis=1))) == 1 and not model.predict_background(np.ones((1, 6))).any()


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((2, 4)), "2 rows, but there are 3 documents"),
        ([[1.0], [np.nan], [1.0]], "NaN.*row 1"),
        (np.full((3, 2), 1e300), "magnitude.*row 0"),
        (np.ones(3), r"2-D.*shape \(3,\)"),
        (sp.eye_array(3), "dense 2-D"),
        ([[1], [1, 2], [1]], "equal lengths"),
    ],
)
def test_invalid_vectors_are_rejected(vectors, message):
    with pytest.raises(td.InputError, match=message):
        td.GraphMixture(2).fit(np.eye(3), document_vectors=vectors)


def test_vectors_must_match_those_of_the_fit(fitted):
    model, counts, vectors = fitted
    with pytest.raises(td.InputError, match="fitted without" if vectors is None else "3 columns.*16"):
        model.transform(counts, document_vectors=np.ones((500, 3)))


@pytest.mark.parametrize(
    "parameters", [{"background": "yes"}, {"background": True, "n_components": 2, "seed_words": [[0], [1]]}]
)
def test_invalid_background_is_rejected(parameters):
    with pytest.raises(td.InputError, match="background"):
        td.GraphMixture(**parameters).fit(np.eye(3))
