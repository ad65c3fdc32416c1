import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from topicdice.backends.cpu import collapsed
from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import copy_to_table
from topicdice.inference import cvb0, fold_in
from topicdice.inference.initialization import InitialTopics
from topicdice.inference.priors import Priors
from topicdice.runtime.blocks import BlockMatrix

ALPHA, BETA = 0.3, 0.2


def run_cvb0_passes(X, topic_count, pass_count, thread_pool, *, planned_pass_count=None):
    words = np.random.default_rng(1).random((X.shape[1], topic_count)) + 0.1
    engine = cvb0.CVB0(
        BlockMatrix(X, topic_count, thread_pool, get_host_backend()),
        InitialTopics(copy_to_table(words), np.ones(topic_count)),
        Priors.from_parameters(topic_count, ALPHA, BETA, "cvb0"),
        0,
    )
    for pass_index in range(pass_count):
        engine.run_pass(pass_index, planned_pass_count or pass_count)
    docs = np.concatenate(engine.corpus.map_blocks(lambda block, _: block.state.counts))
    return docs[:, :topic_count], engine.word_topic[:, :topic_count], words / words.sum(axis=0)


@pytest.mark.parametrize("topic_count", [3, 20])
@pytest.mark.parametrize("scale", [1, 0.37])
@pytest.mark.parametrize(
    ("feedback_correction", "max_excluded_count"), [(0, 1), (0, np.inf), (cvb0.FEEDBACK_CORRECTION, np.inf)]
)
def test_passes_equal_the_formula_applied_cell_by_cell(
    X, thread_pool, monkeypatch, topic_count, scale, feedback_correction, max_excluded_count
):
    monkeypatch.setattr(cvb0, "FEEDBACK_CELL_RANGE", (30, 40) if feedback_correction else (1, 2))
    monkeypatch.setattr(cvb0, "MIN_DOCS_FOR_CELL_EXCLUSION", 0 if max_excluded_count > 1 else 100)
    monkeypatch.setattr(cvb0, "RELAXATION", 1)
    cells = (X * scale).tocoo()
    actual_doc_topic, actual_word_topic, initial_topics = run_cvb0_passes(
        cells.tocsr(), topic_count, 4, thread_pool, planned_pass_count=99
    )

    def quantize_weights(weights):
        return np.floor(weights / weights.sum(axis=-1, keepdims=True) * 2**15 + 0.5) / 2**15

    responsibilities = quantize_weights(initial_topics[cells.col])
    docs, words = np.zeros((X.shape[0], topic_count)), np.zeros((X.shape[1], topic_count))
    np.add.at(docs, cells.row, cells.data[:, None] * responsibilities)
    np.add.at(words, cells.col, cells.data[:, None] * responsibilities)
    for _ in range(3):
        for g, d, w, c in zip(responsibilities, cells.row, cells.col, cells.data, strict=True):
            doc_term = (docs[d] - min(c, 1) * g) * (1 - feedback_correction * min(c, 1) * g / (docs[d] + ALPHA)) + ALPHA
            word_term = words[w] - min(c, max_excluded_count) * g + BETA
            new = quantize_weights(doc_term * word_term / (words.sum(axis=0) + len(words) * BETA))
            docs[d] += c * (new - g)
            words[w] += c * (new - g)
            g[:] = new
    assert_allclose(actual_doc_topic, docs, atol=1e-3)  # rounding may differ by 2^-15
    assert_allclose(actual_word_topic, words, atol=1e-3)


@pytest.mark.parametrize("dense_bytes", [10**9, 0])
@pytest.mark.parametrize(("topic_count", "pass_count"), [(3, 1), (3, 40), (40, 2), (40, 40), (700, 5)])
def test_counts_are_conserved(X, thread_pool, layout, monkeypatch, dense_bytes, topic_count, pass_count):
    monkeypatch.setattr(collapsed, "MAX_DENSE_BYTES", dense_bytes)
    docs, words, _ = run_cvb0_passes(X, topic_count, pass_count, thread_pool)
    assert_allclose(docs.sum(axis=1), X.sum(axis=1), rtol=1e-5)
    assert_allclose(words.sum(axis=1), X.sum(axis=0), rtol=1e-5)
    assert_allclose(docs.sum(axis=0), words.sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("topic_count", [50, 400])
def test_compact_format_samples_without_bias(thread_pool, monkeypatch, topic_count):
    monkeypatch.setattr(collapsed, "MAX_DENSE_BYTES", 0)
    _, words, initial_topics = run_cvb0_passes(
        sp.csr_array(np.ones((40_000, 2))), topic_count, 1, thread_pool, planned_pass_count=9
    )
    assert_allclose(words / 40_000, initial_topics / initial_topics.sum(axis=1, keepdims=True), atol=1e-3)


@pytest.mark.parametrize("topic_count", [50, 400])
def test_compact_format_keeps_counts_consistent(X, thread_pool, layout, monkeypatch, topic_count):
    monkeypatch.setattr(collapsed, "MAX_DENSE_BYTES", 0)
    docs, words, _ = run_cvb0_passes(X, topic_count, 6, thread_pool, planned_pass_count=99)
    assert min(docs.min(), words.min()) > -1e-5
    assert_allclose(docs.sum(axis=1), X.sum(axis=1), rtol=0.1)  # over-relaxed updates are clipped at zero
    assert_allclose(docs.sum(axis=0), words.sum(axis=0), atol=1e-4)


def test_folding_in_reaches_the_fixed_point_of_the_formula(X, thread_pool, monkeypatch):
    monkeypatch.setattr(fold_in, "COLLAPSED_TOLERANCE", 1e-7)
    topics, alpha = np.random.default_rng(2).dirichlet(np.ones(30), 5), np.array([0.5, 1, 2, 0.7, 0.9])
    actual = fold_in.fold_in_collapsed(X, topics, alpha, thread_pool, get_host_backend())[:, :5]
    for row, counts in zip(actual, X.toarray(), strict=True):
        responsibilities = np.full((30, 5), 0.2)
        for _ in range(300):
            responsibilities = (
                counts @ responsibilities - np.minimum(counts, 1)[:, None] * responsibilities + alpha
            ) * topics.T
            responsibilities /= responsibilities.sum(axis=1, keepdims=True)
        assert_allclose(row, counts @ responsibilities, rtol=1e-4, atol=1e-5)
