"""Filters along the rows of a factor, which say what kind of sound its components may be."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise.applications.separate.methods.model import TINY, levelled
from partwise.applications.separate.spectrogram import Analysis
from partwise.kernels.medians import running_medians

_BROAD_HERTZ = 225
_JUDGED_HERTZ = 8000  # so that a judgement does not depend on the sample rate


def median(rows: NDArray, span: float) -> NDArray:
    """The running median: it keeps steps, and removes bumps under half of `span` wide."""
    return running_medians(rows, int(span / 2))


def broadband(spectra: NDArray, analysis: Analysis) -> NDArray:
    """The spectra without their narrow peaks."""
    return median(spectra / analysis.widths, analysis.bands_in(_BROAD_HERTZ)) * analysis.widths


def texture(spectrogram: NDArray, analysis: Analysis) -> tuple[NDArray, NDArray]:
    """The lower bands as rows (bands, frames): whole, and without their narrow peaks."""
    levels, judged = levelled(spectrogram), analysis.frequencies < _JUDGED_HERTZ
    return levels.T[judged], broadband(levels, analysis).T[judged]


def floor(rows: NDArray, span: float) -> NDArray:
    """What is left when every bump narrower than `span` is cut off."""
    size = int(span) | 1
    return ndimage.maximum_filter1d(ndimage.minimum_filter1d(rows, size), size)


def mean(rows: NDArray, span: float) -> NDArray:
    return np.maximum(ndimage.uniform_filter1d(rows, int(span) | 1), 0)


def ring_on(rows: NDArray, lifetime: float) -> NDArray:
    """Raise each row so that it falls by no more than a factor e in `lifetime` entries."""
    ramp = np.arange(rows.shape[1]) / lifetime
    levels = np.log(np.maximum(rows, TINY)) + ramp
    return np.exp(np.maximum.accumulate(levels, axis=1) - ramp).astype(rows.dtype)


def sharpen(activations: NDArray, strength: float, span: float = 1) -> None:
    """In place, shift each frame's total towards the components that are strongest around it."""
    totals = activations.sum(axis=0)
    nearby = mean(activations, span) if span > 1 else activations
    activations *= (nearby + TINY) ** np.float32(strength)
    activations *= totals / (activations.sum(axis=0) + TINY)
