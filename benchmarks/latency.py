"""Completing delays, beside masked multiplicative updates: python benchmarks/latency.py"""

import time

import numpy as np
from scipy.spatial.distance import cdist

from partwise.applications.latency import latency

MEASURED = 0.3


def network(hosts: int) -> np.ndarray:
    """Hosts around 30 cities, with access delays, detours between cities, and a few spikes."""
    rng = np.random.default_rng(0)
    city = rng.integers(30, size=hosts)
    places = rng.random((30, 2))[city] * 200 + rng.normal(0, 3, (hosts, 2))
    detours, access = rng.lognormal(0.1, 0.1, (30, 30)), rng.exponential(5, hosts)
    delays = cdist(places, places) * detours[np.ix_(city, city)] + access[:, None] + access
    delays *= rng.lognormal(0, 0.02, delays.shape) * (1 + 4 * (rng.random(delays.shape) < 0.01))
    return np.triu(delays, 1) + np.triu(delays, 1).T


def masked_nmf(given: np.ndarray, rank: int = 10, steps: int = 1000) -> np.ndarray:
    """Least squares on the measured entries, by the textbook rule in NumPy, as in IDES."""
    mask, X = np.isfinite(given), np.nan_to_num(given)
    W, H = np.random.default_rng(0).random((2, len(X), rank))
    for _ in range(steps):
        W *= (X @ H) / ((mask * (W @ H.T)) @ H)
        H *= (X.T @ W) / ((mask * (W @ H.T)).T @ W)
    return W @ H.T


def main() -> None:
    latency(network(20))  # loads the kernels
    methods = {"NumPy masked NMF": masked_nmf, "partwise": lambda given: latency(given).completed}
    print(f"{MEASURED:.0%} of the pairs are measured; the error is the median over the rest.\n")
    print("| Hosts | Method | Seconds | Relative error |\n|--:|---|--:|--:|")
    for hosts, names in ((100, methods), (490, methods), (1550, ["partwise"])):
        truth = network(hosts)
        shown = np.triu(np.random.default_rng(1).random(truth.shape) < MEASURED, 1)
        given, hidden = np.where(shown | shown.T, truth, np.nan), np.triu(~shown, 1)
        for name in names:
            start = time.perf_counter()
            completed = methods[name](given)
            seconds = time.perf_counter() - start
            error = np.median(np.abs(completed[hidden] / truth[hidden] - 1))
            print(f"| {hosts:,} | {name} | {seconds:.2f} | {error:.1%} |", flush=True)
    found, landmarks = latency(given[:-100, :-100]), np.arange(hosts - 100) < 20
    start = time.perf_counter()
    placed = found.place(np.where(landmarks, truth[-100:, :-100], np.nan))
    seconds = time.perf_counter() - start
    error = np.median(np.abs(placed.to_hosts / truth[-100:, :-100] - 1)[:, ~landmarks])
    print(f"| 100 more | partwise, placed by 20 landmarks | {seconds:.2f} | {error:.1%} |")


if __name__ == "__main__":
    main()
