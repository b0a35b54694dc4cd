"""One pass over a recording: the method learns from its highlights, then splits every block."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from partwise.applications.separate.methods.model import Settings
from partwise.applications.separate.recording import Recording
from partwise.applications.separate.request import Request
from partwise.applications.separate.result import Factors, Overview, Separation
from partwise.applications.separate.source import Source
from partwise.applications.separate.stream import highlights, separate_blocks

_BRIEF_SECONDS = 1.0
_FAINT, _FAINT_IF_BLIND = 0.01, 0.15  # of the sources' mean energy


class Run:
    """Take everything from `sounds`, then ask for the `result`."""

    def __init__(
        self,
        request: Request,
        recording: Recording,
        settings: Settings,
        known: Mapping[str, Source],
        progress: bool | None,
    ) -> None:
        self.request, self.recording, self.settings = request, recording, settings
        self.progress, analysis = progress, settings.analysis
        heard = np.concatenate([*map(analysis.spectrogram, highlights(recording, analysis))])
        self.method = request.method(heard, settings, known)
        self.names = request.names(len(self.method.descriptions))
        self.overview = Overview(recording, analysis, len(self.names))
        self.activations: list[NDArray] = []

    def sounds(self) -> Iterator[NDArray]:
        """Consecutive stretches, each (sources, channels, samples)."""
        with tqdm(
            desc="separating",
            total=self.recording.length,
            unit="sample",
            unit_scale=True,
            disable=None if self.progress is None else not self.progress,
            delay=0 if self.progress else 1,
            leave=False,
        ) as bar:
            for block in separate_blocks(self.recording, self.settings.analysis, self.method):
                self.overview.add(block)
                if self.request.components:
                    self.activations.append(np.vstack([part.activations for part in block.parts]))
                bar.update(block.mixture.shape[1])
                yield block.sounds

    def result(self, sounds: list[NDArray] | list[Path]) -> Separation:
        return Separation(
            self.recording,
            dict(zip(self.names, sounds, strict=True)),
            dict(zip(self.names, self.method.descriptions, strict=True)),
            self._doubts(),
            self.settings,
            self.overview,
            self._factors() if self.request.components else None,
        )

    def _doubts(self) -> list[str]:
        if not self.recording.peak:
            return ["the mixture is silent, and so is every source"]
        doubts = list(self.method.doubts)
        if self.request.components:
            return doubts
        if self.recording.seconds < _BRIEF_SECONDS:
            doubts.append(f"{self.recording.seconds:.2f} s is too short to tell sources apart")
        energies = self.overview.energies
        least = _FAINT if self.request.rank is None else _FAINT_IF_BLIND
        if faint := ", ".join(np.array(self.names)[energies < least * energies.mean()]):
            doubts.append(f"little was found for {faint}, so there may be fewer sources")
        return doubts

    def _factors(self) -> Factors:
        analysis, W = self.settings.analysis, np.hstack(self.activations).T
        H = np.vstack([part.spectra for part in self.overview.excerpt.parts]) / analysis.widths
        return Factors(W, H, analysis.times(len(W)), analysis.frequencies)
