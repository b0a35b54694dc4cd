"""From sound to the matrix that is factorized, and from masks on that matrix back to sound."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from partwise.caching import cached_property
from partwise.errors import InputError

_SHORTEST_WINDOW, _LONGEST_WINDOW = 0.008, 1.0
_MOST_OVERLAP = 16
# A band is this share of its frequency wide, or one bin if that is wider. Pooling the upper bins
# cuts the work to a fraction, makes it nearly the same at any rate, and separates no worse.
_BAND_WIDTH = 0.01
_CHUNK = 1 << 17  # samples of frames that are transformed at once, within the cache
_FAINTEST = 1e-12  # of a mask: less would bring denormal numbers, which are slow


@dataclass(frozen=True)
class Analysis:
    """A short-time Fourier transform with a Hann window. `window` and `hop` are in seconds."""

    rate: int
    window: float
    hop: float
    exponent: float  # of the magnitudes

    def __post_init__(self) -> None:
        if not _SHORTEST_WINDOW <= self.window <= _LONGEST_WINDOW:
            raise InputError(
                f"the window is in seconds, from {_SHORTEST_WINDOW:g} to {_LONGEST_WINDOW:g},"
                f" not {self.window:g}"
            )
        if not self.window / _MOST_OVERLAP <= self.hop <= self.window / 2:
            raise InputError(
                f"the hop is in seconds, from {self.window / _MOST_OVERLAP:g} to"
                f" {self.window / 2:g} (half of the window), not {self.hop:g}"
            )
        if not 0.25 <= self.exponent <= 2:
            raise InputError(f"the spectrogram's exponent is from 0.25 to 2, not {self.exponent:g}")

    @cached_property
    def size(self) -> int:
        """The window in samples: even, and quick to transform."""
        return 2 * fft.next_fast_len(round(self.window * self.rate / 2), real=True)

    @cached_property
    def step(self) -> int:
        return round(self.size * self.hop / self.window)

    @cached_property
    def bins(self) -> NDArray:
        """The frequency of each bin, in hertz."""
        return fft.rfftfreq(self.size, 1 / self.rate)

    @cached_property
    def widths(self) -> NDArray:
        """The bins in each band."""
        edges = [0]
        while edges[-1] < len(self.bins):
            edges.append(min(edges[-1] + max(1, round(edges[-1] * _BAND_WIDTH)), len(self.bins)))
        return np.diff(edges).astype(np.float32)

    @cached_property
    def frequencies(self) -> NDArray:
        """The middle of each band, in hertz."""
        return self.pool(self.bins) / self.widths

    def frames_in(self, seconds: float) -> float:
        return seconds * self.rate / self.step

    def bands_in(self, hertz: float) -> float:
        """How many of the lowest bands span `hertz`."""
        return hertz * self.size / self.rate

    def times(self, frames: int) -> NDArray:
        """The middle of each frame, in seconds."""
        return np.arange(frames) * self.step / self.rate

    def transform(self, samples: NDArray) -> NDArray:
        """(channels, samples) to complex (channels, frames, bins). Frame 0 is centred on time 0."""
        padded = np.pad(samples, [(0, 0), (self.size // 2, self.size // 2 + self.step - 1)])
        frames = sliding_window_view(padded, self.size, 1)[:, :: self.step]
        transform = np.empty((*frames.shape[:2], len(self.bins)), np.complex64)
        for chunk in self._chunks(transform):
            transform[:, chunk] = fft.rfft(frames[:, chunk] * self._taper)
        return transform

    def magnitudes(self, transform: NDArray) -> NDArray:
        """(frames, bins). Magnitudes are averaged, as a downmix would cancel opposed channels."""
        sums = [np.abs(transform[:, chunk]).sum(axis=0) for chunk in self._chunks(transform)]
        return np.concatenate(sums) * np.float32(4 / self.size / len(transform))

    def pool(self, spectra: NDArray) -> NDArray:
        """Sums over the bins of each band, along the last axis."""
        return np.add.reduceat(spectra, (np.cumsum(self.widths) - self.widths).astype(int), -1)

    def spectrogram(self, magnitudes: NDArray) -> NDArray:
        """The matrix to factorize: (frames, bands)."""
        return self.pool(magnitudes**self.exponent)

    def power(self, spectrogram: NDArray) -> NDArray:
        """The squared magnitude of a typical bin in each band."""
        return np.power(spectrogram / self.widths, 2 / self.exponent, dtype=float)

    def resynthesize(self, mixture: NDArray, transform: NDArray, masks: NDArray) -> NDArray:
        """The sounds (sources, channels, samples) under masks (sources, frames, bands).

        The masks sum to one, so the last sound is what the others leave of the mixture.
        """
        channels, count, _ = transform.shape
        hops = count + -(-self.size // self.step)
        sounds = np.zeros((len(masks), channels, hops, self.step), np.float32)
        for chunk in self._chunks(transform):
            for sound, mask in zip(sounds, masks[:-1], strict=False):
                gains = np.maximum(mask[chunk], _FAINTEST).repeat(self.widths.astype(int), axis=1)
                frames = fft.irfft(transform[:, chunk] * gains, overwrite_x=True)
                frames *= self._taper
                self._overlap_add(frames, sound[:, chunk.start :])
        weights = np.zeros((1, hops, self.step), np.float32)
        self._overlap_add(np.broadcast_to(self._taper**2, (1, count, self.size)), weights)
        kept = slice(self.size // 2, self.size // 2 + mixture.shape[1])
        sounds = sounds.reshape(len(masks), channels, -1)[..., kept]
        sounds[:-1] /= weights.ravel()[kept]
        np.subtract(mixture, sounds[:-1].sum(axis=0), out=sounds[-1])
        return sounds

    @cached_property
    def _taper(self) -> NDArray:
        return np.hanning(self.size + 1)[:-1].astype(np.float32)

    def _chunks(self, transform: NDArray) -> list[slice]:
        frames = max(1, _CHUNK // (len(transform) * self.size))
        return [slice(start, start + frames) for start in range(0, transform.shape[1], frames)]

    def _overlap_add(self, frames: NDArray, total: NDArray) -> None:
        """Add frames (channels, frames, size) to a sound cut into (channels, hops, step)."""
        for shift, start in enumerate(range(0, self.size, self.step)):
            part = frames[:, :, start : start + self.step]
            total[:, shift : shift + part.shape[1], : part.shape[2]] += part
