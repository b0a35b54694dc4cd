"""What is done to each block of rows, wherever it lives."""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from partwise.data import Labelled, Observations, Ratio, Statistics, observe
from partwise.scale.rows import settled
from partwise.scale.spread.home import Part
from partwise.solvers.block import Block
from partwise.solvers.rules import Pace, Position, Updater

_FEWEST_SAMPLED = 4  # rows for each component
_STARTING_STEPS, _RECOVERING_STEPS, _SETTLING_GAIN = 8, 50, 1e-4


class Rules(NamedTuple):
    rows: Updater
    columns: Updater | None  # None if all of B is held


@dataclass(frozen=True)
class Figures:
    """All that leaves a block in one iteration. None is for what it did not come to know."""

    statistics: Statistics | None
    change: float | None
    loss: float | None

    def __add__(self, other: "Figures") -> "Figures":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Figures(*(None if a is None or b is None else a + b for a, b in pairs))


def checked_block(
    block: Any, rows: slice, labels: tuple[Any, Any], entries: dict[str, Any]
) -> Observations:
    """`observe`, with a bad entry named by its place in the whole. `entries` are its keywords."""
    names: Any = labels[0] or range(rows.start, rows.stop)
    observed = observe(Labelled(block, names, labels[1]), **entries)
    return replace(observed, row_labels=None, column_labels=None)


def sampled(X: Any, share: float, entries: float, rank: int) -> Any:
    """A block's `share` of a random sample of rows that has about this many entries in all."""
    count = X.shape[0]
    wanted = share * max(count * entries / (X.size + count), _FEWEST_SAMPLED * rank)
    rows = np.random.default_rng(count).choice(count, min(count, math.ceil(wanted)), replace=False)
    return X[np.sort(rows)]


def digest(*matrices: Any) -> str:
    """Of arrays and CSR arrays: equal only for equal contents."""
    hashed = hashlib.sha256()
    for X in matrices:
        for array in (X.data, X.indices, X.indptr) if sp.issparse(X) else (X,):
            hashed.update(repr((X.shape, array.dtype, array.flags.f_contiguous)).encode())
            hashed.update(array.ravel(order="K"))
    return hashed.hexdigest()


def begin(part: Part, rules: Rules, B: NDArray) -> tuple[Position, Figures]:
    block = _block(part, rules, B, _STARTING_STEPS)
    return block.position, Figures(block.statistics if rules.columns else None, None, block.loss)


def advance(
    part: Part, rules: Rules, B: NDArray, pace: Pace, ahead: NDArray | None
) -> tuple[Position, Figures]:
    # A view is not the same B, so the block does not measure a loss that nobody wants.
    block = _block(part, rules, B).advanced(B.view(), pace, ahead)
    statistics = block.statistics if rules.columns else None
    is_wanted = block.change is None or isinstance(statistics, Ratio)
    change = None if part.position is None else block.change
    return block.position, Figures(statistics, change, block.loss if is_wanted else None)


def loss(part: Part, rules: Rules, B: NDArray) -> tuple[None, float]:
    return None, part.matrix.divergence(_block(part, rules, B).A, B)


def exact_loss(part: Part, rules: Rules, B: NDArray) -> tuple[None, float]:
    assert part.observed is not None
    return None, part.observed.divergence(_block(part, rules, B).A, B)


def squared_residual(part: Part, rules: Rules, B: NDArray) -> tuple[None, float]:
    return None, _block(part, rules, B).residual ** 2 * part.matrix.shape[0]


def squared_norms(part: Part, rules: Rules, B: NDArray) -> tuple[None, NDArray]:
    A = _block(part, rules, B).A
    return None, np.einsum("ai,ai->a", A, A, dtype=float)


def weights(
    part: Part, rules: Rules, B: NDArray, order: NDArray, gains: NDArray, dtype: Any
) -> tuple[None, NDArray]:
    return None, (_block(part, rules, B).A[order].T * gains).astype(dtype, order="C")


def _block(part: Part, rules: Rules, B: NDArray, steps: int = _RECOVERING_STEPS) -> Block:
    """The part against B. A missing A is fitted anew, so a lost block costs only time."""
    matrix, position, B = part.matrix, part.position, np.require(B, requirements=["C", "W"])
    if position is None:
        A = settled(matrix, rules.rows, B, steps=steps, gain=_SETTLING_GAIN).rows.A
        position = Position.at(A)
    point, solved = (np.require(A, matrix.dtype, ["C", "W"]) for A in position[:2])
    return Block(matrix, *rules, Position(point, solved), B)
