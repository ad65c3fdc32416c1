"""Hofmann's tempered EM: lower the inverse temperature while the held-out likelihood improves."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.protocol import Backend, DeviceArray
from topicdice.core.arrays import Cells, convert_to_rows
from topicdice.inference.driver import Engine
from topicdice.inference.em import EM, Smoothing
from topicdice.inference.guided_priors import GuidedPriors
from topicdice.inference.likelihood import get_row_indices, replace_values
from topicdice.inference.sampled_initialization import initialize_guided_topics
from topicdice.runtime.blocks import Block, BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

HELD_OUT_FRACTION = 0.1
MIN_HELD_OUT_CELLS = 200  # with fewer, the held-out score is too noisy
# Held-out tokens of a small corpus often favor still lower values, which increase the perplexity of new documents.
INVERSE_TEMPERATURES = (1.0, 0.9, 0.81)
MIN_STAGE_PASSES = 4  # at each inverse temperature
MIN_GAIN = 1e-3  # in held-out log-likelihood per token, for a pass to count as an improvement
FINAL_PASS_COUNT = 30


class TemperatureSearch(Engine):
    """Search on nine tenths of the tokens, for at most three quarters of the passes. Then fit all tokens."""

    em: Any  # the current engine; the search sets its `inverse_temperature`

    def __init__(self, held_out_cells: int, max_iter: int) -> None:
        self._max_stage_passes = max_iter // (len(INVERSE_TEMPERATURES) + 1)  # at one inverse temperature
        self.is_search_enabled = held_out_cells >= MIN_HELD_OUT_CELLS and self._max_stage_passes >= MIN_STAGE_PASSES
        self._final_stage_start = math.inf if self.is_search_enabled else 0
        self._previous_score, self._stage_pass_count, self._selected_inverse_temperature = (
            -math.inf,
            0,
            INVERSE_TEMPERATURES[0] if self.is_search_enabled else INVERSE_TEMPERATURES[1],
        )

    @abstractmethod
    def _score_held_out(self) -> float:
        """Return the untempered log-likelihood per held-out token."""

    @abstractmethod
    def _start_final_stage(self) -> None:
        """Switch `em` to all tokens, at the selected inverse temperature."""

    def run_pass(self, pass_index: int, pass_count: int) -> float:
        score = self.em.run_pass(pass_index, pass_count)
        if pass_index < self._final_stage_start and not self._advance_search():
            self._start_final_stage()
            self._final_stage_start = pass_index + 1
        return score

    def plan_pass_count(self, scores: list[float], tol: float) -> float:
        return (
            self._final_stage_start + FINAL_PASS_COUNT
            if self._final_stage_start
            else super().plan_pass_count(scores, tol)
        )

    def _advance_search(self) -> bool:
        """Score the last pass and set the next inverse temperature. Return whether the search continues."""
        em, score = self.em, self._score_held_out()
        gain, self._previous_score = score - self._previous_score, score
        self._stage_pass_count += 1
        if self._stage_pass_count < self._max_stage_passes and (
            gain > MIN_GAIN or self._stage_pass_count < MIN_STAGE_PASSES
        ):
            return True
        if gain > 0:  # a decrease means overfitting at a high value, or merging topics at a low one
            self._selected_inverse_temperature = em.inverse_temperature
        if em.inverse_temperature == INVERSE_TEMPERATURES[-1]:
            return False
        em.inverse_temperature, self._stage_pass_count = (
            INVERSE_TEMPERATURES[INVERSE_TEMPERATURES.index(em.inverse_temperature) + 1],
            0,
        )
        return True


class TemperedEM(TemperatureSearch):
    """The search for PLSA. During it, each block contains the training tokens and stores the held-out ones apart."""

    em: EM
    resumable = True

    def __init__(
        self,
        corpus: BlockMatrix[Backend],
        topic_count: int,
        guided_priors: GuidedPriors,
        smoothing: Smoothing,
        method: str,
        max_iter: int,
        seed: int,
    ) -> None:
        self.corpus, training_cell_counts = corpus, np.zeros(corpus.vocabulary_size)
        corpus.map_blocks(_split_block, seed, training_cell_counts, accumulators=[training_cell_counts])
        held_out_cells, held_out_tokens = zip(
            *corpus.map_blocks(_apply_training_split, training_cell_counts > 0, topic_count), strict=True
        )
        super().__init__(sum(held_out_cells), max_iter)
        self._held_out_token_count = sum(held_out_tokens)
        if not self.is_search_enabled:
            corpus.map_blocks(_restore_full_block)
        corpus.update_sizes()
        self.em = EM(
            corpus,
            initialize_guided_topics(corpus, guided_priors, topic_count, seed),
            smoothing,
            self._selected_inverse_temperature,
            method,
        )

    def restore_layout(self) -> None:
        if self.is_search_enabled and self._final_stage_start < math.inf:
            self._start_final_stage()

    def _score_held_out(self) -> float:
        return (
            sum(self.corpus.map_blocks(_score_held_out_block, self.em.word_topic, 1 / self.em.totals))
            / self._held_out_token_count
        )

    def _start_final_stage(self) -> None:
        self.corpus.map_blocks(_restore_full_block)
        self.corpus.update_sizes()
        self.em.inverse_temperature = self._selected_inverse_temperature


def hold_out_tokens(counts: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    """Split tokens into a training and a held-out matrix. A word with no training token is dropped from both."""
    training, held_out = _split_counts(counts, rng)
    return training, _filter_words(held_out, np.bincount(training.indices, minlength=counts.shape[1]) > 0)


def _split_counts(counts: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    values = counts.data.astype(np.float64)
    held_out = values * (rng.random(len(values), np.float32) < HELD_OUT_FRACTION)
    large_indices = np.flatnonzero(values > 1)
    tokens = np.floor(values[large_indices])
    held_out[large_indices] = rng.binomial(tokens.astype(np.int64), HELD_OUT_FRACTION) + (
        values[large_indices] - tokens
    ) * (held_out[large_indices] > 0)
    return replace_values(counts, values - held_out), replace_values(counts, held_out)


def _filter_words(counts: Any, word_mask: NDArray[np.bool_]) -> Any:
    return replace_values(counts, counts.data * word_mask[counts.indices])


def _split_block(block: Block, thread_pool: ThreadPool, seed: int, training_cell_counts: NDArray) -> None:
    training, held_out = _split_counts(
        block.build_csr(len(training_cell_counts)), np.random.default_rng(block.derive_seed(seed, 1))
    )
    training_cell_counts += np.bincount(training.indices, minlength=len(training_cell_counts))
    block.derived_data = convert_to_rows(training), held_out


def _apply_training_split(
    block: Block[Backend], thread_pool: ThreadPool, word_mask: NDArray[np.bool_], topic_count: int
) -> tuple[int, float]:
    """Rebuild the block from its training tokens. Return the held-out cell and token counts."""
    training, held_out = block.derived_data[0], _filter_words(block.derived_data[1], word_mask)
    cells = Cells._make(
        map(block.backend.copy_to_device, (get_row_indices(held_out).astype(np.uint32), *convert_to_rows(held_out)[1:]))
    )
    full_block = replace(block, derived_data=None)
    _replace_layout(
        block,
        block.backend.build_block(block.span, training, len(word_mask), topic_count, thread_pool),
        (full_block, cells),
    )
    return held_out.nnz, float(held_out.data.sum())


def _restore_full_block(block: Block, thread_pool: ThreadPool) -> None:
    _replace_layout(block, block.derived_data[0], None)


def _replace_layout(block: Block, source_block: Block, derived_data: Any) -> None:
    vars(block).update(vars(source_block), state=block.state, derived_data=derived_data)


def _score_held_out_block(
    block: Block[Backend], thread_pool: ThreadPool, word_topic: DeviceArray, scale: NDArray
) -> float:
    return block.backend.score_cells(block.derived_data[1], block.state.counts, word_topic, scale, thread_pool)
