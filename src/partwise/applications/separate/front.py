"""`separate`: from a mixture to its sources, in memory or in a folder."""

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from os import PathLike

import numpy as np

from partwise.applications.separate.methods.model import Settings
from partwise.applications.separate.page import separation_page
from partwise.applications.separate.recording import Recording, Sound
from partwise.applications.separate.request import Request
from partwise.applications.separate.result import Factors, Separation, SeparationWarning
from partwise.applications.separate.run import Run
from partwise.applications.separate.sound_files import wav_writer
from partwise.applications.separate.source import Source
from partwise.applications.separate.spectrogram import Analysis
from partwise.errors import InputError
from partwise.files import Output, output_folder
from partwise.losses import Beta, as_loss
from partwise.selection import Rank
from partwise.storage import StrPath

_HIGHEST_BETA = 3  # beyond these, powers of a spectrogram's range overflow float32
_LEARNT = ".source.npz"


def separate(
    mixture: Sound,
    rate: int | None = None,
    *,
    rank: Rank | None = None,
    drums: bool = False,
    sources: Mapping[str, Sound | Source] | None = None,
    rest: bool = False,
    components: int | None = None,
    loss: str | float = "kl",
    window: float | None = None,
    hop: float | None = None,
    exponent: float | None = None,
    mask_exponent: float = 2.0,
    seed: int = 0,
    out: StrPath | None = None,
    progress: bool | None = None,
) -> Separation:
    """Split a recording into sources that sum to it. Choose one of the four ways.

    Parameters
    ----------
    mixture : a sound file, or an array (samples,) or (samples, channels)
    rate : the sample rate in hertz of whatever is given as an array
    rank : find this many sources, knowing nothing of them; a range or "auto" lets it choose
    drums : split into "drums" and "pitched"
    sources : for each name, an example (a file or an array), a `Source`, or a saved one (.npz)
    rest : with `sources`, add "rest" for what no example covers
    components : this many raw components of plain NMF, each as a sound
    loss : "kl", "frobenius", "is" or a number (beta)
    window, hop : in seconds; by default 0.092 (0.064 with `sources`), and a quarter of that
    exponent : of the magnitudes that are factorized; by default 1 (1.15 with `sources`)
    mask_exponent : of the modelled magnitudes in the masks; higher separates harder
    out : a folder for NAME.wav and report.html. Memory then does not grow with the recording.
    progress : by default a bar appears on long work in a terminal or a notebook

    A separation that may be no better than the mixture has `doubts`, and warns of them.

    Examples
    --------
    >>> from partwise.applications.separate import demo_sources
    >>> found = separate(sum(demo_sources(rate=16000).values()), 16000, drums=True)
    >>> list(found), found["drums"].shape
    (['drums', 'pitched'], (128000,))
    """
    request = Request(rank, drums, sources or {}, rest, components)
    recording = Recording.of(mixture, rate, "the mixture")
    known, window = request.learn(rate, window)
    hop = window / 4 if hop is None else hop
    exponent = request.exponent if exponent is None else exponent
    analysis = Analysis(recording.rate, window, hop, exponent)
    settings = Settings(analysis, _beta(loss), mask_exponent, seed)
    start = partial(Run, request, recording, settings, known, progress)
    if out is None:
        result = _in_memory(start())
    else:
        given = [mixture, *request.sources.values()]
        inputs = [path for path in given if isinstance(path, str | PathLike)]
        with output_folder(out, inputs=inputs, writes=_files(request)) as folder:
            result = _in_folder(start(), folder, known)
    for doubt in result.doubts:
        warnings.warn(f"the separation is doubtful: {doubt}", SeparationWarning, stacklevel=2)
    return result


def _beta(loss: str | float) -> Beta:
    divergence = as_loss(loss)
    if not isinstance(divergence, Beta) or not 0 <= divergence.beta <= _HIGHEST_BETA:
        raise InputError(f"the loss is kl, frobenius, is, or a beta from 0 to {_HIGHEST_BETA}")
    return divergence


def _in_memory(run: Run) -> Separation:
    recording, start = run.recording, 0
    sounds = np.empty((len(run.names), recording.length, recording.channels), np.float32)
    for stretch in run.sounds():
        for channel in range(recording.channels):  # NumPy is slow to interleave them all at once
            sounds[:, start : start + stretch.shape[2], channel] = stretch[:, channel]
        start += stretch.shape[2]
    return run.result(list(sounds[..., 0] if recording.is_flat else sounds))


def _files(request: Request) -> list[str]:
    """What is sure to be written, so that a clash is refused before the work."""
    sounds = [f"{name}.wav" for name in request.names(request.counts[0])]
    learnt = [f"{name}{_LEARNT}" for name in request.to_learn]
    return [*sounds, *learnt, *(["W.csv", "H.csv"] if request.components else []), "report.html"]


def _in_folder(run: Run, out: Output, known: Mapping[str, Source]) -> Separation:
    files = [f"{name}.wav" for name in run.names]
    layout = run.recording.rate, run.recording.channels, run.recording.length
    with ExitStack() as stack:
        writers = [stack.enter_context(wav_writer(out.path(file), *layout)) for file in files]
        for stretch in run.sounds():
            for write, sound in zip(writers, stretch, strict=True):
                write(sound)
    result = run.result([out.folder.resolve() / file for file in files])
    for name in run.request.to_learn:
        known[name].save(out.path(f"{name}{_LEARNT}"))
    if result.factors is not None:
        _write_factors(out, result.factors, run.names)
    separation_page(result).save(out.path("report.html"))
    return result


def _write_factors(out: Output, factors: Factors, names: list[str]) -> None:
    times = [f"{time:.4f}" for time in factors.times]
    frequencies = [f"{frequency:.1f}" for frequency in factors.frequencies]
    out.write_matrix("W.csv", factors.W, times, names, corner="seconds")
    out.write_matrix("H.csv", factors.H, names, frequencies, corner="component")
