"""The Dirichlet distribution."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from topicdice.core.errors import InputError
from topicdice.inference.dirichlet import compute_log_delta, compute_log_evidence
from topicdice.inference.likelihood import compute_log_multinomial
from topicdice.inference.sampling import sample_dirichlet
from topicdice.models.validation import check_integer, check_number, check_weights, resolve_seed


class Dirichlet:
    """Dir(alpha), a distribution over categorical distributions: of words in a topic, or of topics in a document.

    Parameters
    ----------
    alpha : array-like of shape (n_categories,)
        A positive pseudo-count for each category. These are not probabilities: see `mean`.
    """

    def __init__(self, alpha: ArrayLike) -> None:
        self.alpha = check_weights("alpha", alpha, 1)
        if self.alpha.min() <= 0:
            raise InputError(f"alpha must be positive, but alpha[{self.alpha.argmin()}] is {self.alpha.min()}.")

    def __repr__(self) -> str:
        return f"Dirichlet({np.array2string(self.alpha, separator=', ', threshold=20)})"

    def log_delta(self) -> float:
        """Return the log of the normalizing constant Delta(alpha) = prod_i Gamma(alpha_i) / Gamma(sum_i alpha_i)."""
        return float(compute_log_delta(self.alpha))

    def mean(self) -> NDArray[np.float64]:
        """Return the mean, which is also the predictive distribution of the next observation."""
        return self.alpha / self.alpha.sum()

    def mode(self) -> NDArray[np.float64]:
        """Return the mode, (alpha - 1) / sum(alpha - 1). It exists only if no pseudo-count is below 1."""
        if self.alpha.min() < 1 or self.alpha.max() == 1:
            raise InputError("The mode requires every alpha to be at least 1, and one to exceed 1; use the mean.")
        return (self.alpha - 1) / (self.alpha - 1).sum()

    def interval(self, level: float = 0.95) -> NDArray[np.float64]:
        """Return the central credible interval of each category's probability, of shape (n_categories, 2)."""
        check_number("level", level, 0, 1)
        if len(self.alpha) == 1:
            return np.ones((1, 2))
        alpha_column = self.alpha[:, None]
        return betaincinv(alpha_column, self.alpha.sum() - alpha_column, [(1 - level) / 2, (1 + level) / 2])

    def posterior(self, counts: ArrayLike) -> Dirichlet:
        """Return Dir(alpha + n), the posterior after `counts[i]` observations of category i."""
        return Dirichlet(self.alpha + self._check_counts(counts))

    def log_probability(self, counts: ArrayLike, *, as_counts: bool = False) -> float:
        """Return log Delta(alpha + n) / Delta(alpha), the log-probability of one sequence with these `counts`.

        With `as_counts`, return that of the count vector, summed over all orders.
        """
        row = sp.csr_array(self._check_counts(counts)[None])
        return float(compute_log_evidence(row, self.alpha)[0] + as_counts * compute_log_multinomial(row)[0])

    def sample(self, size: int = 1, *, random_state: Any = None) -> NDArray[np.float64]:
        """Sample `size` categorical distributions, one per row."""
        check_integer("size", size, 1)
        return sample_dirichlet(self.alpha, size, np.random.default_rng(resolve_seed(random_state)))

    def _check_counts(self, counts: ArrayLike) -> NDArray[np.float64]:
        row = check_weights("counts", counts, 1)
        if len(row) != len(self.alpha):
            raise InputError(f"counts has {len(row)} entries, but alpha has {len(self.alpha)}.")
        return row
