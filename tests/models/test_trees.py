"""HPLSA and MASHA, with and without labels."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils.estimator_checks import check_estimator

import topicdice as td
from topicdice.backends.cpu import tiling
from topicdice.core.tree_shape import TreeShape
from topicdice.io.archive.container import read_archive, write_archive

NAMES = np.array(["comp/mac", "comp/pc", "rec/golf", "rec/judo"], object)
WORDS_PER_NODE = 20  # words specific to each node


def sample_tree_corpus(widths, document_count, length, seed=0):
    """Sample documents of one leaf each, whose words come equally from all nodes on its path."""
    shape, rng = TreeShape.from_widths(widths), np.random.default_rng(seed)
    words = np.kron(np.eye(len(shape.parents)), np.full(WORDS_PER_NODE, 1 / WORDS_PER_NODE))
    leaves = rng.integers(len(shape.leaves), size=document_count)
    return shape, leaves, sp.csr_array(rng.multinomial(length, (shape.paths @ words / (len(widths) + 1))[leaves]))


SHAPE, LEAVES, X = sample_tree_corpus((2, 2), 200, 60)
with_each_model = pytest.mark.parametrize("kind", [td.HPLSA, td.MASHA])
with_and_without_labels = pytest.mark.parametrize("y", [None, NAMES[LEAVES]], ids=["unlabelled", "labelled"])


@with_each_model
def test_passes_scikit_learn_checks(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@with_each_model
@pytest.mark.parametrize(("widths", "tree"), [((2, 2), (2, 2)), ((2, 2), "auto"), ((3, 2), "auto"), ((2, 2, 2),) * 2])
def test_a_planted_tree_is_recovered_with_every_nodes_words(kind, widths, tree):
    shape, leaves, counts = sample_tree_corpus(widths, 400, 60)
    model = kind(tree=tree, random_state=0).fit(counts)
    fitted_tree, true_nodes = model.tree_, model.tree_.components.argmax(axis=1) // WORDS_PER_NODE
    assert sorted(true_nodes) == list(range(len(shape.parents)))
    assert_array_equal(shape.parents[true_nodes[1:]], true_nodes[fitted_tree.parents[1:]])
    assert_array_equal(true_nodes[fitted_tree.leaves[model.predict(counts)]], shape.leaves[leaves])
    assert fitted_tree.components.reshape(len(true_nodes), -1, WORDS_PER_NODE).sum(axis=2).max(axis=1).min() > 0.7


@with_each_model
def test_infers_a_tree_for_a_leaf_count_from_noisy_counts(kind):
    noisy_counts = X + sp.csr_array(np.random.default_rng(0).poisson(1.0, X.shape))
    model = kind(4, random_state=0).fit(noisy_counts)
    assert model.tree_.names == ["(all)", "A", "A/A", "A/B", "B", "B/A", "B/B"]
    assert adjusted_rand_score(LEAVES, model.predict(noisy_counts)) > 0.9


@with_each_model
@with_and_without_labels
def test_a_parents_probability_is_the_sum_of_its_childrens(kind, y):
    model = kind(4, random_state=0).fit(X, y)
    short_documents = np.vstack([np.zeros(X.shape[1]), sample_tree_corpus((2, 2), 30, 2, seed=1)[2].toarray()])
    tree, nodes = model.tree_, model.node_probabilities(short_documents)
    assert_allclose(nodes[:, 0], 1)
    assert_array_equal(nodes[:, tree.leaves], model.transform(short_documents))
    for node in (0, 1, 4):
        assert_allclose(nodes[:, node], nodes[:, tree.children(node)].sum(axis=1))
        assert tree.weights[node] == pytest.approx(tree.weights[tree.children(node)].sum())
    assert_allclose(nodes[0], tree.weights, atol=0.1)
    assert_allclose(model.transform(short_documents[[7]]), model.transform(short_documents)[[7]], rtol=0, atol=1e-12)


@with_each_model
@with_and_without_labels
def test_round_trips_and_is_independent_of_thread_count(kind, y, monkeypatch, tmp_path):
    monkeypatch.setattr(tiling, "MIN_TILE_SIZE", 512)
    model, other = (kind(4, random_state=0, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    other.save(tmp_path / "tree.topicdice")
    loaded = td.load(tmp_path / "tree.topicdice")
    assert vars(loaded).keys() == vars(model).keys()
    for name in ("parents", "names", "labels", "components", "levels", "weights"):
        assert_array_equal(getattr(loaded.tree_, name), getattr(model.tree_, name))
    assert_array_equal(loaded.transform(X), model.transform(X))
    assert loaded.perplexity(X) == model.perplexity(X) < 65
    assert td.Unigram().fit(X).perplexity(X) > 100


@with_each_model
def test_sampled_documents_follow_the_tree(kind):
    model = kind(tree=(2, 2), max_iter=12, tol=0, random_state=0).fit(X)
    sample = model.sample(300, 60, random_state=0)
    assert model.n_iter_ == 12 and sample.doc_topic.max(axis=1).mean() > 0.85
    assert (model.predict(sample.counts) == sample.doc_topic.argmax(axis=1)).mean() > 0.95


def test_untempered_masha_is_bayes_rule_over_the_leaves():
    model, short_documents = (
        td.MASHA(4, inverse_temperature=1, random_state=0).fit(X),
        sample_tree_corpus((2, 2), 9, 3)[2].toarray(),
    )
    joint = model.weights_ * (model.components_ ** short_documents[:, None]).prod(axis=2)
    assert_allclose(model.log_probability(short_documents), np.log(joint.sum(axis=1)))
    assert_allclose(model.transform(short_documents), joint / joint.sum(axis=1, keepdims=True))


@with_each_model
def test_few_labels_give_calibrated_predictions_more_accurate_than_naive_bayes(kind):
    shape, rng = TreeShape.from_widths((4, 4)), np.random.default_rng(0)
    topics = shape.paths @ rng.dirichlet(np.full(1500, 0.1), 21) / 3
    leaves, names = np.arange(2064) % 16, np.array([f"{k // 4}/{k % 4}" for k in range(16)])
    counts, y = rng.multinomial(25, topics[leaves]), names[leaves]
    model = kind(random_state=0).fit(counts[:64], y[:64])
    accuracy = (model.predict(counts[64:]) == y[64:]).mean()
    for alpha in (0.01, 0.1, 1):
        assert accuracy > MultinomialNB(alpha=alpha).fit(counts[:64], y[:64]).score(counts[64:], y[64:])
    assert model.transform(counts[64:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.15)


@with_each_model
def test_accepts_missing_labels_suffixes_and_one_label_per_leaf(kind):
    y = pd.Series([name.split("/")[1].upper() for name in NAMES[LEAVES]], dtype="string")
    y = y.mask(y.duplicated())
    model = kind(tree={"rec": ["judo", "golf"], "comp": ["mac", "pc"]}).fit(X, y)
    assert model.tree_.names == ["(all)", "rec", "rec/judo", "rec/golf", "comp", "comp/mac", "comp/pc"]
    assert model.classes_.tolist() == ["JUDO", "GOLF", "MAC", "PC"]
    assert (model.predict(X) == np.array(["MAC", "PC", "GOLF", "JUDO"])[LEAVES]).mean() > 0.95


@with_each_model
def test_warns_of_an_empty_category_or_a_taxonomy_without_labels(kind):
    with pytest.warns(UserWarning, match="'rec/chess'"):
        model = kind(tree=[*NAMES, "rec/chess"]).fit(X, NAMES[LEAVES])
    assert_array_equal(model.predict(X), NAMES[LEAVES])
    with pytest.warns(UserWarning, match="only the taxonomy's shape"):
        model.fit(X)
    assert model.tree_.names[1:] == ["A", "A/A", "A/B", "B", "B/A", "B/B", "B/C"]
    assert not hasattr(model, "classes_") and model.transform(X).shape == (200, 5)


def test_integer_labels_round_trip(tmp_path):
    td.HPLSA().fit(X, 5 * LEAVES).save(tmp_path / "tree.topicdice")
    model = td.load(tmp_path / "tree.topicdice")
    assert model.classes_.tolist() == [0, 5, 10, 15]
    assert_array_equal(model.predict(X), 5 * LEAVES)


def test_integer_labels_may_be_missing():
    y = pd.Series(5 * LEAVES).mask(np.arange(200) % 3 == 0)  # missing values make the dtype float
    assert td.MASHA().fit(X, y).predict(X).tolist() == (5 * LEAVES).tolist()


def test_dotted_labels_define_a_tree_and_keep_their_spelling():
    dotted = np.array([name.replace("/", ".") for name in NAMES])[LEAVES]
    model = td.MASHA().fit(X, dotted)
    assert_array_equal(model.predict(X), dotted)
    assert model.tree_.names == td.MASHA(tree=(2, 2)).fit(X, NAMES[LEAVES]).tree_.names


@with_each_model
def test_peak_memory_is_proportional_to_nodes_times_words(kind):
    wide_counts = sp.hstack([X, sp.eye_array(200, 10000)], format="csr")
    kind(tree=(2, 2), max_iter=1).fit(X)  # loads the kernels
    tracemalloc.start()
    try:
        model = kind(tree=(5, 8), max_iter=2, random_state=0, n_jobs=1).fit(wide_counts)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6 * model.tree_.components.nbytes


def test_a_tree_of_a_set_size_ignores_a_pipelines_target():
    for tree, y in (("auto", LEAVES), ((2, 2), np.array(["no", "yes"])[LEAVES % 2])):
        model = td.MASHA(4, tree=tree, random_state=0)
        assert_array_equal(model.fit(X, y).components_, model.fit(X).components_)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    model_class=st.sampled_from([td.HPLSA, td.MASHA]),
    size=st.tuples(st.integers(1, 25), st.integers(1, 25)),
    tree=st.sampled_from(["auto", "labels", "labels", (1,), (1, 2), (5, 8), (2, 1, 3)]),
    scale=st.sampled_from([1e-10, 0.37, 1, 1e10]),
    smoothing=st.sampled_from([0, 0.1]),
    seed=st.integers(0, 99),
)
@pytest.mark.filterwarnings("ignore:No document with words")
def test_results_are_distributions_for_any_counts(model_class, size, tree, scale, smoothing, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(0.6, size) * scale
    counts[0, 0] += scale
    y = rng.choice(["a", "a/b", "c/d/e", "c/f"], size[0]) if tree == "labels" else None
    model = model_class(tree="auto" if tree == "labels" else tree, smoothing=smoothing, max_iter=25, random_state=seed)
    model.fit(counts, y)
    for table in (model.components_, model.doc_topic_, model.transform(counts), model.tree_.components):
        assert np.isfinite(table).all() and table.min() >= 0
        assert_allclose(table.sum(axis=1), 1, atol=1e-9)


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"tree": (2, 0)}, None, "branches.* not 0"),
        ({"tree": (2.5,)}, None, "branches.* not 2.5"),
        ({"tree": "4,3"}, None, r"such as \(4, 3\)"),
        ({"tree": ()}, None, "no categories"),
        ({"tree": (10**9,) * 3}, None, "2,000 nodes"),
        ({"tree": (2, 2), "n_components": 5}, None, "has 4 leaves"),
        ({"n_components": (2, 2)}, None, r"tree=\(2, 2\)"),
        ({"tree": {"a": ["b"], "b": ["a"]}}, NAMES[LEAVES], "cycle, . > . > ."),
        ({"tree": list(NAMES[:3])}, NAMES[LEAVES], "'rec/judo' of document 1 is not in the taxonomy"),
        ({"tree": (4,)}, NAMES[LEAVES], "another shape than tree; omit it"),
        ({}, NAMES, "200 documents and 4 labels"),
        ({}, [""] * 200, "No document has a label"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_rejects_invalid_trees_and_labels(parameters, y, message):
    with pytest.raises(td.InputError, match=message):
        td.HPLSA(**parameters).fit(X, y)


SAMPLE = Path(__file__).parents[1] / "samples" / "format-1-tree.topicdice"


def test_the_format_1_sample_classifies_texts():
    model = td.load(SAMPLE)
    assert model.tree_.names == ["(all)", "food", "food/bread", "food/fruit", "sport", "sport/chess", "sport/golf"]
    assert model.predict(["a ripe plum", "the knight takes the pawn"]).tolist() == ["food/fruit", "sport/chess"]


@pytest.mark.parametrize(
    "change",
    [
        {"parents": [-1, 0, 1, 1, 0, 4, 99]},
        {"parents": [-1, 2, 1, 1, 0, 4, 4]},
        {"parents": [-1, 0, 1, 2, 0, 4, 4]},
        {"names": ["(all)"]},
        {"labels": None},
        {"tree_levels": np.ones((4, 6))},
        {"tree_weights": np.full(7, np.nan)},
        {"trust_": np.ones(5)},
    ],
    ids=str,
)
def test_rejects_a_corrupt_tree(change, tmp_path):
    header, arrays = read_archive(SAMPLE)
    (arrays if change.keys() <= arrays.keys() else header["estimator"]["results"]["tree_"]).update(change)
    write_archive(tmp_path / "bad.topicdice", header, arrays)
    with pytest.raises(td.InputError, match="damaged"):
        td.load(tmp_path / "bad.topicdice")
