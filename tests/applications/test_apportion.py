"""Source apportionment of planted sources, against their truth and general-purpose optimisers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from partwise.applications.apportion import apportion
from partwise.applications.apportion.bootstrap import block_length
from partwise.applications.apportion.times import parse_times
from partwise.errors import InputError
from partwise.selection import match_components

SPECIES = ["SO4", "Na", "Zn", "Fe", "OC", "EC", "K", "Si", "Mass"]
QUICK = {"restarts": 4, "bootstrap": 0}


def planted(samples=120, seed=0):
    """Concentrations, uncertainties, contributions and profiles, over six orders of magnitude."""
    rng = np.random.default_rng(seed)
    W = rng.exponential(1, (samples, 3)) * (rng.random((samples, 3)) < 0.7)
    W /= W.mean(axis=0)
    H = np.hstack([np.eye(3), rng.random((3, 5))]) * np.logspace(0, -6, 8)
    H = np.column_stack([H, [6, 3, 1]])
    U = 0.05 * (W @ H) + 0.02 * H.sum(axis=0)
    dates = pd.date_range("2020-01-01", periods=samples).strftime("%m/%d/%Y").rename("Date")
    X = W @ H + U * rng.normal(size=U.shape)
    return pd.DataFrame(X, dates, SPECIES), pd.DataFrame(U, dates, SPECIES), W, H


def share_error(found, W, H):
    order, _ = match_components(W.T, found.contributions.T, "correlation")
    return np.abs((found.profiles[order] - H) / H.sum(axis=0)).max()


def test_planted_sources_and_the_stated_values_of_q():
    X, U, W, H = planted()
    assert (X < 0).any(axis=None)
    found = apportion(X, U, 3, total="mass", **QUICK)
    assert share_error(found, W, H) < 0.04
    assert_allclose(found.contributions.mean(axis=0), 1)
    assert_allclose(found.mass_contributions.mean(axis=0), [6, 3, 1], atol=0.3)
    residuals = ((X - found.contributions @ found.profiles) / (U * ([1] * 8 + [3]))).to_numpy()
    assert_allclose(found.scaled_residuals, residuals, atol=1e-9)
    assert found.q_true == pytest.approx(np.sum(residuals**2))
    assert found.q_expected == 120 * 8 - 3 * (120 + 8)
    assert 0.8 < found.q_true / found.q_expected < 1.3
    assert found.starts.agrees.sum() > 1
    assert repr(found).startswith("<Apportionment of 120 samples at rank 3: Q(true) ")


def test_the_robust_fit_resists_outliers():
    X, U, W, H = planted()
    X.iloc[::15, 4] += 80 * U.iloc[::15, 4]
    robust, plain = (apportion(X, U, 3, robust=robust, **QUICK) for robust in (True, False))
    assert share_error(robust, W, H) < 0.06 < share_error(plain, W, H)
    sizes = np.abs(robust.scaled_residuals)
    assert robust.q_robust == pytest.approx(np.minimum(sizes**2, 4 * sizes).sum())
    assert robust.q_robust < plain.q_robust < plain.q_true < robust.q_true


def test_displacement_agrees_with_a_constrained_optimiser():
    X, U, *_ = (np.asarray(part) for part in planted(14))
    X, U = (part[:, :6] / X[:, :6].mean(axis=0) for part in (X, U))
    found = apportion(X, U, 3, robust=False, displace=4, restarts=10, bootstrap=0)
    start = np.r_[found.contributions.ravel(), found.profiles.ravel()]

    def parts(v):
        return v[:42].reshape(14, 3), v[42:].reshape(3, 6)

    constraints = [
        {
            "type": "ineq",
            "fun": lambda v: found.q_true + 4 - (((X - np.dot(*parts(v))) / U) ** 2).sum(),
        },
        {"type": "eq", "fun": lambda v: parts(v)[0].mean(axis=0) - 1},
    ]
    moved = found.displacement
    for entry in [(0, 3), (1, 0), (2, 5)]:
        ends = []
        for sign in (1, -1):
            best = minimize(
                lambda v, sign=sign, entry=entry: sign * parts(v)[1][entry],
                start,
                method="SLSQP",
                bounds=[(0, None)] * len(start),
                constraints=constraints,
                options={"maxiter": 300, "ftol": 1e-8},
            )
            ends.append(sign * best.fun)
        assert_allclose([moved.lower[entry], moved.upper[entry]], ends, atol=0.05 * np.ptp(ends))


def test_bootstrap_intervals_are_as_wide_as_the_spread_of_new_studies():
    X, U, W, H = planted()
    found = apportion(X, U, 3, total="Mass", restarts=4, bootstrap=40)
    assert_array_equal(found.bootstrap.mapped, 1)
    low, high = (found.bootstrap.percentile(percent) for percent in (5, 95))
    # A source's mean concentration is as uncertain as the mean of its contributions.
    expected = 2 * 1.645 * W.std(axis=0) / np.sqrt(len(W)) * H[:, -1]
    assert_allclose((high - low)[:, -1], expected, rtol=0.4)
    assert ((low <= H) & (high >= H))[H > 0].mean() > 0.85


@pytest.mark.filterwarnings("ignore:Only one start")
def test_a_factor_that_fits_noise_is_not_always_found_again():
    X, U, *_ = planted()
    assert apportion(X, U, 7, restarts=4, bootstrap=15).bootstrap.mapped.min() < 1


def test_more_starts_are_made_until_two_agree(monkeypatch):
    monkeypatch.setattr("partwise.applications.apportion.starts._BATCH", 1)
    X, U, *_ = planted()
    assert apportion(X, U, 3, bootstrap=0).starts.agrees.tolist() == [True, True]


def test_block_length_follows_the_autocorrelation():
    noise = np.random.default_rng(0).normal(size=(3, 1000))
    smooth = np.array([np.convolve(row, 0.8 ** np.arange(40), "same") for row in noise])
    assert block_length(noise) <= 2 and 20 < block_length(smooth) < 45


def test_rotation_spends_the_rise_in_q_in_the_direction_asked():
    X, U, *_ = planted()
    for sign in (1, -1):
        found = apportion(X, U, 3, rotate=2 * sign, **QUICK)
        assert found.rotated.q_true / found.q_true == pytest.approx(1.02, abs=0.004)
        assert (
            sign * ((found.rotated.species_shares**2).sum() - (found.species_shares**2).sum()) > 0
        )
    found = apportion(X, U, 3, pull_down=[(2, "Fe")], **QUICK)
    assert found.rotated.profiles[1, 3] < 0.98 * found.profiles[1, 3]


def test_uncertainty_from_the_equation():
    X, *_ = planted()
    X.iloc[:2, 0] = [0.2, 3]
    equation = pd.DataFrame([0.8 * X.mean(), X.mean() * 0 + 10]).assign(SO4=[0.6, 10])
    data = apportion(X, equation.iloc[:, ::-1], 3, weak="Na", extra_uncertainty=1, **QUICK).data
    assert_allclose(data.uncertainties[:2, 0], [0.5 + 0.002, np.hypot(0.3, 0.3) + 0.03])
    low = X.Na < equation.Na[0]
    assert_allclose(
        data.uncertainties[low, 1], 3 * (5 / 6 * equation.Na[0] + X.Na[low].abs() / 100)
    )


def test_gaps_are_left_out_or_filled():
    X, U, W, H = planted()
    X.iloc[::4, 3], U.iloc[::4, 3], X.iloc[1, 2], X.iloc[2] = np.nan, np.nan, -999, np.nan
    with pytest.warns(UserWarning) as caught:
        found = apportion(X, U, 3, exclude=X.index[5], **QUICK)
        filled = apportion(X, U, 3, fill_median=True, **QUICK).data
    assert "-999" in str(caught[0].message) and "01/03/2020" in str(caught[1].message)
    assert share_error(found, np.delete(W, [2, 5], axis=0), H) < 0.05
    assert np.isnan(found.scaled_residuals).sum() == 31
    assert filled.concentrations[0, 3] == filled.uncertainties[0, 3] / 4 == X.Fe.median()


def test_categories():
    X, U, *_ = planted()
    U["K"], U["Si"] = X.K.abs() / 1.7, X.Si.abs() / 1.2
    data = apportion(X, U.drop(columns="EC"), 3, bad="EC", categorise=True, **QUICK).data
    assert data.bad == ["EC", "Si"]
    assert np.array(data.species)[data.is_weak].tolist() == ["K"]
    assert data.signal_to_noise[data.species.index("K")] == pytest.approx(0.7 * (X.K > 0).mean())


def test_order_and_date_style_of_the_uncertainties_do_not_matter():
    X, U, *_ = planted()
    expected = apportion(X, U, 3, **QUICK).profiles
    for other in (U.iloc[::-1, ::-1], U.set_axis(pd.to_datetime(U.index)), U.to_numpy()):
        assert_allclose(apportion(X, other, 3, **QUICK).profiles, expected, rtol=1e-3, atol=1e-12)


def test_the_number_of_sources_can_be_chosen():
    X, U, *_ = planted()
    found = apportion(X, U, "2:5", **QUICK)
    assert found.rank == 3 and found.q_by_rank[2] > 10 * found.q_by_rank[3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, U: (X, U[1:]), "120 samples and the uncertainties 119; .* 01/01/2020"),
        (lambda X, U: (X[1:], U[:-1]), "sample 1 is '01/02/2020' .* but '01/01/2020'"),
        (lambda X, U: (X, U.rename(columns={"Zn": "Zinc"})), "no column for Zn; they do have Zinc"),
        (lambda X, U: (X, U.assign(Fe=0)), "uncertainty of Fe in sample 01/01/2020 is 0"),
        (lambda X, U: (X, U.assign(Fe=np.nan)), "uncertainty of Fe .* is missing"),
        (lambda X, U: (X.assign(Fe=-777), U), "Fe in sample 01/01/2020 is -777.*--missing"),
        (lambda X, U: (X, X), "the concentrations themselves"),
        (lambda X, U: (X, None), "uncertainties are missing"),
        (lambda X, U: (X, np.full((2, 9), 0.1)), "percentages"),
        (lambda X, U: (X.iloc[:, :2], U), "cannot show 3 sources"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        apportion(*change(*planted()[:2]), 3)


def test_an_unknown_species_is_named():
    with pytest.raises(InputError, match="no species 'Lead'; there are SO4, Na"):
        apportion(*planted()[:2], 3, weak=["Lead"])


@pytest.mark.parametrize(
    ("labels", "last"),
    [
        (["6/22/2001", "6/22/2001 1:00"], "2001-06-22T01:00"),
        (["22.06.2001", "01.07.2001"], "2001-07-01"),
        (["1/2/2001", "2/1/2001"], "2001-02-01"),
        (["2/1/2001", "1/2/2001"], "2001-02-01"),
        (["1/1/2001", "1/2/2001"], None),
        (["site 1", "site 2"], None),
    ],
)
def test_dates_are_never_guessed(labels, last):
    times = parse_times(labels)
    assert times is None if last is None else times[-1] == np.datetime64(last)


def test_command_on_a_workbook(tmp_path, partwise_cli, open_report):
    X, U, *_ = (part.rename(columns={"K": "<i>K</i>"}) for part in planted(60)[:2])
    with pd.ExcelWriter(tmp_path / "study.xlsx") as book:
        U.to_excel(book, sheet_name="Unc")
        X.to_excel(book, sheet_name="Conc")
    options = ["--total", "Mass", "--restarts", 5, "--bootstrap", 5, "--displace", "--rotate", -1]
    out = partwise_cli("apportion", tmp_path / "study.xlsx", "--rank", 3, *options).out
    W, H, residuals = (pd.read_csv(out / f"{n}.csv", index_col=0) for n in ("W", "H", "residuals"))
    assert_allclose((X - W @ H) / (U * ([1] * 8 + [3])), residuals, atol=1e-4)
    intervals = pd.read_csv(out / "intervals.csv").query("species != 'Mass'")
    assert (intervals.displacement_min < intervals.displacement_max).all()
    assert (out / "mass_rotated.csv").exists()
    text = open_report(out / "report.html").find_element("tag name", "body").text
    for words in ("Q(robust)", "Bootstrap mapping", "Swaps", "Mean by weekday", "<i>K</i>"):
        assert words in text
