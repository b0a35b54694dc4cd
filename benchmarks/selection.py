"""Thirty converged restarts on data of the size of Golub's, and the cost of the other diagnostics.

scikit-learn runs a few restarts to our mean loss, and its time is scaled to thirty. A loss ratio
below 0.9999 means that it gave up after 2,000 iterations. --coverage measures the bootstrap's
intervals instead.
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
from scipy import sparse
from scipy.special import kl_div
from sklearn.decomposition import non_negative_factorization

import partwise
from partwise.selection import bootstrap, consensus, match_components

RESTARTS, PEER_RESTARTS = 30, 3
PEERS = {"frobenius": {}, "kl": {"beta_loss": "kullback-leibler", "solver": "mu"}}


def expression():
    rng = np.random.default_rng(0)
    subtypes = rng.lognormal(5, 1.2, 5000) * rng.lognormal(0, 0.4, (3, 5000))
    return rng.dirichlet([0.2] * 3, 38) @ subtypes * rng.lognormal(0, 0.5, (38, 5000))


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def peer(X, rank, loss, seed, target):
    """Seconds and loss, on coming within 0.01% of `target` or after 2,000 iterations."""
    seconds, start = 0.0, {"init": "random", "random_state": seed}
    for _ in range(100):
        options = {"n_components": rank, "max_iter": 20, "tol": 0, **PEERS[loss], **start}
        spent, (W, H, _) = timed(non_negative_factorization, X, **options)
        seconds, start = seconds + spent, {"init": "custom", "W": W, "H": H}
        reached = kl_div(X, W @ H).sum() if loss == "kl" else np.square(X - W @ H).sum() / 2
        if reached <= 1.0001 * target:
            break
    return seconds, reached


def restarts():
    X = expression()
    print(
        "| 30 restarts, 38 x 5,000 | partwise | scikit-learn | Ratio | Mean loss, ours / theirs |"
    )
    print("|---|---|---|---|---|")
    for loss in PEERS:
        consensus(X, 2, restarts=2, loss=loss)
        for rank in (2, 3):
            ours, found = timed(consensus, X, rank, restarts=RESTARTS, loss=loss)
            runs = [peer(X, rank, loss, seed, found.losses.mean()) for seed in range(PEER_RESTARTS)]
            each, their_loss = np.mean(runs, axis=0)
            print(
                f"| {loss}, rank {rank} | {ours:.2f} s | {each * RESTARTS:.1f} s"
                f" | {each * RESTARTS / ours:.1f}x | {found.losses.mean() / their_loss:.4f} |"
            )


def measures(X):
    found = consensus(X, 3, restarts=10)
    return found.cophenetic, found.dispersion, found.silhouette


def diagnostics():
    rng = np.random.default_rng(0)
    X = expression()
    rates = rng.gamma(0.2, 1, (3000, 6)) @ rng.gamma(0.2, 0.2, (6, 2000))
    counts = sparse.csr_array(rng.poisson(rates), dtype=np.float32)
    tall = rng.gamma(0.3, 1, (100_000, 3)) @ rng.random((3, 20)) + rng.random((100_000, 20)) / 5
    partwise.select_rank(counts[:400], [1, 2], repeats=2)
    print("\n| Task | Time | Result |\n|---|---|---|")
    for name, data, truth in [("38 x 5,000", X, 3), ("sparse 3,000 x 2,000", counts, 6)]:
        seconds, survey = timed(partwise.select_rank, data, "1:8")
        print(f"| Ranks 1 to 8, {name} | {seconds:.2f} s | rank {survey.rank}, planted {truth} |")
    seconds, intervals = timed(bootstrap, counts, partwise.factorize(counts, 6))
    recovered = f"{intervals.recovered.mean():.0%} found again"
    print(f"| 100 bootstrap refits, sparse 3,000 x 2,000 | {seconds:.2f} s | {recovered} |")
    measures(tall[:2000])
    seconds, _ = timed(measures, tall)
    tracemalloc.start()
    measures(tall)
    peak = f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB; the consensus matrix is 80,000 MB"
    print(f"| Consensus of 10 restarts, 100,000 x 20 | {seconds:.2f} s | {peak} |")


def covered(size, shape, loss, level, seed):
    """`level` is the mean count under KL, and otherwise the noise over the mean."""
    rng = np.random.default_rng(seed)
    H = rng.gamma(0.7, size=(3, size[1])) * (rng.random((3, size[1])) < 0.8)
    Y = rng.gamma(shape, size=(size[0], 3)) @ H
    X = rng.poisson(level * Y / Y.mean()) if loss == "kl" else rng.normal(Y, level * Y.mean())
    found = bootstrap(X, partwise.factorize(X, 3, loss=loss, allow_negative=True))
    truth = (H / np.linalg.norm(H, axis=1, keepdims=True))[match_components(found.H, H)[0]]
    return ((found.lower <= truth) & (truth <= found.upper))[truth > 0.02].mean()


def coverage():
    print("| Size | Gamma shape of W | Noise | Covered |\n|---|--:|---|--:|")
    for size, shape in ((150, 20), 0.4), ((300, 20), 1), ((2000, 20), 0.4), ((30, 200), 0.4):
        for noise, *kind in ("Gaussian, 10%", "frobenius", 0.1), ("Poisson, mean 10", "kl", 10):
            share = np.mean([covered(size, shape, *kind, seed) for seed in range(100, 108)])
            print(f"| {size[0]:,} x {size[1]} | {shape} | {noise} | {share:.0%} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in [coverage] if "--coverage" in sys.argv else [restarts, diagnostics]:
        table()
