"""Adds penalties to an update rule, as changes to the statistics that it sees."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.data.matrix import Matrix
from partwise.data.statistics import Quadratic, Ratio, Statistics, pair_places
from partwise.penalties.terms import Measures, Terms
from partwise.solvers.rules import Pace, Position


class Side:
    """One factor's terms. Both updaters measure the same few points, so the latest are kept."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._recent: list[tuple[NDArray, Measures]] = []

    def measure(self, factor: NDArray) -> Measures:
        for point, measures in self._recent:
            if point is factor:
                return measures
        self._recent = [(factor, self.terms.measure(factor)), *self._recent[:1]]
        return self._recent[0][1]


class _Net(NamedTuple):
    """l1 * sum(A_a) + l2 / 2 * |A_a|^2, with a strength for each component."""

    l1: NDArray
    l2: NDArray

    def change(self, old: Measures, new: Measures) -> float:
        return float(self.l1 @ (new.sums - old.sums) + self.l2 @ (new.norms**2 - old.norms**2) / 2)

    def added_to(self, statistics: Statistics, own: NDArray) -> Statistics:
        l1, l2 = np.array(self, own.dtype)[:, :, None]
        has_l1, has_l2 = map(np.count_nonzero, self)
        if isinstance(statistics, Ratio):
            denominator = statistics.denominator + l1
            denominator = denominator + l2 * own if has_l2 else denominator
            return Ratio(statistics.numerator, denominator, statistics.loss)
        gram = statistics.gram.copy()
        if statistics.per_sample:
            gram[pair_places(len(own)).diagonal()] += l2
        else:
            gram.flat[:: len(own) + 1] += l2[:, 0]
        cross = statistics.cross - l1 if has_l1 else statistics.cross
        return Quadratic(gram, cross, statistics.per_sample)


@dataclass(frozen=True, eq=False)
class Penalised:
    """An updater for the factor that has the terms `own`, beside the one that has `partner`.

    The partner's penalties grow with this factor's norms, so they act here as a ridge: exactly
    for its quadratic part, and through |x| <= (|x|^2 / |x0| + |x0|) / 2 for its linear part.
    """

    rule: Any  # a plain rule or a proximal one
    own: Side
    partner: Side
    multiplicative: bool

    def statistics(
        self, matrix: Matrix, own: NDArray, other: NDArray, with_loss: bool = True
    ) -> Statistics:
        return self.rule.statistics(matrix, own, other, with_loss)

    def step(
        self, position: Position, statistics: Statistics, other: NDArray, pace: Pace
    ) -> Position:
        own = position.point
        net, before = self._net(own, other), self.own.measure(own)
        changed = net.added_to(statistics.ratio(own) if self.multiplicative else statistics, own)
        moved = self.rule.step(position, changed, other, pace)
        if moved.change is None:
            return moved
        added = net.change(before, self.own.measure(moved.point))
        return Position(moved.point, moved.solved, moved.change - added)

    def penalty(self, own: NDArray, other: NDArray) -> float:
        mine, sizes = self.own.measure(own), self.partner.measure(other).norms
        return float(sizes @ mine.linear + sizes**2 @ mine.quadratic) + mine.plain

    def residual(self, own: NDArray, statistics: Statistics, other: NDArray) -> float:
        changed = self._net(own, other).added_to(statistics, own)
        return self.rule.residual(own, changed, other)

    def _net(self, own: NDArray, other: NDArray) -> _Net:
        terms, theirs = self.own.terms, self.partner.measure(other)
        l2 = terms.l2 * theirs.norms**2 + terms.plain_l2
        if self.partner.terms.is_relative:
            norms = np.maximum(self.own.measure(own).norms, 1e-12 * theirs.norms + 1e-30)
            l2 += theirs.linear / norms + 2 * theirs.quadratic
        return _Net(terms.l1 * theirs.norms + terms.plain_l1, l2)
