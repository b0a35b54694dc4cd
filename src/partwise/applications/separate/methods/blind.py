"""A given number of sources, with nothing known of them.

Steady noise and drums are peeled off first, if there are signs of them; the sources still wanted
are groups of pitches. What is learnt here is held for every block, so sources keep their identity.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from partwise.applications.separate.methods.drums import DRUMS, percussiveness, split_drums
from partwise.applications.separate.methods.grouping import Groups, group
from partwise.applications.separate.methods.model import Parts, Settings, Signs, Split
from partwise.applications.separate.methods.noise import NOISE, noisiness, split_noise
from partwise.applications.separate.methods.pitches import follow, learn_pitches, note_name

Stage = Callable[[NDArray, Settings], Split]

_ROUGH_STARTS = 2  # enough to clear the way for learning what lies beneath
_CLEAR_CONTRAST = 0.25
_MOST_CONTESTED = 0.1  # the chance that two draws from an entry's masks name different sources
_LEAST_OVERLAP = 0.35


class Blind:
    """The method of `--rank`. `counts` are the numbers of sources that would do, rising."""

    def __init__(self, highlights: NDArray, settings: Settings, counts: Sequence[int]) -> None:
        self.settings = settings
        self.descriptions: list[str] = []
        self._doubts: list[str] = []
        self.stages: list[Stage] = []
        # For each block and stage, the energy left in doubt and all the energy.
        self._tallies: list[NDArray] = []
        for kind, evidence, signs, stage in [
            ("steady noise", noisiness, NOISE, split_noise),
            ("percussion", percussiveness, DRUMS, split_drums),
        ]:
            if not self._hears(kind, evidence(highlights, settings.analysis), signs):
                continue
            self.stages.append(stage)
            self.descriptions.append(kind)
            if len(self.stages) == counts[-1] - 1:
                self.descriptions.append("everything else")
                return
            rest = stage(highlights, settings, _ROUGH_STARTS).masks[-1]
            highlights = self._under(rest, highlights)
        peeled = len(self.stages)
        self._group_pitches(highlights, [count - peeled for count in counts if count > peeled])

    @property
    def doubts(self) -> list[str]:
        """Complete once every block has been split."""
        contested, whole = np.sum(self._tallies, axis=0).T
        if self._doubts or (contested <= _MOST_CONTESTED * whole).all():
            return self._doubts
        return ["much of the sound fits more than one source; examples (--source) would help"]

    def split(self, spectrogram: NDArray) -> Split:
        """Each stage divides the last mask of the stage before."""
        masks: list[NDArray] = [np.ones_like(spectrogram)]
        parts: list[Parts] = []
        tallies = np.zeros((len(self.stages), 2))
        for stage, tally in zip(self.stages, tallies, strict=True):
            remainder = self._under(masks[-1], spectrogram)
            split = stage(remainder, self.settings)
            if stage is not split_noise:  # noise lies under everything by its nature
                energy = self.settings.analysis.power(remainder) * self.settings.analysis.widths
                tally += (energy * (1 - np.square(split.masks).sum(axis=0))).sum(), energy.sum()
            masks[-1:], parts[-1:] = masks[-1] * split.masks, split.parts
        self._tallies.append(tallies)
        return Split(np.array(masks), parts)

    def _under(self, mask: NDArray, spectrogram: NDArray) -> NDArray:
        return spectrogram * mask**self.settings.analysis.exponent

    def _hears(self, kind: str, evidence: float, signs: Signs) -> bool:
        if signs.absent < evidence < signs.sure:
            taken = "some" if evidence > signs.likely else "none"
            self._doubts.append(f"it is unclear whether there is {kind} ({taken} was assumed)")
        return evidence > signs.likely

    def _group_pitches(self, highlights: NDArray, counts: list[int]) -> None:
        """Take the most groups that are clear, or else the fewest allowed."""
        pitches, analysis = learn_pitches(highlights, self.settings), self.settings.analysis
        options = [group(pitches, n, analysis, self.settings.seed) for n in counts if n > 1]
        clear = [groups for groups in options if not _objections(groups)]
        if not clear and counts[0] == 1:
            self.descriptions.append("everything else")
            return
        groups = clear[-1] if clear else options[0]

        def split_pitched(spectrogram: NDArray, settings: Settings) -> Split:
            activations, spectra = follow(pitches, spectrogram, settings).pitched
            shares = groups.memberships.T[:, :, None].astype(np.float32)
            return settings.split([Parts(share * activations, spectra) for share in shares])

        self.stages.append(split_pitched)
        self.descriptions += [f"pitched, around {note_name(note)}" for note in groups.registers]
        self._doubts += _objections(groups)


def _objections(groups: Groups) -> list[str]:
    if groups.contrast < _CLEAR_CONTRAST:
        return [
            f"the pitched sounds do not fall into {len(groups.registers)} distinct groups;"
            " examples of the sources (--source) would help"
        ]
    if groups.overlap < _LEAST_OVERLAP:
        return [
            "two of the pitched sources seldom sound together, so they may be the low and high"
            " notes of one instrument"
        ]
    return []
