"""Gibbs sampling, from the variational answer."""

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.draws import LEAST, shear
from partwise.models.bayesian.likelihood import Likelihood
from partwise.models.bayesian.variational import State
from partwise.solvers.loop import iterate

BURN_IN = 0.25  # sweeps discarded, as a share of those that follow


class Chain:
    """A solver for the one loop, which keeps every `thin`-th draw after the burn-in.

    Mixing the components makes one factor's entries more even and the other's less so. A shape
    held at its estimate would therefore pin the mixing, so with `free_shapes` it is drawn too.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        state: State,
        rng: np.random.Generator,
        *,
        draws: int,
        thin: int,
        free_shapes: bool,
    ) -> None:
        self.likelihood = likelihood.for_sampling(state.precision)
        self.priors, self.thin, self.rng, self.free_shapes = state.priors, thin, rng, free_shapes
        A, B = (np.maximum(q.mean, LEAST, dtype=self.likelihood.dtype) for q in state.beliefs)
        self.factors = A, B
        self.kept = [np.empty((draws, *factor.shape), np.float32) for factor in self.factors]
        self.sweep = -int(BURN_IN * draws * thin)

    def step(self) -> float:
        rng, (of_A, of_B) = self.rng, self.priors
        A, B = self.factors = self.likelihood.draw(self.factors, self.priors, rng)
        shear(A, B, (of_A.shape, of_B.shape), np.array([of_A.rates, of_B.rates]), rng)
        if self.free_shapes:
            self.priors = of_A.redrawn(A, rng), of_B.redrawn(B, rng)
        if self.sweep >= 0 and self.sweep % self.thin == 0:
            lengths = np.linalg.norm(B, axis=1, keepdims=True)  # the data say nothing of scale
            self.kept[0][self.sweep // self.thin] = A * lengths
            self.kept[1][self.sweep // self.thin] = B / lengths
        self.sweep += 1
        return 0.0  # a chain has no objective

    def sample(self, progress: bool | None) -> tuple[NDArray, NDArray]:
        """Draws of A (draws, rank, n) and of B (draws, rank, m), whose rows have length 1."""
        sweeps = len(self.kept[0]) * self.thin - self.sweep
        if iterate(self, max_iter=sweeps, tol=0, progress=progress, label="sampling").interrupted:
            raise KeyboardInterrupt
        return self.kept[0], self.kept[1]
