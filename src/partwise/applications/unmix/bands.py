"""Bands that are mostly noise, as where the air absorbs or a detector saturates."""

import numpy as np
from numpy.typing import NDArray

from partwise.applications.unmix.mixing import thinned
from partwise.applications.unmix.subspace import subspace

NOISY = 4  # times the median band's noise
SAMPLED = 2000
FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 12, 64
ROUNDING = 1e-5  # of the largest value, which is 1


def band_weights(X: NDArray, rank: int, seed: int) -> NDArray:
    """1 for most bands, and for a noisy one the factor that brings its noise down to the usual.

    A material that shows in a single band looks like noise. If the weights would lose a component,
    they are all 1.
    """
    sample, even = thinned(X, SAMPLED), np.ones(X.shape[1], X.dtype)
    width = min(len(sample) // 4, X.shape[1], MOST_NEIGHBOURS)
    if width < max(FEWEST_NEIGHBOURS, 2 * rank):
        return even
    runs = np.array_split(sample.astype(np.float64), X.shape[1] // width, axis=1)
    noise = np.concatenate([_unpredictable(run) for run in runs])
    usual = np.median(noise[sample.any(axis=0)])
    if not (noise > NOISY * usual).any():
        return even
    weights = _weights(noise, usual)
    space = subspace(weighted := sample * weights, rank, seed)
    # A lone line is unpredictable from its neighbours, but not from the components.
    signal = space.basis[:rank]
    noise = np.minimum(noise, np.std(weighted - weighted @ signal.T @ signal, axis=0) / weights)
    # Noise that is small beside the materials' own variability does no harm.
    usual = max(usual, np.sqrt(space.leftover / len(noise)))
    return _weights(noise, usual).astype(X.dtype) if space.found == rank else even


def _weights(noise: NDArray, usual: float) -> NDArray:
    return usual / np.where(noise > NOISY * usual, noise, usual)


def _unpredictable(run: NDArray) -> NDArray:
    """Each band's RMS residual after regression on the others."""
    samples, bands = run.shape
    gram = run.T @ run + samples * ROUNDING**2 * np.eye(bands)
    return 1 / np.sqrt((samples - bands) * np.linalg.inv(gram).diagonal())
