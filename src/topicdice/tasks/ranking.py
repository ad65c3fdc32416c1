"""Rank items for users, on arrays whose columns are sorted by descending item popularity.

The default scorer approximates the ridge regression of each item on all others, x G (G + lambda)^-1 with G = F'F.
LSA computes it exactly in the leading singular directions. In the others it is nearly proportional to x G, the votes
of neighbors (users with common items), which requires two sparse products and no item-item matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from topicdice.backends.cpu.kernels.ranking import WORK_BUFFER_ROWS, compute_neighbor_scores, select_top_items
from topicdice.core.arrays import LANE_COUNT, allocate_zeros, convert_to_rows, copy_to_table, get_padded_width
from topicdice.inference.likelihood import get_row_indices, replace_values
from topicdice.runtime.thread_pool import ThreadPool, split_range
from topicdice.tasks.candidates import needs_candidates, rank_candidates

LSA_DIMENSIONS = 47  # with the popularity column, three SIMD vectors
COUNT_EXPONENT, USER_EXPONENT, ITEM_EXPONENT, BOOST_EXPONENT = 0.2, -0.4, -0.2, 0.07
MAX_NEIGHBOR_ENTRIES, MAX_ENTRIES_PER_ITEM = 2**20, 64  # users are sampled if nnz exceeds both limits
VALIDATION_USER_COUNT, VALIDATION_ITEM_COUNT, HELD_OUT_FRACTION, VALIDATION_TOP_COUNT = 1024, 1024, 0.15, 20
MIN_SIGNIFICANT_GAIN = 2.0  # standard errors


class HybridWeights(NamedTuple):
    """Weights of the hybrid scorer. `ridge` is in units of the smallest retained squared singular value."""

    ridge: float
    votes: float
    popularity: float


WEIGHT_GRID = (
    HybridWeights(1, 0.45, 1e-4),
    HybridWeights(3, 0.2, 1e-3),
    HybridWeights(10, 0.06, 0.01),
    HybridWeights(40, 0.02, 0.02),
)


class Ranking(NamedTuple):
    """Arrays of users by ranks, by descending score. Ranks without a remaining item have the item -1."""

    items: NDArray[np.int32]
    scores: NDArray[np.float32]


def dampen_counts(counts: Any) -> Any:
    """Return (count / the user's mean count) ** COUNT_EXPONENT: presence is more informative than frequency."""
    means = counts.sum(axis=1, dtype=np.float64) / np.maximum(np.diff(counts.indptr), 1)
    return replace_values(counts, ((counts.data / means[get_row_indices(counts)]) ** COUNT_EXPONENT).astype(np.float32))


def compute_popularity(counts: Any) -> NDArray[np.float64]:
    """Return the proportion of users who have each item."""
    return np.bincount(counts.indices, minlength=counts.shape[1]) / counts.shape[0]


@dataclass
class TopicScorer:
    """Scores items by P(item|user) under a fitted topic model."""

    model: Any
    popularity: NDArray[np.float64]

    def rank_items(
        self, interactions: Any, top_count: int, thread_pool: ThreadPool, fitted_user_count: int = 0
    ) -> Ranking:
        has_history = np.diff(interactions.indptr)[:, None] > 0
        user_factors = np.hstack([self.model._infer_proportions(interactions, thread_pool) * has_history, ~has_history])
        factors, item_count = (
            copy_to_table(np.column_stack([self.model.components_.T, self.popularity])),
            interactions.shape[1],
        )
        empty_neighbors, item_boosts = sp.csr_array((item_count, 0)), np.ones(item_count, np.float32)
        return _compute_rankings(
            interactions,
            empty_neighbors,
            factors,
            item_boosts,
            [(1, user_factors)],
            top_count,
            thread_pool,
            fitted_user_count,
        )[0]


@dataclass
class HybridScorer:
    """Scores items by a weighted sum of LSA, neighbor votes and popularity."""

    hybrid_weights: HybridWeights
    item_scales: NDArray[np.float64]
    item_boosts: NDArray[np.float32]
    squared_singular_values: NDArray  # of F
    factors: NDArray[np.float32]  # padded; items by LSA axes, followed by a popularity column
    item_user_matrix: Any  # F transposed: a CSR array of items by neighbors

    @classmethod
    def fit(cls, interactions: Any, rng: np.random.Generator, hybrid_weights: HybridWeights = WEIGHT_GRID[0]) -> Self:
        item_popularity = compute_popularity(interactions)
        user_counts = np.maximum(item_popularity * interactions.shape[0], 1)
        item_scales, item_boosts = user_counts**ITEM_EXPONENT, (user_counts**BOOST_EXPONENT).astype(np.float32)
        max_entries = max(MAX_NEIGHBOR_ENTRIES, MAX_ENTRIES_PER_ITEM * interactions.shape[1])
        if interactions.nnz > max_entries:
            interactions = interactions[
                np.flatnonzero(rng.random(interactions.shape[0]) * interactions.nnz < max_entries)
            ]
        scaled_interactions, rank = (
            _scale_interactions(interactions, item_scales),
            min(LSA_DIMENSIONS, max(min(interactions.shape) // 6, 1)),
        )
        with threadpool_limits(1):  # the summation order of BLAS depends on its thread count
            _, singular_values, axes = randomized_svd(
                scaled_interactions, rank, n_iter=3, random_state=int(rng.integers(2**32))
            )
        singular_value_unit = max(singular_values[-1], 0.05 * singular_values[0])
        factors = copy_to_table(np.column_stack([axes.T, item_popularity / item_boosts]))
        return cls(
            hybrid_weights,
            item_scales,
            item_boosts,
            (singular_values / singular_value_unit) ** 2,
            factors,
            (scaled_interactions / singular_value_unit).T.tocsr(),
        )

    def rank_items(
        self, interactions: Any, top_count: int, thread_pool: ThreadPool, fitted_user_count: int = 0
    ) -> Ranking:
        return self.rank_with_weights(
            [self.hybrid_weights], interactions, top_count, interactions.shape[1], thread_pool, fitted_user_count
        )[0]

    def rank_with_weights(
        self,
        weight_grid: Sequence[HybridWeights],
        interactions: Any,
        top_count: int,
        item_count: int,
        thread_pool: ThreadPool,
        fitted_user_count: int = 0,
    ) -> list[Ranking]:
        """Return one ranking of the first `item_count` items for each entry of `weight_grid`."""
        histories, eigenvalues = _scale_interactions(interactions, self.item_scales), self.squared_singular_values
        coordinates = (histories @ self.factors)[:, : len(eigenvalues)]
        empty_mask = np.diff(interactions.indptr) == 0
        scoring_rules = []
        for ridge, vote_weight, popularity_weight in weight_grid:
            gains = (
                eigenvalues / (eigenvalues + ridge) - vote_weight * eigenvalues
            )  # subtract the votes' contribution to these axes
            scoring_rules.append(
                (vote_weight, np.column_stack([coordinates * gains, np.where(empty_mask, 1, popularity_weight)]))
            )
        return _compute_rankings(
            histories,
            self.item_user_matrix,
            self.factors[:item_count],
            self.item_boosts,
            scoring_rules,
            top_count,
            thread_pool,
            fitted_user_count,
        )


def _scale_interactions(interactions: Any, item_scales: NDArray) -> Any:
    user_scales = np.maximum(np.diff(interactions.indptr), 1) ** USER_EXPONENT
    scales = user_scales[get_row_indices(interactions)] * item_scales[interactions.indices]
    return replace_values(interactions, (interactions.data * scales).astype(np.float32))


def select_hybrid_weights(interactions: Any, rng: np.random.Generator, thread_pool: ThreadPool) -> HybridWeights:
    """Hold out popular items of sampled users; select stronger regularization only if recall improves significantly."""
    users = np.sort(rng.permutation(np.flatnonzero(np.diff(interactions.indptr) > 1))[:VALIDATION_USER_COUNT])
    validation_mask = np.bincount(users, minlength=interactions.shape[0])[get_row_indices(interactions)] > 0
    held_out_mask = (
        validation_mask
        & (interactions.indices < VALIDATION_ITEM_COUNT)
        & (rng.random(interactions.nnz) < HELD_OUT_FRACTION)
    )
    if held_out_mask.sum() < VALIDATION_TOP_COUNT:
        return WEIGHT_GRID[0]
    training, held_out = (
        replace_values(interactions, interactions.data * ~held_out_mask),
        replace_values(interactions, held_out_mask)[users],
    )
    item_count = min(VALIDATION_ITEM_COUNT, interactions.shape[1])
    rankings = HybridScorer.fit(training, rng).rank_with_weights(
        WEIGHT_GRID, training[users], VALIDATION_TOP_COUNT, item_count, thread_pool
    )
    is_relevant, rows = held_out[:, :item_count].toarray(), np.arange(len(users))[:, None]
    hits = np.array([is_relevant[rows, items] & (items >= 0) for items, _ in rankings])
    recalls = (hits / np.log2(np.arange(hits.shape[2]) + 4)).sum(axis=2) / np.maximum(np.diff(held_out.indptr), 1)
    gains = recalls - recalls[0]
    is_significant = gains.mean(axis=1) > MIN_SIGNIFICANT_GAIN * gains.std(axis=1) / len(users) ** 0.5
    return WEIGHT_GRID[int((gains.mean(axis=1) * is_significant).argmax())]


def _compute_rankings(
    histories: Any,
    item_user_matrix: Any,
    factors: NDArray,
    item_boosts: NDArray,
    scoring_rules: list[tuple[float, NDArray]],
    top_count: int,
    thread_pool: ThreadPool,
    fitted_user_count: int,
) -> list[Ranking]:
    """Return one ranking per scoring rule: a pair of the vote weight and the users' weights on the `factors` columns.

    `fitted_user_count` selects exhaustive or candidate scoring, so a user's ranking is the same in every call.
    """
    rows, neighbor_rows = convert_to_rows(histories), convert_to_rows(item_user_matrix)
    shape = (len(scoring_rules), histories.shape[0], min(top_count, len(factors)))
    items, scores = np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32)

    def rank_span(span: slice) -> None:
        similarities, votes = (
            allocate_zeros(item_user_matrix.shape[1], LANE_COUNT),
            allocate_zeros(len(factors), LANE_COUNT),
        )
        lanes, work_buffer = (
            allocate_zeros(get_padded_width(factors.shape[1]), LANE_COUNT),
            allocate_zeros(WORK_BUFFER_ROWS, LANE_COUNT),
        )
        for first_user in range(span.start, span.stop, LANE_COUNT):
            user_slice = slice(first_user, min(first_user + LANE_COUNT, span.stop))
            compute_neighbor_scores(rows, first_user, user_slice.stop, neighbor_rows, similarities, votes)
            for rule_index, (vote_weight, user_factors) in enumerate(scoring_rules):
                lanes[: user_factors.shape[1], : user_slice.stop - first_user] = user_factors[user_slice].T
                select_top_items(
                    votes,
                    float(vote_weight),
                    factors,
                    lanes,
                    item_boosts,
                    work_buffer,
                    scores[rule_index, user_slice],
                    items[rule_index, user_slice],
                )

    def sort_span(span: slice) -> None:
        order = np.lexsort((items[:, span], -scores[:, span]))
        for result in (items, scores):
            result[:, span] = np.take_along_axis(result[:, span], order, axis=2)

    if needs_candidates(fitted_user_count, item_user_matrix, factors):
        for rule_index, (vote_weight, user_factors) in enumerate(scoring_rules):
            rank_candidates(
                histories,
                item_user_matrix,
                factors,
                item_boosts,
                vote_weight,
                user_factors,
                scores[rule_index],
                items[rule_index],
                thread_pool,
            )
    else:
        thread_pool.map(rank_span, split_range(shape[1], 8 * LANE_COUNT))
    thread_pool.map(sort_span, split_range(shape[1], 4096))
    return list(map(Ranking, items, scores, strict=True))
