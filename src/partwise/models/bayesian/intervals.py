"""Credible intervals, from Gibbs draws or, for the product, from the variational fit."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data.statistics import pair_places, pair_products
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.fitting.settings import require_choice
from partwise.models.statistics import diagonal

MOST_ENTRIES = 100_000_000  # of one interval for the product
_BLOCK = 1 << 22


def credible_interval(
    result: Factorization, of: str = "product", *, level: float = 0.9, rows: Any = slice(None)
) -> tuple[NDArray, NDArray]:
    """Lower and upper ends, entry by entry, for the "product" W @ H, for "W" or for "H".

    The product is X's expected value, without its noise. `rows` picks samples: a slice or indices.
    """
    require_choice("of", of, ("product", "W", "H"))
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, not {level!r}")
    if reason := why_unavailable(result, of):
        raise InputError(reason)
    rows = np.atleast_1d(np.arange(len(result.W))[rows])
    if of == "product" and len(rows) * result.H.shape[1] > MOST_ENTRIES:
        raise InputError(f"that is over {MOST_ENTRIES:,} intervals; ask for some `rows` at a time")
    if "W_draws" in result.extras:
        lower, upper = _from_draws(result, of, rows, level)
    else:
        lower, upper = _from_covariances(result, rows, level)
    if (dispersion := result.settings["dispersion"]) > 1:  # as quasi-likelihood does
        more = (np.sqrt(dispersion) - 1) * (upper - lower) / 2
        lower, upper = np.maximum(lower - more, 0), upper + more
    unit = 1.0 if of == "H" else result.settings["scale"]
    return lower * unit, upper * unit


def why_unavailable(result: Factorization, of: str) -> str | None:
    """Why `credible_interval(result, of)` cannot be given, or None if it can."""
    if "W_draws" in result.extras:
        return None
    if "W_covariance" not in result.extras:
        return "only a Bayesian fit with intervals=True has credible intervals"
    # Independent beliefs push the components apart, by many times their doubt if X is tall or wide.
    if of != "product":
        return "intervals for W and H need a fit with method='gibbs' (--set method=gibbs)"
    return None


def covariances(precisions: NDArray, order: NDArray, scales: NDArray) -> NDArray:
    """Each sample's covariance of (scales * w)[order], from its precision of w; both (pairs, n).

    Mean-field variances ignore how components trade off, which makes them much too small.
    """
    pairs = pair_places(len(order))
    rows, columns = order[np.array(np.tril_indices(len(order)))]
    blocks = np.array_split(precisions.T, 1 + precisions.size // _BLOCK)
    result = np.vstack([np.linalg.inv(block[:, pairs])[:, rows, columns] for block in blocks])
    return (result * scales[rows] * scales[columns]).T.astype(np.float32)


def _from_draws(result: Factorization, of: str, rows: NDArray, level: float) -> NDArray:
    W, H = result.extras["W_draws"], result.extras["H_draws"]
    if of != "product":
        return _ends(W[:, rows] if of == "W" else H, level)
    blocks = np.array_split(rows, 1 + len(rows) * H[:, 0].size // _BLOCK)
    return np.hstack([_ends(W[:, block] @ H, level) for block in blocks])


def _ends(draws: NDArray, level: float) -> NDArray:
    """Equal tails or, where that is shorter, from zero: an entry may truly be zero."""
    ordered = np.moveaxis(draws, 0, -1).copy()
    ordered.sort()  # many times faster than np.quantile
    shares = np.array([(1 - level) / 2, (1 + level) / 2, level])
    places = np.rint(shares * (len(draws) + 1)).astype(int).clip(1, len(draws)) - 1
    lower, upper, one_sided = (ordered[..., place].astype(float) for place in places)
    return np.where(one_sided < upper - lower, [0 * lower, one_sided], [lower, upper])


def _from_covariances(result: Factorization, rows: NDArray, level: float) -> NDArray:
    A, B = result.W[rows].T.astype(float) / result.settings["scale"], result.H.astype(float)
    of_A, of_B = result.extras["W_covariance"][:, rows], result.extras["H_covariance"]
    counted = np.full((len(of_A), 1), 2.0)  # a triangle holds each covariance once
    counted[diagonal(result.rank)] = 1
    variance = of_A.T @ (counted * (pair_products(B) + of_B))
    variance += pair_products(A).T @ (counted * of_B)
    return _gamma_ends(A.T @ B, variance, level)


def _gamma_ends(mean: NDArray, variance: NDArray, level: float) -> NDArray:
    """Those of a Gamma with these moments, which is skewed near zero as the posterior is.

    Its cube root is nearly normal (Wilson and Hilferty, 1931), unless its shape is far below 1.
    """
    spread = np.sqrt(np.clip(variance / mean**2, 0, 4)) / 3
    reach = NormalDist().inv_cdf((1 + level) / 2)
    roots = np.array([np.maximum(1 - spread * (spread + z), 0) for z in (reach, -reach)])
    return mean * roots * roots * roots
