"""`Rows` for the ordinary solver, made of blocks that it never sees."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Statistics
from partwise.penalties.terms import Measures
from partwise.scale.spread import work
from partwise.scale.spread.home import Home, State, Work
from partwise.solvers.rules import Pace, Updater


class Placed(NamedTuple):
    """Stands in for A: where its parts are, and what penalties need to know of it."""

    state: State
    measures: Measures | None = None

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        """A factor with the same norms, which are all that a rule for B asks of its partner."""
        assert self.measures is not None
        return self.measures.norms[:, None]


@dataclass(frozen=True, eq=False)
class Updaters:
    rows: Updater
    columns: Updater | None  # None if all of B is held

    def for_blocks(self, A: Placed, B: NDArray) -> work.Rules:
        return work.Rules(self.rows, self.columns)


@dataclass(frozen=True, eq=False)
class Spread:
    """One iteration is one visit to each block, which updates its A and gives B's statistics."""

    home: Home
    updaters: Updaters
    A: Any  # Placed
    B: NDArray
    figures: work.Figures

    @classmethod
    def at(cls, home: Home, updaters: Updaters, A: Placed, B: NDArray) -> "Spread":
        state, figures = home.run(work.begin, A.state, updaters.for_blocks(A, B), B)
        return cls(home, updaters, Placed(state, figures.measures), B, figures)

    def advanced(self, B: NDArray, pace: Pace, ahead: NDArray | None = None) -> "Spread":
        state, figures = self._run(work.advance, B, pace, ahead)
        A = Placed(state, figures.measures)
        return replace(self, A=A, B=B if ahead is None else ahead, figures=figures)

    @property
    def statistics(self) -> Statistics:
        assert self.figures.statistics is not None
        return self.figures.statistics

    @property
    def change(self) -> float | None:
        return self.figures.change

    @cached_property
    def loss(self) -> float:
        return self._run(work.loss, self.B)[1] if self.figures.loss is None else self.figures.loss

    @property
    def penalty(self) -> float:
        own, columns = self.updaters.rows.penalty(self.A, self.B), self.updaters.columns
        return own + (columns.penalty(self.B, self.A) if columns else 0.0)

    @cached_property
    def residual(self) -> float:
        squares, count = self._run(work.squared_residual, self.B)[1]
        return float(squares / count) ** 0.5

    def _run(self, job: Work, B: NDArray, *more: Any) -> tuple[State, Any]:
        return self.home.run(job, self.A.state, self.updaters.for_blocks(self.A, B), B, *more)
