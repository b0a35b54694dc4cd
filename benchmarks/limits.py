"""How far an iteration is from what the machine can do: python benchmarks/limits.py

An iteration reads X twice, and makes 2 (squared error), 4 (KL) or 6 products with a factor, each
of 2 x rank operations for a stored entry. The arithmetic limit is the time for those at the rate
of the BLAS's gemm. The memory limit is the time for all cores to read that much, from wherever an
array of X's packed size stays. Neither counts the loss's formula or the update of the factors.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from engine import seconds
from race import CASES

from partwise import factorize

HEADING = """\
| Case | An iteration | Arithmetic limit | Memory limit | Over the greater | Outside iterations |
|---|--:|--:|--:|--:|--:|"""


@cache
def operations_per_second():
    square = np.ones((2500, 2500), np.float32)
    return 2 * 2500**3 / seconds(partial(np.matmul, square, square), 3)


def seconds_to_read(size):
    cores, repeats = len(os.sched_getaffinity(0)), 1 + 400_000_000 // size
    parts = np.array_split(np.ones(size // 4, np.float32), cores)
    with ThreadPoolExecutor(cores) as pool:
        read = partial(pool.map, lambda part: [part.max() for _ in range(repeats)], parts)
        return seconds(lambda: list(read()), 3) / repeats


def split_time(X, rank, beta):
    """The median iteration, and all of the call that is not iterations."""
    marks, start = [], time.perf_counter()
    options = {"max_iter": 12, "tol": 0, "callback": lambda *_: marks.append(time.perf_counter())}
    factorize(X, rank, loss=beta, **options)
    each = np.median(np.diff(marks))
    return each, time.perf_counter() - start - (marks[-1] - marks[0]) - each


def row(name, X, rank, beta):
    each, outside = np.min([split_time(X, rank, beta) for _ in range(6)], axis=0)
    entries = X.nnz if sp.issparse(X) else X.size
    arithmetic = 2 * rank * entries * {2: 2, 1: 4}.get(beta, 6) / operations_per_second()
    # Sparse X is kept by rows and by columns, with an index for each value.
    memory = seconds_to_read(16 * entries) if sp.issparse(X) else 2 * seconds_to_read(4 * entries)
    times = " | ".join(f"{1e3 * value:.2f} ms" for value in (each, arithmetic, memory))
    return f"| {name} | {times} | {each / max(arithmetic, memory):.1f}x | {1e3 * outside:.1f} ms |"


if __name__ == "__main__":
    print(HEADING)
    for name, (load, rank, beta) in CASES.items():
        print(row(name, load(), rank, beta), flush=True)
