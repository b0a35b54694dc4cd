"""Steady noise, such as rain or hiss, against everything else."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from partwise.applications.parallel import in_parallel
from partwise.applications.separate.methods import shaping
from partwise.applications.separate.methods.model import (
    TINY,
    Parts,
    Settings,
    Signs,
    Split,
    levelled,
    random_parts,
    refine,
    summed,
)
from partwise.applications.separate.spectrogram import Analysis

_COUNTS = (2, 32)
_NOISE, _OTHER = slice(_COUNTS[0]), slice(_COUNTS[0], None)
_STARTS, _ITERATIONS = 4, 30
_STEADY_SECONDS = 1.0
_OTHER_SPARSITY = 0.15  # the freer model must earn what it takes

NOISE = Signs(absent=0.48, likely=0.55, sure=0.6)


def noisiness(spectrogram: NDArray, analysis: Analysis) -> float:
    """The share of the sound that is both broad and steady."""
    levels, broad = shaping.texture(spectrogram, analysis)
    steady = shaping.median(broad, analysis.frames_in(_STEADY_SECONDS))
    return float(np.minimum(steady, levels).sum() / (levels.sum() + TINY))


def split_noise(spectrogram: NDArray, settings: Settings, count: int = _STARTS) -> Split:
    """Masks for the noise and for the rest, from the summed models of `count` starts."""
    matrix, random = settings.pack(spectrogram), np.random.default_rng(settings.seed)
    typical = np.median(levelled(spectrogram), axis=0) + TINY
    sparsity, shape = np.repeat([0, _OTHER_SPARSITY], _COUNTS), partial(_shape, settings.analysis)
    starts = [random_parts(sum(_COUNTS), matrix.shape, random) for _ in range(count)]
    for parts in starts:
        parts.spectra[_NOISE] *= typical
        parts.activations[_OTHER] /= 10 * _COUNTS[1]
    fit = partial(refine, matrix, iterations=_ITERATIONS, shape=shape, sparsity=sparsity)
    fits = list(in_parallel(fit, starts))
    masks = settings.masks([summed(fits, _NOISE), summed(fits, _OTHER)])
    return Split(masks, [fits[0].take(_NOISE), fits[0].take(_OTHER)])


def _shape(analysis: Analysis, parts: Parts) -> None:
    levels, spectra = parts.take(_NOISE)
    levels[:] = shaping.median(levels, analysis.frames_in(_STEADY_SECONDS))
    np.minimum(spectra, 1.5 * shaping.broadband(spectra, analysis), out=spectra)
    parts.normalise()
