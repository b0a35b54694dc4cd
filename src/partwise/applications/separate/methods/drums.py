"""Drums against everything that holds a note.

Two sets of components compete for the spectrogram. Drum components have no narrow peaks, ring
on after a stroke and die away; the others keep their level for the length of a note.
"""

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
from partwise.data import Matrix

_COUNTS = (12, 40)
_STRUCK, _HELD = slice(_COUNTS[0]), slice(_COUNTS[0], None)
_KICKS = 2
_STARTS = 6
_SHAPED_ITERATIONS, _FREE_ITERATIONS = 26, 3

_NOTE_SECONDS = 0.41
_RING_SECONDS = 0.14
_LONGEST_STROKE_SECONDS = 0.65
_HIGHEST_PEAK = 2.6  # of a drum's spectrum, over the level around it
# Kicks and toms do have low peaks; if more components could, they would learn a plucked bass.
_TONAL_DRUMS, _TONAL_DRUM_HERTZ = 3, 235
_DRUM_SPARSITY = 0.11  # drums are the freer model, and would otherwise win every tie
_DRUM_GAIN = 1.25  # gives back what that penalty took
_WASH_HERTZ = 160
_BASS_HERTZ, _BASS_SECONDS, _BASS_SHARE = 120, 0.16, 0.33

DRUMS = Signs(absent=0.13, likely=0.165, sure=0.2)
_BURST_SECONDS = 0.49
_ABRUPT = 0.16


class Drums:
    """The method of `--drums`. Each block stands alone, as the kinds fix which source is which."""

    def __init__(self, highlights: NDArray, settings: Settings) -> None:
        self.settings = settings
        self.descriptions = ["percussion", "everything else"]
        self.doubts = []
        if percussiveness(highlights, settings.analysis) < DRUMS.absent:
            self.doubts.append(
                "there is little sign of drums, so 'drums' may hold only the attacks of notes"
            )

    def split(self, spectrogram: NDArray) -> Split:
        return split_drums(spectrogram, self.settings)


def percussiveness(spectrogram: NDArray, analysis: Analysis) -> float:
    """The share of the sound that comes in broad bursts, discounted unless they start abruptly.

    Consonants are broad bursts too, but they rise about as slowly as they fall.
    """
    levels, broad = shaping.texture(spectrogram, analysis)
    broad = np.minimum(levels, broad)
    bursts = np.maximum(broad - shaping.median(broad, analysis.frames_in(_BURST_SECONDS)), 0)
    regions = [part.sum(axis=0) for part in np.array_split(broad, 7)]
    changes = np.diff(regions)
    abruptness = (changes * np.abs(changes)).sum() / (np.square(changes).sum() + TINY)
    return float(bursts.sum() / (levels.sum() + TINY) * np.clip(abruptness / _ABRUPT, 0.5, 1))


def split_drums(spectrogram: NDArray, settings: Settings, count: int = _STARTS) -> Split:
    """Masks for the drums and for the rest, from the summed models of `count` starts."""
    analysis, matrix = settings.analysis, settings.pack(spectrogram)
    random = np.random.default_rng(settings.seed)
    starts = [random_parts(sum(_COUNTS), matrix.shape, random) for _ in range(count)]
    if not _has_bass(spectrogram, analysis):  # then whatever is low should start as a drum
        for start in starts:
            start.spectra[:_KICKS] *= np.where(analysis.frequencies < _TONAL_DRUM_HERTZ, 8, 0.05)
    fits = list(in_parallel(partial(_fit, matrix, analysis), starts))
    struck, held = summed(fits, _STRUCK), summed(fits, _HELD)
    wash = _wash(struck, held, analysis)
    masks = settings.masks([_DRUM_GAIN * (struck + wash), np.maximum(held - wash, 0)])
    return Split(masks, [fits[0].take(_STRUCK), fits[0].take(_HELD)])


def _has_bass(spectrogram: NDArray, analysis: Analysis) -> bool:
    """Whether much of the lowest bands' energy lasts longer than a kick does."""
    low = levelled(spectrogram).T[analysis.frequencies < _BASS_HERTZ]
    lasting = shaping.floor(low, analysis.frames_in(_BASS_SECONDS))
    return bool(np.square(lasting).sum() > _BASS_SHARE * np.square(low).sum())


def _fit(matrix: Matrix, analysis: Analysis, parts: Parts) -> Parts:
    sparsity, shape = np.repeat([_DRUM_SPARSITY, 0], _COUNTS), partial(_shape, analysis)
    parts = refine(matrix, parts, _SHAPED_ITERATIONS, shape=shape, sparsity=sparsity)
    return refine(matrix, parts, _FREE_ITERATIONS, sparsity=sparsity)


def _shape(analysis: Analysis, parts: Parts) -> None:
    notes = parts.activations[_HELD]
    notes[:] = shaping.median(notes, analysis.frames_in(_NOTE_SECONDS))
    strokes, spectra = parts.take(_STRUCK)
    strokes -= shaping.floor(strokes, analysis.frames_in(_LONGEST_STROKE_SECONDS)) / 2
    strokes[:] = shaping.ring_on(strokes, analysis.frames_in(_RING_SECONDS))
    ceiling = _HIGHEST_PEAK * shaping.broadband(spectra, analysis)
    ceiling[:_TONAL_DRUMS, analysis.frequencies < _TONAL_DRUM_HERTZ] = np.inf
    np.minimum(spectra, ceiling, out=spectra)
    parts.normalise()


def _wash(struck: NDArray, held: NDArray, analysis: Analysis) -> NDArray:
    """Cymbals last as long as notes: held noise, in bands where drums make most of the noise."""
    of_drums, of_notes = (
        shaping.floor(model / analysis.widths, analysis.bands_in(_WASH_HERTZ)) * analysis.widths
        for model in (struck, held)
    )
    share = of_drums.sum(axis=0) / ((of_drums + of_notes).sum(axis=0) + TINY)
    return of_notes * share**2
