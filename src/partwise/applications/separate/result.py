"""A finished separation, and the bounded record of it that is kept while the blocks go by."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.applications.separate.methods.model import Parts, Settings
from partwise.applications.separate.recording import Recording
from partwise.applications.separate.sound_files import soundfile
from partwise.applications.separate.spectrogram import Analysis
from partwise.applications.separate.stream import Block

_MOST_COLUMNS = 800
_EXCERPT_SECONDS = 150  # for the mixture and all the sources together


class SeparationWarning(UserWarning):
    """A separation may be no better than the mixture."""


class Factors(NamedTuple):
    """Raw components: W @ H models each band's mean magnitude, to the spectrogram's exponent."""

    W: NDArray  # (frames, components)
    H: NDArray  # (components, bands)
    times: NDArray  # of the frames, in seconds
    frequencies: NDArray  # of the bands, in hertz


class Excerpt(NamedTuple):
    """The loudest block. In mono, as encoding stereo takes longer than separating it."""

    start: float  # in seconds
    sounds: list[NDArray]  # the mixture, then each source
    parts: list[Parts]


class Overview:
    """Each source's level and coarse spectrogram, and an excerpt."""

    def __init__(self, recording: Recording, analysis: Analysis, count: int) -> None:
        self.analysis = analysis
        frames = -(-recording.length // analysis.step)
        self.frames_per_column = -(-frames // _MOST_COLUMNS)
        columns = -(-frames // self.frames_per_column)
        # The mixture comes first.
        self.powers = np.zeros((1 + count, columns, len(analysis.widths)), np.float32)
        self.energies, self.peaks = np.zeros(count), np.zeros(count)
        self.excerpt: Excerpt
        self._frames, self._loudest = 0, -1.0

    def add(self, block: Block) -> None:
        energies = np.einsum("sct,sct->s", block.sounds, block.sounds, dtype=float)
        self.energies += energies
        self.peaks = np.maximum(
            self.peaks, [max(sound.max(), -sound.min()) for sound in block.sounds]
        )
        if energies.sum() > self._loudest:
            self._loudest, self.excerpt = energies.sum(), self._excerpt(block)
        columns = (self._frames + np.arange(len(block.spectrogram))) // self.frames_per_column
        touched, starts = np.unique(columns, return_index=True)
        power = self.analysis.power(block.spectrogram)
        for total, mask in zip(self.powers, [1, *block.masks], strict=True):
            total[touched] += np.add.reduceat(power * mask**2, starts)
        self._frames += len(block.spectrogram)

    def _excerpt(self, block: Block) -> Excerpt:
        length = _EXCERPT_SECONDS * self.analysis.rate // len(self.powers)
        sounds = [sound[:, :length].mean(axis=0) for sound in (block.mixture, *block.sounds)]
        return Excerpt(self._frames * self.analysis.step / self.analysis.rate, sounds, block.parts)


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Mapping[str, NDArray]):
    """Each source by name, as a float32 array of the mixture's shape.

    Sources that were written to a folder stay there, and are read when they are asked for.
    """

    mixture: Recording
    sounds: Mapping[str, NDArray | Path]
    descriptions: dict[str, str]
    doubts: list[str]  # why the separation may be poor; none if nothing speaks against it
    settings: Settings
    overview: Overview
    factors: Factors | None  # only for raw components

    @property
    def rate(self) -> int:
        return self.mixture.rate

    @property
    def shares(self) -> dict[str, float]:
        """Each source's share of the energy of all of them."""
        energies = self.overview.energies
        return dict(zip(self, (energies / (energies.sum() or 1)).tolist(), strict=True))

    def __getitem__(self, name: str) -> NDArray:
        sound = self.sounds[name]
        return soundfile().read(sound, dtype="float32")[0] if isinstance(sound, Path) else sound

    def __contains__(self, name: object) -> bool:
        return name in self.sounds

    def __iter__(self) -> Iterator[str]:
        return iter(self.sounds)

    def __len__(self) -> int:
        return len(self.sounds)

    def __repr__(self) -> str:
        doubtful = ", doubtful" if self.doubts else ""
        return f"<Separation of {self.mixture.seconds:.1f} s: {', '.join(self)}{doubtful}>"
