"""Sound goes in and out unharmed, whatever its length and shape."""

import tracemalloc

import numpy as np
import pytest
from scipy.signal import ShortTimeFFT, get_window

from partwise.applications.separate import separate
from partwise.applications.separate.recording import Recording
from partwise.applications.separate.scoring import si_sdr
from partwise.applications.separate.spectrogram import Analysis
from partwise.kernels.medians import running_medians

pytestmark = pytest.mark.filterwarnings("ignore:the separation is doubtful")


@pytest.mark.parametrize(("rate", "window", "hop"), [(16000, 0.064, 0.016), (11025, 0.05, 0.023)])
def test_the_transform_is_scipys_and_inverts(rate, window, hop):
    analysis, sound = (
        Analysis(rate, window, hop, 1),
        np.random.default_rng(0).normal(size=(2, 5003)),
    )
    transform = analysis.transform(sound)
    reference = ShortTimeFFT(get_window("hann", analysis.size), analysis.step, rate)
    expected = reference.stft(sound, p0=0, p1=transform.shape[1]).mT
    np.testing.assert_allclose(np.abs(transform), np.abs(expected), atol=1e-4)
    everything = np.ones((transform.shape[1], len(analysis.widths)))
    sounds = analysis.resynthesize(sound, transform, np.array([0.7 * everything, 0.3 * everything]))
    np.testing.assert_allclose(sounds, [0.7 * sound, 0.3 * sound], atol=1e-5)


@pytest.mark.parametrize(("shape", "reach"), [((40, 100), 8), ((1, 5), 0), ((3, 4), 9)])
def test_running_medians_are_numpys(shape, reach):
    rows = np.random.default_rng(0).integers(20, size=shape).astype(np.float32)  # with ties
    mirrored = np.pad(rows, [(0, 0), (reach, reach)], "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(mirrored, 2 * reach + 1, axis=1)
    np.testing.assert_array_equal(running_medians(rows, reach), np.median(windows, axis=2))


def test_spans_may_overlap_and_skip():
    samples = np.arange(20000.0)
    spans = [(0, 5000), (4000, 4001), (4000, 9000), (15999, 20000)]
    pieces = Recording.of(samples, 2000, "ramp").read(spans)
    for (start, stop), piece in zip(spans, pieces, strict=True):
        np.testing.assert_array_equal(piece[0], samples[start:stop])


@pytest.mark.parametrize("gains", [[1], [1, -1], [1, 0, 0.5, 0.2, 0.3, 1]])
def test_every_channel_is_separated_and_the_sources_sum_to_it(sounds, gains):
    mixture = np.outer(sounds.drums + sounds.flute, gains)
    untouched = mixture.copy()
    found = separate(mixture, sounds.rate, drums=True)
    assert found["drums"].shape == mixture.shape
    assert si_sdr(found["drums"], np.outer(sounds.drums, gains)) > 15
    np.testing.assert_allclose(sum(found.values()), mixture, atol=1e-6)
    np.testing.assert_array_equal(mixture, untouched)


def test_sources_keep_their_identity_through_blocks_and_solos(make_band):
    band = make_band(130, 8000)
    time = np.arange(len(band.reed)) / band.rate
    reed, flute = band.reed * ((time < 30) | (time > 55)), band.flute * (time < 100)
    found = separate(reed + flute, band.rate, rank=2)
    np.testing.assert_allclose(sum(found.values()), reed + flute, atol=1e-6)
    errors = np.square(found["source_1"] - reed).reshape(130, -1).mean(axis=1)
    assert errors.max() < 0.3 * band.reed.var()  # a swap in any second would give 1 or more


def test_a_brief_sound_in_a_long_silence_is_found(make_band):
    band = make_band(4, 8000)
    reed, flute = (np.pad(x, (67 * band.rate, 50 * band.rate)) for x in (band.reed, band.flute))
    assert si_sdr(separate(reed + flute, band.rate, rank=2)["source_1"], reed) > 10


def test_activations_line_up_across_blocks(make_band):
    """Under KL a frame's model has the frame's own sum."""
    drums, analysis = make_band(45, 8000).drums, Analysis(8000, 0.092, 0.023, 1)
    W, H, times, _ = separate(drums, 8000, components=2).factors
    sums = analysis.magnitudes(analysis.transform(drums[None])).sum(axis=1)[: len(W)]
    assert times[-1] == pytest.approx(45, abs=0.03)
    assert np.linalg.norm(W @ H @ analysis.widths - sums) < 0.03 * np.linalg.norm(sums)


def test_neither_memory_nor_the_report_grows_with_the_recording(make_band, write, tmp_path):
    def cost(seconds):
        path = write("long.wav", np.resize(make_band(4, 8000).reed, seconds * 8000), 8000)
        tracemalloc.start()
        separate(path, sources={"reed": example}, rest=True, out=tmp_path / "out")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, (tmp_path / "out/report.html").stat().st_size])

    example = write("example.wav", make_band(0.3, 8000).reed, 8000)
    assert (cost(100) * 1.3 > cost(500)).all()


@pytest.mark.parametrize(
    "options", [{"rank": 3}, {"drums": True}, {"components": 2}, {"rest": True}]
)
def test_silence_gives_silence(sounds, options, tmp_path):
    known = {"reed": sounds.reed} if "rest" in options else None
    found = separate(np.zeros(20000), sounds.rate, sources=known, out=tmp_path, **options)
    assert found.doubts == ["the mixture is silent, and so is every source"]
    assert not np.any(list(found.values()))


@pytest.mark.parametrize("options", [{"rank": 4}, {"drums": True}, {"components": 20}])
def test_a_tenth_of_a_second_still_sums_to_the_mixture(sounds, options, tmp_path):
    mixture = (sounds.drums + sounds.flute)[:1600]
    found = separate(mixture, sounds.rate, out=tmp_path, **options)
    np.testing.assert_allclose(sum(found.values()), mixture, atol=1e-6)
    assert "components" in options or "too short" in " ".join(found.doubts)


@pytest.mark.parametrize(
    ("mixture", "rate", "message"),
    [
        (np.ones(100), 16000, "less than one window"),
        (np.ones((2, 16000)), 16000, "channels go last"),
        (np.ones(16000), None, "give its sample rate"),
        (np.ones(16000), 44.1, "sample rate of 44 Hz"),
        (np.r_[np.ones(20000), np.nan], 16000, r"NaN or larger .* at 1\.250 s"),
        (np.ones(16000, complex), 16000, "complex128"),
        (np.ones(0), 16000, r"shape \(0,\)"),
    ],
)
def test_bad_arrays_are_named(mixture, rate, message):
    with pytest.raises(ValueError, match=message):
        separate(mixture, rate, drums=True)
