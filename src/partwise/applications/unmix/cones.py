"""Spectra that no pixel shows, as the edges of the tightest cone round the pixels."""

import numpy as np
from numpy.typing import NDArray

from partwise.applications.unmix.mixing import amounts, distances
from partwise.applications.unmix.purest import Guess, with_known
from partwise.applications.unmix.subspace import Subspace, subspace
from partwise.starts.corners import tightest_cone

DARK = 0.5  # of the brightest spectrum
CLUSTER = 5  # pixels, at least
NEARLY_PURE = 0.8  # an edge's share of a pixel
NOISY_BANDS = 0.05  # the share of an edge's bands that may fall below zero


def outside(X: NDArray, guess: Guess) -> float:
    """The RMS distance of the pixels from the cone of the spectra, in tolerances."""
    points, corners = guess.space.signal(X), guess.space.signal(guess.spectra)
    gaps = distances(points, amounts(points, corners), corners)
    return float(np.sqrt(np.mean(gaps**2))) / guess.space.tolerance


def enclosing(X: NDArray, guess: Guess) -> NDArray:
    space = guess.space
    points = space.signal(X)
    corners = tightest_cone(points, space.signal(guess.spectra), space.tolerance / 2)
    return with_known(corners @ space.basis[: space.rank], guess.spectra[: guess.held])


def are_reached(X: NDArray, corners: NDArray, space: Subspace) -> bool:
    """Whether each corner has a bright pixel that points its way, to within the noise."""
    points, rays = space.signal(X), space.signal(corners)
    along = points @ (rays / np.linalg.norm(rays, axis=1, keepdims=True)).T
    aside = np.vecdot(points, points)[:, None] - along**2
    is_bright = along >= np.quantile(along, 0.01, axis=0).clip(10 * space.tolerance)
    return bool(((aside <= space.rank * space.tolerance**2) & is_bright).any(axis=0).all())


def blurred_edges(X: NDArray, spectra: NDArray, seed: int) -> tuple[NDArray, NDArray]:
    """The edges beyond the purest `spectra` where materials vary, and which no cluster is near.

    Variability grows with brightness, so every pixel is brought to one length. The faces are
    blurred, so an edge is also stopped where it would turn negative.
    """
    lengths = np.linalg.norm(spectra, axis=1, keepdims=True)
    rays, inner, span = _unit(X), spectra / lengths, np.linalg.qr(spectra.T).Q
    noise = subspace(rays, len(spectra), seed).tolerance / 4
    outer = _unit(tightest_cone(rays @ span, inner @ span, noise)) @ span.T
    to_zero = np.divide(
        inner, inner - outer, np.ones_like(inner), where=outer < np.minimum(inner, 0)
    )
    steps = np.quantile(to_zero.clip(0), NOISY_BANDS, axis=1, keepdims=True)
    edges = _unit(inner + steps * (outer - inner))
    shares = rays @ np.linalg.pinv(edges)
    near = np.sum(shares > NEARLY_PURE * shares.sum(axis=1, keepdims=True), axis=0)
    return edges.clip(0) * lengths, near < CLUSTER


def are_dark(spectra: NDArray) -> NDArray:
    lengths = np.linalg.norm(spectra, axis=1)
    return lengths < DARK * lengths.max()


def _unit(rows: NDArray) -> NDArray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(np.finfo(rows.dtype).tiny)
