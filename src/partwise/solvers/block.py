"""Rows of X with their own factor: the part of a fit that stays where the data is."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data.matrix import Matrix
from partwise.data.statistics import Quadratic, Ratio, Statistics
from partwise.solvers.rules import Pace, Position, Updater


class Rows(Protocol):
    """All rows of X and their factor A, seen against one value of the columns' factor B.

    It never changes, so going back is keeping a reference. Every figure adds across blocks.
    """

    def advanced(self, B: NDArray, pace: Pace, ahead: NDArray | None = None) -> Self:
        """These rows after one update of A against `B`, and then seen against `ahead`, if given."""

    @property
    def statistics(self) -> Statistics:
        """What the update of B needs."""

    @property
    def change(self) -> float | None:
        """The change in the loss from A's last update, if the rule knows it."""

    @property
    def loss(self) -> float: ...

    @property
    def penalty(self) -> float:
        """The penalties on both factors."""

    @property
    def residual(self) -> float:
        """A's distance from the conditions for a minimum."""

    @property
    def A(self) -> NDArray:
        """The rows' factor, for updaters of B that look at it."""


@dataclass(frozen=True, eq=False)
class Block:
    """`Rows` in memory. Passes over X are made only when their results are asked for."""

    matrix: Matrix
    updater: Updater
    column_updater: Updater | None  # None if all of B is held
    position: Position
    B: NDArray
    used: Quadratic | None = None  # what A's last update saw; it holds while B does

    @property
    def A(self) -> NDArray:
        return self.position.point

    def advanced(self, B: NDArray, pace: Pace, ahead: NDArray | None = None) -> "Block":
        if B is self.B:
            statistics = self._own_statistics
        else:
            statistics = self.updater.statistics(self.matrix, self.A, B, False)
        position = self.updater.step(self.position, statistics, B, pace)
        is_exact = isinstance(statistics, Quadratic) and position.change is not None
        used: Any = statistics if is_exact else None
        return replace(self, position=position, B=B if ahead is None else ahead, used=used)

    @cached_property
    def statistics(self) -> Statistics:
        assert self.column_updater is not None
        return self.column_updater.statistics(self.matrix.T, self.B, self.A, True)

    @cached_property
    def _own_statistics(self) -> Statistics:
        return self.used or self.updater.statistics(self.matrix, self.A, self.B, True)

    @property
    def change(self) -> float | None:
        return self.position.change

    @cached_property
    def loss(self) -> float:
        """A by-product of the statistics that are needed next, if they carry it."""
        statistics = self._own_statistics if self.column_updater is None else self.statistics
        if isinstance(statistics, Ratio):
            return statistics.loss
        return self.matrix.divergence(self.A, self.B)

    @property
    def penalty(self) -> float:
        own = self.updater.penalty(self.A, self.B)
        return own + (self.column_updater.penalty(self.B, self.A) if self.column_updater else 0.0)

    @property
    def residual(self) -> float:
        return self.updater.residual(self.A, self._own_statistics, self.B)
