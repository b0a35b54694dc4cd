"""What `partwise fit` does after the fit, on large results: python benchmarks/report.py"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import partwise
from partwise.cli.results import write_factors
from partwise.data import Labelled
from partwise.files import output_folder
from partwise.report.fit import fit_page
from partwise.report.residuals import residuals_of

# Rows, columns, the share of entries that are stored, and the rank.
CASES = [
    (100_000, 20, 1, 8),
    (1_000_000, 20, 1, 8),
    (200, 50_000, 1, 10),
    (5_000, 2_000, 1, 100),
    (50_000, 20_000, 0.005, 50),
]


def timed(work: Callable[[], Any]) -> tuple[Any, str]:
    start = time.perf_counter()
    return work(), f"{time.perf_counter() - start:.2f}"


def measure(folder: Path, rows: int, columns: int, density: float, rank: int) -> list[str]:
    rng, shape = np.random.default_rng(0), (rows, columns)
    if density < 1:
        values = sparse.random_array(shape, density=density, format="csr", rng=rng)
    else:
        values = rng.random(shape)
    X = Labelled(values, [f"s{n}" for n in range(rows)], [f"f{n}" for n in range(columns)])
    fit = partwise.factorize(X, rank, max_iter=5, tol=0, warn=False)

    def write() -> None:
        with output_folder(folder / str(shape)) as out:
            write_factors(out, fit)

    residuals, measuring = timed(lambda: residuals_of(X, fit))
    page, drawing = timed(lambda: fit_page(fit, residuals).html())
    size = f"{rows:,} x {columns:,}" + ", sparse" * (density < 1)
    return [size, str(rank), measuring, drawing, f"{len(page) / 1e3:.0f}", timed(write)[1]]


if __name__ == "__main__":
    print("| X | Rank | Residuals, s | Page, s | Page, kB | W.csv, H.csv and model.npz, s |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        for case in CASES:
            print("|", " | ".join(measure(Path(temporary), *case)), "|", flush=True)
