"""A short run of alternating updates, for starts that are rough fits themselves."""

from numpy.typing import NDArray

from partwise.data import Matrix
from partwise.solvers.alternation import Alternation
from partwise.solvers.block import Block
from partwise.solvers.loop import WINDOW, has_stalled
from partwise.solvers.rules import Position, Updater


def briefly_fitted(
    matrix: Matrix,
    factors: tuple[NDArray, NDArray],
    updaters: tuple[Updater, Updater | None],
    *,
    most: int,
    tol: float = 0.0,
    window: int = WINDOW,
) -> tuple[NDArray, NDArray]:
    """A and B after a brief run of the accelerated alternation."""
    A, B = factors
    rows = Block(matrix, *updaters, Position.at(A), B)
    solver = Alternation(rows, B, updaters[1], accelerated=True)
    return run_briefly(solver, most=most, tol=tol, window=window)


def run_briefly(
    solver: Alternation, *, most: int, tol: float, window: int
) -> tuple[NDArray, NDArray]:
    """The best factors after `most` iterations, or once a `window` gains under the share `tol`."""
    history: list[float] = []
    while len(history) < most and not has_stalled(history, tol, window=window):
        history.append(solver.step())
    return solver.leader.factors
