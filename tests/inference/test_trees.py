"""The tree engines against dense reference implementations, and the leaf assignment against brute force."""

from copy import deepcopy
from itertools import permutations

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import copy_to_table
from topicdice.core.tree_shape import TreeShape
from topicdice.inference.em import EM, Smoothing
from topicdice.inference.fold_in import extract_mixtures
from topicdice.inference.initialization import InitialTopics
from topicdice.inference.likelihood import normalize_rows
from topicdice.inference.mixture import MixtureEM
from topicdice.inference.tree.leaf_clustering import (
    TreeMixtureEM,
    compute_inverse_temperatures,
    compute_parent_priors,
    scale_rows,
)
from topicdice.inference.tree.node_topics import NodeTopics, TreeEM
from topicdice.inference.tree.structure import assign_leaves, build_tree_shape, merge_topics
from topicdice.inference.tree.supervised import apply_calibration, fit_calibration, fit_shrunk_topics
from topicdice.runtime.blocks import BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

UNBALANCED_SHAPE = TreeShape.from_nested_lists([[[], [[], []]], []])  # leaves at the depths 2, 3, 3 and 1
RNG = np.random.default_rng(0)
X = RNG.poisson(1.5, (30, 25)).astype(float)
THETA = RNG.dirichlet(np.ones(4), 30)
NODE_TOPICS = NodeTopics(normalize_rows(UNBALANCED_SHAPE.paths * RNG.random((4, 7))), RNG.dirichlet(np.ones(25), 7))


def build_corpus(counts=X):
    return BlockMatrix(sp.csr_array(counts), 4, ThreadPool(1), get_host_backend())


def test_shape_derives_leaves_depths_and_paths():
    assert UNBALANCED_SHAPE.parents.tolist() == [-1, 0, 1, 1, 3, 3, 0]
    assert UNBALANCED_SHAPE.leaves.tolist() == [2, 4, 5, 6] and UNBALANCED_SHAPE.depths.tolist() == [
        0,
        1,
        2,
        2,
        3,
        3,
        1,
    ]
    assert [np.flatnonzero(path).tolist() for path in UNBALANCED_SHAPE.paths] == [
        [0, 1, 2],
        [0, 1, 3, 4],
        [0, 1, 3, 5],
        [0, 6],
    ]
    assert_allclose(UNBALANCED_SHAPE.node_probabilities(THETA), THETA @ UNBALANCED_SHAPE.paths)


def test_hplsa_passes_match_the_dense_reference():
    engine, theta, (path_weights, words) = (
        TreeEM(build_corpus(), deepcopy(NODE_TOPICS), THETA, Smoothing(0, 0), 1.0),
        THETA,
        NODE_TOPICS,
    )
    for pass_index in range(4):
        engine.run_pass(pass_index, 4)
        joint = np.einsum("dc,cv,vw->dwcv", theta, path_weights, words)
        counts = X[:, :, None, None] * joint / joint.sum(axis=(2, 3), keepdims=True)
        theta, words = normalize_rows(counts.sum(axis=(1, 3))), normalize_rows(counts.sum(axis=(0, 2)).T)
        path_weights = normalize_rows(counts.sum(axis=(0, 1)) + engine.pseudo_counts)
    assert_allclose(engine.node_topics.path_weights, path_weights, rtol=1e-4)
    assert_allclose(engine.node_topics.words, words, rtol=1e-4)
    assert_allclose(extract_mixtures(engine.em.corpus, np.zeros(4)), theta, rtol=1e-4)


@pytest.mark.parametrize("inverse_temperature", [1.0, 0.8])
def test_hplsa_without_inner_nodes_matches_plsa_in_each_pass(inverse_temperature):
    topics, smoothing = NODE_TOPICS.words[:4], Smoothing(0.1, 0.01)
    tree = TreeEM(build_corpus(), NodeTopics(np.eye(4), topics.copy()), THETA, smoothing, inverse_temperature)
    flat = EM(build_corpus(), InitialTopics(copy_to_table(topics.T), THETA), smoothing, inverse_temperature, "em")
    for pass_index in range(6):
        assert tree.run_pass(pass_index, 6) == pytest.approx(flat.run_pass(pass_index, 6), rel=1e-5)
        assert_allclose(tree.topics, normalize_rows(flat.word_topic[:, :4].T), rtol=1e-4)


@pytest.mark.parametrize("prior_weight", [0, 1])
@pytest.mark.parametrize("inverse_temperature", [1.0, 0.8])
def test_hplsa_objective_is_nondecreasing_and_off_path_weights_stay_zero(inverse_temperature, prior_weight):
    engine, objectives = TreeEM(build_corpus(), deepcopy(NODE_TOPICS), THETA, Smoothing(0, 0), inverse_temperature), []
    engine.pseudo_counts *= prior_weight
    for pass_index in range(30):
        prior = (
            engine.pseudo_counts[UNBALANCED_SHAPE.paths]
            * np.log(engine.node_topics.path_weights[UNBALANCED_SHAPE.paths])
        ).sum()
        objectives.append(engine.run_pass(pass_index, 30) + prior / X.sum())
    assert np.diff(objectives).min() > -1e-6 and objectives[-1] > objectives[0] + 0.1
    assert_array_equal(engine.node_topics.path_weights > 0, UNBALANCED_SHAPE.paths)


def test_decomposition_recovers_disjoint_node_topics():
    words = np.kron(np.eye(7), np.full(3, 1 / 3))
    node_topics = NodeTopics.from_leaf_topics(
        UNBALANCED_SHAPE, normalize_rows(UNBALANCED_SHAPE.paths.astype(float)) @ words
    )
    assert_array_equal(node_topics.words.argmax(axis=1) // 3, np.arange(7))
    assert abs(node_topics.words - words).sum(axis=1).max() < 0.1


def test_one_level_masha_matches_the_unigram_mixture_in_each_pass():
    topics = NODE_TOPICS.words[:4]
    tree = TreeMixtureEM(build_corpus(), topics, compute_parent_priors(TreeShape.from_widths([4]), THETA.T @ X, 0.1))
    flat = MixtureEM(build_corpus(), InitialTopics(np.ascontiguousarray(topics.T), np.ones(4)), 0.1)
    for pass_index in range(5):
        assert tree.run_pass(pass_index, 5) == pytest.approx(flat.run_pass(pass_index, 5), rel=1e-12)
        assert_allclose(tree.word_topic, flat.word_topic, rtol=1e-10)


def test_masha_matches_the_formula_with_a_nondecreasing_objective():
    pseudo_counts, inverse_temperatures = (
        compute_parent_priors(UNBALANCED_SHAPE, THETA.T @ X, 0.1),
        compute_inverse_temperatures(sp.csr_array(X), 1.0),
    )
    assert_allclose(inverse_temperatures, X.sum(axis=1) ** -0.5)
    assert_allclose(
        pseudo_counts[0], 2.5 * normalize_rows(THETA[:, :3].sum(axis=1) @ X + 0.1)
    )  # the parent's distribution
    assert_allclose(pseudo_counts[3], 0.1)
    engine, objectives = (
        TreeMixtureEM(
            build_corpus(scale_rows(sp.csr_array(X), inverse_temperatures)), NODE_TOPICS.words[:4], pseudo_counts
        ),
        [],
    )
    for pass_index in range(15):
        logs = np.log(engine.word_topic)
        scores = np.log(engine.weights) + inverse_temperatures[:, None] * (X @ logs)
        objectives.append(logsumexp(scores, axis=1).sum() + (pseudo_counts.T * logs).sum())
        engine.run_pass(pass_index, 15)
        expected = normalize_rows((softmax(scores, axis=1).T * inverse_temperatures) @ X + pseudo_counts)
        assert_allclose(engine.word_topic.T, expected, rtol=1e-5)
    assert np.diff(objectives).min() > -1e-6


@pytest.mark.parametrize("seed", range(5))
def test_leaf_assignment_matches_the_brute_force_optimum(seed):
    rng, shape = np.random.default_rng(seed), TreeShape.from_nested_lists([[[], [], []], [[], [[], []]]])
    similarity, ancestor_counts = np.corrcoef(rng.random((6, 8))), shape.paths.astype(float) @ shape.paths.T
    np.fill_diagonal(ancestor_counts, 0)
    objectives = {order: (similarity[np.ix_(order, order)] * ancestor_counts).sum() for order in permutations(range(6))}
    assert objectives[tuple(assign_leaves(similarity, shape, rng))] == pytest.approx(max(objectives.values()))


def test_learned_shape_recovers_exactly_the_true_groups():
    groups = np.array([0, 1, 2, 0, 1, 0])
    shape, order = build_tree_shape(np.where(np.eye(6), 1, 0.6 * (groups[:, None] == groups)))
    subtrees = {frozenset(order[shape.paths[:, node]].tolist()) for node in shape.children(0)}
    assert subtrees == {frozenset({0, 3, 5}), frozenset({1, 4}), frozenset({2})} and len(shape.parents) == 9
    assert build_tree_shape(np.eye(6))[0].parents.tolist() == [-1] + [0] * 6


def test_merging_averages_the_closest_topics_weighted_by_size():
    topics = normalize_rows(np.array([[9.0, 1, 0], [0, 1, 9], [8, 2, 0]]))
    assert_allclose(merge_topics(topics, np.array([3.0, 1, 1]), 2), [[0.875, 0.125, 0], topics[1]], atol=1e-9)


def test_leave_one_out_probabilities_match_a_refit_without_the_document(monkeypatch):
    monkeypatch.setattr("topicdice.inference.tree.supervised.SHRINKAGE_STEPS", 0)  # equal shrinkage in both fits
    counts, leaves = sp.csr_array(X), np.arange(30) % 3  # the last leaf has no documents
    loo_sample = fit_shrunk_topics(counts, leaves, UNBALANCED_SHAPE, np.random.default_rng(0))[1]
    doc = np.random.default_rng(0).permutation(30)[0]
    other_rows = np.arange(30) != doc
    refitted_topics = fit_shrunk_topics(
        counts[other_rows], leaves[other_rows], UNBALANCED_SHAPE, np.random.default_rng(0)
    )[0]
    assert_allclose(loo_sample.topics[:, loo_sample.counts[[0]].indices], refitted_topics[:, X[doc] > 0])
    assert_allclose(refitted_topics.sum(axis=1), 1)


def test_calibration_recovers_the_true_parameters():
    rng, class_prior = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    evidence = rng.normal(size=(2, 8000, 3))
    leaves = rng.multinomial(1, apply_calibration(evidence, np.array([2.0, 0.5]), class_prior)).argmax(axis=1)
    coefficients, fitted_prior = fit_calibration(evidence, leaves, np.full(3, 1 / 3))
    assert_allclose(coefficients, [2, 0.5], atol=0.1)
    assert_allclose(fitted_prior, class_prior, atol=0.03)
