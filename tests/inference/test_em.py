import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import non_negative_factorization

from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import copy_to_table
from topicdice.inference.em import EM, Smoothing
from topicdice.inference.fold_in import extract_mixtures
from topicdice.inference.initialization import InitialTopics
from topicdice.inference.tempering import hold_out_tokens
from topicdice.runtime.blocks import BlockMatrix


def normalize_rows(weights):
    weights = weights + 1e-300
    return weights / weights.sum(axis=1, keepdims=True)


def draw_initial_parameters(X, topic_count):
    rng = np.random.default_rng(1)
    return normalize_rows(rng.random((X.shape[0], topic_count)) + 0.1), normalize_rows(
        rng.random((topic_count, X.shape[1])) + 0.1
    )


def run_em(X, theta, phi, pass_count, thread_pool, smoothing=(0, 0), inverse_temperature=1.0, method="em"):
    topic_count = len(phi)
    engine = EM(
        BlockMatrix(X, topic_count, thread_pool, get_host_backend()),
        InitialTopics(copy_to_table(phi.T), theta),
        Smoothing(*smoothing),
        inverse_temperature,
        method,
    )
    for pass_index in range(pass_count):
        engine.run_pass(pass_index, pass_count)
    return extract_mixtures(engine.corpus, np.zeros(topic_count)), normalize_rows(
        engine.word_topic[:, :topic_count].T.astype(float)
    )


@pytest.mark.parametrize("topic_count", [3, 20])
@pytest.mark.parametrize(
    ("inverse_temperature", "smoothing"), [(1, (0, 0)), (0.8, (0, 0)), (1, (0.3, 0.1)), (0.7, (0.2, 0.05))]
)
def test_passes_match_the_dense_reference(X, thread_pool, layout, topic_count, inverse_temperature, smoothing):
    theta, phi = initial_parameters = draw_initial_parameters(X, topic_count)
    for _ in range(3):
        posterior = (theta[:, None, :] * phi.T) ** inverse_temperature
        tokens = X.toarray()[:, :, None] * posterior / posterior.sum(axis=2, keepdims=True)
        theta, phi = (
            normalize_rows(tokens.sum(axis=1) + smoothing[0]),
            normalize_rows(tokens.sum(axis=0).T + smoothing[1]),
        )
    actual = run_em(X, *initial_parameters, 3, thread_pool, smoothing, inverse_temperature)
    assert_allclose(actual[0], theta, rtol=1e-5)
    assert_allclose(actual[1], phi, rtol=1e-5)


@pytest.mark.parametrize(("inverse_temperature", "smoothing"), [(1, (0, 0)), (0.8, (0, 0)), (0.9, (0.3, 0.1))])
def test_objective_is_nondecreasing(X, thread_pool, inverse_temperature, smoothing):
    def compute_objective(theta, phi):
        log_likelihood = (
            X.toarray() * np.log(theta**inverse_temperature @ phi**inverse_temperature)
        ).sum() / inverse_temperature
        return log_likelihood + smoothing[0] * np.log(theta).sum() + smoothing[1] * np.log(phi).sum()

    values = [
        compute_objective(
            *run_em(X, *draw_initial_parameters(X, 4), pass_count, thread_pool, smoothing, inverse_temperature)
        )
        for pass_count in range(1, 30)
    ]
    assert np.diff(values).min() > -1e-3
    assert values[-1] > values[0]


@pytest.mark.parametrize("method", ["nmf", "hybrid"])
def test_likelihood_is_nondecreasing_for_nmf_and_hybrid(X, thread_pool, method):
    fits = [
        run_em(X, *draw_initial_parameters(X, 4), pass_count, thread_pool, method=method) for pass_count in range(1, 25)
    ]
    assert np.diff([(X.toarray() * np.log(theta @ phi)).sum() for theta, phi in fits]).min() > -1e-3


def test_the_nmf_method_reproduces_scikit_learn(X, thread_pool, layout):
    theta, phi = draw_initial_parameters(X, 4)
    nonempty_mask = X.sum(axis=1) > 0
    W, H, _ = non_negative_factorization(
        X.toarray()[nonempty_mask].astype(float),
        (X.sum(axis=1)[:, None] * theta)[nonempty_mask],
        phi.copy(),
        n_components=4,
        init="custom",
        solver="mu",
        beta_loss="kullback-leibler",
        max_iter=5,
        tol=0,
    )
    actual = run_em(X, theta, phi, 5, thread_pool, method="nmf")
    assert_allclose(actual[0][nonempty_mask], normalize_rows(W * H.sum(axis=1)), rtol=1e-5)
    assert_allclose(actual[1], normalize_rows(H), rtol=1e-5)
    assert abs(run_em(X, theta, phi, 5, thread_pool)[1] - actual[1]).max() > 1e-4  # EM gives a different result


def test_a_tenth_of_the_tokens_is_held_out(X):
    training, held_out = hold_out_tokens(X * 40.5, np.random.default_rng(0))
    assert_allclose((training + held_out).toarray(), X.toarray() * 40.5)
    assert held_out.sum() / X.sum() / 40.5 == pytest.approx(0.1, abs=0.01)
