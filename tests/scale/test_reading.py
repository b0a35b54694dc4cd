import gzip
import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
import zarr

from partwise import InputError, factorize, read
from partwise.scale import Blocks, memory, parse_size, read_blocks, too_large
from partwise.scale.blocks import stacked

X = np.random.default_rng(0).poisson(0.7, (3000, 24)) * np.random.default_rng(1).random((3000, 24))
TABLE = pd.DataFrame(X, [f"séance {row}" for row in range(len(X))]).add_prefix("band ")
GAPPY = TABLE.mask(X > 2)


def hdf5(path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("counts", data=X, **options)


def h5ad(path, form):
    cells, genes = (pd.DataFrame(index=labels.astype(object)) for labels in TABLE.axes)
    anndata.AnnData(form(X), cells, genes).write_h5ad(path)


def tenx(path):
    counts = sp.csr_array(X)
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(counts, name)
        file["matrix/shape"], file["matrix/barcodes"] = (
            X.shape[::-1],
            [f"c{n}" for n in range(3000)],
        )
        file["matrix/features/name"] = [f"g{n // 2}" for n in range(24)]
        file["matrix/features/feature_type"] = ["Antibody Capture"] * 2 + ["Gene Expression"] * 22


def tenx_folder(path):
    path.mkdir()
    with gzip.open(path / "matrix.mtx.gz", "wb", 1) as file:
        scipy.io.mmwrite(file, sp.csr_array(np.ceil(X).astype(int)).T)
    (path / "barcodes.tsv").write_text("".join(f"c{n}\n" for n in range(3000)))
    kinds = ["Antibody Capture"] * 2 + ["Gene Expression"] * 22
    (path / "features.tsv").write_text(
        "".join(f"E{n}\tg{n}\t{kind}\n" for n, kind in enumerate(kinds))
    )


def untidy(path):
    lines = GAPPY.to_csv(na_rep="NA").splitlines()
    lines[2000] = lines[2000].replace("séance 1999", '"two\nlines, ""quoted"""')
    lines[2500] = lines[2500].replace(",0.0,", ",n/a,") + "\n\n# a remark"
    total = "Total," + ",".join(map(str, GAPPY.sum()))
    path.write_text("\n".join(["My survey", "", *lines, total]), encoding="utf-8")


WRITERS = {
    "c.npy": lambda path: np.save(path, X.astype(np.float32)),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "cube.npy": lambda path: np.save(path, (X * 9).astype(">u2").reshape(30, 100, 24)),
    "plain.h5": hdf5,
    "by_column.h5": lambda path: hdf5(path, chunks=(3000, 1), compression="gzip"),
    "tenx.h5": tenx,
    "by_row.mtx": lambda path: scipy.io.mmwrite(path, sp.csr_array(X), comment="counts"),
    "tenx": tenx_folder,
    "array.zarr": lambda path: zarr.create_array(path, data=X, chunks=(500, 12)),
    "csr.h5ad": lambda path: h5ad(path, sp.csr_matrix),
    "csc.h5ad": lambda path: h5ad(path, sp.csc_matrix),
    "dense.h5ad": lambda path: h5ad(path, np.asarray),
    "table.parquet": lambda path: polars_of(GAPPY).write_parquet(path),
    "plain.csv": lambda path: np.savetxt(path, X, delimiter=","),
    "spaces.txt": lambda path: np.savetxt(path, X, "%9.4f"),
    "gaps.csv.gz": lambda path: path.write_bytes(gzip.compress(GAPPY.to_csv().encode(), 1)),
    "german.csv": lambda path: GAPPY.to_csv(
        path, sep=";", decimal=",", encoding="cp1252", lineterminator="\r\n"
    ),
    "wide.txt": lambda path: TABLE.to_csv(path, sep="\t", encoding="utf-16"),
    "margin.csv": lambda path: path.write_text(
        "".join(f",{line},\n" for line in TABLE.to_csv().splitlines()), "utf-8"
    ),
    "untidy.csv": untidy,
}


def polars_of(table):
    return pl.DataFrame(
        {"sample": list(table.index)} | {name: table[name].to_numpy() for name in table}
    )


def dense(values):
    return values.toarray() if sp.issparse(values) else values


@pytest.mark.parametrize("name", WRITERS)
def test_blocks_are_the_whole_read(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    for options in ({}, {"transpose": True, "missing": X[X > 0][-1]}):
        with warnings.catch_warnings(action="ignore"):
            whole, blocks = read(path, **options), read_blocks(path, memory="2MB", **options)
        parts = list(blocks)
        assert len(parts) > 1
        np.testing.assert_array_equal(dense(stacked(parts)), dense(whole.values), strict=True)
        assert blocks.shape == whole.values.shape
        assert (blocks.row_labels, blocks.column_labels) == (whole.row_labels, whole.column_labels)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("late" + ",1" * 23, "line 2901 has 24 fields"),
        ("late" + ",1" * 25, "line 2901 has 26 fields"),
        ("late,1,1O" + ",1" * 22, r"line 2901, column 3 \(band 1\): '1O'"),
        ("late,1,-2" + ",1" * 22, "-2 at row 'late', column 'band 1'"),
    ],
)
def test_a_late_bad_line_is_named(tmp_path, line, message):
    lines = TABLE.to_csv().splitlines()
    lines[2900] = line
    (path := tmp_path / "table.csv").write_text("\n".join(lines), "utf-8")
    with pytest.raises(InputError, match=message):
        factorize(path, 2, memory="2MB")


def test_a_late_negative_entry_is_placed_in_the_whole(tmp_path):
    bad = X.copy()
    bad[2900, 5] = -1
    np.save(tmp_path / "x.npy", bad)
    with pytest.raises(InputError, match="-1 at row 2900, column 5"):
        factorize(tmp_path / "x.npy", 2, memory="1MB")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("c.npy", "ends in row 2,699"),
        ("plain.h5", "truncated"),
        ("by_row.mtx", "declares|from line"),
        ("table.parquet", "parquet"),
        ("gaps.csv.gz", "ended before"),
    ],
)
def test_a_file_that_was_cut_short(tmp_path, name, message):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(InputError, match=message):
        factorize(path, 2, memory="2MB")


def test_a_stream_whose_width_changes():
    with pytest.raises(InputError, match=r"row 100 .* shape \(50, 23\)"):
        Blocks.keep([X[:100], X[:50, 1:]])


def test_a_file_that_can_only_be_read_whole_must_fit(tmp_path):
    np.savez(path := tmp_path / "x.npz", X)
    np.testing.assert_allclose(dense(stacked(list(read_blocks(path, memory="50MB")))), X)
    with pytest.raises(InputError, match="only be read whole"):
        read_blocks(path, memory="1MB")


def test_a_file_too_large_goes_by_blocks_unasked(tmp_path, monkeypatch):
    np.save(path := tmp_path / "x.npy", np.tile(X, (2, 1)))
    assert not too_large(path)
    monkeypatch.setattr("partwise.scale.reading.front.free_memory", lambda: 2_000_000)
    monkeypatch.setattr("partwise.files.read", None)
    assert too_large(path)
    assert factorize(path, 2).W.shape == (6000, 2)


def test_the_limit_of_a_batch_job_counts(tmp_path, monkeypatch):
    (tmp_path / "slurm/job/step").mkdir(parents=True)
    (tmp_path / "slurm/job/step/memory.max").write_text("max\n")
    (tmp_path / "slurm/job/memory.max").write_text("1000\n")
    (tmp_path / "membership").write_text("0::/slurm/job/step\n")
    assert memory.free_memory() > 0
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.free_memory() == 0


def test_chunks_too_large_for_the_limit_are_refused(tmp_path):
    zarr.create_array(
        path := tmp_path / "x.zarr", shape=(2000, 500), chunks=(2000, 500), dtype="f8"
    )
    with pytest.raises(InputError, match=r"chunks of .* at least 33MB"):
        read_blocks(path, memory="20MB")


def test_map_and_sample_keep_rows_and_labels_together():
    blocks = Blocks.keep([X], "1MB", list(TABLE.index))
    numbered = blocks.map(lambda block, rows: np.c_[np.arange(len(X))[rows], block])
    sample = numbered.sample(200)
    assert numbered.shape == (3000, 25)
    assert sample.row_labels == [f"séance {row:.0f}" for row in sample.values[:, 0]]
    assert len(set(sample.row_labels)) == 200


def test_sizes():
    sizes = ["500MB", "1.5 GiB", "2g", 10**9, "3000000"]
    assert list(map(parse_size, sizes)) == [500e6, 1.5 * 2**30, 2e9, 1e9, 3e6]
    for bad in ("lots", "500", "-1GB", 0):
        with pytest.raises(InputError, match="memory limit"):
            parse_size(bad)


def test_a_tall_parquet_file_is_read_in_bands(tmp_path):
    values = np.random.default_rng(0).random((40_000, 4))
    names = [f"site {row}" for row in range(len(values))]
    frame = pl.from_numpy(values).insert_column(0, pl.Series("site", names))
    frame.write_parquet(path := tmp_path / "tall.parquet", row_group_size=7000)
    blocks = read_blocks(path, memory="1MB")
    assert np.array_equal(np.concatenate(list(blocks)), values)
    assert blocks.row_labels == names
