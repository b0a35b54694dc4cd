"""One planned fit, from a start to its end."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Matrix, Observations
from partwise.errors import InputError
from partwise.fitting.given import Given
from partwise.fitting.planner import Plan
from partwise.fitting.rehearsal import rehearsed, sample_size
from partwise.fitting.restarts import Attempt
from partwise.fitting.settings import Settings
from partwise.penalties.terms import norms
from partwise.solvers.alternation import Alternation
from partwise.solvers.block import Block
from partwise.solvers.loop import Callback
from partwise.solvers.rules import Position, Updater
from partwise.solvers.schedule import Schedule
from partwise.starts.completion import completed
from partwise.starts.named import Factors, named_start, trivial_start
from partwise.storage.paging import keep_freed_memory

Side = TypeVar("Side")
Start = Callable[[np.random.Generator], Factors]

_FACTOR_BYTES = 24  # for each entry of the factors, about, in one iteration's arrays
_CLEAR_OF_ROUNDING = 0.01  # of X's size: float32 gives a larger loss to five digits or more


@dataclass(eq=False)
class Problem:
    observed: Observations
    settings: Settings
    given: Given
    plan: Plan
    callback: Callback | None = None
    progress: bool | None = None
    _matrix: Matrix | None = field(default=None, init=False)

    def matrix(self, dtype: type) -> Matrix:
        if self._matrix is None or self._matrix.dtype != dtype:
            self._matrix = None  # never two packed copies at once
            self._matrix = self.observed.pack(dtype)
            keep_freed_memory(_FACTOR_BYTES * sum(self.observed.shape) * (self.settings.rank + 8))
        return self._matrix

    def updaters(self, matrix: Matrix) -> tuple[Updater, Updater]:
        """What moves A, and what moves B."""
        return (
            self.plan.updater(matrix, 0, self.given.A.is_free),
            self.plan.updater(matrix, 1, self.given.B.is_free),
        )

    def solver(self, factors: Factors, dtype: type) -> Alternation:
        """An alternation from `factors`, which are (B, A) if the problem is `_turned`."""
        matrix = self.matrix(dtype)
        A, B = (factor.astype(matrix.dtype, copy=False) for factor in factors)
        row_updater, column_updater = self._in_order(self.updaters(matrix))
        both_move = self.given.A.is_free.any() and self.given.B.is_free.any()
        moving = column_updater if both_move else None
        rows = Block(matrix.T if self._turned else matrix, row_updater, moving, Position.at(A), B)
        return Alternation(rows, B, moving, accelerated=self.plan.accelerated)

    def attempt(self, number: int, rng: np.random.Generator) -> Attempt[Factors]:
        """W and H, from the chosen start or, in later restarts, from a random one."""
        settings, observed, unit = self.settings, self.observed, self.observed.loss_unit
        starts = [lambda start=start: self._in_order(start(rng)) for start in self._starts(number)]
        schedule = Schedule(starts, self.solver, self.plan.precisions, settings.tol, observed)
        leader, run = schedule.run(settings.max_iter, self.callback, self.progress)
        (W, H), loss = self.concluded(*self._in_order(leader.factors))
        if np.isnan(loss):
            raise InputError("the loss is not a number on this data: its values are too far apart")
        penalty = leader.objective - leader.loss
        # The running loss is exact in its changes, but its level carries the start's rounding.
        history = np.maximum.accumulate((run.history + (loss - leader.loss))[::-1])[::-1]
        with np.errstate(over="ignore"):  # a loss beyond 1e308 is infinite; the factors are right
            run = replace(run, history=history * unit)
        return Attempt((W, H), loss * unit, (loss + penalty) * unit, run)

    def concluded(self, A: NDArray, B: NDArray) -> tuple[Factors, float]:
        """W and H, and their loss on the packed scale, to the precision of X's type."""
        (W, H), observed, loss = self.finished(A, B), self.observed, 0.0
        if observed.dtype == A.dtype == np.float32:
            matrix = self.matrix(np.float32)  # by a kernel that the fit has compiled already
            loss = matrix.ratio(A, B).loss if self.plan.rule == "mu" else matrix.divergence(A, B)
        if not loss > _CLEAR_OF_ROUNDING * observed.size:
            loss = observed.divergence(np.divide(W.T, observed.scale, dtype=float), H)
        return (W, H), max(float(loss), 0.0)

    def finished(self, A: NDArray, B: NDArray) -> tuple[NDArray, NDArray]:
        """W and H, in the caller's units."""
        given, dtype = self.given, self.observed.dtype
        if given.count:
            return given.A.unpacked(A, dtype).T, given.B.unpacked(B, dtype)
        return standard_form(A, B, self.observed.scale, dtype)

    def recorded(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        """Further settings and arrays for the result to keep."""
        return {}, {}

    def derived(self, W: NDArray, H: NDArray) -> dict[str, NDArray]:
        """Arrays that follow from the finished factors, for the result to keep."""
        return {}

    def _starts(self, number: int) -> list[Start]:
        """Those that compete in this attempt."""
        if number:
            return [partial(self._start, "random")]
        challengers = self._challengers()
        if challengers and sample_size(self.observed, self.settings.rank):
            # A sample can miss a rare component, so one start sees all of X.
            first, last = partial(self._rehearsed, "auto"), partial(self._rehearsed, "random")
            return [first, partial(self._start, "auto"), last]
        starts: list[Start] = [partial(self._start, n) for n in (self.settings.start, *challengers)]
        if challengers and self.settings.rank == min(self.observed.shape):
            starts[2:] = [lambda rng: trivial_start(self.matrix(self.plan.precisions[0]))]
        return starts

    def _rehearsed(self, name: str, rng: np.random.Generator) -> Factors:
        matrix = self.matrix(self.plan.precisions[0])
        return rehearsed(name, self.observed, matrix, self.plan, self.settings.rank, rng)

    def _start(self, name: str, rng: np.random.Generator) -> Factors:
        matrix, rank = self.matrix(self.plan.precisions[0]), self.settings.rank
        A, B = self.given.A.packed(matrix.dtype), self.given.B.packed(matrix.dtype)
        is_plain_mu = self.plan.rule == "mu" and not self.plan.accelerated
        if name == "auto" and is_plain_mu and self.observed.is_complete:
            name = "nndsvda"  # the textbook rule never leaves zero, and is slow to leave near it
        if self.given.count < rank:
            guess = named_start(name, self.observed, matrix, rank, rng)
            if not self.given.count:
                return guess
        else:
            guess = None
        free = self.given.A.is_free, self.given.B.is_free
        return completed(matrix, (A, B), guess, free, rng, revive=self.plan.accelerated)

    def _challengers(self) -> list[str]:
        """Further starts to try, since the default one alone lands in a poor minimum too often."""
        settings = self.settings
        is_default = self.plan.accelerated and settings.start == "auto" and not self.given.count
        if not is_default or settings.rank == 1 or settings.restarts > 1:
            return []
        # With nearly a component for each line, the lines themselves are hard to beat.
        return ["spa"] * (2 * settings.rank >= min(self.observed.shape)) + ["random", "random"]

    @cached_property
    def _turned(self) -> bool:
        """Alternation updates its columns first, and needs free rows. Textbooks update W first."""
        rows_last = self.given.A.is_free.any() and self.plan.accelerated
        return bool(self.given.B.is_free.any() and not rows_last)

    def _in_order(self, pair: tuple[Side, Side]) -> tuple[Side, Side]:
        return pair[::-1] if self._turned else pair


def standard_form(A: NDArray, B: NDArray, scale: float, dtype: Any) -> tuple[NDArray, NDArray]:
    """W and H for X ≈ scale * A.T @ B: rows of H have length 1, and the largest is first."""
    a_norms, b_norms = _lengths(A), _lengths(B)
    order = np.argsort(-a_norms * b_norms, kind="stable")
    W, H = np.empty(A.shape, dtype), np.empty(B.shape, dtype)
    for place, a in enumerate(order):
        np.multiply(A[a], b_norms[a] * scale, out=W[place], dtype=float)
        np.multiply(B[a], 1 / (b_norms[a] or 1), out=H[place], dtype=float)
    return W.T, H


def _lengths(factor: NDArray) -> NDArray:
    """The length of each row, even where its squares are beyond the range of a float."""
    lengths = norms(factor)
    for a in np.flatnonzero(~((lengths > 1e-140) & (lengths < 1e140))):
        lengths[a] = np.hypot.reduce(factor[a], initial=0)
    return lengths
