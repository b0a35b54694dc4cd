"""The engine beside the machine's limits: python benchmarks/engine.py"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from partwise import factorize
from partwise.data import observe

rng = np.random.default_rng(0)


def seconds(work, repeats=7):
    time.sleep(0.2)  # for other threads to stop spinning
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def kernel_rates():
    for dtype in (np.float32, np.float64):
        square = rng.random((2500, 2500)).astype(dtype)
        gemm = 2 * 2500**3 / seconds(partial(np.matmul, square, square), 3)
        matrix = observe(rng.random((4000, 1000)), "kl").pack(dtype)
        A, B = (rng.random((32, size)).astype(dtype) for size in matrix.shape)
        sides = (
            partial(m.ratio, *f, with_loss=False) for m, f in ((matrix, (A, B)), (matrix.T, (B, A)))
        )
        rate = 8 * 32 * matrix.cost / sum(seconds(side, 30) for side in sides)
        yield (
            f"Dense KL kernel at rank 32 over gemm ({gemm / 1e9:.0f} GFLOP/s), {dtype.__name__}",
            rate / gemm,
        )


def matrices():
    yield "dense 20,000 x 1,000", rng.random((20_000, 1000), np.float32) ** 8 + 1e-6
    yield (
        "sparse, 8 million entries",
        sp.random_array((40_000, 10_000), density=0.02, format="csr", dtype=np.float32, rng=0),
    )


def thread_gains():
    for name, X in (*matrices(), ("dense 60 x 40", rng.random((60, 40)))):
        for loss in ("frobenius", "kl"):
            fit = partial(factorize, X, 32, loss=loss, max_iter=60, tol=0)
            times = []
            for threads in (1, 2):
                with threadpool_limits(threads):
                    times.append(seconds(fit, 1 if X.size > 1e6 else 30))
            yield f"Two threads over one: {name}, {loss}", times[0] / times[1]


def extra_memory():
    for name, X in matrices():
        for dtype in (np.float32, np.float64):
            X = X.astype(dtype)
            size = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
            factorize(X[:300], 8, loss="kl", max_iter=2, tol=0)
            peak = peak_bytes(partial(factorize, X, 8, loss="kl", max_iter=5, tol=0))
            yield f"Extra memory over X's size: {name}, {dtype.__name__}", peak / size


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth():
    for name, X in matrices():
        parts = X[: X.shape[0] // 10], X
        fits = [partial(factorize, part, 16, loss="kl", max_iter=20, tol=0) for part in parts]
        for quantity, measure in (("Time", partial(seconds, repeats=2)), ("Memory", peak_bytes)):
            tenth, whole = map(measure, fits)
            yield f"{quantity} over that for a tenth of the rows: {name}", whole / tenth


def first_compilation():
    with tempfile.TemporaryDirectory() as folder:
        code = (
            "import numpy, partwise; partwise.factorize(numpy.random.rand(900, 300), 4, warn=False)"
        )
        start = time.perf_counter()
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, check=True
        )
        yield "Seconds for a first fit, with nothing compiled", time.perf_counter() - start


if __name__ == "__main__":
    print("| Measure | Value |\n|---|--:|")
    for measure in (kernel_rates, thread_gains, extra_memory, growth, first_compilation):
        for label, value in measure():
            print(f"| {label} | {value:.2f} |", flush=True)
