"""The course of one fit: heats between starts, then the winner in each precision that it needs."""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

import numpy as np

from partwise.data import Observations
from partwise.solvers.alternation import Leader
from partwise.solvers.loop import Callback, Run, Solver, has_stalled, iterate

# A heat ends close enough to a local minimum to tell a good one from a poor one.
_HEAT_TOL, _HEAT_WINDOW, _LONGEST_HEAT = 1e-3, 5, 300
_CATCH_UP = 5  # windows: a start that would need more, at its present pace, has lost
SINGLE_RESOLUTION = 1e-6  # the least relative gain, and relative loss, that float32 can judge


class Descent(Solver, Protocol):
    @property
    def leader(self) -> Leader:
        """The best iterate so far."""

    def is_stationary(self, tol: float) -> bool:
        """Whether the gradient agrees that it is a minimum."""


class Schedule:
    """A solver for the one loop. `leader` is the best iterate of any start.

    `solver(factors, dtype)` sets up a descent. It moves to the next of the `precisions` when the
    loss is under the share `resolution` of X's size. The course does not depend on how many
    iterations are allowed, so more never give a worse fit.
    """

    def __init__(
        self,
        starts: Sequence[Callable[[], Any]],
        solver: Callable[[Any, type], Descent],
        precisions: Sequence[type],
        tol: float,
        observed: Observations,
        resolution: float = SINGLE_RESOLUTION,
    ) -> None:
        self.starts, self.solver, self.precisions = starts, solver, precisions
        self.tol, self.bulk, self.unit = tol, observed.bulk, observed.loss_unit
        self.blurred = resolution * observed.size
        # A caller who works in float32 is not charged for float64 merely for a tight tolerance.
        self.is_tight = tol < SINGLE_RESOLUTION and observed.dtype == np.float64
        rounding = (16 * float(np.finfo(precisions[-1]).eps)) ** 2  # a gain that is only noise
        self.negligible = max(self.bulk * tol**2, observed.size * rounding / tol if tol else 0)
        self.current = solver(starts[0](), precisions[0])
        self.leader = self.current.leader
        self._history: list[float] = []  # of the current start alone
        self._in_heats = len(starts) > 1
        self._iterations = self._course()

    def run(
        self, max_iter: int, callback: Callback | None, progress: bool | None
    ) -> tuple[Leader, Run]:
        """Run to the end. Objectives are on the packed scale, except in the callback."""
        run = iterate(
            self,
            max_iter=max_iter,
            tol=self.tol,
            negligible=self.negligible,
            confirm=self._has_converged,
            callback=callback and (lambda count, objective: callback(count, objective * self.unit)),
            progress=progress,
        )
        self._iterations.close()  # the paused course would keep the working arrays
        vars(self).pop("current", None)
        return self.leader, run

    def step(self) -> float:
        next(self._iterations)
        return self.leader.objective

    def _has_converged(self) -> bool:
        if self._in_heats or self._needs_more_precision():
            return False
        is_slow = has_stalled(self._history, self.tol, self.negligible)
        return is_slow and self.current.is_stationary(self.tol)

    def _course(self) -> Generator[Any, None, None]:
        if self._in_heats:
            yield from self._heats()
            self._in_heats = False
        yield from self._steps()

    def _heats(self) -> Iterator[None]:
        winning: list[float] = []
        for number, start in enumerate(self.starts):
            if number:
                self.current, self._history = self.solver(start(), self.precisions[0]), []
            to_beat = winning[-1] if winning else np.inf
            for history in islice(self._steps(), _LONGEST_HEAT):
                yield
                if self.leader.loss < SINGLE_RESOLUTION * self.bulk:  # none can do much better
                    return
                behind = 1 - to_beat / history[-1] if history[-1] > to_beat >= 0 else 0
                if has_stalled(history, max(_HEAT_TOL, behind / _CATCH_UP), window=_HEAT_WINDOW):
                    break
            if history[-1] <= to_beat:
                winning = history
            if abs(history[-1] - to_beat) < _HEAT_TOL * abs(history[-1]):  # two starts agree
                break
        if winning is not self._history:
            self._resume(winning)

    def _steps(self) -> Iterator[list[float]]:
        """Step the current descent for ever, giving its own history each time."""
        while True:
            if self._needs_more_precision():
                self.precisions = self.precisions[1:]
                self._resume([])
            self._history.append(self.current.step())
            if self._history[-1] <= self.leader.objective:
                self.leader = self.current.leader
            yield self._history

    def _resume(self, history: list[float]) -> None:
        del self.current  # frees the matrix, in case it is packed anew
        self.current = self.solver(self.leader.factors, self.precisions[0])
        self.leader = self.current.leader
        self._history = [value + (self.leader.objective - history[-1]) for value in history]

    def _needs_more_precision(self) -> bool:
        if len(self.precisions) == 1:
            return False
        if self.is_tight and has_stalled(self._history, SINGLE_RESOLUTION):
            return True
        return self.leader.loss < self.blurred
