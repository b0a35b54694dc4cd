"""Bayesian NMF beside plain NumPy: python benchmarks/bayesian.py [--coverage]

Variational rows race ours and NumPy's coordinate ascent on the same model to our converged bound,
less 1e-4 for each non-zero entry. NumPy is stopped at eight times our default call's time. Gibbs
rows time one sweep. --coverage measures credible intervals instead; it takes minutes.
"""

import sys
import time
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import digamma, gammaincinv, gammaln, log_ndtr, ndtri_exp

import partwise
from partwise.selection import match_components

LIMIT = 8


def planted(likelihood, size, rank, *, shape=0.5, mean=5, gaps=0, seed=0):
    rng = np.random.default_rng(seed)
    W = rng.gamma(shape, mean / rank / shape, (size[0], rank))
    H = rng.gamma(shape, 1 / shape, (rank, size[1]))
    X = rng.poisson(W @ H) * 1.0 if likelihood == "poisson" else rng.normal(W @ H, mean / 10)
    X[rng.random(size) < gaps] = np.nan
    lengths = np.linalg.norm(H, axis=1)
    return X, W * lengths, H / lengths[:, None]


def random_factors(X, rank, rng):
    return [rng.uniform(0, 2 * np.sqrt(X.mean() / rank), (rank, size)) for size in X.shape]


def over_model(X, A, B):
    """X / (A.T @ B), and the sum of X * log(A.T @ B)."""
    if not sparse.issparse(X):
        model = A.T @ B
        return X / model, np.vdot(X, np.log(model))
    model = np.einsum("ea,ea->e", A.T[X.row], B.T[X.col])
    return sparse.coo_array((X.data / model, X.coords), X.shape), X.data @ np.log(model)


def plain_poisson(X, rank, shapes, rng):
    """Yields the bound after each iteration."""
    constant = gammaln((X.data if sparse.issparse(X) else X) + 1).sum()
    means = random_factors(X, rank, rng)
    geometric, ratio = list(means), over_model(X, *means)[0]
    while True:
        counts = geometric[0] * (geometric[1] @ ratio.T), geometric[1] * (geometric[0] @ ratio)
        cost = 0
        for side, a in enumerate(shapes):
            b = a / means[side].mean()
            shape, rate = a + counts[side], b + means[1 - side].sum(axis=1, keepdims=True)
            psi = digamma(shape)
            means[side], geometric[side] = shape / rate, np.exp(psi) / rate
            cost += np.sum(counts[side] * psi - gammaln(shape) + gammaln(a) + a * np.log(rate / b))
            cost += np.sum(means[side] * (b - rate))
        ratio, fit = over_model(X, *geometric)
        yield fit - means[0].sum(axis=1) @ means[1].sum(axis=1) - constant - cost


def plain_gaussian(X, rank, shapes, rng):
    means = random_factors(X, rank, rng)
    variances, precision, total = [np.zeros_like(F) for F in means], 10 / X.var(), np.vdot(X, X)
    while True:
        cost = 0
        for side, data in enumerate((X.T, X)):
            own, other, rate = means[side], means[1 - side], 1 / means[side].mean()
            gram, cross = other @ other.T + np.diag(variances[1 - side].sum(axis=1)), other @ data
            for a in range(rank):
                spread = (precision * gram[a, a]) ** -0.5
                z = (precision * (cross[a] - gram[a] @ own + gram[a, a] * own[a]) - rate) * spread
                log_mass = log_ndtr(z)
                hazard = np.exp(-z * z / 2 - log_mass) / np.sqrt(2 * np.pi)
                own[a] = spread * (z + hazard)
                variances[side][a] = spread**2 * (1 - hazard * (z + hazard))
                entropy = np.log(spread * np.sqrt(2 * np.pi * np.e)) + log_mass - z * hazard / 2
                cost += np.sum(rate * own[a] - np.log(rate) - entropy)
        moments = own @ own.T + np.diag(variances[1].sum(axis=1))
        precision = X.size / (total - 2 * np.vdot(own, cross) + np.vdot(gram, moments))
        yield X.size / 2 * np.log(precision / (2 * np.pi * np.e)) - cost


def poisson_sweep(X, A, B, rng):
    weights = A.T[X.row] * B.T[X.col]
    shares = rng.multinomial(X.data.astype(int), weights / weights.sum(axis=1, keepdims=True))
    for own, other, lines in ((A, B, X.row), (B, A, X.col)):
        counts = np.array([np.bincount(lines, share, own.shape[1]) for share in shares.T])
        own[:] = rng.gamma(0.5 + counts, 1 / (1 + other.sum(axis=1, keepdims=True)))


def gaussian_sweep(X, A, B, rng):
    """As ours does, it draws each factor three times for one pass over X, under Gamma priors."""
    mask, values = np.isfinite(X) * 1.0, np.nan_to_num(X)
    for own, other, seen, data in ((A, B, mask.T, values.T), (B, A, mask, values)):
        rank = len(own)
        grams = ((other[:, None] * other).reshape(rank**2, -1) @ seen).reshape(rank, rank, -1)
        cross = other @ data
        for a in 3 * [*range(rank)]:
            spread = grams[a, a] ** -0.5
            z = (cross[a] - np.einsum("bi,bi->i", grams[a], own) - 1) * spread + own[a] / spread
            new = spread * (z - ndtri_exp(log_ndtr(z) - rng.exponential(size=len(z))))
            np.copyto(own[a], new, where=rng.random(len(z)) < (new / own[a]) ** -0.5)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def variational_row(name, X, rank, plain):
    call = partial(partwise.bayesian_nmf, X, rank, intervals=False)
    fit = call()
    goal = fit.settings["lower_bound"] - 1e-4 * (X != 0).sum()
    whole, ours = timed(call)[1], timed(call, callback=lambda _, cost: -cost >= goal)[1]
    X, start = X.tocoo() if sparse.issparse(X) else X, time.perf_counter()
    for bound in plain(X, rank, fit.settings["prior_shapes"], np.random.default_rng(0)):
        if (theirs := time.perf_counter() - start) > LIMIT * whole or bound >= goal:
            break
    over = "" if bound >= goal else "over "
    times = f"{ours * 1e3:.1f} | {over}{theirs * 1e3:.1f}"
    print(f"| {name} | {times} | {over}{theirs / ours:.1f} | {whole * 1e3:.1f} |")
    time.sleep(0.1)  # lets the BLAS's threads fall asleep


def gibbs_row(name, X, rank, sweep):
    def seconds(draws):
        options = {"method": "gibbs", "thin": 1, "max_iter": 1, "tol": 0}
        return timed(partwise.bayesian_nmf, X, rank, draws=draws, **options)[1]

    seconds(4)
    ours = (seconds(164) - seconds(4)) / 200  # the burn-in adds a quarter
    fit, rng = partwise.bayesian_nmf(X, rank), np.random.default_rng(0)
    data, A, B = sparse.coo_array(X) if sweep is poisson_sweep else X, fit.W.T.copy(), fit.H
    theirs = np.median([timed(sweep, data, A, B, rng)[1] for _ in range(9)])
    print(f"| {name} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {theirs / ours:.1f} | |")
    time.sleep(0.1)


def intervals_row(name, X):
    """Beside SciPy's Gamma quantiles alone, which are the last step."""
    fit = partwise.bayesian_nmf(X, 5)
    (lower, upper), ours = timed(partwise.credible_interval, fit)
    shapes = (3.29 * (fit.W @ fit.H) / (upper - lower)) ** 2
    theirs = timed(gammaincinv, shapes, np.reshape([0.05, 0.95], (2, 1, 1)))[1]
    print(f"| {name} | {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {theirs / ours:.1f} | |")


def speed():
    print("| Case | partwise, ms | NumPy, ms | Ratio | Default call, ms |\n|---|--:|--:|--:|--:|")
    for size, rank in (((200, 100), 5), ((2000, 1000), 10)):
        for likelihood, plain in (("poisson", plain_poisson), ("gaussian", plain_gaussian)):
            name = f"Variational, {likelihood.title()}, {size[0]} x {size[1]}, rank {rank}"
            variational_row(name, planted(likelihood, size, rank, shape=1)[0], rank, plain)
    X = sparse.csr_array(planted("poisson", (4000, 3000), 10, shape=0.2, mean=0.04)[0])
    variational_row("Variational, Poisson, sparse 4000 x 3000, rank 10", X, 10, plain_poisson)
    intervals_row(
        "Intervals of W H, variational, 1000 x 500", planted("poisson", (1000, 500), 5)[0]
    )
    X = planted("poisson", (500, 400), 10, mean=2)[0]
    gibbs_row("Gibbs sweep, Poisson, 500 x 400, rank 10", X, 10, poisson_sweep)
    X = planted("gaussian", (1000, 500), 10, gaps=0.5)[0]
    gibbs_row("Gibbs sweep, Gaussian, 1000 x 500, half missing, rank 10", X, 10, gaussian_sweep)


def covered(X, W, H):
    """The shares of the truth that lie in the variational interval, and in the three from Gibbs."""
    rough, sampled = (partwise.bayesian_nmf(X, 4, method=m) for m in ("variational", "gibbs"))
    order = match_components(H, sampled.H)[0]
    for fit, of, truth, matched in [
        (rough, "product", W @ H, ...),
        (sampled, "product", W @ H, ...),
        (sampled, "W", W, np.s_[:, order]),
        (sampled, "H", H, order),
    ]:
        lower, upper = partwise.credible_interval(fit, of)
        yield np.mean((lower[matched] <= truth) & (truth <= upper[matched]))


def coverage():
    print("| Likelihood | Size | Shape | Mean | Gaps | Variational W H | Gibbs W H | W | H |")
    print("|---|---|" + "--:|" * 7)
    small, tall = (100, 60), (1000, 40)
    cases = [(small, 0.3, 10, 0), (small, 1, 10, 0.5), (small, 3, 100, 0), (tall, 1, 10, 0)]
    counts = [("poisson", *case) for case in [(small, 1, 1, 0), *cases]]
    for likelihood, size, shape, mean, gaps in counts + [("gaussian", *case) for case in cases]:
        options = {"shape": shape, "mean": mean, "gaps": gaps}
        data = (planted(likelihood, size, 4, seed=seed, **options) for seed in range(8))
        shares = np.mean([list(covered(*each)) for each in data], axis=0)
        cells = [likelihood.title(), "{:,} x {}".format(*size), str(shape), str(mean)]
        print("|", " | ".join(cells + [f"{s:.0%}" for s in (gaps, *shares)]), "|", flush=True)


if __name__ == "__main__":
    coverage() if "--coverage" in sys.argv else speed()
