"""Makes measured spectra obey the mixing model: no-data, gaps, spikes and baselines."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise.applications.unmix.mixing import blocks, thinned
from partwise.applications.unmix.subspace import directions, whitened
from partwise.errors import InputError
from partwise.selection.portion import quiet_fit

SPIKE_HEIGHT = 10  # in mean absolute residuals, which is 8 standard deviations of Gaussian noise
SUSPECT_HEIGHT = 8  # in median absolute residuals
ROUNDING = 1e-4  # of the largest value
SAMPLED_SPECTRA, SAMPLED_BANDS = 5000, 64  # enough to learn the usual residual
FEWEST_RECURRENCES = 3
LIKE_HEIGHT = 0.1  # of a band's highest suspect
SPIKE_WIDTH = 4  # bands, at most
FEWEST_BANDS = 16  # for spikes and baselines to be told from spectra


@dataclass(frozen=True)
class Screened:
    """`X` holds the `rows` and `bands` (masks) that carry data, in units of `scale`."""

    X: NDArray
    rows: NDArray
    bands: NDArray
    blank: NDArray  # the rows of zeros, which are left out too but have a known answer
    scale: float


def screen(values: NDArray) -> Screened:
    """Leave out the spectra and bands that hold no measurement, and refuse what cannot be mixed."""
    top, bottom = np.fmax.reduce(values, axis=1), np.fmin.reduce(values, axis=1)
    for row in np.flatnonzero(np.isinf(top) | np.isinf(bottom))[:1]:
        band = np.argmax(np.isinf(values[row]))
        raise InputError(f"spectrum {row + 1} is infinite in band {band + 1}")
    flat = top == bottom
    blank = flat & (top == 0)
    # A constant beyond the range of all real spectra is a fill value, such as -9999 or 65535.
    highest = np.fmax.reduce(top[~flat], initial=0)
    filled = flat & ((top < 0) | (top > 2 * highest)) & (highest > 0)
    rows = ~(np.isnan(top) | blank | filled)
    if not rows.any():
        raise InputError("no spectrum holds any data: all are missing, zero or a fill value")
    _refuse_negative(values, np.where(rows, bottom, 0), float(top[rows].max()))
    X = values if rows.all() else values[rows]
    bands = ~np.isnan(np.fmax.reduce(X, axis=0))
    scale = float(top[rows].max())
    X = np.divide(X if bands.all() else X[:, bands], scale, order="C").astype(
        np.float32, copy=False
    )
    return Screened(X, rows, bands, blank, scale)


def _refuse_negative(values: NDArray, lows: NDArray, highest: float) -> None:
    row = int(lows.argmin())
    if -lows[row] > 0.75 * highest:
        raise InputError(
            f"spectrum {row + 1} holds {lows[row]:g} in band {np.nanargmin(values[row]) + 1}, too"
            f" negative to be noise where the largest value is {highest:g}. If it marks missing"
            " data, name it with --missing; centred or derivative spectra cannot be unmixed"
        )


def fill_gaps(X: NDArray, rank: int, seed: int) -> int:
    """Replace each NaN in X by a low-rank fit to the rest, and return how many there were."""
    rows, bands = np.nonzero(np.isnan(X))
    if len(rows):
        fit = quiet_fit(X, rank, allow_negative=True, seed=seed, tol=1e-3)
        X[rows, bands] = np.vecdot(fit.W[rows], fit.H.T[bands])
    return len(rows)


def remove_spikes(X: NDArray, rank: int, seed: int) -> NDArray:
    """Replace spikes in X by what the other spectra predict, and return their (row, band) pairs.

    A spike is narrow, and far above both its spectrum's and its band's usual misfit. A sharp peak
    that a material really has is predicted by the other spectra, and stays.
    """
    if X.shape[1] < FEWEST_BANDS or len(X) < 2 * rank:
        return np.empty((0, 2), int)
    rows, bands, blunt = _suspects(X, rank, seed)
    if not len(rows):
        return np.empty((0, 2), int)
    # Without the suspects no spike can claim a direction, while a real peak still does.
    measured, blunted = X[rows, bands], blunt[rows, bands]
    towers = _tower(X, blunt, rows, bands)
    X[rows, bands] = np.where(_recur(bands, X.shape) & ~towers, measured, blunted)
    basis = directions(X, rank, seed)[0].astype(X.dtype)
    sample = thinned(X, SAMPLED_SPECTRA)
    usual_in_band = np.abs(sample - sample @ basis.T @ basis).mean(axis=0)
    # On a slope a spike's foot is off the truth, and can claim a direction that would explain it.
    X[rows, bands] = np.where(towers, blunted, measured)
    lines, places = np.unique(rows, return_inverse=True)
    predicted = X[lines] @ basis.T @ basis
    X[rows, bands] = measured

    spectra = X[lines]
    misfit = spectra - predicted
    usual = np.maximum(np.median(np.abs(misfit), axis=1)[places], usual_in_band[bands])
    is_spike = misfit[places, bands] > SPIKE_HEIGHT * usual + ROUNDING
    rows, bands, places = rows[is_spike], bands[is_spike], places[is_spike]
    spectra[places, bands] = blunted[is_spike]
    for _ in range(10):
        spectra[places, bands] = np.vecdot((spectra @ basis.T)[places], basis.T[bands])
    X[lines] = spectra
    return np.column_stack([rows, bands])


def _recur(bands: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Which suspects share their band with more than chance would put there, as a line's do."""
    counts = np.bincount(bands, minlength=shape[1])
    return counts[bands] >= FEWEST_RECURRENCES + min(3 * np.median(counts), shape[0] // 20)


def _tower(X: NDArray, blunt: NDArray, rows: NDArray, bands: NDArray) -> NDArray:
    """Which suspects have too few narrow peaks of like height in their band to be a line."""
    heights, bar = X[rows, bands] - blunt[rows, bands], np.zeros(X.shape[1], X.dtype)
    np.maximum.at(bar, bands, LIKE_HEIGHT * heights)
    rivals = np.sum([(X[block] - blunt[block] > bar).sum(axis=0) for block in blocks(X)], axis=0)
    return (heights > bar[bands]) & (rivals[bands] < FEWEST_RECURRENCES)


def _suspects(X: NDArray, rank: int, seed: int) -> tuple[NDArray, NDArray, NDArray]:
    """The rows and bands of narrow peaks that broad features do not predict; X without any."""
    blunt = np.concatenate([_without_narrow_peaks(X[rows]) for rows in blocks(X)])
    amounts = whitened(blunt @ directions(blunt, rank, seed)[0].T.astype(X.dtype))[0]
    spectra, is_suspect = amounts.T @ X, np.empty(X.shape, bool)
    for block in blocks(X):
        misfit = X[block] - amounts[block] @ spectra
        sampled = np.sort(np.abs(thinned(misfit.T, SAMPLED_BANDS).T), axis=1)
        is_high = misfit > SUSPECT_HEIGHT * sampled[:, [sampled.shape[1] // 2]] + ROUNDING
        is_suspect[block] = is_high & (X[block] - blunt[block] > misfit / 2)
    rows, bands = np.divmod(np.flatnonzero(is_suspect), X.shape[1])
    return rows, bands, blunt


def _without_narrow_peaks(X: NDArray) -> NDArray:
    """A morphological opening along the bands. The padded rows are filtered end to end."""
    padded = np.pad(X, [(0, 0), (SPIKE_WIDTH, SPIKE_WIDTH)], "reflect")
    levels = padded.ravel()
    for extreme in [np.minimum] * SPIKE_WIDTH + [np.maximum] * SPIKE_WIDTH:
        levels = extreme(levels[:-1], levels[1:])
    return np.pad(levels, (0, 2 * SPIKE_WIDTH)).reshape(padded.shape)[:, : X.shape[1]]


@dataclass(frozen=True)
class Flattener:
    """Fits a polynomial to each spectrum, always at the same peak-free bands.

    The step is therefore linear, and a mixture stays the same mixture of its corrected spectra.
    """

    shapes: NDArray  # (degree + 1, bands)
    estimator: NDArray  # (bands, degree + 1): from a spectrum to its coefficients

    @classmethod
    def fitted(cls, X: NDArray, positions: NDArray, degree: int) -> "Flattener":
        """Choose the bands where the mean spectrum lies low against its own polynomial."""
        if X.shape[1] < max(FEWEST_BANDS, 4 * (degree + 1)):
            raise InputError(f"{X.shape[1]} bands are too few for a baseline of degree {degree}")
        axis = np.interp(positions, (positions.min(), positions.max()), (-1, 1))
        shapes = np.polynomial.chebyshev.chebvander(axis, degree)
        mean = X.mean(axis=0, dtype=np.float64)
        quiet = np.ones(len(mean), bool)
        for _ in range(100):
            above = mean - shapes @ np.linalg.lstsq(shapes[quiet], mean[quiet])[0]
            spread = np.sqrt(np.mean(above[above <= max(above.min(), 0)] ** 2))
            before, quiet = quiet, above <= max(spread, np.quantile(above, 0.25))
            if (before == quiet).all():
                break
        return cls(shapes.T, np.linalg.pinv(shapes * quiet[:, None]).T)

    def baselines(self, spectra: NDArray) -> NDArray:
        return spectra @ self.estimator.astype(spectra.dtype) @ self.shapes.astype(spectra.dtype)
