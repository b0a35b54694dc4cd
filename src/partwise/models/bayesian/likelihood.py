"""What the two likelihoods have in common. Both model X / scale as A.T @ B."""

from abc import ABC, abstractmethod
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data import Observations
from partwise.models.bayesian.prior import Belief, Prior

Factors = tuple[NDArray, NDArray]
Priors = tuple[Prior, Prior]


class Likelihood(ABC):
    """The data's side of inference. `side` is 0 for A and 1 for B."""

    fixed_shape: float | None = None  # of the prior, where the variational fit cannot learn it

    def __init__(self, observed: Observations, dtype: Any) -> None:
        self.observed, self.dtype = observed, np.dtype(dtype)
        matrix = observed.pack(dtype)
        self.matrices = matrix, matrix.T
        entries = observed.stored if observed.stored_only else prod(observed.shape)
        self.count = entries - observed.numbers.gaps  # of observed entries

    @abstractmethod
    def certain(self, factor: NDArray) -> Belief:
        """A belief to start from, which has no doubt about `factor`."""

    @abstractmethod
    def moved(self, belief: Belief, mean: NDArray) -> Belief:
        """A belief to update from, which has much the same doubt about another mean."""

    @abstractmethod
    def statistics(self, side: int, own: Belief, other: Belief) -> Any:
        """All that an update of `own` needs to know of X and of `other`."""

    @abstractmethod
    def evidence(self, A: Belief, statistics: Any) -> tuple[float, float]:
        """The bound's term for the data, and the noise precision at which it is highest."""

    @abstractmethod
    def update(
        self, own: Belief, statistics: Any, prior: Prior, precision: float, momentum: float
    ) -> Belief: ...

    def for_sampling(self, precision: float) -> "Likelihood":
        """The same likelihood, perhaps in fewer bits: a draw needs less accuracy than the bound."""
        return self

    @abstractmethod
    def sweep_cost(self, rank: int) -> float:
        """Roughly how many random numbers could be drawn in the time of one Gibbs sweep."""

    @abstractmethod
    def draw(self, factors: Factors, priors: Priors, rng: np.random.Generator) -> Factors:
        """One Gibbs sweep. It may overwrite `factors`."""

    @abstractmethod
    def curvature(
        self, side: int, own: Belief, other: Belief, prior: Prior, precision: float
    ) -> NDArray:
        """Each sample's posterior precision matrix, as a lower triangle: (pairs, n)."""
