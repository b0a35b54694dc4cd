"""Sound in a file or an array, read from start to end in pieces."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.applications.separate.sound_files import is_cut_short, reader, refuse_unread_sound
from partwise.caching import cached_property
from partwise.errors import InputError
from partwise.files import ReadWarning
from partwise.storage import StrPath

Sound = StrPath | ArrayLike
Span = tuple[int, int]

MOST_CHANNELS = 64
LOWEST_RATE, HIGHEST_RATE = 2_000, 768_000
_LOUDEST = 1e12  # no recording is near this, and squares of spectra still fit float32
_STRETCH_SECONDS = 10


class _Survey(NamedTuple):
    length: int
    peak: float
    energies: NDArray  # in each second
    is_cut_short: bool


@dataclass(frozen=True, eq=False)
class Recording:
    """A checked recording. Its pieces are float32 arrays of shape (channels, samples)."""

    origin: Path | NDArray
    rate: int
    channels: int
    name: str

    @classmethod
    def of(cls, sound: Sound, rate: int | None, name: str) -> "Recording":
        """Open a file, or an array (samples,) or (samples, channels) of the given rate."""
        if isinstance(sound, str | PathLike):
            with reader(Path(sound)) as file:
                recording = cls(Path(sound), file.samplerate, file.channels, str(sound))
        else:
            samples = _as_samples(sound, name)
            if rate is None:
                raise InputError(f"{name} is an array, so give its sample rate")
            recording = cls(samples, int(rate), samples.size // len(samples), name)
        if not LOWEST_RATE <= recording.rate <= HIGHEST_RATE:
            raise InputError(
                f"{recording.name} has a sample rate of {recording.rate} Hz;"
                f" it must be from {LOWEST_RATE:,} to {HIGHEST_RATE:,}"
            )
        return recording

    @property
    def length(self) -> int:
        """The samples that are really there: a header's count can be wrong."""
        return self._survey.length

    @property
    def peak(self) -> float:
        return self._survey.peak

    @property
    def is_cut_short(self) -> bool:
        return self._survey.is_cut_short

    @property
    def is_flat(self) -> bool:
        """Whether its samples come as (samples,), as soundfile gives those of one channel."""
        return self.channels == 1 if isinstance(self.origin, Path) else self.origin.ndim == 1

    @property
    def seconds(self) -> float:
        return self.length / self.rate

    def read(self, spans: Iterable[Span]) -> Iterator[NDArray]:
        """The samples of each span. Spans may overlap, but none starts before the one before."""
        pieces = self._pieces()
        held: list[NDArray] = []
        first = last = 0
        for start, stop in spans:
            while last < stop:
                held.append(next(pieces))
                last += held[-1].shape[1]
                while first + held[0].shape[1] <= start and len(held) > 1:
                    first += held.pop(0).shape[1]
            yield np.concatenate(held, axis=1)[:, start - first : stop - first]

    def highlights(self, seconds: float) -> list[Span]:
        """Spans that stand for the whole: all of it, or the loudest stretch in each part of it."""
        if self.seconds <= seconds + _STRETCH_SECONDS:
            return [(0, self.length)]
        energies = np.convolve(self._survey.energies, np.ones(_STRETCH_SECONDS), "valid")
        starts = np.arange(len(energies))
        parts = np.array_split(starts, max(1, round(seconds / _STRETCH_SECONDS)))
        chosen = [int(part[energies[part].argmax()]) * self.rate for part in parts]
        ends = [*chosen[1:], self.length]
        stretch = _STRETCH_SECONDS * self.rate
        return [(start, min(start + stretch, end)) for start, end in zip(chosen, ends, strict=True)]

    @cached_property
    def _survey(self) -> _Survey:
        length, peak, energies = 0, 0.0, []
        for piece in self._pieces():
            top = float(np.abs(piece).max())
            if not top < _LOUDEST:
                bad = length + (np.abs(piece) < _LOUDEST).all(axis=0).argmin()
                raise InputError(
                    f"{self.name} has a sample that is NaN or larger than {_LOUDEST:g},"
                    f" at {bad / self.rate:.3f} s"
                )
            length, peak = length + piece.shape[1], max(peak, top)
            energies.append(np.square(piece, dtype=float).sum())
        cut_short = False
        if isinstance(self.origin, Path):
            refuse_unread_sound(self.origin, length)
            cut_short = is_cut_short(self.origin, length)
        if cut_short:
            message = (
                f"{self.name} seems to be cut short; the {length / self.rate:.2f} s left are used"
            )
            warnings.warn(message, ReadWarning, stacklevel=2)
        return _Survey(length, peak, np.array(energies), cut_short)

    def _pieces(self) -> Iterator[NDArray]:
        """One second at a time."""
        if isinstance(self.origin, Path):
            with reader(self.origin) as file:
                while len(piece := file.read(self.rate, "float32", always_2d=True)):
                    yield piece.T
        else:
            for start in range(0, len(self.origin), self.rate):
                piece = self.origin[start : start + self.rate]
                yield piece.reshape(len(piece), -1).T.astype(np.float32)


def _as_samples(sound: Any, name: str) -> NDArray:
    samples = np.asarray(sound)
    if samples.dtype.kind not in "fi" or samples.ndim not in (1, 2) or not samples.size:
        raise InputError(
            f"{name} must be a path, or floats or signed integers of shape (samples,) or"
            f" (samples, channels), not {samples.dtype} of shape {samples.shape}"
        )
    if samples.ndim == 2 and samples.shape[1] > MOST_CHANNELS:
        raise InputError(f"{name} has shape {samples.shape}, but channels go last: transpose it")
    return samples
