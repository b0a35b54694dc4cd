"""The rows of a sparse matrix whose unstored entries are unknown, for coordinate steps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.bundles import relax
from partwise.kernels.memory import aligned
from partwise.kernels.packing import register_width, round_up
from partwise.kernels.threads import run

LANES = register_width(np.float32)
LONG = 256  # entries, beyond which a row goes alone, so that a bundle's work stays in the cache
_POOL = 1 << 17


class Prior(NamedTuple):
    """A normal distribution for each entry of a table, cut off below."""

    means: NDArray  # a table
    precisions: NDArray  # one for each component; infinity holds it as it is
    floors: NDArray  # one for each component


class Noise:
    """Standard normal numbers, as runs from one pool: fresh ones would cost more than the steps."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.pool = rng, rng.standard_normal(_POOL, np.float32)

    def runs(self, count: int, length: int) -> tuple[NDArray, NDArray]:
        """The pool, and `count` places in it at which a run of this length may begin."""
        return self.pool, self.rng.integers(_POOL - length, size=count)


def as_table(factor: NDArray) -> NDArray:
    """A factor (lines, components) in single precision, padded with zeros to whole registers."""
    table = aligned((len(factor), round_up(factor.shape[1], LANES)), np.float32)
    table[:, : factor.shape[1]], table[:, factor.shape[1] :] = factor, 0
    return table


class Bundles:
    """A CSR matrix X ≈ own @ other.T, with rows of like length side by side."""

    def __init__(self, X: Any) -> None:
        counts = np.diff(X.indptr)
        order = np.argsort(-counts, kind="stable").astype(np.int32)
        firsts = np.r_[: (alone := np.sum(counts > LONG)), alone : len(order) : LANES]
        self.members = np.diff(firsts, append=len(order))
        lane = np.minimum(np.arange(LANES), self.members[:, None] - 1)
        self.lines = order[firsts[:, None] + lane].ravel()
        strides = np.where(self.members == 1, 1, LANES)
        lengths = counts[order[firsts]] * strides
        lengths += -lengths % (2 * LANES)
        self.starts, self.longest = np.r_[0, np.cumsum(lengths)], int(lengths.max())
        # A row's entries begin in its lane of its bundle, and follow a stride apart.
        bundle = np.repeat(np.arange(len(firsts)), self.members)
        begins, steps = np.empty((2, len(order)), int)
        begins[order] = self.starts[bundle] + np.arange(len(order)) - firsts[bundle]
        steps[order] = strides[bundle]
        places = (begins - steps * X.indptr[:-1]).repeat(counts)
        places += steps.repeat(counts) * np.arange(X.nnz)
        self.indices = np.zeros(self.starts[-1], np.int32)
        self.values = np.full(self.starts[-1], np.nan, np.float32)
        self.indices[places], self.values[places] = X.indices, X.data
        self.ones = [np.ones(size, np.float32) for size in X.shape]

    def relax(
        self,
        own: NDArray,
        other: NDArray,
        prior: Prior,
        *,
        sweeps: int,
        overshoot: float,
        weights: tuple[NDArray, NDArray] | None = None,
        smooth: float = 0.0,
        noise: Noise | None = None,
    ) -> NDArray:
        """Move the table `own` in place, by `sweeps` over its components.

        The steps lower the weighted squared error plus the prior's, or with `noise` they sample
        the posterior. An entry weighs the product of its row's and its column's `weights`. With
        `smooth` above zero the loss is |error| / sqrt(entry) instead, and a square below `smooth`.
        The result is each row's sum of squared errors, without the row's own weight.
        """
        count, reads = len(self.members), sweeps * len(prior.precisions) * LANES
        silence = np.zeros(reads, np.float32), np.zeros(count, np.int64)
        squares = np.empty(len(own), np.float32)
        run(
            relax, len(self.values) * own.shape[1] * (4 + 2 * sweeps),
            self.lines, self.members, self.starts, self.indices, self.values, self.longest,
            own, other, *(weights or self.ones), *prior, sweeps, float(overshoot), float(smooth),
            *(noise.runs(count, reads) if noise else silence), squares,
        )  # fmt: skip
        return squares
