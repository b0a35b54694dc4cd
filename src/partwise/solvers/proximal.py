"""Update rules for terms that couple entries: a model of the loss, then a proximal map."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data.statistics import Quadratic, Statistics, pair_places, triangle
from partwise.kernels import constrained
from partwise.kernels.threads import run
from partwise.penalties.proximity import Block, Proximity
from partwise.penalties.terms import Terms, norms
from partwise.solvers.rules import PLAIN, Pace, Position

EVERY = slice(None)
TRACE = 1e-9  # beside its component's mean, what stands for zero under a multiplicative rule
TINY = 1e-30
LIGHTEST = 1e-4  # weight of an entry with little or no data, beside its component's typical one
FAINTEST = 1e-6  # beside its component's mean, an entry moves as if it were at least this
_SAMPLED = 256  # entries of a component, for a median


class _Proximal(ABC):
    """An updater in place of the plain `rule`, whose statistics and held components it keeps."""

    def __init__(self, rule: Any, terms: Terms, shape: tuple[int, int]) -> None:
        self.rule, self.terms = rule, terms
        self.statistics, self.penalty = rule.statistics, rule.penalty
        self.nearest = Proximity(terms, shape)
        self.feasible = Proximity(terms, shape, penalties=False)
        self.held = np.flatnonzero(~rule.is_free)
        self.is_open = np.ones(shape, bool) if terms.fixed is None else np.isnan(terms.fixed)
        self.is_open[self.held] = False

    @abstractmethod
    def step(self, position: Position, statistics: Any, other: NDArray, pace: Pace) -> Position: ...

    def residual(self, own: NDArray, statistics: Statistics, other: NDArray) -> float:
        """The length of a plain step, which is zero only at a stationary point."""
        moved = self.step(Position.at(own), statistics, other, PLAIN).point - own
        masses = statistics.ratio(own).denominator
        length = np.sum(np.abs(moved) * masses, dtype=np.float64)
        return float(length / (np.sum(own * masses, dtype=np.float64) + TINY))

    def _allowed(self, ahead: NDArray, block: Block) -> NDArray:
        """An extrapolated point, brought back within the constraints."""
        if self.terms.constrained:
            ahead = self.feasible(EVERY, ahead, block)
        ahead[self.held] = block.near[self.held]
        return ahead


class ProximalDescent(_Proximal):
    """HALS, with each component's exact minimum found under the terms."""

    def step(
        self, position: Position, statistics: Quadratic, other: NDArray, pace: Pace
    ) -> Position:
        old, cross = position.point, statistics.cross.astype(float, copy=False)
        gram = statistics.gram if statistics.per_sample else triangle(statistics.gram)
        gram = gram.astype(float)
        block = Block(np.empty(old.shape), old.astype(float), norms(other))
        curvatures = self._curvatures(gram, len(old))
        least = LIGHTEST / curvatures.shape[1] * curvatures.sum(axis=1, keepdims=True) + TINY
        block.weights[:] = np.maximum(curvatures, least)
        self._descend(block, gram, cross)
        solved = ahead = block.near.astype(old.dtype)
        if pace.momentum:
            before = position.solved.astype(float, copy=False)
            further = constrained.extrapolated(block.near, before, pace.momentum, False)
            ahead = self._allowed(further, block).astype(old.dtype, copy=False)
        return Position(ahead, solved, constrained.change(old, ahead, gram, cross))

    def _curvatures(self, gram: NDArray, rank: int) -> NDArray:
        return gram[pair_places(rank).diagonal()]

    def _descend(self, block: Block, gram: NDArray, cross: NDArray) -> None:
        """Improve `block.near` in place."""
        for a in np.flatnonzero(self.rule.is_free).tolist():
            self._move(slice(a, a + 1), block, gram, cross)

    def _move(self, rows: slice, block: Block, gram: NDArray, cross: NDArray) -> None:
        part = Block(block.weights[rows], block.near[rows], block.sizes[rows])
        target = constrained.descended(block.near, part.weights, gram, cross, rows.start)
        part.near[:] = self.nearest(rows, target, part)


class SimplexDescent(ProximalDescent):
    """Squared error where each sample's weights keep their sum, so that none can move alone."""

    SWEEPS = 20

    def _curvatures(self, gram: NDArray, rank: int) -> NDArray:
        """One bound for all components, over steps that sum to zero: the centred trace."""
        trace = super()._curvatures(gram, rank).sum(axis=0)
        return np.maximum(trace - (2 * gram.sum(axis=0) - trace) / rank, 1e-6 * trace)[None]

    def _descend(self, block: Block, gram: NDArray, cross: NDArray) -> None:
        point = block.near
        if len(self.nearest.maps) > 1:
            self._move(slice(0, len(point)), block, gram, cross)
        else:
            work = 8 * point.size * len(point) ** 2
            run(constrained.exchange, work, point, gram, cross, self._is_free, self.SWEEPS)

    @cached_property
    def _is_free(self) -> NDArray:
        return self.is_open.astype(float)


class ProximalMultiplicative(_Proximal):
    """Any loss. The multiplicative rule is a gradient step under the weights denominator / A; the
    proximal map under the same weights adds the terms. A step that fails is shortened by `pace`.
    """

    def step(
        self, position: Position, statistics: Statistics, other: NDArray, pace: Pace
    ) -> Position:
        old, ratio = position.point, statistics.ratio(position.point)
        typical = np.add.reduce(old, axis=1).astype(float) / old.shape[1] + TINY
        some = np.s_[:, :: 1 + old.shape[1] // _SAMPLED]
        pulls = np.sort(np.maximum(ratio.numerator[some], ratio.denominator[some]))
        lightest = LIGHTEST * pulls[:, pulls.shape[1] // 2].astype(float) + TINY
        weights, target = constrained.multiplicative_model(
            old, ratio.numerator, ratio.denominator, FAINTEST * typical, lightest,
            self.rule.exponent * pace.length,
        )  # fmt: skip
        block = Block(weights, old.astype(float), norms(other))
        bounds = old, self.is_open, TRACE * typical  # a model of zero makes the loss infinite
        near = self.nearest(EVERY, target, block)
        solved = ahead = constrained.lifted(near, *bounds)
        if pace.momentum:
            before = position.solved.astype(float, copy=False)
            further = constrained.extrapolated(near, before, pace.momentum, True)
            ahead = constrained.lifted(self._allowed(further, block._replace(near=near)), *bounds)
        return Position(ahead, solved)
