"""Tensor PLSA by tempered, smoothed EM: P(i_1, ..., i_M) = sum_z P(z) prod_m P(i_m|z).

A fiber's factor is the product of its items' factors. With that as the document factor, the E-step is PLSA's.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import allocate_empty, allocate_zeros, convert_to_rows, get_padded_width
from topicdice.inference.driver import Engine
from topicdice.inference.em import COUNT_FLOOR
from topicdice.inference.factors import Factor
from topicdice.inference.fibers import MAX_BLOCK_VALUES, Fibers, get_cell_items
from topicdice.inference.initialization import initialize_topics
from topicdice.inference.likelihood import normalize_rows
from topicdice.inference.tempering import FINAL_PASS_COUNT, TemperatureSearch, hold_out_tokens
from topicdice.runtime.blocks import Block
from topicdice.runtime.thread_pool import ThreadPool, split_range

INITIALIZATION_PASSES = 15
INITIAL_INVERSE_TEMPERATURE = 0.7


class TensorState(NamedTuple):
    """A model, as positive counts that include their pseudo-counts."""

    counts: NDArray[np.float32]  # a padded table with a row for each item, in the order of `Fibers`
    weights: NDArray[np.float64]  # P(z)


class TensorEM(Engine):
    """EM at a fixed `inverse_temperature`, with a pseudo-count for each mode."""

    def __init__(
        self,
        fibers: Fibers,
        topic_count: int,
        smoothing: Sequence[float],
        inverse_temperature: float,
        thread_pool: ThreadPool,
    ) -> None:
        self.fibers, self.topic_count, self.smoothing, self.inverse_temperature, self.thread_pool = (
            fibers,
            topic_count,
            smoothing,
            inverse_temperature,
            thread_pool,
        )
        self.backend = backend = get_host_backend()
        self.counts, self.values = (
            allocate_zeros(sum(fibers.shape), topic_count),
            allocate_zeros(sum(fibers.shape), topic_count),
        )
        self._leaves = Factor(self.counts[fibers.modes[-1]], topic_count, backend, thread_pool)
        self._leaves.values = self.values[fibers.modes[-1]]
        self._sums = np.zeros((sum(fibers.shape[:-1]), get_padded_width(topic_count)))
        fiber_count, leaf_count = fibers.counts.shape
        block_size = min(fiber_count, MAX_BLOCK_VALUES // get_padded_width(topic_count))
        self._products = Factor(allocate_zeros(block_size, topic_count), topic_count, backend, thread_pool)
        self._blocks = [
            backend.build_block(
                span, convert_to_rows(fibers.counts, span.start, span.stop), leaf_count, topic_count, thread_pool
            )
            for span in split_range(fiber_count, block_size)
        ]
        self.token_count = sum(float(block.lengths.sum()) for block in self._blocks)
        self._floor = COUNT_FLOOR * self.token_count / fibers.counts.nnz

    def restore_state(self, state: TensorState) -> None:
        self.counts[:], self.weights = state
        self.totals = [
            self.backend.sum_columns(self.counts[span], self.topic_count, self.thread_pool)
            for span in self.fibers.modes
        ]

    def copy_state(self) -> TensorState:
        return TensorState(self.counts.copy(), self.weights)

    def compute_factors(self) -> list[NDArray[np.float64]]:
        """Return P(item|z) for each mode, items by topics."""
        return [
            normalize_rows(self.counts[span, : self.topic_count].T.astype(np.float64)).T for span in self.fibers.modes
        ]

    def prepare_values(self, inverse_temperature: float) -> None:
        """Set `values` to P(item|z)^inverse_temperature."""
        prior = np.zeros(self.topic_count)
        for span, totals in zip(self.fibers.modes, self.totals, strict=True):
            shift = inverse_temperature * np.log(totals)
            self.backend.compute_factors(
                self.counts[span], prior, inverse_temperature, False, shift, self.values[span], self.thread_pool
            )

    def run_pass(self, pass_index: int, pass_count: int) -> float:
        """Return the tempered log-likelihood per token from before the update."""
        self.prepare_values(self.inverse_temperature)
        score = sum(map(self._run_e_step, self._blocks))
        *mode_pseudo_counts, leaf_pseudo_count = (mode_smoothing + self._floor for mode_smoothing in self.smoothing)
        for mode, (span, pseudo_count) in enumerate(zip(self.fibers.modes, mode_pseudo_counts, strict=False)):
            topic_sizes = np.einsum("ik->k", self._sums[span])[: self.topic_count]
            self.totals[mode] = topic_sizes + (span.stop - span.start) * pseudo_count
            np.add(self._sums[span], pseudo_count, out=self.counts[span], casting="same_kind")
        self._sums.fill(0)
        self.totals[-1] = self.backend.collect_counts(
            self._leaves, np.ones(self.topic_count), leaf_pseudo_count, self.thread_pool
        )
        self.weights = (topic_sizes + self._floor) / (topic_sizes + self._floor).sum()
        return score / (self.inverse_temperature * self.token_count)

    def _run_e_step(self, block: Block) -> float:
        products, items = self._products, self.fibers.items[:, block.span]
        log_normalizers = self.backend.multiply_factors(
            items, self.values, self.weights**self.inverse_temperature, products.values, self.thread_pool
        )
        products.gradient[: len(log_normalizers)] = 0
        score = self.backend.accumulate_gradients(
            block, self.thread_pool, products, self._leaves, np.ones(self.topic_count)
        )
        self.backend.accumulate_item_counts(items, products, self._sums, self.thread_pool)
        return score + float(np.einsum("f,f", block.lengths, log_normalizers))


def initialize_engine(em: TensorEM, rng: np.random.Generator) -> None:
    """Run three short fits, from clusters of the fibers or of the leaf items, and set `em` to the best.

    Annealing prevents a sparse tensor's rare items from converging prematurely to one topic. It can also remove a
    dense tensor's weak patterns, so one fit is not annealed.
    """
    fibers, topic_count, inverse_temperature = em.fibers, em.topic_count, em.inverse_temperature
    other_item_count, (mode_count, fiber_count) = sum(fibers.shape[:-1]), fibers.items.shape
    csr_components = np.ones(fibers.items.size), fibers.items.T.ravel(), np.arange(0, fibers.items.size + 1, mode_count)
    leaf_by_others = (fibers.counts.T @ sp.csr_array(csr_components, (fiber_count, other_item_count))).tocsr()
    best_result = -math.inf, TensorState(em.counts, np.ones(topic_count))
    for matrix, span, initial_values in (
        (fibers.counts, fibers.modes[-1], (1, INITIAL_INVERSE_TEMPERATURE)),
        (leaf_by_others, slice(other_item_count), (INITIAL_INVERSE_TEMPERATURE,)),
    ):
        counts = np.ones_like(em.counts)  # the other modes are uninformative in the first pass
        counts[span] = initialize_topics(
            matrix, topic_count, rng, em.thread_pool, em.backend, use_general_topic=False
        ).word_topic
        for initial_value in initial_values:
            em.restore_state(TensorState(counts, np.full(topic_count, 1 / topic_count)))
            for annealed_value in np.linspace(initial_value, 1, INITIALIZATION_PASSES):
                em.inverse_temperature = annealed_value
                score = em.run_pass(0, 1)
            if score > best_result[0]:
                best_result = score, em.copy_state()
    em.restore_state(best_result[1])
    em.inverse_temperature = inverse_temperature


class TemperedTensorEM(TemperatureSearch):
    """The search for an inverse temperature. The final passes continue from the state with the best held-out score,
    at no lower an inverse temperature than that state had."""

    em: TensorEM

    def __init__(
        self,
        fibers: Fibers,
        topic_count: int,
        smoothing: Sequence[float],
        max_iter: int,
        seed: int,
        thread_pool: ThreadPool,
    ) -> None:
        rng = np.random.default_rng(seed)
        training, held_out = (
            fibers._replace(counts=split_counts) for split_counts in hold_out_tokens(fibers.counts, rng)
        )
        is_observed = np.ones(sum(fibers.shape), bool)
        is_observed[: sum(fibers.shape[:-1])] = False
        is_observed[fibers.items[:, np.diff(training.counts.indptr) > 0]] = True
        cells = get_cell_items(held_out)
        is_scored = is_observed[cells].all(axis=0)
        self._full_fibers, self._held_out_cells, self._held_out_counts = (
            fibers,
            cells[:, is_scored],
            held_out.counts.data[is_scored],
        )
        # A small tensor of large counts has few held-out cells, but enough held-out tokens.
        super().__init__(max(len(self._held_out_counts), int(self._held_out_counts.sum())), max_iter)
        self.em = TensorEM(training if self.is_search_enabled else fibers, topic_count, smoothing, 1.0, thread_pool)
        initialize_engine(self.em, rng)
        self._best_result = -math.inf, 1.0, self.em.copy_state()

    def plan_pass_count(self, scores: list[float], tol: float) -> float:
        """Dense tensors converge slowly, so the final passes continue until convergence."""
        return (
            Engine.plan_pass_count(self, scores, tol)
            if len(scores) >= self._final_stage_start + FINAL_PASS_COUNT
            else math.inf
        )

    def _score_held_out(self) -> float:
        em, counts, score = self.em, self._held_out_counts, 0.0
        em.prepare_values(1)
        products = allocate_empty(
            min(len(counts), MAX_BLOCK_VALUES // get_padded_width(em.topic_count)), em.topic_count
        )
        for span in split_range(len(counts), len(products)):
            log_normalizers = em.backend.multiply_factors(
                self._held_out_cells[:, span], em.values, em.weights, products, em.thread_pool
            )
            score += float(np.einsum("c,c", counts[span], log_normalizers) / counts.sum())
        if score > self._best_result[0]:
            self._best_result = score, em.inverse_temperature, em.copy_state()
        return score

    def _start_final_stage(self) -> None:
        em, (_, inverse_temperature, state) = self.em, self._best_result
        self.em = TensorEM(
            self._full_fibers,
            em.topic_count,
            em.smoothing,
            max(inverse_temperature, self._selected_inverse_temperature),
            em.thread_pool,
        )
        self.em.restore_state(state)
