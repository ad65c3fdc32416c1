"""The E-step and M-step of the models in which P(w|d) is a product of a document factor and a word factor."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.backends.protocol import Backend, DeviceArray
from topicdice.runtime.thread_pool import ThreadPool


@dataclass
class DocState:
    """The state of a block between passes."""

    counts: DeviceArray


class Factor:
    """One side of a model, documents or words: its counts, the values that the E-step multiplies, and a gradient."""

    def __init__(self, counts: DeviceArray, topic_count: int, backend: Backend, thread_pool: ThreadPool) -> None:
        self.counts, self.topic_count, self.backend = counts, topic_count, backend
        self.values = counts
        self.gradient = backend.allocate_table(len(counts), topic_count, thread_pool)

    def copy_without_counts(self) -> Factor:
        """Return a shallow copy without the counts, which the E-step does not read, to reduce transfers to workers."""
        factor = copy(self)
        factor.counts = self.values
        return factor

    def prepare_tempered(self, thread_pool: ThreadPool, inverse_temperature: float) -> None:
        """Set `values` to counts^inverse_temperature."""
        if inverse_temperature == 1:
            self.values = self.counts
        else:
            self._compute_values(thread_pool, 0.0, inverse_temperature, False, 0.0)

    def prepare_variational(self, thread_pool: ThreadPool, prior: NDArray | float, shift: NDArray | float) -> None:
        """Set `values` to exp(psi(counts + prior) - shift)."""
        self._compute_values(thread_pool, prior, 1.0, True, shift)

    def _compute_values(
        self, thread_pool: ThreadPool, prior: Any, inverse_temperature: float, variational: bool, shift: Any
    ) -> None:
        prior, shift = np.full(self.topic_count, prior), np.full(self.topic_count, shift)
        out = None if self.values is self.counts else self.values
        self.values = self.backend.compute_factors(
            self.counts, prior, inverse_temperature, variational, shift, out, thread_pool
        )
