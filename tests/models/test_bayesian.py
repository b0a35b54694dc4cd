import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from sklearn.utils.estimator_checks import check_estimator

import partwise
from partwise import BayesianNMF, InputError
from partwise.kernels.draws import draw_factor, shear, split_counts
from partwise.kernels.moments import gamma_moments, normal_moments
from partwise.kernels.threads import run
from partwise.models.bayesian import bayesian_nmf, credible_interval
from partwise.models.bayesian.fit import LIKELIHOODS, _observe
from partwise.models.bayesian.variational import Ascent
from partwise.selection import match_components

BOTH = pytest.mark.parametrize("likelihood", ["poisson", "gaussian"])


def planted(likelihood, *, rank=3, size=(70, 50), gaps=0.0, seed=0):
    rng = np.random.default_rng(seed)
    W, H = rng.exponential(4, (size[0], rank)), rng.exponential(1, (rank, size[1]))
    X = rng.poisson(W @ H) * 1.0 if likelihood == "poisson" else rng.normal(W @ H, 1.5)
    X[rng.random(size) < gaps] = np.nan
    lengths = np.linalg.norm(H, axis=1)
    return X, W * lengths, H / lengths[:, None]


def covered(truth, interval, matched=...):
    return np.mean((interval[0][matched] <= truth) & (truth <= interval[1][matched]))


@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 2e-5), (np.float64, 1e-8)])
def test_gamma_moments_match_scipy(dtype, tol):
    counts = np.geomspace(1e-3, 1e7, 2 * 67).reshape(2, 67).astype(dtype)
    rates = np.random.default_rng(0).uniform(0.1, 9, counts.shape).astype(dtype)
    means, logs, sums = np.empty_like(counts), np.empty_like(counts), np.zeros((3, 2))
    run(gamma_moments, 0, counts, rates, 0.1, means, logs, sums)
    shapes, rates = counts.astype(float) + 0.1, rates.astype(float)
    np.testing.assert_allclose(logs, special.digamma(shapes) - np.log(rates), atol=tol)
    belief = stats.gamma(shapes, scale=1 / rates)
    np.testing.assert_allclose(sums[0], belief.mean().sum(axis=1), rtol=tol)
    np.testing.assert_allclose(sums[2], belief.entropy().sum(axis=1), atol=67 * tol)


@pytest.mark.parametrize("centre", [-300, -6, -4, -0.5, 0.3, 3, 5])
def test_truncated_normal_moments_and_draws_match_quadrature(centre):
    grid, step = np.linspace(0, 9 if centre > -9 else 0.03, 200_001, retstep=True)
    grid += step / 2
    log_density = special.log_softmax(-2 * (grid - centre) ** 2) - np.log(step)
    masses = np.exp(log_density) * step
    mean, gram = masses @ grid, np.full((1, 1), 4.0)
    moments, entropy = [np.zeros((1, 1)) for _ in range(3)], np.zeros(1)
    run(normal_moments, 0, gram, gram * centre, 0.0, *moments, entropy)
    expected = mean, masses @ (grid - mean) ** 2, -masses @ log_density
    np.testing.assert_allclose([moments[1][0, 0], moments[2][0, 0], *entropy], expected, rtol=1e-5)
    draws, rng = np.ones((1, 5000)), np.random.default_rng(0)
    draw_factor(gram, draws * 4 * centre, 1.0, 1, draws, rng)
    assert stats.kstest(draws[0], lambda x: np.interp(x, grid, masses.cumsum())).pvalue > 0.001


@pytest.mark.parametrize("shape", [0.6, 3.0])
def test_draws_under_a_gamma_prior_match_quadrature(shape):
    grid = np.linspace(1e-4, 2, 20_000) ** 2  # dense where the density may have a pole
    masses = special.softmax((shape - 0.5) * np.log(grid) - 2 * (grid - 0.4) ** 2)
    draws = np.ones((1, 2000))
    draw_factor(np.full((1, 1), 4.0), 1.6 * draws, shape, 200, draws, np.random.default_rng(0))
    assert stats.kstest(draws[0], lambda x: np.interp(x, grid, masses.cumsum())).pvalue > 0.001


def test_a_shear_keeps_the_product_and_the_priors():
    rng, shapes, rates = np.random.default_rng(0), (3.0, 0.7), np.array([[1.0, 2], [0.5, 3]])
    A, B = (rng.gamma(shapes[s], 1 / rates[s, :, None], (3000, 2, 3 - s)) for s in (0, 1))
    old_A, product = A.copy(), A.swapaxes(1, 2) @ B
    for pair in 3 * [*zip(A, B, strict=True)]:
        shear(*pair, shapes, rates, rng)
    np.testing.assert_allclose(A.swapaxes(1, 2) @ B, product, rtol=1e-6, atol=1e-9)
    assert np.median(np.abs(A / old_A - 1)) > 0.05
    for factor, shape, rate in zip((A, B), shapes, rates, strict=True):
        assert stats.kstest((factor[..., 0] * rate).ravel(), stats.gamma(shape).cdf).pvalue > 0.001


@pytest.mark.parametrize("count", [5, 400])
def test_counts_are_split_multinomially(count):
    n, shares = 20_000, np.array([0.1, 0.6, 0.3])
    by_row, by_column = np.zeros((n, 3)), np.zeros((1, 3))
    entries = np.arange(n + 1), np.zeros(n, int), np.full(n, count)
    split_counts(
        *entries, np.ones((n, 3)), 7 * shares[None], by_row, by_column, np.random.default_rng(0)
    )
    assert np.all(by_row.sum(axis=1) == count)
    np.testing.assert_array_equal(by_row.sum(axis=0), by_column[0])
    np.testing.assert_allclose(by_row.mean(axis=0) / count, shares, atol=0.005)
    expected = np.diag(shares) - np.outer(shares, shares)
    np.testing.assert_allclose(np.cov(by_row.T) / count, expected, atol=0.008)


@BOTH
@pytest.mark.parametrize("rank", [1, 2])
def test_bound_and_gibbs_against_importance_sampling(likelihood, rank):
    """On five entries, draws from the prior give the evidence and the posterior mean directly."""
    X, rng = np.array([[3.0, 0, 5], [1, np.nan, 4]]), np.random.default_rng(0)
    model = LIKELIHOODS[likelihood](_observe(X, likelihood, "zero"), np.float64)
    solver = Ascent(model, (rng.random((rank, 2)), rng.random((rank, 3))), 2.0)
    for _ in range(50):
        solver.step()
    state, scale = solver.state, model.observed.scale
    A, B = (
        rng.gamma(prior.shape, 1 / prior.rates[:, None], (400_000, rank, size))
        for prior, size in zip(state.priors, X.shape, strict=True)
    )
    Y = scale * A.mT @ B
    noise = stats.norm(Y, scale / state.precision**0.5).logpdf
    logs = np.nansum(stats.poisson.logpmf(X, Y) if likelihood == "poisson" else noise(X), (1, 2))
    evidence = special.logsumexp(logs) - np.log(len(logs))
    assert evidence - 2 * rank < state.bound < evidence
    if likelihood == "gaussian":  # its chain also draws the noise, which five entries cannot fix
        return
    factors, products = (A[0], B[0]), []
    for _ in range(6000):
        factors = model.draw(factors, state.priors, rng)
        products.append(scale * factors[0].T @ factors[1])
    expected = np.tensordot(special.softmax(logs), Y, 1)
    np.testing.assert_allclose(np.mean(products, axis=0), expected, rtol=0.05)


@BOTH
@pytest.mark.parametrize("gaps", [0, 0.4])
def test_evidence_peaks_at_the_true_rank_and_pruning_finds_it(likelihood, gaps):
    X, _, H = planted(likelihood, gaps=gaps)
    bounds = [BayesianNMF(rank).fit(X).lower_bound_ for rank in range(1, 7)]
    assert np.argmax(bounds) + 1 == 3
    model = BayesianNMF(8, prune=True).fit(X)
    assert (model.n_components_, model.likelihood_) == (3, likelihood)
    assert model.lower_bound_ == pytest.approx(max(bounds), abs=3)
    assert match_components(H, model.components_)[1].min() > 0.97
    assert np.all(np.diff(model.result_.history) <= 0)


@BOTH
def test_intervals_cover_the_planted_truth(likelihood):
    shares = []
    for seed in range(3):
        X, W, H = planted(likelihood, gaps=0.2, seed=seed)
        model = BayesianNMF(3, method="gibbs", draws=250, thin=3).fit(X)
        order = match_components(H, model.components_)[0]
        shares.append(
            [
                covered(W @ H, BayesianNMF(3).fit(X).credible_interval()),
                covered(W @ H, model.credible_interval()),
                covered(W, model.credible_interval("W"), np.s_[:, order]),
                covered(H, model.credible_interval("H"), order),
            ]
        )
    np.testing.assert_allclose(np.mean(shares, axis=0), 0.9, atol=0.04)


def test_intervals_cover_tall_factors_that_have_no_entries_near_zero():
    rng = np.random.default_rng(0)
    W, H = rng.gamma(4, size=(400, 3)), rng.gamma(4, size=(3, 30))
    X, H = rng.normal(W @ H, 3), H / np.linalg.norm(H, axis=1, keepdims=True)
    fit = bayesian_nmf(X, 3, method="auto", draws=250)
    assert covered(H, credible_interval(fit, "H"), match_components(H, fit.H)[0]) > 0.75


def test_a_variational_fit_has_no_intervals_for_the_factors():
    fractions = planted("poisson")[0] / 2  # which cannot be sampled
    fit = bayesian_nmf(fractions, 3, likelihood="poisson", method="auto")
    with pytest.raises(InputError, match="method='gibbs'"):
        credible_interval(fit, "W")


def test_default_pruning_passes_the_false_peak_of_a_saturated_fit():
    assert bayesian_nmf(planted("poisson", rank=2, size=(30, 20))[0]).rank == 2


def test_intervals_widen_for_counts_that_vary_more_than_poisson():
    X, W, H = planted("poisson")
    assert 0.82 < covered(25 * W @ H, credible_interval(bayesian_nmf(25 * X, 3))) < 0.96


def test_gaussian_noise_is_learnt_in_any_units():
    X = planted("gaussian")[0]
    assert X.min() < 0
    model, small = BayesianNMF().fit(X), BayesianNMF().fit(X * 1e-9)
    assert model.noise_ == pytest.approx(1.5, rel=0.05)
    assert small.noise_ == pytest.approx(model.noise_ * 1e-9, rel=1e-4)
    assert small.n_components_ == model.n_components_ == 3


def test_the_ascent_converges_where_little_noise_makes_updates_crawl():
    rng = np.random.default_rng(0)
    X = rng.random((60, 3)) @ rng.random((3, 12)) + 0.05 * rng.random((60, 12))
    assert bayesian_nmf(X, 3).converged


def test_noiseless_data_is_fitted_closely():
    _, W, H = planted("gaussian")
    fit = bayesian_nmf(W @ H, 3)
    assert np.linalg.norm(fit.W @ fit.H - W @ H) < 1e-3 * np.linalg.norm(W @ H)


@BOTH
@pytest.mark.parametrize("method", ["variational", "gibbs"])
def test_sparse_forms_agree_with_dense(likelihood, method):
    X = planted(likelihood, gaps=0.3)[0]
    X[0], X[:, 0] = np.nan, np.nan
    rows, columns = np.nonzero(~np.isnan(X))
    stored = sparse.csr_array((X[rows, columns], (rows, columns)), X.shape)
    for dense, unstored in ((X, "missing"), (np.nan_to_num(X), "zero")):
        one = bayesian_nmf(dense, 3, method=method, draws=400)
        other = bayesian_nmf(stored, 3, method=method, draws=400, unstored=unstored)
        assert one.settings["lower_bound"] == pytest.approx(other.settings["lower_bound"], abs=3)
        widths = [np.subtract(*credible_interval(fit)).mean() for fit in (one, other)]
        assert widths[0] == pytest.approx(widths[1], rel=0.1)


@BOTH
@pytest.mark.parametrize("method", ["variational", "gibbs"])
def test_saved_models_transform_and_keep_their_intervals(likelihood, method, tmp_path):
    X = pd.DataFrame(planted(likelihood)[0]).add_prefix("feature")
    fit = bayesian_nmf(X, 3, method=method, draws=100)
    fit.save(tmp_path / "model.npz")
    loaded = partwise.load(tmp_path / "model.npz")
    np.testing.assert_allclose(
        loaded.transform(X.iloc[:9, ::-1]), fit.W[:9], atol=0.1 * fit.W.mean()
    )
    whole = np.array(credible_interval(fit))
    np.testing.assert_allclose(credible_interval(loaded, rows=[4, 2]), whole[:, [4, 2]], rtol=1e-5)
    np.testing.assert_array_equal(bayesian_nmf(X, 3, method=method, draws=100).W, fit.W)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0.5, 1]], {"likelihood": "poisson", "method": "gibbs"}, "whole numbers"),
        ([[-1, 1]], {"likelihood": "poisson"}, "negative"),
        ([[0, 0]], {}, "no positive entry"),
        ([[0.5, 1]], {"prior_shape": 2}, "for the Poisson model"),
        ([[1, 1]], {"method": "mcmc"}, "method must be"),
        ([[1, 1]], {"method": "gibbs", "draws": 10**9}, "GB to keep"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(InputError, match=message):
        bayesian_nmf(X, 1, **options)


def test_scikit_learn_conventions():
    check_estimator(BayesianNMF())


def test_command(partwise_cli, open_report, tmp_path):
    np.save(tmp_path / "X.npy", planted("poisson")[0])
    options = "--rank", 6, "--model", "bayesian", "--set", "prune=true", "--set"
    out = partwise_cli("fit", tmp_path / "X.npy", *options, "method=auto").out
    W = pd.read_csv(out / "W.csv", index_col=0)
    assert W.shape == (70, 3)
    lower, upper = (pd.read_csv(out / f"W_{end}.csv", index_col=0) for end in ("lower", "upper"))
    assert ((lower < W) & (upper > W)).all(axis=None)
    assert "credible" in open_report(out / "report.html").find_element("tag name", "body").text
    out = partwise_cli("fit", tmp_path / "X.npy", *options, "method=variational").out
    W = pd.read_csv(out / "W.csv", index_col=0)
    again = partwise_cli("transform", out / "model.npz", tmp_path / "X.npy").out
    np.testing.assert_allclose(pd.read_csv(again / "W.csv", index_col=0), W, atol=0.5)
