"""Unusual shapes and options, each beside a peer: python benchmarks/corners.py [WORD ...]

The peer is scikit-learn or, where that cannot fit the case, the textbook rule in NumPy. It runs a
fixed number of iterations; partwise is timed until it has reached the same loss.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
import sklearn.decomposition

import partwise
from partwise.data import observe

rng = np.random.default_rng(0)


def counts(rows, columns, rank):
    return (
        rng.poisson(rng.gamma(0.5, size=(rows, rank)) @ rng.gamma(0.5, size=(rank, columns))) + 0.1
    )


def seconds(work, repeats=1):
    """The result and the least time."""
    time.sleep(0.1)  # for other threads to stop spinning
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def scikit_learn(X, rank, loss, iterations):
    solver = "cd" if loss == 2 else "mu"
    options = {"solver": solver, "beta_loss": loss, "max_iter": iterations, "tol": 0}
    model = sklearn.decomposition.NMF(rank, random_state=0, **options)
    return model.fit_transform(X), model.components_


def textbook(X, rank, loss, iterations, weights=1.0, unstored=None):
    if unstored:
        X = np.where(X.toarray() > 0, X.toarray(), np.nan)
    M, X = ~np.isnan(X) * weights, np.nan_to_num(X)
    W, H = rng.random((len(X), rank)), rng.random((rank, X.shape[1]))
    for _ in range(iterations):
        for x, m, own, other in ((X, M, W, H), (X.T, M.T, H.T, W.T)):
            y = own @ other + 1e-12
            slope = m if loss == 2 else m / y
            own *= (slope * x) @ other.T / ((slope * y) @ other.T + 1e-12)
    return W, H


def fit(X, rank, loss=2, iterations=100, **options):
    plain = options or np.isnan(X.sum())
    peer = partial(textbook if plain else scikit_learn, X, rank, loss, iterations, **options)
    (W, H), theirs = seconds(peer, 1 if X.size > 1e4 else 5)
    observed = observe(X, loss, **options)
    target = 1.001 * observed.divergence(W.T / observed.scale, H) * observed.loss_unit
    ours = partial(partwise.factorize, X, rank, loss=loss, callback=lambda _, value: value < target)
    result, time_taken = seconds(partial(ours, warn=False, **options), 3)
    return (
        "NumPy" if plain else "scikit-learn",
        theirs,
        time_taken if result.loss < target else np.inf,
    )


def transform(rows, loss, X=None):
    X = counts(max(rows, 1000), 300, 15) if X is None else X
    ours = partwise.NMF(15, beta_loss=loss).fit(X[:1000])
    theirs = sklearn.decomposition.NMF(15, beta_loss=loss, solver="cd" if loss == 2 else "mu")
    theirs.fit(X[:1000]).components_ = ours.components_
    repeats = 3 if rows > 100 else 30
    return "scikit-learn", *(
        seconds(partial(m.transform, X[:rows]), repeats)[1] for m in (theirs, ours)
    )


def gappy(X, share):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def ratings():
    return sp.csr_array(counts(3000, 1500, 10) * (rng.random((3000, 1500)) < 0.05))


CORNERS = {
    "tiny, 60 x 40": lambda: fit(counts(60, 40, 4), 4),
    "tiny, KL": lambda: fit(counts(60, 40, 4), 4, 1),
    "small, 300 x 200": lambda: fit(counts(300, 200, 8), 8),
    "tall, 300,000 x 12": lambda: fit(counts(300_000, 12, 4), 4),
    "tall, KL": lambda: fit(counts(300_000, 12, 4), 4, 1, 50),
    "wide, 20 x 200,000": lambda: fit(counts(20, 200_000, 5), 5),
    "square, 5,000 x 5,000": lambda: fit(counts(5000, 5000, 10), 10, 2, 30),
    "rank 200": lambda: fit(counts(2000, 1000, 200), 200, 2, 20),
    "rank 200, KL": lambda: fit(counts(2000, 1000, 200), 200, 1, 50),
    "rank 1": lambda: fit(counts(5000, 1000, 3), 1, 2, 5),
    "sparse, rank 150": lambda: fit(ratings(), 150, 2, 30),
    "sparse, beta 1.5": lambda: fit(ratings(), 10, 1.5, 20),
    "integers": lambda: fit(counts(20_000, 300, 8).astype(np.uint16), 8, 2, 50),
    "gaps": lambda: fit(gappy(counts(2000, 500, 10), 0.3), 10),
    "gaps, rank 50": lambda: fit(gappy(counts(2000, 500, 50), 0.3), 50),
    "gaps, KL": lambda: fit(gappy(counts(2000, 500, 10), 0.3), 10, 1),
    "weights": lambda: fit(counts(2000, 500, 10), 10, weights=rng.random((2000, 500))),
    "stored entries only": lambda: fit(ratings(), 10, 2, 30, unstored="missing"),
    "transform, one row": lambda: transform(1, 2),
    "transform, one row, KL": lambda: transform(1, 1),
    "transform, one sparse row, KL": lambda: transform(1, 1, ratings()),
    "transform, 10 rows": lambda: transform(10, 2),
    "transform, 100 rows, KL": lambda: transform(100, 1),
    "transform, 50,000 rows": lambda: transform(50_000, 2),
    "transform, 20,000 rows, KL": lambda: transform(20_000, 1),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Case | Peer | Its time | partwise | Speed-up |\n|---|---|--:|--:|--:|")
    for name, corner in CORNERS.items():
        if all(word in name for word in sys.argv[1:]):
            peer, theirs, ours = corner()
            times = f"{theirs * 1e3:.2f} ms | {ours * 1e3:.2f} ms"
            print(f"| {name} | {peer} | {times} | {theirs / ours:.1f}x |", flush=True)
