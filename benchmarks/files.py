"""Reading and writing, beside the bare libraries: python benchmarks/files.py"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl
from scipy import sparse
from scipy.io import mmread, mmwrite

from partwise.files import read, write_matrix

# Rows, columns, the share of gaps, and how the numbers are written.
CASES = {
    "usual": (10_000, 100, 0.0, {}),
    "ten times as long": (100_000, 100, 0.0, {}),
    "narrow": (1_000_000, 8, 0.0, {}),
    "wide": (500, 10_000, 0.0, {}),
    "gaps": (100_000, 100, 0.1, {}),
    "decimal commas": (100_000, 100, 0.0, {"separator": ";", "decimal_comma": True}),
}


def seconds(*contenders: Callable[[], object]) -> list[float]:
    """The best of three runs of each, taken in turns."""
    times = np.empty((3, len(contenders)))
    for turn, index in np.ndindex(times.shape):
        start = time.perf_counter()
        contenders[index]()
        times[turn, index] = time.perf_counter() - start
    return times.min(axis=0).tolist()


def compare(path: Path, rows: int, columns: int, gaps: float, form: dict) -> str:
    rng = np.random.default_rng(0)
    values = rng.gamma(2, size=(rows, columns)).round(5)
    values[rng.random(values.shape) < gaps] = np.nan
    labels = [f"sample{row}" for row in range(rows)]
    frame = pl.DataFrame(values, nan_to_null=True).insert_column(0, pl.Series("sample", labels))
    frame.write_csv(path, **form)
    assert np.array_equal(read(path).values, values, equal_nan=True)

    def polars_to_matrix() -> object:
        table = pl.read_csv(path, **form)
        return table[:, 1:].to_numpy(), table[:, 0].to_list()

    ours, to_frame, to_matrix = seconds(
        lambda: read(path), lambda: pl.read_csv(path, **form), polars_to_matrix
    )
    copy = path.with_stem("copy")
    written, polars_written = seconds(
        lambda: write_matrix(copy, values, labels), lambda: frame.write_csv(copy)
    )
    return (
        f"{rows:,} x {columns:,} | {path.stat().st_size / 1e6:.0f} | {ours:.2f} | "
        f"{ours / to_frame:.2f} | {ours / to_matrix:.2f} | {written / polars_written:.2f}"
    )


def other_files(folder: Path) -> Iterator[tuple[str, Path, Callable[[], object]]]:
    """Files of each other kind, and the least that their own library does to read them."""
    rng = np.random.default_rng(0)
    values = rng.gamma(2, size=(30_000, 100)).round(5)
    frame, clean = pl.DataFrame(values), folder / "clean.csv"
    clean.write_text(text := frame.write_csv())
    irregular = {
        "CSV with trailing commas": text.replace("\n", ",\n").encode(),
        "CSV with a comment at its end": (text + "# the end\n").encode(),
        "CSV in UTF-16": text.encode("utf-16"),
        "aligned columns": text.replace(",", "   ").encode(),
        "CSV padded throughout": text.replace(",", " , ").encode(),
    }
    for name, content in irregular.items():
        (path := folder / "irregular.csv").write_bytes(content)
        yield f"{name}, beside a clean CSV", path, lambda: pl.read_csv(clean)
    frame.write_parquet(parquet := folder / "a.parquet")
    yield "Parquet", parquet, lambda: pl.read_parquet(parquet).to_numpy()
    np.save(npy := folder / "a.npy", values)
    yield "npy", npy, lambda: np.load(npy)
    mmwrite(mtx := folder / "a.mtx", sparse.coo_array(values.astype(int)))
    yield "Matrix Market", mtx, lambda: mmread(mtx, spmatrix=False).tocsr()
    frame[:2000, :50].to_pandas().to_excel(book := folder / "a.xlsx", index=False)
    yield "xlsx", book, lambda: fastexcel.read_excel(book).load_sheet(0).to_polars()


def main(folder: Path) -> None:
    print("Ratios are partwise's time over that of Polars or the bare library: lower is better.\n")
    print("| Table | Shape | MB | Read, s | to a frame | to a matrix and labels | Write |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, case in CASES.items():
        print(f"| {name} | {compare(folder / 'table.csv', *case)} |", flush=True)
    print("\n| File | MB | Read, s | Ratio |\n|---|--:|--:|--:|")
    for name, path, bare in other_files(folder):
        ours, theirs = seconds(partial(read, path), bare)
        print(f"| {name} | {path.stat().st_size / 1e6:.0f} | {ours:.3f} | {ours / theirs:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
