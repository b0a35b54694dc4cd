"""What is kept of a stream: H, and a fading sum of the statistics of the batches behind it."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.data import Matrix, Observations, Quadratic, Ratio
from partwise.fitting.planner import Plan, plan
from partwise.fitting.settings import Settings
from partwise.losses import Loss
from partwise.penalties.terms import Terms
from partwise.scale.rows import settled
from partwise.solvers.alternation import Iterate
from partwise.solvers.penalised import Penalised, Side
from partwise.solvers.rules import Pace, Position, Updater

_GAIN = 3e-3  # a step on a batch's W that lowers its loss by less than this share is the last
_LEAST = 1e-12  # of B, whose largest entry starts at 1: multiplying cannot leave zero
_SURE_SQUARES = 1e-20  # a smaller sum may have lost its terms to underflow


def fewest_rows(rank: int) -> int:
    """How many rows an ordinary fit needs to find the components, if roughly."""
    return max(256, 16 * rank)


class Learning(NamedTuple):
    """How one batch is learnt."""

    kept: float | None = None  # the share of the past that remains; None: more as the stream grows
    steps: int = 30  # the most that are spent on the batch's W
    net_W: tuple[float, float] = 0.0, 0.0  # L1 and L2 strengths, in X's units
    net_H: tuple[float, float] = 0.0, 0.0  # likewise, for each row of X


class Batch(NamedTuple):
    """Rows, packed in a stream's units."""

    matrix: Matrix
    squares: float | None  # their sum, where it can spare a pass over the entries


@dataclass(eq=False)
class Stream:
    """X / scale ≈ A.T @ B, with H = unit * B.

    Under coordinate descent the past is a Quadratic, in `gram` and `cross`. Under the
    multiplicative rule, B is the mean of the batches' updates, each weighted by its denominator;
    `mass` sums those.
    """

    B: NDArray
    scale: float
    unit: float
    rule: str
    lengths: NDArray  # of B's rows at the start
    seen: int = 0  # rows
    weight: float = 0.0  # rows, each counted by how much of it is remembered
    past: dict[str, NDArray] = field(default_factory=dict)

    @classmethod
    def at(cls, H: NDArray, first: Observations) -> "Stream":
        """A stream with no past, in the units of its first rows."""
        chosen, unit = plan(first, Settings(len(H))), float(H.max()) or 1.0
        B: NDArray = np.ascontiguousarray(H / np.float64(unit), chosen.precisions[0])
        lengths = _lengths(B)
        return cls(B, first.scale, unit, chosen.rule, np.where(lengths > 0, lengths, 1))

    @property
    def H(self) -> NDArray:
        return np.multiply(self.B, self.unit, dtype=float)

    def W(self, A: NDArray) -> NDArray:
        return np.multiply(A.T, self.scale / self.unit, dtype=float, order="C")

    def in_units(self, rows: Observations) -> Observations:
        return replace(rows, scale=self.scale)

    def admit(self, rows: Observations) -> None:
        """Give up single precision, if it cannot hold these rows."""
        if self.B.dtype != float and not self.in_units(rows).suits_single_precision:
            self.B = self.B.astype(float)

    def packed(self, rows: Observations) -> Batch:
        matrix = self.in_units(rows).pack(self.B.dtype)
        if self.rule != "cd" or not matrix.is_complete:
            return Batch(matrix, None)
        squares = rows.numbers.squares / self.scale / self.scale
        return Batch(matrix, squares if _SURE_SQUARES < rows.numbers.squares < np.inf else None)

    def fitted(self, batch: Batch, how: Learning, A: NDArray | None, gain: float) -> Iterate:
        """The batch against the present B, from `A` if given."""
        own = self._updaters(batch.matrix, how, 0)[0]
        limits: dict[str, Any] = {"steps": how.steps, "gain": gain, "squares": batch.squares}
        return settled(batch.matrix, own, self.B, A, **limits)

    def learn(self, batch: Batch, how: Learning, A: NDArray | None = None) -> Iterate:
        """Fit the batch, from `A` if given, and then move B. Return the batch as it was fitted."""
        matrix, count = batch.matrix, batch.matrix.shape[0]
        # A window that grows as the root of the stream outlives its poor start, and still settles.
        window = (self.seen * fewest_rows(len(self.B))) ** 0.5
        kept = window / (window + count) if how.kept is None else how.kept
        weight = kept * self.weight + count
        self.B = self._awake(matrix, revive=not any(how.net_W + how.net_H))
        fitted = self.fitted(batch, how, A, _GAIN)
        columns = self._updaters(matrix, how, weight if self.rule == "cd" else count)[1]
        A = fitted.rows.A
        if self.rule == "cd":
            B, past = self._descended(columns, matrix.T.quadratic(A), A, kept)
        else:
            ratio = columns.statistics(matrix.T, self.B, A, False).ratio(self.B)
            B, past = self._averaged(columns, ratio, A, kept, matrix.loss)
        if not (any(how.net_W) and any(how.net_H)):  # nothing else keeps the scale from drifting
            B *= (self.lengths / np.maximum(_lengths(B), _LEAST))[:, None]
        self.B, self.past, self.seen, self.weight = B, past, self.seen + count, weight
        return fitted

    def _descended(
        self, columns: Updater, total: Quadratic, A: NDArray, kept: float
    ) -> tuple[NDArray, dict]:
        if self.past:
            gram, cross = self.past["gram"], self.past["cross"]
            total += Quadratic(kept * gram, kept * cross, bool(self.past["per_column"]))
        past = {"gram": total.gram, "cross": total.cross, "per_column": np.array(total.per_sample)}
        return columns.step(Position.at(self.B), total, A, Pace()).point, past

    def _averaged(
        self, columns: Updater, ratio: Ratio, A: NDArray, kept: float, loss: Loss
    ) -> tuple[NDArray, dict]:
        B = self.B
        # A start with no past weighs as much as its first batch, which would else wipe it out.
        mass = ratio.denominator + (kept * self.past["mass"] if self.past else ratio.denominator)
        moved = columns.step(Position.at(B), ratio, A, Pace()).point
        damping = 1.0 if 0 <= getattr(loss, "beta", 1) <= 2 else loss.exponent
        moved -= B
        moved *= damping * ratio.denominator / (mass + np.finfo(B.dtype).tiny)
        moved += B
        return np.maximum(moved, _LEAST, out=moved), {"mass": mass}

    def _awake(self, matrix: Matrix, *, revive: bool) -> NDArray:
        """B, with a start for components that have died and for columns not yet observed."""
        B = self.B
        if revive and (dead := B.max(axis=1) <= _LEAST).any():
            picks = np.random.default_rng(self.seen).random((dead.sum(), matrix.shape[0])) ** 8
            mixes = np.maximum(matrix.T.cross(picks.astype(B.dtype)), 0)
            B = B.copy()
            B[dead] = mixes / (mixes.max() or 1)
        if self.rule == "mu" and not self.past:
            B = np.maximum(B, _LEAST)
        if self.rule == "mu" and not matrix.is_complete and self.past:
            B = np.where(self.past["mass"].any(axis=0), B, B.mean(axis=1, keepdims=True))
        return B

    def _updaters(self, matrix: Matrix, how: Learning, rows: float) -> tuple[Updater, Updater]:
        """What moves A, and what moves B on the statistics of this many rows."""
        rules, is_free = Plan(self.rule, True, (), None), np.ones(len(self.B), bool)
        own, columns = (rules.updater(matrix, axis, is_free) for axis in (0, 1))
        if not any(how.net_W + how.net_H):
            return own, columns
        loss_unit = self.scale ** getattr(matrix.loss, "beta", 0)
        W_side = _side(how.net_W, self.scale / self.unit, 1 / loss_unit)
        H_side = _side(how.net_H, self.unit, rows / loss_unit)
        is_mu = self.rule == "mu"
        return Penalised(own, W_side, H_side, is_mu), Penalised(columns, H_side, W_side, is_mu)


def _lengths(B: NDArray) -> NDArray:
    return np.sqrt(np.einsum("aj,aj->a", B, B))


def _side(net: tuple[float, float], unit: float, share: float) -> Side:
    return Side(Terms(plain_l1=net[0] * unit * share, plain_l2=net[1] * unit**2 * share))
