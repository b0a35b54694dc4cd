"""One Dask worker against two, and the measured terms of the cost model in docs/cluster.md."""

import pickle
import time

import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Client, LocalCluster, wait
from threadpoolctl import threadpool_limits

import partwise
from partwise.data import observe

RANK, ROWS, COLUMNS, BLOCK, ITERATIONS = 64, 160_000, 600, 20_000, 50
PROJECTED = {"entries": 1e9, "features": 30_000, "rank": 32, "link": 1.25e9}  # bytes a second
FAN_IN = 8


def block_of_rows(block_id):
    H = np.random.default_rng(0).standard_gamma(0.5, (RANK, COLUMNS), np.float32)
    rng = np.random.default_rng(block_id)
    X = rng.standard_gamma(0.5, (BLOCK, RANK), np.float32) @ H
    return X * (0.5 + rng.random(X.shape, np.float32))


def timed_fit(X, rank, iterations=ITERATIONS):
    """Seconds for the whole call, and for the median iteration."""
    marks = [time.perf_counter()]
    options = {"loss": "kl", "tol": 0, "max_iter": iterations}
    partwise.factorize(X, rank, callback=lambda *_: marks.append(time.perf_counter()), **options)
    return time.perf_counter() - marks[0], np.median(np.diff(marks[1:]))


def on_workers(count):
    """The times of a large fit, and that of an iteration which has next to nothing to compute."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, **loopback) as workers,
        Client(workers),
    ):
        chunks = (BLOCK,) * (ROWS // BLOCK), (COLUMNS,)
        wait(
            X := da.map_blocks(block_of_rows, chunks=chunks, meta=np.empty((0, 0), "f4")).persist()
        )
        idle = timed_fit(da.from_array(block_of_rows(1)[:1000, :50]), 2)[1]
        return *timed_fit(X, RANK), idle


def sparse_terms():
    """Seconds for each stored entry on one thread, and the bytes of a block's statistics."""
    rank, shape = PROJECTED["rank"], (4000, PROJECTED["features"])
    X = sp.random_array(shape, density=0.03, format="csr", dtype=np.float32, rng=0)
    A, B = (np.ones((rank, size), np.float32) for size in shape)
    with threadpool_limits(1):
        seconds = timed_fit(X, rank)[1]
    return seconds / X.nnz, len(pickle.dumps(observe(X, "kl").pack("f4").T.ratio(B, A)))


def main():
    one, two = on_workers(1), on_workers(2)
    print(f"{ROWS:,} x {COLUMNS}, rank {RANK}, KL, {ITERATIONS} iterations\n")
    print("| | One worker | Two workers | Ratio |\n|---|--:|--:|--:|")
    for name, a, b in zip(["Whole fit", "One iteration"], one, two, strict=False):
        print(f"| {name} | {a:.2f} s | {b:.2f} s | {a / b:.2f}x |")
    entry, size = sparse_terms()
    round_trip, task, transfer = one[2], max(two[2] - one[2], 1e-3), size / PROJECTED["link"]
    print(f"\nMeasured: c = {entry * 1e9:.1f} ns, r = {round_trip * 1e3:.0f} ms,", end=" ")
    print(f"t = {task * 1e3:.1f} ms, S = {size / 1e6:.1f} MB. Projected for {PROJECTED}:\n")
    print("| Workers | Compute | Scheduling | Traffic | One iteration |\n|--:|--:|--:|--:|--:|")
    for workers in (1, 10, 100):
        levels = max(1, np.ceil(np.log(workers) / np.log(FAN_IN)))
        terms = [
            entry * PROJECTED["entries"] / workers,
            levels * round_trip + task * workers,
            transfer * (min(workers, FAN_IN) * levels + 2 * workers),
        ]
        print(f"| {workers} | {' | '.join(f'{term:.2f} s' for term in [*terms, sum(terms)])} |")


if __name__ == "__main__":
    main()
