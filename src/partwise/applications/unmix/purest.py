"""The purest pixels: extreme ones, and the means of the clusters around them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from partwise.applications.unmix.anomalies import ODD_SHARE, usual_pixels
from partwise.applications.unmix.mixing import amounts, distances, some_rows, thinned
from partwise.applications.unmix.subspace import Subspace, subspace
from partwise.data import Quadratic
from partwise.selection import match_components
from partwise.solvers.rules import CoordinateDescent, Pace, Position
from partwise.starts.corners import largest_simplex

ROUGHLY_PURE, PURE = 0.8, 0.85  # one material's least share of a pixel's signal
ODD_MISFIT = 5  # times the median
ODD_HANDICAP = 1.2
TRIAL_PIXELS, MOST_PIXELS = 3000, 30_000  # on which guesses are compared, and the best is finished
MOST_ROUNDS = 20
STEPS, SWEEPS = 4, 8  # of coordinate descent, to bring the amounts up to date in a round
SETTLED = 0.01  # in tolerances


@dataclass(frozen=True)
class Guess:
    """Spectra, each the mean of `counts` of the `pixels`; the first `held` are known."""

    spectra: NDArray
    held: int
    pixels: NDArray
    space: Subspace
    counts: NDArray


def extremes(X: NDArray, space: Subspace, known: NDArray, seed: int) -> Iterator[Guess]:
    """Sets of extreme pixels, since no one way of measuring suits dark, shaded and odd pixels."""
    pixels, rank = np.arange(len(X)), space.rank
    points = space.coordinates(X)
    views = [(pixels, space, points[:, :rank])]
    if len(X) * ODD_SHARE >= rank and not space.is_white:
        usual = usual_pixels(points)
        space = subspace(X[thinned(usual, MOST_PIXELS)], rank, seed)
        views.append((usual, space, space.signal(X)[usual]))
    for pixels, space, points in views:
        picked = {tuple(sorted(largest_simplex(each))): None for each in _geometries(points, space)}
        for picks in picked:
            spectra = with_known(X[pixels[list(picks)]].astype(np.float64), known)
            yield Guess(spectra, len(known), pixels, space, np.ones(rank, int))


def purest(X: NDArray, trial: NDArray, guesses: list[Guess], rng: np.random.Generator) -> Guess:
    """The means of pure pixels, from whichever guess leads to the best fit."""
    tried = [_clustered(X[some_rows(guess.pixels, TRIAL_PIXELS, rng)], guess) for guess in guesses]
    # The oddest pixels may be a rare material's purest, so leaving them out must plainly pay.
    handicaps = [1 if len(guess.pixels) == len(X) else ODD_HANDICAP for guess in tried]
    misfit = [_misfits(trial, guess.spectra).mean() for guess in tried]
    best = tried[int(np.argmin(np.multiply(misfit, handicaps)))]
    pixels = some_rows(X, MOST_PIXELS, rng)
    misfits = _misfits(pixels, best.spectra)
    is_usual = misfits <= ODD_MISFIT * np.median(misfits) + best.space.tolerance
    return _recentred(pixels[is_usual], best, PURE, best.space.reach)


def with_known(spectra: NDArray, known: NDArray) -> NDArray:
    """The known spectra first, each in place of the found one that is most like it."""
    if not len(known):
        return spectra
    return np.vstack([known, np.delete(spectra, match_components(known, spectra)[0], axis=0)])


def _geometries(points: NDArray, space: Subspace) -> Iterator[NDArray]:
    """The points as they are; as mixtures that sum to one; and freed of their brightness."""
    yield points
    mean = points.mean(axis=0)
    spreads, axes = np.linalg.eigh((points - mean).T @ (points - mean) / len(points))
    height = np.full(len(points), np.sqrt(max(spreads[-1], 0)) + space.tolerance)
    yield np.column_stack([(points - mean) @ axes[:, 1:], height])
    brightness = points @ mean / np.linalg.norm(mean)
    yield points / np.maximum(brightness, 20 * space.tolerance)[:, None]


def _misfits(X: NDArray, spectra: NDArray) -> NDArray:
    """Not squared, so that a few anomalies do not decide their mean."""
    return distances(X, amounts(X, spectra), spectra)


def _clustered(X: NDArray, guess: Guess) -> Guess:
    """Where materials vary, a wide net first draws each spectrum away from stray extremes."""
    if guess.space.is_white:
        return guess
    return _recentred(X, _recentred(X, guess, ROUGHLY_PURE, np.inf), PURE, guess.space.reach)


def _recentred(X: NDArray, guess: Guess, purity: float, tolerance: float) -> Guess:
    """Move each spectrum to the mean of the pixels that are pure in it, until it stays put.

    An extreme pixel is extreme partly by noise and variability; the middle of its cluster is not.
    """
    points, corners = guess.space.coordinates(X), guess.space.coordinates(guess.spectra)
    weights = np.ascontiguousarray(amounts(points, corners).T)
    for _ in range(MOST_ROUNDS):
        weights = _updated(weights, points, corners)
        members = _pure(weights, corners, purity, tolerance)
        members[: guess.held] = False
        masses = members.sum(axis=1, keepdims=True)
        moved = np.divide(members @ points, masses, out=corners.copy(), where=masses > 0) - corners
        corners += moved
        if np.linalg.norm(moved, axis=1).max() <= SETTLED * guess.space.tolerance:
            break
    sums = members.astype(X.dtype) @ X
    spectra = np.divide(sums, masses, out=guess.spectra.copy(), where=masses > 0)
    return replace(guess, spectra=spectra, counts=masses[:, 0].clip(1))


def _updated(weights: NDArray, points: NDArray, corners: NDArray) -> NDArray:
    """The amounts, (corners, points), after the corners have moved a little."""
    rule = CoordinateDescent(np.ones(len(corners), bool), SWEEPS)
    position, statistics = Position.at(weights), Quadratic(corners @ corners.T, corners @ points.T)
    for _ in range(STEPS):
        position = rule.step(position, statistics, corners, Pace(momentum=0.5))
    return position.solved


def _pure(weights: NDArray, corners: NDArray, purity: float, tolerance: float) -> NDArray:
    """Which points are pure in each corner, as a mask like their `weights`.

    The corner must make up `purity` of the point's fit, which at equal brightness must lie within
    `tolerance` of it.
    """
    gram = corners @ corners.T
    squared_sizes = gram.diagonal()[:, None]
    along, parts = gram @ weights, np.sqrt(squared_sizes) * weights
    squared_fits = np.einsum("ai,ai->i", along, weights)
    is_near = along**2 >= np.maximum(squared_sizes - tolerance**2, 0) * squared_fits
    return is_near & (parts > purity * parts.sum(axis=0))
