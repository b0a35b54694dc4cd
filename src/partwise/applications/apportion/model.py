"""Positive matrix factorization: least squares in units of uncertainty, robust to outliers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from partwise.applications.apportion.descent import Factors, Weighted, descend
from partwise.applications.parallel import in_parallel
from partwise.solvers.loop import WINDOW

Result = TypeVar("Result")

OUTLIER = 4.0  # scaled residuals beyond this count linearly in the robust fit
ROUGH, FINE = 1e-4, 1e-7
_ROUGH_ROUND, _FINE_ROUND = 20, 100  # iterations between changes of the weights
_MOST_ROUNDS = 500
_SMALL = 50_000  # values: a fit of fewer is mostly Python, which threads do not speed up


@dataclass(frozen=True, eq=False)
class Solution:
    """Contributions A (rank, samples) with mean 1, and scaled profiles B (rank, species)."""

    A: NDArray
    B: NDArray
    objective: float  # what the fit lowers: Q(true) or, if robust, Huber's loss
    q_true: float
    q_robust: float
    converged: bool

    @property
    def factors(self) -> Factors:
        return self.A, self.B


class Model:
    """Concentrations X in `units` that bring each species near 1, which leaves Q as it is.

    `precision` is one over the uncertainty, and 0 in the gaps.
    """

    def __init__(self, X: NDArray, precision: NDArray, units: NDArray, robust: bool) -> None:
        self.X, self.precision, self.units, self.robust = X, precision, units, robust
        self._plain_weights = precision**2

    @classmethod
    def of(cls, concentrations: NDArray, uncertainties: NDArray, robust: bool) -> "Model":
        units = np.nanmean(np.hypot(concentrations, uncertainties / 1000), axis=0)
        X, precision = (
            np.nan_to_num(np.ascontiguousarray(values))
            for values in (concentrations / units, units / uncertainties)
        )
        return cls(X, precision, units, robust)

    def of_samples(self, rows: NDArray) -> "Model":
        return Model(self.X[rows], self.precision[rows], self.units, self.robust)

    def random_start(self, rank: int, rng: np.random.Generator) -> Factors:
        n, m = self.X.shape
        return rng.exponential(1, (rank, n)), rng.exponential(1 / rank, (rank, m))

    def weights(self, factors: Factors) -> NDArray:
        """Weights under which a lower squared error than that of `factors` is a lower objective."""
        return self._weights(self._misfits(factors)) if self.robust else self._plain_weights

    def fit(self, factors: Factors, tol: float = ROUGH) -> Solution:
        """Descend until ten iterations gain less than the share `tol` of the objective."""
        dtype, iterations = (
            (np.float32, _ROUGH_ROUND) if tol >= ROUGH else (np.float64, _FINE_ROUND)
        )
        X = self.X.astype(dtype)
        if not self.robust:
            matrix = Weighted(X, self._plain_weights.astype(dtype))
            factors, run = descend(matrix, factors, max_iter=iterations * _MOST_ROUNDS, tol=tol)
            return self.solution(factors, run.converged)
        objective = np.inf
        for _ in range(_MOST_ROUNDS):
            misfits = self._misfits(factors)
            before, objective = objective, _huber(misfits)
            if before - objective <= tol * iterations / WINDOW * max(objective, 1):
                return self.solution(factors, True)
            matrix = Weighted(X, self._weights(misfits).astype(dtype))
            factors = descend(matrix, factors, max_iter=iterations, tol=tol)[0]
        return self.solution(factors, False)

    def solution(self, factors: Factors, converged: bool) -> Solution:
        A, B = (factor.astype(float) for factor in factors)
        misfits, means = self._misfits((A, B)), A.mean(axis=1, keepdims=True)
        q_true, q_robust = (
            float(np.vdot(misfits, r)) for r in (misfits, misfits.clip(max=OUTLIER))
        )
        objective = _huber(misfits) if self.robust else q_true
        A = np.divide(A, means, out=np.ones_like(A), where=means > 0)
        return Solution(A, B * means, objective, q_true, q_robust, converged)

    def run_all(self, job: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        """Independent fits, with a progress bar once they have proved long."""
        bar = partial(tqdm, total=len(items), unit="fit", delay=1, leave=False, disable=None)
        if self.X.size > _SMALL:
            return list(bar(in_parallel(job, items)))
        with threadpool_limits(1, "blas"):
            return list(bar(map(job, items)))

    def _misfits(self, factors: Factors) -> NDArray:
        """The residuals' sizes (samples, species), in uncertainties."""
        residuals = np.matmul(factors[0].T, factors[1], dtype=float)
        residuals -= self.X
        residuals *= self.precision
        return np.abs(residuals, out=residuals)

    def _weights(self, misfits: NDArray) -> NDArray:
        weights = np.maximum(misfits, OUTLIER)
        np.divide(OUTLIER, weights, out=weights)
        return np.multiply(weights, self._plain_weights, out=weights)


def _huber(misfits: NDArray) -> float:
    """The sum of r² up to OUTLIER, and of its tangent beyond."""
    capped = np.minimum(misfits, OUTLIER)
    return float(2 * np.vdot(capped, misfits) - np.vdot(capped, capped))
