"""The Gibbs sampler: sweeps over both sides, and the means of their draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.models.ratings.side import SHIFT, Lines, Side, with_ones
from partwise.models.ratings.sketches import entry_patterns, spectral_start
from partwise.solvers.bundles import Noise, as_table
from partwise.solvers.loop import iterate

BURN_IN = 0.2
# Components slowly turn into one another, and a mean over a longer stretch would blur them.
MOST_AVERAGED = 80
SLOW_DRAWS = 3  # sweeps for each draw of the priors and weights, which move far less than factors


class Chain:
    """Starts from a CSR matrix X, whose unstored entries are unknown."""

    def __init__(self, X: Any, rank: int, rng: np.random.Generator) -> None:
        noise, self.patterns = Noise(rng), entry_patterns(X, rng)
        self.sides, self.sweeps, self.is_settled = [], 0, False
        for side, start in enumerate(spectral_start(X, rank, rng)):
            factors = rng.uniform(-0.15, 0.15, (1 + rank, X.shape[side]))
            factors[1 : 1 + len(start)] = np.maximum(start, -SHIFT)
            self.sides.append(Side(side, factors, noise))

    def sample(self, X: Any, sweeps: int, progress: bool | None = None) -> tuple[Lines, Lines]:
        """The rows and the columns. A later call goes on from here, and its X may hold more."""
        rows, columns = self.sides
        rows.observe(X, self.patterns[1])
        columns.observe(X.T.tocsr(), self.patterns[0])
        burn_in = max(int(BURN_IN * sweeps), sweeps - MOST_AVERAGED)
        means = _average(self._sweep, sweeps, burn_in, progress)
        found = list(map(_lines, self.sides, (means[:5], means[5:]), self.patterns))
        effects = found[0].factors[1:].std(axis=1) * found[1].factors[1:].std(axis=1)
        order = np.r_[0, 1 + np.argsort(-effects)]
        return found[0].reordered(order), found[1].reordered(order)

    def _sweep(self, is_counted: bool) -> list[Any]:
        self.is_settled |= is_counted
        is_whole = not self.is_settled or self.sweeps % SLOW_DRAWS == 0
        for own, other in (self.sides, self.sides[::-1]):
            if is_whole:
                own.draw_prior()
            squares = own.draw_factors(other.table, other.weights)
            # Weights multiply, so the rows alone carry the level of the noise. And a line that got
            # its own weight too early would, if it were fitted badly, stay so.
            if self.is_settled and is_whole:
                own.draw_weights(squares)
                if own is self.sides[0]:
                    own.draw_typical_weight()
            elif not self.is_settled and own is self.sides[0]:
                own.share_one_weight(squares)
        self.sweeps += 1
        names = "table", "weights", "coefficients", "precisions", "typical_weight"
        return [getattr(side, name) for side in self.sides for name in names]


def place(
    X: Any, side: int, known: Lines, other: Lines, sweeps: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Factors and weights for more lines like `known`, the rows of X, with `other` held."""
    new = Side(side, np.repeat(known.newcomer[:, None], X.shape[0], axis=1), Noise(rng))
    new.observe(X, other.patterns, known.fewest)
    new.set_prior(known.coefficients, known.precisions)
    new.weights[:] = new.typical_weight = float(known.typical_weight)
    held = as_table(with_ones(other.factors, 1 - side).T)

    def sweep(is_counted: bool) -> list[NDArray]:
        squares = new.draw_factors(held, other.weights)
        if is_counted:
            new.draw_weights(squares)
        return [new.table, new.weights]

    table, weights = _average(sweep, sweeps, int(BURN_IN * sweeps), False)
    return table.T[new.free], weights


class _Average:
    """A solver for the one loop, which sums what each sweep returns after the burn-in."""

    def __init__(self, sweep: Callable[[bool], list[Any]], burn_in: int) -> None:
        self.sweep, self.count = sweep, -burn_in
        self.sums: list[NDArray] = []

    def step(self) -> float:
        arrays, self.count = self.sweep(self.count >= 0), self.count + 1
        if self.count == 1:
            self.sums = [np.array(array, np.float32) for array in arrays]
        elif self.count > 1:
            for total, array in zip(self.sums, arrays, strict=True):
                total += array
        return 0.0


def _average(
    sweep: Callable[[bool], list[Any]], sweeps: int, burn_in: int, progress: bool | None
) -> list[NDArray]:
    chain = _Average(sweep, burn_in)
    if iterate(chain, max_iter=sweeps, tol=0, progress=progress, label="sampling").interrupted:
        raise KeyboardInterrupt
    return [np.asarray(total / chain.count) for total in chain.sums]


def _lines(side: Side, means: list[NDArray], patterns: NDArray) -> Lines:
    table, weights, coefficients, precisions, typical = means
    factors = table.T[side.free]
    newcomer = factors[:, side.counts <= np.quantile(side.counts, 0.2)].mean(axis=1)
    return Lines(
        factors, weights, patterns, coefficients, precisions, typical, side.fewest, newcomer
    )
