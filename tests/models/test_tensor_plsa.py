import tracemalloc
from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import topicdice as td
from topicdice.backends.cpu import tiling
from topicdice.inference import fibers, tensor
from topicdice.io.archive.container import read_archive, write_archive

STANDARD_EM = {"inverse_temperature": 1, "smoothing": 0, "random_state": 0}
SHAPE, WEIGHTS = (60, 45, 12), np.array([0.5, 0.3, 0.2])
FACTORS = [(np.kron(np.eye(3), np.ones((size // 3, 1))) + 0.02) / (size // 3 + 0.02 * size) for size in SHAPE]


def compute_joint(weights, factors):
    return reduce(lambda partial_product, factor: partial_product[..., None, :] * factor, factors, weights).sum(axis=-1)


def sample_tensor(total, seed):
    return np.random.default_rng(seed).poisson(total * compute_joint(WEIGHTS, FACTORS))


X = sample_tensor(20_000, 0)


@pytest.fixture(scope="module")
def model():
    return td.TensorPLSA(3, random_state=0).fit(sp.coo_array(X))


def test_recovers_planted_components(model):
    order = np.argsort(-model.weights_)
    assert_allclose(model.weights_[order], WEIGHTS, atol=0.02)
    for estimated, planted in zip(model.factors_, FACTORS, strict=True):
        assert_allclose(estimated.sum(axis=0), 1)
        assert np.abs(estimated[:, order] - planted).sum(axis=0).max() < 0.15
    assert_array_equal(model.memberships(2).argmax(axis=1), np.repeat(order, 4))


@pytest.mark.parametrize(("max_iter", "inverse_temperature"), [(1, 1), (2, 0.8), (15, 1)])
def test_every_pass_reproduces_the_marginals(max_iter, inverse_temperature):
    model = td.TensorPLSA(4, **STANDARD_EM | {"inverse_temperature": inverse_temperature}, max_iter=max_iter).fit(X)
    for mode, factor in enumerate(model.factors_):
        assert_allclose(factor @ model.weights_, X.sum(axis=tuple({0, 1, 2} - {mode})) / X.sum(), rtol=1e-5)


def test_one_component_is_the_product_of_the_marginals():
    model = td.TensorPLSA(1, **STANDARD_EM, max_iter=1).fit(X)
    product = np.einsum("i,j,k->ijk", X.sum((1, 2)), X.sum((0, 2)), X.sum((0, 1))) / X.sum() ** 3
    assert_allclose(compute_joint(model.weights_, model.factors_), product, rtol=1e-5)


def test_likelihood_is_monotonic_and_matches_the_dense_formula():
    noise = np.random.default_rng(0).poisson(1.0, (8, 7, 6, 5))
    model = td.TensorPLSA(5, **STANDARD_EM, max_iter=40, tol=0).fit(noise)
    assert model.n_iter_ == 40 and np.diff(np.log(model.history_)).max() < 1e-5
    assert_allclose(model.log_likelihood(noise), (noise * np.log(compute_joint(model.weights_, model.factors_))).sum())
    assert model.history_[-1] == pytest.approx(np.exp(-model.log_likelihood(noise) / noise.sum()), rel=1e-3)


def test_the_defaults_temper_a_sparse_table_and_predict_it_better():
    train, test = sample_tensor(2500, 1), sample_tensor(2500, 2)
    default, untempered = td.TensorPLSA(12, random_state=0).fit(train), td.TensorPLSA(12, **STANDARD_EM).fit(train)
    assert default.inverse_temperature_ < 1
    assert default.log_likelihood(test) > untempered.log_likelihood(test) + 0.1 * test.sum()


@pytest.mark.parametrize("scale", [300, 1e5])
def test_defaults_preserve_weak_dependence_in_a_small_dense_table(scale):
    truth = compute_joint(np.array([0.5, 0.5]), [np.array([[0.6, 0.4], [0.4, 0.6]])] * 3)
    model = td.TensorPLSA(2, random_state=0, tol=0).fit(truth * scale)
    assert_allclose(
        compute_joint(model.weights_, model.factors_), truth, atol=0.004
    )  # a uniform table would differ by 0.015


def test_smoothing_scales_with_fractional_counts():
    model = td.TensorPLSA(3, random_state=0).fit(X / X.sum())
    assert_allclose(np.sort(model.weights_), np.sort(WEIGHTS), atol=0.02)


def test_neither_threads_nor_the_order_of_cells_change_the_model(monkeypatch):
    monkeypatch.setattr(tiling, "MIN_TILE_SIZE", 256)
    monkeypatch.setattr(tensor, "MAX_BLOCK_VALUES", 4096)
    cells = sp.coo_array(X)
    order = np.random.default_rng(0).permutation(np.tile(np.arange(cells.nnz), 2))
    with_duplicates = sp.coo_array((cells.data[order] / 2, tuple(axis[order] for axis in cells.coords)), X.shape)
    one, other = (
        td.TensorPLSA(4, max_iter=20, random_state=0, n_jobs=n_jobs).fit(Y)
        for n_jobs, Y in ((1, X), (3, with_duplicates))
    )
    assert_array_equal(np.concatenate(one.factors_), np.concatenate(other.factors_))
    assert with_duplicates.nnz == 2 * cells.nnz


@pytest.mark.parametrize("mode", [0, 1, -1])
def test_slices_are_folded_in_independently(model, monkeypatch, mode):
    new_counts = sample_tensor(20_000, 1)
    np.moveaxis(new_counts, mode, 0)[1] = 0
    proportions = model.transform(new_counts, mode)
    assert_allclose(proportions[1], model.weights_)
    assert_allclose(np.delete(proportions, 1, 0), np.delete(model.memberships(mode), 1, 0), atol=0.1)
    assert_allclose(model.transform(new_counts.take([5, 2], mode), mode), proportions[[5, 2]], atol=1e-12)
    monkeypatch.setattr(fibers, "MAX_BLOCK_VALUES", 2048)
    assert_allclose(model.transform(new_counts, mode), proportions, atol=1e-12)


def test_fold_in_finds_the_maximum_likelihood_proportions():
    model = td.TensorPLSA(3, **STANDARD_EM).fit(X)
    mixture = np.array([0.6, 0.1, 0.3])
    assert_allclose(model.transform(100 * compute_joint(mixture, model.factors_[1:])[None]), [mixture], atol=2e-3)


def test_perplexity_decreases_to_the_planted_count_and_is_batch_independent(model):
    new_counts = sample_tensor(6000, 3)
    one, two = (td.TensorPLSA(topic_count, random_state=0).fit(X).perplexity(new_counts) for topic_count in (1, 2))
    assert one > two > model.perplexity(new_counts)
    assert model.score(np.concatenate([new_counts[::-1], new_counts])) == pytest.approx(
        model.score(new_counts), abs=1e-9
    )
    uniform_model = td.TensorPLSA(1, **STANDARD_EM).fit(np.ones((3, 4, 5)))
    assert uniform_model.perplexity(np.full((3, 4, 2), 3), mode=2) == pytest.approx(12)


def test_two_modes_are_scored_on_the_same_split_as_other_models():
    table = X.sum(axis=2)
    assert td.TensorPLSA(1, **STANDARD_EM).fit(table).score(table) == pytest.approx(
        td.Unigram().fit(table).score(table)
    )


def test_one_mode_is_predicted_from_some_or_all_others(model):
    table = compute_joint(model.weights_, model.factors_)
    assert_allclose(model.predict_mode(2, {0: 7, 1: 30}), table[7, 30] / table[7, 30].sum())
    by_last = table.sum(axis=1).T[[3, 9]]
    assert_allclose(model.predict_mode(0, {-1: [3, 9]}), by_last / by_last.sum(axis=1, keepdims=True))
    assert_allclose(model.predict_mode(1, {}), table.sum(axis=(0, 2)))


@pytest.mark.parametrize(
    ("table", "topic_count"),
    [
        (sp.coo_array(([2.0], ([1], [0], [3])), (3, 1, 5)), 40),
        (np.random.default_rng(0).poisson(0.01, (2,) * 14), 3),
        (X * np.geomspace(1e-6, 1e9, 12), 5),
    ],
)
@pytest.mark.parametrize("parameters", [{}, STANDARD_EM])
def test_extreme_tables_give_distributions(table, topic_count, parameters):
    model = td.TensorPLSA(topic_count, **{"random_state": 0, "max_iter": 20} | parameters).fit(table)
    for proportions in (model.weights_, model.transform(table), *(factor.T for factor in model.factors_)):
        assert proportions.min() > 0
        assert_allclose(proportions.sum(axis=-1), 1)
    assert np.isfinite(model.log_likelihood(table))


def test_peak_memory_of_a_large_sparse_tensor_is_bounded(model, monkeypatch):
    monkeypatch.setattr(tensor, "INITIALIZATION_PASSES", 2)
    shape = (20_000, 20_000, 500)
    large_tensor = sp.coo_array(
        (np.ones(10**6), tuple(np.random.default_rng(0).integers(shape, size=(10**6, 3)).T)), shape
    )
    tracemalloc.start()
    try:
        td.TensorPLSA(20, max_iter=2, random_state=0).fit(large_tensor)
        assert tracemalloc.get_traced_memory()[1] < 400e6
    finally:
        tracemalloc.stop()


def replace_cell(value):
    table = X.astype(float)
    table[4, 2, 7] = value
    return table


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: td.TensorPLSA().fit(replace_cell(-1)), r"negative at \(4, 2, 7\)"),
        (lambda model: td.TensorPLSA().fit(sp.coo_array(replace_cell(np.nan))), r"NaN or infinity at \(4, 2, 7\)"),
        (lambda model: td.TensorPLSA().fit(replace_cell(1e13)), r"limit of 1e\+12 at \(4, 2, 7\)"),
        (lambda model: td.TensorPLSA().fit(0 * X), "Every count in X is below"),
        (lambda model: td.TensorPLSA(9000).fit(sp.coo_array(([1], ([0],) * 3), (10**8,) * 3)), "of memory"),
        (lambda model: td.TensorPLSA().fit([[["a"]]]), "array of counts"),
        (lambda model: td.TensorPLSA(smoothing=(1, 2)).fit(X), "2 numbers and X has 3 modes"),
        (lambda model: td.TensorPLSA(inverse_temperature=2).fit(X), "inverse_temperature"),
        (lambda model: model.transform(X[:, :9]), r"shape \(60, 9, 12\), and this model needs \(any, 45, 12\)"),
        (lambda model: model.transform(X[0]), r"needs \(any, 45, 12\)"),
        (lambda model: model.log_likelihood(X[:9]), r"needs \(60, 45, 12\)"),
        (lambda model: model.transform(X, 3), "mode must be"),
        (lambda model: model.predict_mode(2, {-1: 0}), "which is predicted"),
        (lambda model: model.predict_mode(2, {0: -1}), "from 0 to 59"),
    ],
)
def test_rejects_invalid_input(model, call, message):
    with pytest.raises(td.InputError, match=message):
        call(model)


def test_rejects_an_out_of_bounds_index():
    cells = sp.coo_array(X)
    cells.coords[1][0] = 45
    with pytest.raises(td.InputError, match="exceeds"):
        td.TensorPLSA(2).fit(cells)


def test_saved_model_round_trips_and_a_corrupt_one_is_rejected(model, tmp_path):
    model.save(path := tmp_path / "model.topicdice")
    loaded = td.load(path)
    assert loaded.get_params() == model.get_params() and loaded.score(X) == model.score(X)
    header, arrays = read_archive(path)
    for change in (
        {"shape_": [60, 45, 13]},
        {"shape_": [61, 45, 11]},
        {"shape_": [60.0, 45, 12]},
        {"weights_": [1] * 3},
    ):
        write_archive(path, header, arrays | change)
        with pytest.raises(td.InputError, match="damaged"):
            td.load(path)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_scikit_learn_checks(monkeypatch):
    monkeypatch.setattr(tensor, "INITIALIZATION_PASSES", 2)
    results = check_estimator(td.TensorPLSA(2, max_iter=5), on_fail=None)
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []
