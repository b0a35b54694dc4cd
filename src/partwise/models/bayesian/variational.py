"""Variational Bayes: coordinate ascent on the evidence bound, with momentum."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.data import Quadratic, gram
from partwise.models.bayesian.likelihood import Factors, Likelihood, Priors
from partwise.models.bayesian.prior import SHAPES, Belief, best_priors
from partwise.models.statistics import gram_solve
from partwise.solvers.alternation import Throttle

_LEAP_EVERY = 20  # iterations
_MOST_MIXED = 0.3  # in one leap, which keeps the mixing invertible
_HEALING = 4  # iterations after a leap, before it is judged


class State(NamedTuple):
    beliefs: tuple[Belief, Belief]
    priors: Priors
    statistics: Any  # for the next update of A
    precision: float  # of the noise
    bound: float


class Ascent:
    """A solver for the one loop. Its objective is the bound's gain since the first step, negated.

    Momentum only chooses which posterior to try, so the bound is a true one at every step; a step
    that lowers it is taken back.
    """

    def __init__(self, likelihood: Likelihood, start: Factors, shape: float | None) -> None:
        self.likelihood, self.shape = likelihood, likelihood.fixed_shape or (shape and float(shape))
        self.throttle = Throttle(0.5)
        A, B = map(likelihood.certain, start)
        self.least_shapes = self.shape or _least_shape(A), self.shape or _least_shape(B)
        self.state = self._advance(self._judge((A, B), self.least_shapes))
        self.first_bound = self.state.bound
        self.count, self.earlier, self.leap = 0, self.state.beliefs[0].mean, 2.0

    def step(self) -> float:
        self.count += 1
        if self.count % _LEAP_EVERY == 0:
            if self.count > _LEAP_EVERY:
                self._try_leap()
            self.earlier = self.state.beliefs[0].mean
        proposal = self._advance(self.state)
        if proposal.bound >= self.state.bound:
            self.state = proposal
            self.throttle.after_fall()
        else:
            self.throttle.after_rise()
        return self.first_bound - self.state.bound

    def _try_leap(self) -> None:
        """Carry on the recent mixing of the components, which keeps the product.

        With little noise, updates of one factor given the other crawl in that direction.
        """
        likelihood, (A, B) = self.likelihood, self.state.beliefs
        mixing = _carried_on(self.earlier.astype(float), A.mean, self.leap)
        A, B = (
            likelihood.moved(q, np.maximum(by @ q.mean, q.mean / 2).astype(q.mean.dtype))
            for q, by in ((A, mixing), (B, np.linalg.inv(mixing).T))
        )
        trial = self.state._replace(beliefs=(A, B), statistics=likelihood.statistics(0, A, B))
        for _ in range(_HEALING):
            trial = self._advance(trial)
        if trial.bound > self.state.bound:
            self.state, self.leap = trial, 3 * self.leap
        else:
            self.leap = max(self.leap / 3, 1)

    def _advance(self, state: State) -> State:
        likelihood, (A, B), priors = self.likelihood, state.beliefs, state.priors
        push = self.throttle.pace.momentum
        A = likelihood.update(A, state.statistics, priors[0], state.precision, push)
        B = likelihood.update(B, likelihood.statistics(1, B, A), priors[1], state.precision, push)
        shapes = self.least_shapes
        if self.shape is None:
            shapes = (
                max(shapes[0], priors[0].best_shape(A)),
                max(shapes[1], priors[1].best_shape(B)),
            )
        return self._judge((A, B), shapes)

    def _judge(self, beliefs: tuple[Belief, Belief], shapes: tuple[float, float]) -> State:
        A, B = beliefs
        priors = best_priors(shapes, (A.sums, B.sums), self.likelihood.observed.shape)
        statistics = self.likelihood.statistics(0, A, B)
        evidence, precision = self.likelihood.evidence(A, statistics)
        bound = evidence - priors[0].divergence(A) - priors[1].divergence(B)
        return State(beliefs, priors, statistics, precision, bound)


def _carried_on(earlier: NDArray, A: NDArray, length: float) -> NDArray:
    """The (rank, rank) matrix that mixes A on by `length` times what it has since `earlier`."""
    moves = np.einsum("ai,bi->ab", earlier, A - earlier)
    drift = gram_solve(Quadratic(gram(earlier), moves), moves).T
    reach = _MOST_MIXED / (np.abs(drift).sum(axis=1).max() + 1e-30)
    return np.eye(len(A)) + min(length, reach) * drift


def _least_shape(belief: Belief) -> float:
    """The shape of a Gamma with the start's spread, which noise has made wider than the truth's.

    Left free to fall, a shape lets weak components collapse, which flatters the bound.
    """
    spread = np.var(belief.mean / belief.mean.mean(axis=1, keepdims=True))
    return float(np.clip(1 / (spread + 1e-9), *SHAPES))
