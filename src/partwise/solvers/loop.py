"""The one loop: stopping, history, progress, callbacks and interruption."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

WINDOW = 10  # iterations over which progress is judged
_QUIET_SECONDS = 1.0

Callback = Callable[[int, float], bool | None]


class Solver(Protocol):
    def step(self) -> float:
        """Do one iteration, and return the objective."""


@dataclass(frozen=True)
class Run:
    history: NDArray  # the objective after each iteration
    converged: bool
    interrupted: bool


def iterate(
    solver: Solver,
    *,
    max_iter: int,
    tol: float,
    negligible: float = 0.0,
    confirm: Callable[[], bool] | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    label: str = "fitting",
) -> Run:
    """Step until the objective has converged, `max_iter` is spent or the user interrupts.

    It has converged when WINDOW iterations lower it by no more than `tol` times its size (or
    times `negligible`, if that is larger), and `confirm`, if given, agrees. `tol=0` never stops
    early. `callback(iteration, objective)` stops the loop by returning True. `progress=None`
    shows a bar on long work in a terminal or a notebook.
    """
    history: list[float] = []
    lowest: list[float] = []
    converged = interrupted = False
    bar = _Bar(progress, label)
    try:
        while len(history) < max_iter and not converged:
            history.append(objective := solver.step())
            lowest.append(min(lowest[-1], objective) if lowest else objective)
            if tol and has_stalled(lowest, tol, negligible):
                converged = confirm is None or confirm()
            bar.advance(len(history))
            if callback is not None and callback(len(history), objective):
                break
    except KeyboardInterrupt:
        interrupted = True
    finally:
        bar.close()
    return Run(np.array(history), bool(converged), interrupted)


def has_stalled(
    lowest: list[float], tol: float, negligible: float = 0.0, window: int = WINDOW
) -> bool:
    """Whether the lowest objective so far, given at each iteration, has nearly stopped falling."""
    if len(lowest) <= window:
        return False
    return lowest[-window - 1] - lowest[-1] <= tol * max(abs(lowest[-1]), negligible)


class _Bar:
    """A progress bar that appears, and imports tqdm, only once the work has proved long."""

    def __init__(self, wanted: bool | None, label: str) -> None:
        self.label, self.shown = label, None
        self.due = time.monotonic() + (0 if wanted else _QUIET_SECONDS)
        self.wanted = wanted

    def advance(self, iterations: int) -> None:
        if self.shown is not None:
            self.shown.update()
        elif self.wanted is not False and time.monotonic() >= self.due:
            self.wanted = self.wanted or "ipykernel" in sys.modules or _is_terminal(sys.stderr)
            if self.wanted:
                from tqdm import tqdm

                self.shown = tqdm(desc=self.label, initial=iterations, leave=False)

    def close(self) -> None:
        if self.shown is not None:
            self.shown.close()


def _is_terminal(stream: Any) -> bool:
    return stream is not None and stream.isatty()
