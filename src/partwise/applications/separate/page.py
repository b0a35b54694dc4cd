"""The report of a separation. Its size does not depend on the recording's length."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from partwise import report
from partwise.applications.parallel import in_parallel
from partwise.applications.separate.methods.model import TINY, Parts
from partwise.applications.separate.result import Factors, Separation
from partwise.applications.separate.sound_files import soundfile

_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_DECIBELS = 65
_ROWS = 240
_SHOWN_ENERGY = 0.999  # spectrograms stop at the frequency that has this much below it
_TOP_HERTZ = (4000, 8000)  # but within these
_MOST_PARTS = 24
_LOSS_NAMES = {0.0: "Itakura-Saito", 1.0: "Kullback-Leibler", 2.0: "Euclidean"}


def separation_page(result: Separation) -> report.Page:
    """Players, spectrograms before and after, and each source's spectra and activations."""
    mixture = result.mixture
    page = report.Page(
        "Separation", subtitle=mixture.origin.name if isinstance(mixture.origin, Path) else ""
    )
    minutes, seconds = divmod(mixture.seconds, 60)
    length = f"{minutes:.0f} min {seconds:.0f} s" if minutes else f"{seconds:.1f} s"
    figures = {"Length": length, "Rate": f"{mixture.rate:,} Hz", "Channels": mixture.channels}
    page.add(
        report.figures({"Sources": len(result), **figures}),
        *(report.warning(f"The separation is doubtful: {doubt}.") for doubt in result.doubts),
        report.warning("The file seems to be cut short.") if mixture.is_cut_short else None,
    )
    page.section("Listen", *_players(result), _levels(result))
    page.section("Before and after", _spectrograms(result))
    page.section("Spectra and activations", *_factors(result))
    return page.section("Settings", _settings(result))


def _players(result: Separation) -> list[report.Block]:
    (start, sounds, _), rate = result.overview.excerpt, result.rate
    gain = 0.9 / (max(np.abs(sound).max() for sound in sounds) or 1)
    captions = ["mixture", *(f"{name}: {text}" for name, text in result.descriptions.items())]
    encoded = in_parallel(lambda sound: _mp3(gain * sound, rate), sounds)
    players = [
        report.audio(mp3, "audio/mpeg", caption)
        for mp3, caption in zip(encoded, captions, strict=True)
    ]
    text = f"Previews in mono, from {start:.0f} s to {start + len(sounds[0]) / rate:.0f} s."
    return [f"{text} The WAV files hold the whole, at full quality.", report.multiples(players)]


def _mp3(sound: NDArray, rate: int) -> bytes:
    """MP3, which every browser plays, holds only some rates."""
    nearest = min(_MP3_RATES, key=lambda allowed: abs(allowed - rate))
    if nearest != rate:
        sound = fft.irfft(fft.rfft(sound), len(sound) * nearest // rate) * (nearest / rate)
    encoded = io.BytesIO()
    soundfile().write(encoded, sound, nearest, format="MP3", compression_level=0.5)
    return encoded.getvalue()


def _levels(result: Separation) -> report.Block:
    peaks = 20 * np.log10(np.maximum(result.overview.peaks, TINY))
    rows = (
        [name, result.descriptions[name], round(100 * share, 1), round(float(peak), 1)]
        for (name, share), peak in zip(result.shares.items(), peaks, strict=True)
    )
    return report.table(["Source", "Holds", "Energy (%)", "Peak (dB full scale)"], rows)


def _spectrograms(result: Separation) -> report.Block:
    powers, (bands, hertz) = result.overview.powers, _rows(result)
    charts = (
        report.heatmap(
            _decibels(power[:, bands].T / (powers.max() or 1)),
            x_range=(0, result.mixture.seconds),
            y_range=(0, hertz[-1]),
            limits=(-_DECIBELS, 0),
            title=f"{name} (dB)",
            x_label="Seconds",
            y_label="Hertz",
        )
        for name, power in zip(["mixture", *result], powers, strict=True)
    )
    return report.multiples(charts, columns=2 if len(result) == 3 else 3)


def _factors(result: Separation) -> list[report.Block]:
    if result.factors is None:
        text = f"The strongest components of each source, at most {_MOST_PARTS}, one to a row."
        named = zip(result, result.overview.excerpt.parts, strict=True)
        pairs = [_many_parts(result, name, parts) for name, parts in named]
    else:
        text = "Each component's spectrum, and its activation."
        pairs = [_one_part(result, result.factors, index) for index in range(len(result))]
    return [text, report.multiples([chart for pair in pairs for chart in pair], columns=2)]


def _many_parts(result: Separation, name: str, parts: Parts) -> list[report.Block]:
    analysis, (bands, hertz) = result.settings.analysis, _rows(result)
    sizes = np.linalg.norm(parts.activations, axis=1) * np.linalg.norm(parts.spectra, axis=1)
    strongest = np.argsort(-sizes)[:_MOST_PARTS]
    activations, spectra = parts.take(
        strongest[np.argsort(parts.spectra[strongest].argmax(axis=1))]
    )
    # Examples at a lower rate have no spectra in the upper bands.
    spectra = np.pad(spectra, [(0, 0), (0, len(analysis.widths) - spectra.shape[1])])
    start = result.overview.excerpt.start
    return [
        report.heatmap(
            _decibels(_peaking_at_one(analysis.power(spectra))[:, bands]),
            x_range=(0, hertz[-1]),
            limits=(-_DECIBELS, 0),
            title=f"{name}: spectra (dB)",
            x_label="Hertz",
        ),
        report.heatmap(
            _peaking_at_one(activations),
            x_range=(start, start + analysis.times(activations.shape[1])[-1]),
            limits=(0, 1),
            title=f"{name}: activations",
            x_label="Seconds",
        ),
    ]


def _one_part(result: Separation, factors: Factors, index: int) -> list[report.Block]:
    W, H, times, frequencies = factors
    name, description = list(result.descriptions.items())[index]
    shown = frequencies <= _rows(result)[1][-1]
    title = f"{name}: {description}"
    return [
        report.lines(
            H[index, shown], x=frequencies[shown], first_colour=index, title=title, x_label="Hertz"
        ),
        report.lines(
            W[:, index], x=times, first_colour=index, title="activation", x_label="Seconds"
        ),
    ]


def _rows(result: Separation) -> tuple[NDArray, NDArray]:
    """Evenly spaced frequencies up to where the sound ends: the band of each, and its hertz."""
    analysis = result.settings.analysis
    below = np.cumsum(result.overview.powers[0].sum(axis=0) * analysis.widths)
    top = analysis.frequencies[np.searchsorted(below, _SHOWN_ENERGY * below[-1])]
    hertz = np.linspace(0, min(np.clip(top, *_TOP_HERTZ), result.rate / 2), _ROWS)
    return np.abs(hertz[:, None] - analysis.frequencies).argmin(axis=1), hertz


def _peaking_at_one(rows: NDArray) -> NDArray:
    return rows / np.maximum(rows.max(axis=1, keepdims=True), np.finfo(rows.dtype).tiny)


def _decibels(powers: NDArray) -> NDArray:
    return 10 * np.log10(np.maximum(powers, 10 ** (-_DECIBELS / 10)))


def _settings(result: Separation) -> report.Block:
    settings, analysis = result.settings, result.settings.analysis
    return report.facts(
        {
            "Loss": _LOSS_NAMES.get(settings.loss.beta, f"beta = {settings.loss.beta:g}"),
            "Window": f"{analysis.size / analysis.rate:.3f} s ({analysis.size} samples), Hann",
            "Hop": f"{analysis.step / analysis.rate:.3f} s ({analysis.step} samples)",
            "Spectrogram exponent": analysis.exponent,
            "Mask exponent": settings.mask_exponent,
            "Seed": settings.seed,
        }
    )
