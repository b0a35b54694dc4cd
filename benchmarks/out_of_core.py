"""`partwise fit --memory` on files of five times the limit: peak memory, time and error.

Memory is the peak resident size, less that of the same command on a tiny file of the same format.
Give the names of cases to run only those, and --limit to change the size.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata
import h5py
import numpy as np
import polars as pl
import scipy.sparse as sp
import zarr

import partwise
from partwise.scale import parse_size

RANK, COLUMNS, GENES = 6, 200, 20_000
# The process reports its own peak: what its parent is told can include the parent's.
COMMAND = """
import re, sys
from partwise.cli import main
status = main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
sys.exit(status)
"""


def planted(rows, columns):
    rng = np.random.default_rng(0)
    H = rng.standard_gamma(0.4, (RANK, columns), np.float32)
    X = rng.standard_gamma(0.5, (rows, RANK), np.float32) @ H
    return X * (0.7 + 0.6 * rng.random(X.shape, np.float32))


def tall(entries):
    return planted(entries // COLUMNS + 1, COLUMNS)


def wide(entries):
    return planted(entries // GENES + 1, GENES)


def cells(entries):
    """Each kind of cell has a tenth of the genes."""
    values = planted(entries * 10 // GENES + 1, GENES // 10)
    rng, (rows, width) = np.random.default_rng(0), values.shape
    genes = np.sort([rng.choice(GENES, width, replace=False) for _ in range(RANK)]).astype("i4")
    indices, starts = genes[rng.integers(RANK, size=rows)], np.arange(rows + 1) * width
    return sp.csr_matrix((values.ravel(), indices.ravel(), starts), (rows, GENES))


def write_hdf5(path, X):
    with h5py.File(path, "w") as file:
        file["X"] = X


def write_h5ad(path, X):
    anndata.AnnData(sp.csr_matrix(X)).write_h5ad(path)


CASES = {  # the matrix, how to write it, and at least how many bytes an entry takes
    "npy": (tall, np.save, 4),
    "zarr": (tall, lambda path, X: zarr.create_array(path, data=X, compressors=None), 4),
    "h5": (wide, write_hdf5, 4),
    "h5ad": (cells, write_h5ad, 8),
    "parquet": (tall, lambda path, X: pl.from_numpy(X).write_parquet(path, compression="lz4"), 4),
    "csv": (tall, lambda path, X: pl.from_numpy(X).write_csv(path, float_precision=6), 9),
}


def fit(path, *options):
    """The peak in bytes, the seconds and the loss."""
    out = path.parent / "out"
    command = [sys.executable, "-c", COMMAND, "fit", path, "--rank", RANK, "--out", out, *options]
    start = time.perf_counter()
    printed = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    seconds = time.perf_counter() - start
    return 1024 * int(printed.split()[-1]), seconds, partwise.load(out / "model.npz").loss


def measure(name, limit, folder):
    make, write, entry_bytes = CASES[name]
    X = make(5 * limit // entry_bytes)
    write(tiny := folder / f"tiny.{name}", X[:300, :100])
    write(path := folder / f"large.{name}", X)
    size = sum(each.stat().st_size for each in (path.rglob("*") if path.is_dir() else [path]))
    base = fit(tiny)[0]
    peak, seconds, loss = fit(path, "--memory", limit)
    excess = (loss / partwise.factorize(X, RANK).loss) ** 0.5 - 1
    used = f"{X.shape[0]:,} x {X.shape[1]:,} | {size / 1e6:.0f} MB | {(peak - base) / 1e6:.0f} MB"
    print(f"| {name} | {used} | {seconds:.1f} s | {excess:+z.3%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--limit", type=parse_size, default="45MB")
    args = parser.parse_args()
    print(f"Rank {RANK}, --memory {args.limit / 1e6:.0f}MB\n")
    print("| Format | X | File | Memory beyond a tiny fit | Time | Error beside that in memory |")
    print("|---|---|--:|--:|--:|--:|")
    for name in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, args.limit, Path(folder))


if __name__ == "__main__":
    main()
