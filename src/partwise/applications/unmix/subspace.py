"""The few directions in which spectra vary, and the size of what a mixing model leaves over."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise.applications.unmix.mixing import distances, thinned

SPARE = 6  # directions kept beyond the rank, in which a material's own variability shows
OVERSAMPLING = 8
SAMPLED = 2000  # spectra, on which all but the last step of the power method are made
FINEST = 1e-5  # relative to the spectra: below this, differences are rounding


@dataclass(frozen=True)
class Subspace:
    """`basis` (directions, bands) is orthonormal; the first `rank` hold the signal.

    `tolerance` is how far noise and variability move a spectrum within those, and `leftover` is a
    spectrum's mean squared distance from them. `found` of the directions rise above the noise, and
    `is_white` says that nothing else does.
    """

    basis: NDArray
    rank: int
    tolerance: float
    leftover: float
    found: int
    is_white: bool

    @property
    def reach(self) -> float:
        """How far a pure spectrum may stray: with many components, noise has more ways to go."""
        return self.tolerance * max(1, np.sqrt(self.rank - 1) / 2 if self.is_white else 1)

    def coordinates(self, spectra: NDArray) -> NDArray:
        return (spectra @ self.basis.T.astype(spectra.dtype)).astype(np.float64)

    def signal(self, spectra: NDArray) -> NDArray:
        return self.coordinates(spectra)[:, : self.rank]

    def denoised(self, means: NDArray, counts: NDArray) -> NDArray:
        """Means of `counts` spectra, keeping what lies outside the signal if it beats noise."""
        signal = self.basis[: self.rank]
        outside = means - means @ signal.T @ signal
        noise = 2 * self.leftover / counts
        return means - outside * (noise / np.maximum(np.vecdot(outside, outside), noise))[:, None]


def directions(X: NDArray, count: int, seed: int) -> tuple[NDArray, NDArray]:
    """The leading right singular vectors of X as rows, and their singular values."""
    width = min(count + OVERSAMPLING, *X.shape)
    basis = np.random.default_rng(seed).standard_normal((X.shape[1], width)).astype(X.dtype)
    sample = thinned(X, SAMPLED)
    for rows in (sample, sample, X):
        # Orthonormal on both sides, or weak directions would drown in single precision.
        basis = np.linalg.qr(rows.T @ whitened(rows @ basis)[0]).Q
    _, values, rotation = whitened(X @ basis)
    return (basis @ rotation).T[:count], values[:count]


def whitened(tall: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """U, s and V of a tall matrix, through its small Gram matrix in double precision."""
    exact = tall.astype(np.float64)
    squares, rotation = np.linalg.eigh(exact.T @ exact)
    values = np.sqrt(np.maximum(squares[::-1], 1e-15 * squares[-1] or 1))
    return (exact @ (rotation[:, ::-1] / values)).astype(tall.dtype), values, rotation[:, ::-1]


def subspace(X: NDArray, rank: int, seed: int) -> Subspace:
    samples, bands = X.shape
    basis, values = directions(X, rank + SPARE, seed)
    signal = basis[:rank].astype(X.dtype)
    leftover = float(np.mean(distances(X, X @ signal.T, signal) ** 2))
    white = leftover * samples / max((samples - rank) * (bands - rank), 1)
    # White noise alone gives the next direction this variance (Marchenko-Pastur). Any more is
    # variability, and the signal directions have taken the larger part of that.
    edge = white * (1 + np.sqrt(bands / samples)) ** 2
    structured = max(np.sum(values[rank : rank + 1] ** 2) / samples - edge, 0)
    rounding = (FINEST * values[0]) ** 2 / samples
    tolerance = np.sqrt(4 * white + 9 * structured + rounding)
    found = int(np.sum(values[:rank] ** 2 / samples > 1.2 * edge + rounding))
    is_white = bool(structured <= edge / 4 + rounding)
    return Subspace(basis, rank, float(tolerance), leftover + rounding, found, is_white)
