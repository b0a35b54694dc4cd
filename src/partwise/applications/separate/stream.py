"""A recording of any length, separated in overlapping blocks that are faded into each other."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.applications.parallel import in_parallel
from partwise.applications.separate.methods.model import Method, Parts
from partwise.applications.separate.recording import Recording, Span
from partwise.applications.separate.spectrogram import Analysis
from partwise.errors import InputError

_BLOCK_SECONDS = 20  # long enough for drums to repeat, short enough for a few dozen components
_SHORTEST_BLOCK_SECONDS = 6
_BLOCK_SAMPLES = 30_000_000  # over all channels, sources and working copies
_SAMPLES_AT_ONCE = 2 * _BLOCK_SAMPLES  # over all threads
_WORKING_COPIES = 8
_FADE_SECONDS = 1
_HIGHLIGHT_SECONDS = 80


class Block(NamedTuple):
    """A finished stretch. Blocks follow each other with no gap and no overlap."""

    mixture: NDArray  # (channels, samples)
    sounds: NDArray  # (sources, channels, samples)
    spectrogram: NDArray  # (frames, bands)
    masks: NDArray  # (sources, frames, bands)
    parts: list[Parts]

    def cut(self, length: int, step: int) -> "Block":
        """The first `length` samples, and their frames."""
        frames = -(-length // step)
        return Block(
            self.mixture[:, :length],
            self.sounds[..., :length],
            self.spectrogram[:frames],
            self.masks[:, :frames],
            [Parts(activations[:, :frames], spectra) for activations, spectra in self.parts],
        )


def highlights(recording: Recording, analysis: Analysis) -> Iterator[NDArray]:
    """Magnitudes (frames, bins) of stretches that stand for the whole recording."""
    if recording.length < analysis.size:
        raise InputError(
            f"{recording.name} lasts {recording.seconds:.3f} s, which is less than one window"
            f" ({analysis.size / recording.rate:.3f} s)"
        )
    spans = recording.highlights(_HIGHLIGHT_SECONDS)
    pieces = [piece for span in spans for piece in _divide(span, recording, analysis, 0)]
    return in_parallel(
        lambda samples: analysis.magnitudes(analysis.transform(samples)), recording.read(pieces)
    )


def separate_blocks(recording: Recording, analysis: Analysis, method: Method) -> Iterator[Block]:
    """Each block's sources sum to its mixture, and so does any fade between two blocks."""
    sources = len(method.descriptions)
    spans = _divide((0, recording.length), recording, analysis, sources)
    at_once = _SAMPLES_AT_ONCE // (spans[0][1] * recording.channels * (_WORKING_COPIES + sources))
    overlap = _FADE_SECONDS * recording.rate
    fade = np.linspace(0, 1, overlap, dtype=np.float32)
    extended = [(start, min(stop + overlap, recording.length)) for start, stop in spans]

    def separated(mixture: NDArray) -> Block:
        transform = analysis.transform(mixture)
        spectrogram = analysis.spectrogram(analysis.magnitudes(transform))
        masks, parts = method.split(spectrogram)
        sounds = analysis.resynthesize(mixture, transform, masks)
        return Block(mixture, sounds, spectrogram, masks, parts)

    tail = None
    blocks = in_parallel(separated, recording.read(extended), most=at_once)
    for (start, stop), block in zip(spans, blocks, strict=True):
        if tail is not None:
            block.sounds[..., :overlap] = tail + fade * (block.sounds[..., :overlap] - tail)
        tail = block.sounds[..., stop - start :].copy()
        yield block.cut(stop - start, analysis.step)


def _divide(span: Span, recording: Recording, analysis: Analysis, sources: int) -> list[Span]:
    """Nearly equal blocks, each a whole number of frames from the span's start."""
    start, stop = span
    seconds = _BLOCK_SAMPLES / (recording.rate * recording.channels * (_WORKING_COPIES + sources))
    longest = np.clip(seconds, _SHORTEST_BLOCK_SECONDS, _BLOCK_SECONDS) * recording.rate
    count, frames = int(np.ceil((stop - start) / longest)), (stop - start) // analysis.step
    starts = [start + frames * number // count * analysis.step for number in range(count)]
    return list(pairwise([*starts, stop]))
