"""`partwise separate`, on files as people have them."""

import re

import numpy as np
import pytest
import soundfile

from partwise.applications.separate.recording import Recording
from partwise.applications.separate.scoring import si_sdr
from partwise.files import read


def listing(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        ("mix.wav", "PCM_U8"),
        ("MIX.WAV", "PCM_24"),
        ("노래.flac", "PCM_16"),
        ("mix.ogg", "VORBIS"),
        ("mix.mp3", "MPEG_LAYER_III"),
        ("mix.aiff", "PCM_32"),
    ],
)
def test_outputs_match_the_mixture_in_any_format(partwise_cli, sounds, write, name, subtype):
    path = write(name, np.outer(sounds.drums + sounds.flute, [0.9, 0.5]), subtype=subtype)
    run = partwise_cli("separate", path, "--drums")
    assert listing(run.out) == {"drums.wav", "pitched.wav", "report.html"}
    assert "warning" not in run.stderr
    (drums, rate), (pitched, _) = (
        soundfile.read(run.out / f) for f in ("drums.wav", "pitched.wav")
    )
    assert rate == sounds.rate
    np.testing.assert_allclose(drums + pitched, soundfile.read(path)[0], atol=1e-6)
    assert si_sdr(pitched[:, 0], sounds.flute) > 12


def test_sources_above_full_scale_are_not_clipped(partwise_cli, sounds, write):
    mixture = 8 * (sounds.drums + sounds.flute)
    run = partwise_cli("separate", write("loud.wav", mixture, subtype="FLOAT"), "--rank", 2)
    first, second = (soundfile.read(run.out / f"source_{n}.wav")[0] for n in (1, 2))
    assert np.abs(first).max() > 2
    np.testing.assert_allclose(first + second, mixture, atol=1e-5)


def test_a_learnt_source_is_saved_and_can_be_reused_in_place(partwise_cli, sounds, write):
    mix, example = write("mix.wav", sounds.reed + sounds.noise), write("a=b.wav", sounds.reed)
    out = partwise_cli("separate", mix, "--source", f"reed={example}", "--rest").out
    first = soundfile.read(out / "reed.wav")[0]
    saved = out / "reed.source.npz"
    partwise_cli("separate", mix, "--source", f"reed={saved}", "--rest", "--out", out)
    assert listing(out) == {"reed.wav", "rest.wav", "reed.source.npz", "report.html"}
    np.testing.assert_array_equal(soundfile.read(out / "reed.wav")[0], first)


def test_components_come_with_their_factors(partwise_cli, sounds, write, open_report):
    run = partwise_cli("separate", write("held.wav", sounds.held), "--components", 1)
    W, H = (read(run.out / name, labels=1) for name in ("W.csv", "H.csv"))
    assert float(H.column_labels[H.values.argmax()]) == pytest.approx(440, abs=6)
    assert float(W.row_labels[-1]) == pytest.approx(4, abs=0.03)
    assert "component_1: A4" in open_report(run.out / "report.html").page_source


def test_the_demonstration_separates_and_its_report_plays(partwise_cli, open_report):
    run = partwise_cli("separate", "--demo")
    assert float(re.search(r"([\d.]+) dB cleaner", run.stdout)[1]) > 18
    browser = open_report(run.out / "report.html")
    durations = browser.execute_async_script("""
        const length = player => new Promise(done => {
            player.onloadeddata = () => done(player.duration);
            player.onerror = () => done(0);
            player.preload = "auto";
            player.load();
        });
        Promise.all([...document.querySelectorAll("audio")].map(length)).then(arguments[0]);
    """)
    assert durations == pytest.approx([8, 8, 8], abs=0.2)
    text = browser.find_element("tag name", "body").text
    assert all(title in text for title in ("mixture (dB)", "source_2: spectra", "activations"))


def test_doubts_reach_the_terminal_and_the_report(partwise_cli, sounds, write):
    run = partwise_cli("separate", write("<b>&.wav", sounds.reed, 17000), "--drums")
    page = (run.out / "report.html").read_text()
    assert "warning: the separation is doubtful" in run.stderr
    assert "The separation is doubtful" in page
    assert "&lt;b&gt;&amp;.wav" in page


@pytest.mark.parametrize("name", ["cut.wav", "cut.ogg", "cut.mp3", "cut.w64", "cut.rf64"])
def test_what_is_left_of_a_truncated_file_is_separated(partwise_cli, sounds, write, name):
    path = write(name, sounds.drums + sounds.flute)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    run = partwise_cli("separate", path, "--drums")
    assert "seems to be cut short" in run.stderr
    assert 0 < soundfile.info(run.out / "drums.wav").frames == len(soundfile.read(path)[0]) < 64000


@pytest.mark.parametrize(
    ("name", "place", "unknown"), [("piped.wav", 40, b"\xff" * 4), ("piped.flac", 22, bytes(4))]
)
@pytest.mark.filterwarnings("error")
def test_a_header_that_leaves_the_length_open_is_not_a_cut(sounds, write, name, place, unknown):
    path = write(name, sounds.noise)
    with path.open("r+b") as file:
        file.seek(place)
        file.write(unknown)
    assert Recording.of(path, None, name).length == len(sounds.noise)


@pytest.mark.parametrize("name", ["joined.mp3", "joined.ogg"])
def test_sound_that_the_decoder_would_skip_is_not_lost(partwise_cli, sounds, write, name):
    first, path = write(name, sounds.noise).read_bytes(), write(name, sounds.noise[::-1])
    path.write_bytes(first + path.read_bytes())
    assert "only the first 4.0 s" in partwise_cli("separate", path, "--drums", fails=True).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("notes.wav --drums", "notes.wav is not a sound file"),
        ("absent.wav --drums", "absent.wav: No such file"),
        ("cut.flac --drums", "cut.flac is damaged or cut short"),
        ("empty.wav --drums", "less than one window"),
        ("mix.wav", "choose one of"),
        ("mix.wav --drums --rank 2", "choose one of"),
        ("mix.wav --rank 1", "from 2 to 12, not 1"),
        ("mix.wav --components 5000", "from 1 to 48"),
        ("mix.wav --drums --rest", "needs a --source"),
        ("mix.wav --source a=mix.wav", "add another, or --rest"),
        ("mix.wav --source mix.wav --rest", "expected NAME=EXAMPLE"),
        ("mix.wav --source a=mix.wav --source a=mix.wav", "two sources have one name"),
        ("mix.wav --source Rest=mix.wav --rest", "two sources are named"),
        ("mix.wav --source ../a=mix.wav --rest", "cannot name a file"),
        ("mix.wav --source a=silence.wav --rest", "silence.wav is silent"),
        ("mix.wav --source a=notes.npz --rest", "notes.npz"),
        ("mix.wav --drums --window 2048", "the window is in seconds"),
        ("mix.wav --drums --hop 0.09", "half of the window"),
        ("mix.wav --drums --exponent 0", "exponent is from"),
        ("mix.wav --drums --mask-exponent nan", "mask's exponent"),
        ("mix.wav --drums --loss 9", "beta from 0 to 3"),
        ("out/drums.wav --drums", "would replace an input"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(
    partwise_cli, sounds, write, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    for name, samples in [
        ("mix.wav", sounds.reed),
        ("silence.wav", np.zeros(9000)),
        ("empty.wav", []),
    ]:
        write(name, np.array(samples))
    for name in ("notes.wav", "notes.npz"):
        (tmp_path / name).write_text("Buy new reeds.")
    cut = write("cut.flac", sounds.noise)
    cut.write_bytes(cut.read_bytes()[:30000])
    kept = write("out/drums.wav" if "out/" in arguments else "out/mine.wav", sounds.drums)
    before = kept.read_bytes()
    run = partwise_cli("separate", *arguments.split(), "--out", "out", fails=True)
    assert message in run.stderr
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == [before]
