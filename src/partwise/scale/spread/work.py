"""What is done to each block of rows, wherever it lives."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.data import Ratio, Statistics
from partwise.penalties.terms import Measures, Terms
from partwise.scale.rows import settled
from partwise.scale.spread.home import Part
from partwise.solvers.block import Block
from partwise.solvers.rules import Pace, Position, Updater

_STARTING_STEPS, _RECOVERING_STEPS, _SETTLING_GAIN = 8, 50, 1e-4


class Rules(NamedTuple):
    rows: Updater
    columns: Updater | None  # for its statistics; None if all of B is held
    terms: Terms | None = None  # by which to measure A, in a fit with penalties


@dataclass(frozen=True)
class Figures:
    """All that leaves a block in one iteration. None is for what it did not come to know."""

    statistics: Statistics | None
    change: float | None
    loss: float | None
    measures: Measures | None

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(*map(_sum, vars(self).values(), vars(other).values()))


def _sum(a: Any, b: Any) -> Any:
    if isinstance(a, Measures):
        return Measures(*map(_sum, a, b))._replace(norms=np.hypot(a.norms, b.norms))
    return None if a is None or b is None else a + b


def begin(part: Part, rules: Rules, B: NDArray) -> tuple[Position, Figures]:
    block = _block(part, rules, B, _STARTING_STEPS)
    statistics = block.statistics if rules.columns else None
    return block.position, Figures(statistics, None, block.loss, _measures(block, rules))


def advance(
    part: Part, rules: Rules, B: NDArray, pace: Pace, ahead: NDArray | None
) -> tuple[Position, Figures]:
    # A view is not the same B, so the block does not measure a loss that nobody wants.
    block = _block(part, rules, B).advanced(B.view(), pace, ahead)
    statistics = block.statistics if rules.columns else None
    loss = block.loss if block.change is None or isinstance(statistics, Ratio) else None
    change = None if part.position is None else block.change
    return block.position, Figures(statistics, change, loss, _measures(block, rules))


def loss(part: Part, rules: Rules, B: NDArray) -> tuple[None, float]:
    return None, part.matrix.divergence(_block(part, rules, B).A, B)


def squared_residual(part: Part, rules: Rules, B: NDArray) -> tuple[None, NDArray]:
    """Its sum over the rows, and their number."""
    return None, np.array([_block(part, rules, B).residual ** 2, 1]) * part.matrix.shape[0]


def exact_sums(part: Part, rules: Rules, B: NDArray) -> tuple[None, NDArray]:
    """The loss in double precision, and then the squared norm of each component of A."""
    assert part.observed is not None
    A = _block(part, rules, B).A
    return None, np.r_[part.observed.divergence(A, B), np.einsum("ai,ai->a", A, A, dtype=float)]


def weights(
    part: Part, rules: Rules, B: NDArray, order: NDArray, gains: NDArray, dtype: Any
) -> tuple[None, NDArray]:
    return None, (_block(part, rules, B).A[order].T * gains).astype(dtype, order="C")


def _measures(block: Block, rules: Rules) -> Measures | None:
    return None if rules.terms is None else rules.terms.measure(block.A)


def _block(part: Part, rules: Rules, B: NDArray, steps: int = _RECOVERING_STEPS) -> Block:
    """The part against B. A missing A is fitted anew, so a lost block costs only time."""
    matrix, position, B = part.matrix, part.position, np.require(B, requirements=["C", "W"])
    if position is None:
        fitted = settled(matrix, rules.rows, B, steps=steps, gain=_SETTLING_GAIN)
        position = Position.at(fitted.rows.A)
    point, solved = (np.require(A, matrix.dtype, ["C", "W"]) for A in position[:2])
    return Block(matrix, rules.rows, rules.columns, Position(point, solved), B)
