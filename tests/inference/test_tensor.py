"""The tensor engine, against a dense reference implementation and against PLSA's engine."""

from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from topicdice.backends.cpu.kernels import fibers as kernels
from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import copy_to_table
from topicdice.inference import tensor
from topicdice.inference.em import EM, Smoothing
from topicdice.inference.fibers import get_cell_items, move_leaf_last, unfold_tensor
from topicdice.inference.initialization import InitialTopics
from topicdice.inference.likelihood import normalize_rows
from topicdice.inference.tensor import TensorEM, TensorState
from topicdice.runtime.blocks import BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool


def build_engine(X, weights, factors, smoothing, inverse_temperature, leaf):
    em = TensorEM(
        unfold_tensor(sp.coo_array(X), leaf),
        len(weights),
        move_leaf_last(smoothing, leaf),
        inverse_temperature,
        ThreadPool(1),
    )
    em.restore_state(TensorState(copy_to_table(np.concatenate(move_leaf_last(factors, leaf))), weights))
    return em


def draw_model(shape, topic_count, rng):
    return rng.dirichlet(np.full(topic_count, 5)), [rng.dirichlet(np.full(size, 5), topic_count).T for size in shape]


def run_reference_pass(X, weights, factors, smoothing, inverse_temperature):
    joint = reduce(lambda product, factor: product[..., None, :] * factor, factors, weights) ** inverse_temperature
    expected = X[..., None] * normalize_rows(joint)
    sums = [np.moveaxis(expected, mode, 0).reshape(X.shape[mode], -1, len(weights)).sum(1) for mode in range(X.ndim)]
    score = (X * np.log(joint.sum(axis=-1))).sum() / (inverse_temperature * X.sum())
    return (
        score,
        sums[0].sum(0) / X.sum(),
        [
            normalize_rows((mode_counts + mode_smoothing).T).T
            for mode_counts, mode_smoothing in zip(sums, smoothing, strict=True)
        ],
    )


@pytest.mark.parametrize(("inverse_temperature", "pseudo_counts"), [(1.0, 0.0), (0.8, 0.1)])
@pytest.mark.parametrize(
    ("shape", "leaf", "topic_count"),
    [((9, 14), 1, 3), ((7, 12, 5), 1, 20), ((6, 3, 4, 2, 5), 0, 4), ((30, 20, 2), 2, 33)],
)
def test_sparse_pass_matches_the_dense_reference(
    monkeypatch, shape, leaf, topic_count, inverse_temperature, pseudo_counts
):
    monkeypatch.setattr(tensor, "MAX_BLOCK_VALUES", 512)  # several blocks
    rng = np.random.default_rng(0)
    X, (weights, factors) = rng.poisson(0.7, shape) * 1.5, draw_model(shape, topic_count, rng)
    smoothing = [pseudo_counts * (mode + 1) for mode in range(len(shape))]
    em = build_engine(X, weights, factors, smoothing, inverse_temperature, leaf)
    for _ in range(3):
        score, weights, factors = run_reference_pass(X, weights, factors, smoothing, inverse_temperature)
        assert_allclose(em.run_pass(0, 1), score, rtol=1e-5)
        assert_allclose(em.weights, weights, rtol=2e-5)
        assert_allclose(
            np.concatenate(em.compute_factors()), np.concatenate(move_leaf_last(factors, leaf)), rtol=5e-5, atol=1e-8
        )
    assert len(kernels.multiply_item_factors.signatures) == len(kernels.scatter_item_counts.signatures) == 1


@pytest.mark.parametrize("inverse_temperature", [1.0, 0.8])
def test_two_modes_match_symmetric_plsa_in_each_pass(inverse_temperature):
    rng = np.random.default_rng(1)
    X, (weights, (docs, words)) = rng.poisson(2.0, (12, 30)) * 1.0, draw_model((12, 30), 4, rng)
    tensor_engine = build_engine(X, weights, [docs, words], [0, 0], inverse_temperature, 1)
    plsa = EM(
        BlockMatrix(sp.csr_array(X), 4, ThreadPool(1), get_host_backend()),
        InitialTopics(copy_to_table(words), docs * weights),
        Smoothing(0, 0),
        inverse_temperature,
        "em",
    )
    for _ in range(6):
        tensor_engine.run_pass(0, 1), plsa.run_pass(0, 1)
        (doc_topic,) = plsa.corpus.map_blocks(lambda block, _: block.state.counts[:, :4])
        assert_allclose(tensor_engine.compute_factors()[0] * tensor_engine.weights, doc_topic / X.sum(), rtol=1e-4)
        assert_allclose(tensor_engine.compute_factors()[1], plsa.word_topic[:, :4] / plsa.totals, rtol=1e-4)


def test_tempered_smoothed_objective_is_nondecreasing():
    rng = np.random.default_rng(2)
    X = rng.poisson(0.5, (10, 8, 6)) * 1.0
    em, values = build_engine(X, *draw_model(X.shape, 3, rng), [0.2] * 3, 0.9, 2), []
    for _ in range(40):
        prior = 0.2 * np.log(np.concatenate(em.compute_factors())).sum()
        values.append(em.run_pass(0, 1) + prior / X.sum())
    assert np.diff(values).min() > -1e-5 and values[-1] > values[0] + 0.01


def test_unfolding_preserves_cells_when_the_flat_index_would_overflow():
    coords = np.random.default_rng(3).integers(10**6, size=(5, 50))
    fibers = unfold_tensor(sp.coo_array((np.ones(100), tuple(np.tile(coords, 2))), (10**6,) * 5), 4)
    assert sorted((get_cell_items(fibers) % 10**6).T.tolist()) == sorted(coords.T.tolist())
    assert (fibers.counts.data == 2).all()
