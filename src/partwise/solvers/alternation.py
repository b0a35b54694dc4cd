"""Alternating updates of the two factors, with momentum that is dropped when it overshoots."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from partwise.solvers.block import Rows
from partwise.solvers.rules import PLAIN, Pace, Position, Updater

_EXACT_STEP_MOMENTUM, _SHORT_STEP_MOMENTUM = 0.5, 0.8  # to begin with
_EXHAUSTED, _ROUGHLY_STATIONARY = 2.0**-10, 0.01
_PATIENCE = 5  # iterations without a new best, after which the solver goes back to it


class Iterate(NamedTuple):
    rows: Rows
    columns: Position
    loss: float
    objective: float


class Leader(NamedTuple):
    """What is worth keeping of an iterate."""

    factors: Any
    loss: float
    objective: float


@dataclass
class Throttle:
    """Sets the pace: bolder while the objective falls, and more careful after each rise.

    Momentum follows Ang and Gillis (2019): a rise cuts it, and caps it for a while.
    """

    momentum: float
    cap: float = 1.0
    pace: Pace = PLAIN

    def after_fall(self) -> None:
        self.momentum = min(self.cap, self.momentum * 1.05)
        self.cap = min(1.0, self.cap * 1.01)
        self.pace = Pace(
            self.momentum, min(1.0, self.pace.length * 1.2), min(1.0, self.pace.lift * 1.03)
        )

    def after_rise(self) -> None:
        momentum, length, lift = self.pace
        if momentum:
            self.cap, self.momentum = momentum, momentum / 1.5
        self.pace = Pace(0.0, length if momentum else length / 2, lift * 0.6)


class Alternation:
    """One iteration updates B, then A. `best` is the iterate of lowest objective so far."""

    def __init__(
        self, rows: Rows, B: NDArray, column_updater: Updater | None, *, accelerated: bool
    ) -> None:
        self.column_updater, self.accelerated = column_updater, accelerated
        self.throttle: Throttle | None = None
        self.now = self.best = Iterate(rows, Position.at(B), rows.loss, rows.loss + rows.penalty)
        self.misses = 0

    @property
    def pace(self) -> Pace:
        return self.throttle.pace if self.throttle else PLAIN

    @property
    def leader(self) -> Leader:
        best = self.best
        return Leader((best.rows.A, best.columns.point), best.loss, best.objective)

    def step(self) -> float:
        before, pace = self.now, self.pace
        now = self._advanced(before, pace)
        if self.throttle is None:
            first = _SHORT_STEP_MOMENTUM if now.rows.change is None else _EXACT_STEP_MOMENTUM
            self.throttle = Throttle(first if self.accelerated else 0.0)
        fell = now.objective <= before.objective
        if fell:
            self.throttle.after_fall()
        else:
            self.throttle.after_rise()
        if now.objective <= self.best.objective:
            self.best, self.misses = now, 0
        else:
            self.misses += 1
        # A small overshoot heals in one plain step; anything worse is undone.
        heals = (fell or pace.momentum) and now.objective - self.best.objective < abs(
            self.best.objective
        )
        if not heals or self.misses >= _PATIENCE:
            now = self.best
        self.now = now
        return self.best.objective

    def _advanced(self, before: Iterate, pace: Pace) -> Iterate:
        columns = before.columns._replace(change=0.0)
        if self.column_updater is not None:
            columns = self.column_updater.step(columns, before.rows.statistics, before.rows.A, pace)
        if columns.change is None:
            # If A saw the extrapolated B, momentum above 1/2 would blow up the factors' balance.
            # Short multiplicative steps need more momentum than that; exact ones do not.
            rows = before.rows.advanced(columns.solved, pace, columns.point)
        else:
            rows = before.rows.advanced(columns.point, pace)
        if rows.change is None or columns.change is None:
            loss = rows.loss
        else:
            loss = before.loss + columns.change + rows.change
        return Iterate(rows, columns, loss, loss + rows.penalty)

    def is_stationary(self, tol: float) -> bool:
        """Whether the gradient agrees that the best iterate is a minimum, and not just slow."""
        rows, B, limit = self.best.rows, self.best.columns.point, tol**0.5 / 3
        if self.pace.length < _EXHAUSTED:  # rounding hides any further gain, so ask for less
            limit = max(limit, _ROUGHLY_STATIONARY)
        if self.column_updater and self.column_updater.residual(B, rows.statistics, rows.A) > limit:
            return False
        return rows.residual <= limit
