"""A model's fit on the engine's schedule: its options, its restarts and its result."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from partwise.data import Matrix, Observations
from partwise.fitting.planner import plan
from partwise.fitting.restarts import Attempt, best_of, warn_if_cut_short
from partwise.fitting.result import Factorization, factorization
from partwise.fitting.settings import Settings
from partwise.solvers.loop import Callback
from partwise.solvers.schedule import SINGLE_RESOLUTION, Descent, Schedule

Start = Callable[[int, np.random.Generator], Any]  # from a restart's number to its factors


@dataclass(eq=False)
class Course:
    """One fit of one model. Solvers see `matrix`, which is X / scale in the precision reached."""

    resolution: ClassVar[float] = SINGLE_RESOLUTION  # see `Schedule`

    model: str
    observed: Observations
    rank: int
    _: KW_ONLY
    span: int = 1  # each component costs as much as this many of plain NMF
    restarts: int = 1
    max_iter: int = 2000
    tol: float = 1e-4
    seed: Any = 0
    progress: bool | None = None
    callback: Callback | None = None
    warn: bool = True

    def __post_init__(self) -> None:
        Settings(self.rank, restarts=self.restarts, max_iter=self.max_iter, tol=self.tol)
        self.precisions = plan(self.observed, Settings(self.rank * self.span)).precisions
        self.matrix: Matrix = self.observed.pack(self.precisions[0])

    def factor(self, values: Any) -> NDArray:
        """`values` as the kernels need a factor to be."""
        values = values.toarray() if hasattr(values, "toarray") else values
        return np.ascontiguousarray(values, self.matrix.dtype)

    def attempt(self, start: Callable[[], Any], solver: Callable[[Any], Descent]) -> Attempt:
        """Descend from `start()`. `solver(factors)` is called again if the precision changes."""

        def in_precision(factors: Any, dtype: type) -> Descent:
            if self.matrix.dtype != dtype:  # later restarts keep it
                self.precisions, self.matrix = (dtype,), self.observed.pack(dtype)
            return solver(factors)

        schedule = Schedule(
            [start], in_precision, self.precisions, self.tol, self.observed, self.resolution
        )
        leader, run = schedule.run(self.max_iter, self.callback, self.progress)
        if not len(run.history):  # interrupted before the first iteration ended
            raise KeyboardInterrupt
        # Rounding can take an objective below zero, or below what a finer precision then finds.
        history = np.maximum.accumulate(run.history[::-1].clip(0))[::-1]
        return Attempt(leader.factors, leader.loss, history[-1], replace(run, history=history))

    def best(self, start: Start, solver: Callable[[Any], Descent]) -> tuple[Any, dict[str, Any]]:
        """The factors from the best restart, and the record that `factorization` takes."""
        return self.best_of(lambda number, rng: self.attempt(partial(start, number, rng), solver))

    def best_of(self, attempt: Callable[[int, np.random.Generator], Attempt]) -> tuple[Any, dict]:
        self.observed.require_entries()
        negligible = self.observed.size * max(self.tol, 1e-8) ** 1.5
        return best_of(attempt, self.restarts, self.seed, negligible=negligible)

    def factorization(
        self,
        W: NDArray,
        H: NDArray,
        record: dict[str, Any],
        *,
        extras: dict[str, NDArray] | None = None,
        **settings: Any,
    ) -> Factorization:
        """The result. W and H are in X's units, and the record's losses on the packed scale."""
        observed, record = self.observed, record | {"loss": max(record["loss"], 0.0)}
        for name in "loss", "history", "restart_losses":
            record[name] = record[name] * observed.loss_unit
        for name in "rank", "restarts", "max_iter", "tol", "seed":
            settings[name] = getattr(self, name)
        W, H = (np.ascontiguousarray(factor, observed.dtype) for factor in (W, H))
        result = factorization(observed, W, H, record, settings, model=self.model, extras=extras)
        if self.warn:
            warn_if_cut_short(result, self.max_iter, self.tol)
        return result
