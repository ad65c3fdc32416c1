import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

import topicdice as td
from topicdice.tasks import fisher
from topicdice.tasks.fisher import FisherKernel

X = np.random.default_rng(0).poisson(np.random.default_rng(1).gamma(0.7, 2, (14, 9))) + np.eye(14, 9, dtype=int)
F = X / X.sum(axis=1, keepdims=True)


def build_exact_kernel(models, **settings):
    return FisherKernel(models, normalize=False, cutoff=0, random_state=0, **settings)


def compute_word_block(kernel, counts):
    """Return the word features of a single-model kernel, as documents by words by topics."""
    topic_count = len(kernel.models_[0].components_)
    return kernel.transform(counts).toarray()[:, topic_count:].reshape(len(counts), -1, topic_count)


@pytest.mark.parametrize("model", [td.PLSA(3), td.LDA(3), td.LDA(3, method="variational")], ids=repr)
def test_dot_products_are_the_papers_double_sums(model):
    kernel = build_exact_kernel(model).fit(X)
    theta, phi = kernel.models_[0].transform(X), kernel.models_[0].components_
    pi = X.sum(axis=1) @ theta / X.sum()
    posterior = theta[:, :, None] * phi / (theta @ phi)[:, None]
    topics = (theta / pi) @ theta.T
    words = np.einsum("dw,ew,dkw,ekw,kw->de", F, F, posterior, posterior, 1 / phi)
    assert_allclose(kernel.gram(X), topics + words)
    assert_allclose(kernel.gram(X[:3], X[5:]), (topics + words)[:3, 5:])
    assert_allclose(build_exact_kernel(model, word_weight=0.25).fit(X).gram(X), 1.5 * topics + 0.5 * words)
    assert_allclose(build_exact_kernel(model, word_weight=0).fit(X).gram(X), 2 * topics)


def compute_numerical_gradient(function, point):
    """Return the central-difference gradient of `function` with respect to 2 sqrt(point)."""
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    root = 2 * np.sqrt(point)
    return np.array([function((root + step) ** 2 / 4) - function((root - step) ** 2 / 4) for step in steps]) / 2e-6


def test_features_are_gradients_of_the_likelihood(monkeypatch):
    monkeypatch.setattr("topicdice.inference.fold_in.TOLERANCE", 1e-7)
    kernel = build_exact_kernel(td.PLSA(2, inverse_temperature=1, smoothing=0)).fit(X)
    theta, phi = kernel.models_[0].transform(X), kernel.models_[0].components_
    pi = X.sum(axis=1) @ theta / X.sum()
    for d, row in enumerate(kernel.transform(X).toarray()):
        topic_gradient = compute_numerical_gradient(
            lambda parameters, d=d: F[d] @ np.log((theta[d] / pi * parameters) @ phi), pi
        )
        word_gradient = compute_numerical_gradient(lambda parameters, d=d: F[d] @ np.log(parameters @ theta[d]), phi.T)
        assert_allclose(row[:2], topic_gradient, atol=2e-3)
        assert_allclose(row[2:], word_gradient, atol=1e-6)


@pytest.mark.parametrize("model", [td.PLSA(3), td.LDA(3), td.UnigramMixture(3)], ids=repr)
def test_word_features_sum_to_relative_frequency(model):
    kernel = build_exact_kernel(model).fit(X)
    assert_allclose((compute_word_block(kernel, X) * np.sqrt(kernel.models_[0].components_.T)).sum(axis=2), F)


TREE_COUNTS = (
    td.LDA.from_parameters(np.kron(np.eye(2), [[3, 5, 0.1], [3, 0.1, 5]]) + 0.2).sample(40, 40, random_state=0).counts
)


def test_hplsa_has_word_features_for_every_node():
    kernel, counts = build_exact_kernel(td.HPLSA(tree=(2, 2))).fit(TREE_COUNTS), TREE_COUNTS.toarray()
    theta, tree = kernel.models_[0].transform(TREE_COUNTS), kernel.models_[0].tree_
    pi, node_proportions = theta.mean(axis=0), theta @ tree.levels
    ratios = counts / 40 / (node_proportions @ tree.components)
    words = np.einsum("dw,dv,vw->dwv", ratios, node_proportions, np.sqrt(tree.components)).reshape(40, -1)
    assert_allclose(kernel.gram(TREE_COUNTS), (theta / pi) @ theta.T + words @ words.T, rtol=1e-5)
    assert "model0_node0_x0" in kernel.get_feature_names_out()


def test_mashas_kernel_is_a_sum_over_the_nodes_below_the_root():
    kernel, f = build_exact_kernel(td.MASHA(tree=(2, 2))).fit(TREE_COUNTS), TREE_COUNTS.toarray() / 40
    model, expected = kernel.models_[0], 0
    node_probabilities, leaf_weights = model.node_probabilities(TREE_COUNTS), model.transform(TREE_COUNTS).mean(axis=0)
    for node in range(1, 7):
        probability = node_probabilities[:, node].mean() / node_probabilities[:, model.tree_.parents[node]].mean()
        phi = np.average(model.components_, axis=0, weights=leaf_weights * model.tree_.paths[:, node])
        expected += np.outer(node_probabilities[:, node], node_probabilities[:, node]) * (
            1 / probability + (f / phi) @ f.T
        )
    assert_allclose(kernel.gram(TREE_COUNTS), expected, atol=1e-12)


def test_single_topic_weights_words_by_inverse_frequency():
    assert_allclose(build_exact_kernel(1).fit(X).gram(X), 1 + (F / (X.sum(axis=0) / X.sum())) @ F.T)


def test_kernels_of_several_models_are_summed():
    models = [FrozenEstimator(td.PLSA(k, random_state=k).fit(X)) for k in (2, 5)]
    assert_allclose(
        build_exact_kernel(models).fit(X).gram(X), sum(build_exact_kernel(model).fit(X).gram(X) for model in models)
    )


def test_diagonal_information_normalizes_columns(monkeypatch):
    monkeypatch.setattr(fisher, "RIDGE", 0)
    uncorrected, corrected = (
        build_exact_kernel(3, information=name).fit_transform(X).toarray() for name in ("identity", "diagonal")
    )
    assert_allclose(corrected, uncorrected / np.sqrt((uncorrected**2).mean(axis=0)))


def test_cutoff_drops_only_low_posterior_entries():
    exact_kernel, sparse_kernel = build_exact_kernel(4).fit(X), build_exact_kernel(4).set_params(cutoff=0.2).fit(X)
    retain_mask = (
        compute_word_block(exact_kernel, X) * np.sqrt(exact_kernel.models_[0].components_.T) >= 0.2 * F[:, :, None]
    )
    expected = pd.DataFrame(
        (compute_word_block(exact_kernel, X) * retain_mask).reshape(len(X), -1),
        columns=exact_kernel.get_feature_names_out()[4:],
    )
    actual = sparse_kernel.set_output(transform="pandas").transform(X).iloc[:, 4:]
    assert_allclose(actual, expected[actual.columns])
    assert_array_equal(actual.columns, expected.columns[expected.any()])


@pytest.mark.parametrize("information", ["identity", "diagonal"])
def test_rows_have_unit_norm_and_are_independent(information):
    counts = np.vstack([X * (np.arange(9) != 4), np.zeros(9)])  # includes an empty column and an empty row
    kernel = FisherKernel((1, 4), information=information, random_state=0)
    features = kernel.fit_transform(counts).toarray()
    assert_allclose(np.linalg.norm(features, axis=1), 1)
    for d in (0, 7, 14):
        assert_allclose(kernel.transform(counts[[d]]).toarray()[0], features[d], atol=1e-12)
    assert np.isfinite(kernel.gram(np.eye(9), sp.csr_array(counts))).all()


def test_gram_matrix_is_invariant_to_threads_pickling_and_cloning():
    counts = sp.csr_array(np.random.default_rng(0).poisson(0.5, (200, 90)))
    kernel = FisherKernel([1, td.LDA(40, max_iter=5)], random_state=0, n_jobs=1).fit(counts)
    for kernel_copy in (pickle.loads(pickle.dumps(kernel)), clone(kernel).set_params(n_jobs=3).fit(counts)):
        assert_array_equal(kernel_copy.gram(counts), kernel.gram(counts))


def test_passes_scikit_learn_estimator_checks():
    kernel = FisherKernel((1, 3))
    assert sum(result["status"] == "passed" for result in estimator_checks.check_estimator(kernel, on_skip=None)) > 40
    estimator_checks.check_transformer_get_feature_names_out("FisherKernel", kernel)
    estimator_checks.check_transformer_get_feature_names_out_pandas("FisherKernel", kernel)
    estimator_checks.check_get_feature_names_out_error("FisherKernel", kernel)


def test_a_pipeline_names_its_features_and_classifies():
    texts = ["goal match team", "team goal coach", "bank loan rate", "rate bank money"] * 3
    pipeline = make_pipeline(td.Vectorizer(), FisherKernel(2, random_state=0), LinearSVC()).fit(texts, list("aabb") * 3)
    assert list(pipeline.predict(["coach match", "money loan"])) == ["a", "b"]
    assert {"model0_topic0_goal", "model0_topic1_goal"} & set(pipeline[:-1].get_feature_names_out())


def test_rejects_oversized_frame_output(monkeypatch):
    monkeypatch.setattr(fisher, "MAX_FRAME_CELLS", 100)
    with pytest.raises(td.InputError, match="too many for a data frame"):
        build_exact_kernel(3).set_output(transform="pandas").fit_transform(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": []}, "models"),
        ({"models": "lda"}, "models"),
        ({"models": FrozenEstimator(td.Unigram.from_parameters([1, 2]))}, "9 words, and a fitted model has 2"),
        ({"information": "full"}, "information"),
        ({"word_weight": 2}, "word_weight"),
        ({"cutoff": -1}, "cutoff"),
    ],
)
def test_rejects_invalid_parameters(settings, message):
    with pytest.raises(td.InputError, match=message):
        FisherKernel(**settings).fit(X)


def test_fitted_model_is_not_refitted():
    model = td.LDA(3, random_state=0).fit(X)
    unwrapped, frozen = (FisherKernel(model_spec).fit(X[:5]) for model_spec in (model, FrozenEstimator(model)))
    assert unwrapped.models_[0] is model and len(model.doc_topic_) == X.shape[0]
    assert_allclose(unwrapped.gram(X), frozen.gram(X))


def test_rejects_fitted_model_with_different_columns():
    frame = pd.DataFrame(X, columns=list("abcdefghi"))
    kernel = FisherKernel(td.PLSA(2, random_state=0).fit(frame)).fit(frame)
    with pytest.raises(td.InputError, match="in the same order"):
        kernel.fit(frame.iloc[:, ::-1])
