"""Unmixing, against planted spectra."""

import numpy as np
import pandas as pd
import pytest

from partwise.applications.unmix import unmix
from partwise.errors import InputError
from partwise.files import read_cube
from partwise.selection import match_components

BANDS = np.linspace(400, 1000, 80)
NONE_PURE = {"evenness": 0.7, "purest": 0.75}
NAMES = ["clay", "leaf", "water"]


def bump(centre, width):
    return np.exp(-(((BANDS - centre) / width) ** 2))


SPECTRA = np.array(
    [
        0.3 + 0.4 * bump(900, 300),
        0.1 + 0.15 * bump(550, 40) + 0.7 * bump(850, 120),
        0.05 + 0.2 * bump(450, 100),
    ]
)
PEAKS = np.array([bump(500, 9) + bump(800, 12), bump(600, 8) + bump(900, 9), 2 * bump(700, 7)])


def mixtures(count=900, evenness=0.15, purest=1.0, noise=0.004, spectra=SPECTRA):
    rng = np.random.default_rng(0)
    amounts = rng.dirichlet(np.full(3, evenness), 5 * count)
    amounts = amounts[amounts.max(axis=1) <= purest][:count]
    return amounts @ spectra + rng.normal(0, noise, (count, len(BANDS))), amounts


def matched(found, spectra=SPECTRA):
    """The order of the components, and the worst spectral angle in degrees."""
    has = ~np.isnan(found.spectra[0])
    order, cosines = match_components(spectra[:, has], found.spectra[:, has])
    return order, np.degrees(np.arccos(min(cosines.min(), 1)))


def rmse(found, amounts):
    return np.sqrt(np.nanmean((found.fractions[:, matched(found)[0]] - amounts) ** 2))


def table(values, index=None):
    return pd.DataFrame(values, index=index, columns=BANDS.round(3))


def test_pure_pixels_are_found_despite_shading():
    X, amounts = mixtures()
    shade = np.random.default_rng(1).uniform(0.6, 1.4, (len(X), 1))
    found = unmix((X * shade).reshape(30, 30, -1), 3)
    assert (found.case, found.amounts, found.maps.shape) == ("pure", "relative", (30, 30, 3))
    assert matched(found)[1] < 1
    assert rmse(found, amounts) < 0.02
    assert found.notes == []
    assert repr(found) == "<Unmixing of 900 spectra at rank 3: pure>"


def varying(count, **options):
    """Each material tilts in its own way, by 4% of its level."""
    X, amounts = mixtures(count, noise=0.001, **options)
    tilts = np.random.default_rng(1).normal(0, 0.04, amounts.shape)
    spectra = options.get("spectra", SPECTRA)
    return X + (amounts * tilts) @ (spectra * np.cos(np.outer([1, 2, 3], BANDS) / 100))


def test_a_dark_material_with_no_pure_pixel_is_freed_of_the_bright_ones():
    spectra = SPECTRA * [[1], [1], [0.3]]
    X = varying(2000, evenness=0.5, purest=0.8, spectra=spectra)
    found, forced = unmix(X, 3), unmix(X, 3, case="pure")
    assert (found.case, found.pure_counts[2]) == ("mixed", 0)
    assert "all but component 1, component 2" in found.verdict
    assert matched(found)[1] < 10 < 25 < matched(forced)[1]


def test_varying_materials_give_their_typical_spectra_not_their_extremes():
    found = unmix(varying(900), 3)
    assert found.case == "purest"
    assert "cannot show whether" in found.verdict
    assert matched(found)[1] < 2.5


@pytest.mark.parametrize(("options", "case"), [({}, "pure"), (NONE_PURE, "mixed")])
def test_a_few_bright_anomalies_are_listed_and_not_taken_for_a_material(options, case):
    X, _ = mixtures(2000, **options)
    X[::400] = 1.5 * bump(650, 60)
    X[0] = np.nan
    found = unmix(X, 3)
    assert (found.case, found.anomalies.tolist()) == (case, [400, 800, 1200, 1600])
    assert matched(found)[1] < 1.5
    assert np.isfinite(found.abundances[1:]).all()


def test_a_rare_material_that_the_rank_allows_for_is_not_an_anomaly():
    X, _ = mixtures(2000)
    X[::400] = bump(650, 60)
    found = unmix(X, 4)
    assert len(found.anomalies) == 0
    assert matched(found, np.vstack([SPECTRA, bump(650, 60)]))[1] < 1.5


def test_constraints_that_the_data_break_are_pointed_out():
    with pytest.warns(UserWarning, match="a single run"):
        unmix(mixtures(60)[0], 3, unimodal=True)


def test_a_row_of_totals_is_not_a_spectrum(tmp_path):
    frame = table(mixtures(30)[0], [f"s{number}" for number in range(30)])
    frame.loc["Total"] = frame.sum()
    frame.to_csv(tmp_path / "sums.csv")
    with pytest.warns(UserWarning, match="sum of the others"):
        assert len(unmix(tmp_path / "sums.csv", 3).abundances) == 30


def test_the_faces_of_a_cone_pass_through_the_pixels_that_lie_on_them():
    rng = np.random.default_rng(0)
    spectra = 0.3 + rng.gamma(0.3, size=(20, 40)) @ bump(np.linspace(400, 1000, 40)[:, None], 15)
    X = rng.dirichlet(np.full(20, 0.05), 4000) @ spectra
    assert matched(unmix(X + rng.normal(0, 0.03, X.shape), 20, case="mixed"), spectra)[1] < 1.5


@pytest.mark.parametrize("noise", [0, 0.004])
def test_without_pure_pixels_the_spectra_are_extrapolated(noise):
    X, amounts = mixtures(evenness=0.7, purest=0.75, noise=noise)
    found, forced = unmix(X, 3), unmix(X, 3, case="pure")
    assert (found.case, forced.case) == ("mixed", "pure")
    assert matched(found)[1] < 1.5 < 8 < matched(forced)[1]
    assert rmse(found, amounts) < 0.015


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_units_do_not_matter(unit):
    X, _ = mixtures(300)
    np.testing.assert_allclose(unmix(X * unit, 3).spectra / unit, unmix(X, 3).spectra, atol=1e-3)


def test_negative_noise_is_fitted_and_sharp_peaks_are_not_spikes():
    X, _ = mixtures(200, noise=0.03, spectra=PEAKS)
    found = unmix(X, 3)
    assert X.min() < 0 <= found.spectra.min()
    assert len(found.spikes) == 0
    assert matched(found, PEAKS)[1] < 3


@pytest.mark.parametrize("count", [24, 400])
def test_spikes_are_replaced_and_listed(count):
    X, _ = mixtures(count, noise=0.01, spectra=PEAKS)
    places = [[3, 10], [7, 30], [7, 31], [20, 79]]
    X[tuple(np.transpose(places))] += [50, 3, 4, 1]
    found = unmix(X, 3)
    assert found.spikes.tolist() == places
    assert matched(found, PEAKS)[1] < 3
    assert unmix(X, 3, despike=False).error > 2 * found.error


@pytest.mark.parametrize("band", [9, 23, 30, 37])
def test_a_spike_on_a_peak_s_flank_or_top_is_replaced(band):
    rng = np.random.default_rng(0)
    spectra = 0.1 + np.exp(-(((np.arange(60) - np.array([[10], [30], [45]])) / 7) ** 2))
    X = rng.dirichlet([0.3] * 3, 200) @ spectra + rng.normal(0, 0.003, (200, 60))
    X[20] = [0.3, 0.7, 0] @ spectra
    X[20, band] += 5
    assert unmix(X, 3).spikes.tolist() == [[20, band]]


@pytest.mark.parametrize("count", [30, 1000])
def test_lines_one_band_wide_are_not_spikes(count):
    rng = np.random.default_rng(0)
    lines = rng.uniform(0.2, 1, (3, 80)) * (rng.random((3, 80)) < 0.08)
    found = unmix(rng.poisson(2000 * rng.dirichlet([0.3] * 3, count) @ lines), 3)
    assert len(found.spikes) <= count / 100
    assert matched(found, lines)[1] < (6 if count == 30 else 2)


def test_bands_that_are_mostly_noise_do_not_spoil_the_amounts():
    X, amounts = mixtures(**NONE_PURE)
    X[:, 30:38] += np.random.default_rng(1).normal(0, 0.15, (len(X), 8))
    found = unmix(X, 3)
    assert found.notes == ["Noisy bands, given less weight: 8."]
    assert rmse(found, amounts) < 0.015


def test_no_data_keeps_its_place_and_is_reported():
    X, amounts = mixtures()
    X[0], X[1], X[2], X[3] = np.nan, -9999, 65535, 0
    X[4:, 5], X[10, 20:30] = np.nan, np.nan
    found = unmix(X, 3)
    assert np.isnan(found.abundances[:3]).all()
    assert not found.abundances[3].any()
    assert np.isnan(found.spectra).any(axis=0).nonzero()[0].tolist() == [5]
    assert np.abs(found.fractions[4:, matched(found)[0]] - amounts[4:]).max() < 0.06
    assert [note.split(": ")[1] for note in found.notes] == ["3.", "1.", "1.", "10."]


def test_a_baseline_is_removed_without_bending_the_mixing():
    X, amounts = mixtures(100, noise=0.005, spectra=PEAKS)
    axis = np.linspace(0, 1, len(BANDS))
    X += np.random.default_rng(1).uniform(0, 2, (len(X), 3)) @ [axis**0, axis, 1 - axis**2]
    found = unmix(X, 3, baseline=3)
    order, angle = matched(found, PEAKS)
    assert angle < 1
    assert len(found.spikes) == 0
    assert np.abs(found.fractions[:, order] - amounts).max() < 0.03


def test_known_spectra_are_held_first_and_the_rest_is_learnt():
    X, _ = mixtures()
    found = unmix(X, 3, known=table(SPECTRA[2:] * 100, ["water"]))
    assert found.names[0] == "water"
    assert np.array_equal(found.spectra[0], SPECTRA[2] * 100)
    assert matched(found)[1] < 1


def test_with_all_spectra_known_amounts_are_absolute():
    X, amounts = mixtures(2, noise=0)
    found = unmix(3 * X, known=SPECTRA)
    assert (found.case, found.amounts) == ("known", "absolute")
    np.testing.assert_allclose(found.abundances, 3 * amounts, atol=1e-3)


def test_a_library_in_other_units_and_bands_names_the_components():
    micrometres = np.linspace(1.1, 0.45, 300)
    rows = [np.interp(1000 * micrometres, BANDS, s) for s in (bump(700, 30), *SPECTRA[:2])]
    library = pd.DataFrame(rows, ["dye", *NAMES[:2]], micrometres)
    found = unmix(table(mixtures()[0]).add_suffix(" nm"), 3, library=library)
    assert [found.names[a] for a in matched(found)[0]] == ["clay", "leaf", "component 3"]


def test_kinetics_under_closure_and_unimodality():
    time = np.linspace(0, 12, 80)
    first, second = np.exp(-time), 2 * (np.exp(-time / 2) - np.exp(-time))
    amounts = np.column_stack([first, second, 1 - first - second])
    spectra = np.array([bump(500, 90), bump(650, 90), bump(850, 90)])
    X = amounts @ spectra + np.random.default_rng(0).normal(0, 0.002, (80, len(BANDS)))
    found = unmix(X, 3, closure=True, unimodal=True)
    np.testing.assert_allclose(found.abundances.sum(axis=1), 1, atol=1e-6)
    for profile in found.abundances.T:
        peak = profile.argmax()
        assert np.diff(profile[: peak + 1]).min(initial=0) > -1e-5
        assert np.diff(profile[peak:]).max(initial=0) < 1e-5
    order, _ = matched(found, spectra)
    assert abs(found.abundances[:, order[1]].argmax() - second.argmax()) <= 3
    assert found.error < 0.015


def test_the_rank_can_be_chosen_and_too_high_a_rank_warns():
    X, _ = mixtures(200)
    assert len(unmix(X, range(2, 6)).names) == 3
    with pytest.warns(UserWarning, match="only 3 of the 5"):
        unmix(X, 5)


@pytest.mark.parametrize(("shape", "rank"), [((1, 5), 1), ((5, 1), 1), ((3, 3), 3), ((50, 4), 4)])
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tiny_inputs_are_reproduced(shape, rank):
    X = np.random.default_rng(0).random(shape)
    assert unmix(X, rank).error < 0.05


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.zeros((4, 4)), {}, "no spectrum holds any data"),
        ([[1, 2], [1, np.inf]], {}, "spectrum 2 is infinite in band 2"),
        ([[1, 2], [1, -9999]], {}, "-9999 in band 2.*--missing"),
        (SPECTRA, {"rank": 4}, "at most 3"),
        (SPECTRA, {"rank": None}, "--rank"),
        (SPECTRA, {"rank": 1, "known": SPECTRA[:2]}, "counts the 2 known"),
        (SPECTRA, {"known": SPECTRA[:1, :70]}, "70 bands and the mixtures 80"),
        (SPECTRA[None], {"unimodal": True}, "these are an image"),
        (SPECTRA, {"baseline": True}, "degree"),
        (pd.DataFrame({"Wavelength": BANDS, "a": BANDS, "b": BANDS}), {}, "--transpose"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(InputError, match=message):
        unmix(X, **{"rank": 2} | options)


def test_the_command_keeps_wavelengths_and_writes_maps(tmp_path, partwise_cli, open_report):
    X, _ = mixtures(600)
    X.reshape(20, 30, -1).astype("<f4").tofile(tmp_path / "scene.img")
    header = "ENVI\nlines = 20\nsamples = 30\nbands = 80\ndata type = 4\ninterleave = bip\n"
    header += f"byte order = 0\nwavelength = {{{', '.join(map(str, BANDS))}}}\n"
    (tmp_path / "scene.hdr").write_text(header)
    table(SPECTRA, ["clay", "<b>leaf</b>", "water"]).to_csv(tmp_path / "library.csv")
    run = partwise_cli(
        "unmix", tmp_path / "scene.hdr", "--rank", 3, "--library", tmp_path / "library.csv"
    )
    W, H = (pd.read_csv(run.out / name, index_col=0) for name in ("W.csv", "H.csv"))
    np.testing.assert_allclose(H.columns.astype(float), BANDS)
    assert np.abs(W.to_numpy() @ H.to_numpy() - X).max() < 0.03
    maps = read_cube(run.out / "abundances.hdr")
    assert maps.shape == (20, 30)
    np.testing.assert_allclose(maps.values, W, atol=1e-6)
    text = open_report(run.out / "report.html").find_element("tag name", "body").text
    for words in ("Pure pixels were found", "only relative", "Abundance maps", "<b>leaf</b>"):
        assert words in text


def test_a_column_of_times_labels_the_rows(tmp_path, partwise_cli):
    times = pd.Index(np.arange(40) / 2, name="time")
    table(mixtures(40)[0], times).to_csv(tmp_path / "run.csv")
    run = partwise_cli("unmix", tmp_path / "run.csv", "--rank", 3, "--closure")
    W, H = (pd.read_csv(run.out / name, index_col=0) for name in ("W.csv", "H.csv"))
    assert (W.index.tolist(), H.shape) == (times.tolist(), (3, 80))
    np.testing.assert_allclose(W.sum(axis=1), 1, atol=1e-6)


def test_a_bare_column_of_wavelengths_is_not_unmixed(tmp_path, partwise_cli):
    np.savetxt(tmp_path / "bare.csv", np.vstack([BANDS, mixtures(20)[0]]).T, delimiter=",")
    command = "unmix", tmp_path / "bare.csv", "--rank", 3
    assert "--labels 1" in partwise_cli(*command, fails=True).stderr
    run = partwise_cli(*command, "--labels", 1, "--transpose")
    H = pd.read_csv(run.out / "H.csv", index_col=0)
    np.testing.assert_allclose(H.columns.astype(float), BANDS)


def test_many_materials_with_pure_pixels_are_not_called_mixed():
    rng = np.random.default_rng(0)
    spectra = 0.3 + rng.gamma(0.3, size=(15, 40)) @ bump(np.linspace(400, 1000, 40)[:, None], 20)
    X = rng.dirichlet(np.full(15, 0.05), 4000) @ spectra
    found = unmix(X + rng.normal(0, 0.03, X.shape), 15)
    assert found.case == "pure"
    assert matched(found, spectra)[1] < 2
