"""Array formats, written here as their specifications describe them."""

import gzip
import io
import subprocess
import sys

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite, savemat
from scipy.io.matlab import MatlabOpaque

from partwise.errors import InputError
from partwise.files import ReadWarning, read, read_annotations, read_cube

X = np.array([[1.0, 0, 3], [0, 5, 6]])
CELLS, GENES = ["c1", "c2"], ["g1", "g2", "g3"]
CUBE = np.arange(1, 25).reshape(2, 3, 4)


def dense(matrix):
    return matrix.values.toarray() if sparse.issparse(matrix.values) else matrix.values


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/values"], file["run/time"] = X, [1, 2]


WRITERS = {
    "a.npy": lambda path: np.save(path, X.astype(">i2")),
    "a.npz": lambda path: np.savez(path, data=X, scale=2, times=[1, 2], notes=np.array([{}])),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csc_array(X)),
    "a.mtx": lambda path: mmwrite(path, sparse.coo_array(X)),
    "dense.mtx": lambda path: mmwrite(path, X),
    "a.mat": lambda path: savemat(path, {"Y": X, "n": 2, "about": "text"}),
    "sparse.mat": lambda path: savemat(path, {"Y": sparse.csc_array(X)}),
    "struct.mat": lambda path: savemat(path, {"run": {"Y": X, "name": "first"}}),
    "a.h5": save_hdf5,
    "a.zarr": lambda path: zarr.save_array(path, X),
    "old.zarr": lambda path: zarr.save_group(path, values=X, zarr_format=2),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_array_equal(dense(read(tmp_path / name)), X)
    assert_array_equal(dense(read(tmp_path / name, transpose=True)), X.T)
    assert_array_equal(dense(read(tmp_path / name, missing=0)), np.where(X, X, np.nan))


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith("zarr")])
def test_a_truncated_file_is_an_input_error(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=name):
        read(path)


def test_several_arrays_are_listed_and_text_vectors_label_them(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"Y": X, "M": np.eye(2), "genes": np.array(GENES, dtype=object)})
    with pytest.raises(InputError, match=r"--array among Y \(2 x 3\), M \(2 x 2\)"):
        read(path)
    with pytest.raises(InputError, match="no array 'Z'"):
        read(path, array="Z")
    assert read(path, array="Y").column_labels == GENES


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (X * 1j, "complex"),
        (np.array([[{}]]), "Python objects"),
        (np.array([["a"]]), "real numbers"),
        (np.zeros((0, 3)), r"shape \(0, 3\)"),
        (np.zeros((2, 2, 2, 2)), "not a matrix"),
    ],
)
def test_arrays_that_are_no_matrix(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.npy")


def test_absurd_shapes_are_refused_before_allocation(tmp_path):
    huge = 10**8
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (huge, huge)}
        np.lib.format.write_array_header_1_0(file, header)
    banner = "%%MatrixMarket matrix {} real general\n"
    (tmp_path / "a.mtx").write_text(banner.format("array") + f"{huge} {huge}\n1\n")
    (tmp_path / "b.mtx").write_text(banner.format("coordinate") + f"{huge**2} 2 1\n1 1 1\n")
    (tmp_path / "c.mtx").write_text(banner.format("coordinate") + f"2 2 {huge}\n1 1 1\n")
    zarr.create_array(tmp_path / "a.zarr", shape=(huge, huge), chunks=(9, 9), dtype="f8")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="declares"):
            read(path)


def test_matlab_7_3(tmp_path):
    path, columns = tmp_path / "a.mat", sparse.csc_array(X)
    with h5py.File(path, "w", userblock_size=512) as file:
        file["full"] = X.T
        group = file.create_group("thin")
        group["data"] = columns.data
        group["ir"], group["jc"] = columns.indices.astype("u8"), columns.indptr.astype("u8")
        group.attrs["MATLAB_sparse"] = np.uint64(2)
        file["full"].attrs["MATLAB_class"] = group.attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    for name in ("full", "thin"):
        assert_array_equal(dense(read(path, array=name)), X)


def test_matlab_objects_are_not_taken_for_numbers(tmp_path, monkeypatch):
    key = np.array([[0xDD000000], [2], [1], [1], [1], [1]], np.uint32)
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["T"], file["none"] = key.T, np.array([0, 3], np.uint64)
        file["T"].attrs.update(MATLAB_class=np.bytes_("table"), MATLAB_object_decode=3)
        file["none"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_empty=1)
    with (tmp_path / "new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    # SciPy reads such an object, but cannot write one.
    table = MatlabOpaque(np.array([(b"table", key)], [("s2", object), ("arr", object)]))
    monkeypatch.setattr("scipy.io.loadmat", lambda *_, **__: {"None": table})
    savemat(tmp_path / "old.mat", {})
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="table2array"):
            read(path)


def put_hdf5(group, name, data):
    group[name] = data.astype(h5py.string_dtype()) if data.dtype.kind == "T" else data


def fill_anndata(root, put):
    def put_sparse(name, matrix):
        group = root.create_group(name)
        group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
        for part in ("data", "indices", "indptr"):
            put(group, part, getattr(matrix, part))

    put_sparse("X", sparse.csr_array(X))
    put(root.create_group("layers"), "counts", 2 * X)
    put_sparse("raw/X", sparse.csc_array(X[:, :2]))
    for name, labels in (("obs", CELLS), ("var", GENES), ("raw/var", GENES[:2])):
        frame = root.create_group(name)
        frame.attrs.update({"_index": "names", "column-order": ["batch"]})
        put(frame, "names", np.array(labels, dtype=np.dtypes.StringDType()))
    batch = root["obs"].create_group("batch")
    put(batch, "codes", np.array([-1, 0]))
    put(batch, "categories", np.array(["first"], dtype=np.dtypes.StringDType()))


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_anndata(tmp_path, name):
    path = tmp_path / name
    if name.endswith("zarr"):
        fill_anndata(zarr.open_group(path), lambda at, key, data: at.create_array(key, data=data))
    else:
        with h5py.File(path, "w") as file:
            fill_anndata(file, put_hdf5)
    matrix = read(path)
    assert_array_equal(dense(matrix), X)
    assert (matrix.row_labels, matrix.column_labels) == (CELLS, GENES)
    assert_array_equal(read(path, array="counts").values, 2 * X)
    assert read(path, array="raw").column_labels == GENES[:2]
    with pytest.raises(InputError, match=r"X \(2 x 3\), counts \(2 x 3\), raw \(2 x 2\)"):
        read(path, array="other")
    assert read_annotations(path) == {"batch": ["", "first"]}


def test_anndata_whose_attributes_have_a_fixed_length(tmp_path):
    with h5py.File(path := tmp_path / "a.h5ad", "w") as file:
        fill_anndata(file, put_hdf5)
        file["X"].attrs["encoding-type"] = np.bytes_("csr_matrix")
        file["obs"].attrs.update(
            {"_index": np.bytes_("names"), "column-order": np.bytes_(["batch"])}
        )
    assert_array_equal(dense(read(path)), X)
    assert read_annotations(path) == {"batch": ["", "first"]}


def test_sparse_indices_out_of_range_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        fill_anndata(file, put_hdf5)
        file["X/indices"][0] = 99
    with pytest.raises(InputError, match="indices"):
        read(tmp_path / "a.h5ad")


def test_10x_folder(tmp_path):
    counts = io.BytesIO()
    mmwrite(counts, sparse.coo_array(X.T))
    features = b"E1\tA\tGene Expression\nE2\tA\tGene Expression\nE3\tCD3\tAntibody Capture\n"
    files = {"matrix.mtx": counts.getvalue(), "features.tsv": features, "barcodes.tsv": b"c1\nc2\n"}
    for name, content in files.items():
        (tmp_path / f"GSM1_{name}.gz").write_bytes(gzip.compress(content))
    for path in (tmp_path, tmp_path / "GSM1_matrix.mtx.gz"):
        with pytest.warns(ReadWarning, match="Antibody Capture"):
            matrix = read(path)
        assert_array_equal(dense(matrix), X[:, :2])
        assert (matrix.row_labels, matrix.column_labels) == (CELLS, ["A", "A-1"])
    (tmp_path / "GSM1_barcodes.tsv.gz").write_bytes(gzip.compress(b"c1\n"))
    with pytest.raises(InputError, match="3 x 2, but 3 features and 1 barcodes"):
        read(tmp_path)


def test_10x_hdf5(tmp_path):
    counts = sparse.csc_array(X.T)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for part in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{part}"] = getattr(counts, part)
        file["matrix/barcodes"], file["matrix/features/name"] = np.bytes_(CELLS), np.bytes_(GENES)
        file["matrix/features/feature_type"] = np.bytes_(["Gene Expression"] * 3)
    matrix = read(tmp_path / "a.h5")
    assert_array_equal(dense(matrix), X)
    assert (matrix.row_labels, matrix.column_labels) == (CELLS, GENES)


def test_10x_hdf5_with_two_genomes(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for genome, counts in (
            ("hg19", sparse.csc_array(X.T)),
            ("mm10", sparse.csc_array(2 * X.T)),
        ):
            for part in ("data", "indices", "indptr", "shape"):
                file[f"{genome}/{part}"] = getattr(counts, part)
            file[f"{genome}/barcodes"] = np.bytes_(CELLS)
            file[f"{genome}/gene_names"] = np.bytes_(GENES)
    with pytest.raises(InputError, match=r"hg19 \(2 x 3\), mm10"):
        read(tmp_path / "a.h5")
    assert_array_equal(dense(read(tmp_path / "a.h5", array="mm10")), 2 * X)


def save_envi(folder, values, interleave, more=""):
    (folder / "scene.img").write_bytes(b"skip" + values.astype(">i2").tobytes())
    (folder / "scene.hdr").write_text(
        "ENVI\nsamples = 3\nLines  = 2\nbands = 4\ndata type = 2\nbyte order = 1\n"
        f"header offset = 4\ninterleave = {interleave}\nwavelength units = nm\n"
        "wavelength = {\n 400.5, 410,\n 420, 430 }\n" + more
    )
    return folder / "scene.hdr"


@pytest.mark.parametrize(
    ("interleave", "axes"), [("bsq", "bls"), ("BIL", "lbs"), ("bip", "lsb")], ids=str
)
def test_envi(tmp_path, interleave, axes):
    header = save_envi(tmp_path, np.einsum(f"lsb->{axes}", CUBE), interleave)
    for path in (header, header.with_suffix(".img")):
        cube = read_cube(path)
        assert_array_equal(cube.values, CUBE.reshape(6, 4))
        assert (cube.shape, cube.wavelengths[0], cube.units) == ((2, 3), 400.5, "nm")
    assert read(header).column_labels == ["400.5", "410", "420", "430"]


def test_envi_scale_gaps_and_wrong_size(tmp_path):
    more = "data ignore value = 2\nbbl = {1,1,1,0}\nreflectance scale factor = 4\n"
    with pytest.warns(ReadWarning, match="bad"):
        first = read(save_envi(tmp_path, CUBE, "bip", more)).values[0]
    assert_array_equal(first, [0.25, np.nan, 0.75, np.nan])
    with pytest.raises(InputError, match=r"has 28 bytes, but scene\.hdr describes 52"):
        read(save_envi(tmp_path, CUBE[:1], "bip"))


def test_envi_gains_and_a_header_without_interleave(tmp_path):
    more = "data gain values = {1, 0.5, 2, 1}\ndata offset values = {0, 0, 1, 3}\n"
    header = save_envi(tmp_path, CUBE, "bip", more)
    assert_array_equal(read(header).values[0], [1, 1, 7, 7])
    header.write_text(header.read_text().replace("interleave = bip", ""))
    with pytest.raises(InputError, match="bsq, bil or bip"):
        read(header)


def test_an_envi_spectral_library(tmp_path):
    (tmp_path / "rocks.sli").write_bytes(X.astype("<f4").tobytes())
    (tmp_path / "rocks.hdr").write_text(
        "ENVI\nsamples = 3\nlines = 2\nbands = 1\ndata type = 4\nwavelength = {1, 2, 3}\n"
        "file type = ENVI Spectral Library\nspectra names = {\n calcite, red clay}\n"
    )
    library = read_cube(tmp_path / "rocks.sli")
    assert_array_equal(library.values, X)
    assert (library.row_labels, library.shape) == (["calcite", "red clay"], None)
    assert library.wavelengths.tolist() == [1, 2, 3]


def save_mtx(folder, field, value):
    top = f"%%MatrixMarket matrix coordinate {field} general\n% by hand, v1.2.3\n2 2 2\n"
    (folder / "a.mtx").write_text(f"{top}1 1 3\n2 2 {value}\n")
    return folder / "a.mtx"


@pytest.mark.parametrize("field", ["integer", "real"])
@pytest.mark.parametrize("value", ["1e+05", "1.5", "-2.5E-3", "7.", ".5", "NaN", "inf"])
def test_an_mtx_value_is_read_whole(tmp_path, field, value):
    assert_array_equal(dense(read(save_mtx(tmp_path, field, value))), [[3, 0], [0, float(value)]])


@pytest.mark.parametrize("value", ["1,5", "1.2.3", "1.5D+02", "1e", "1-2", "12%", "1e2.5"])
def test_a_typo_in_an_mtx_is_named(tmp_path, value):
    with pytest.raises(InputError, match="line 5: '2 2 1"):
        read(save_mtx(tmp_path, "real", value))


def test_cubes_in_array_files(tmp_path):
    np.save(tmp_path / "a.npy", CUBE)
    by_band = np.stack([CUBE[:, :, band].ravel(order="F") for band in range(4)])
    savemat(tmp_path / "a.mat", {"Y": by_band, "nRow": 2, "nCol": 3})
    for name in ("a.npy", "a.mat"):
        cube = read_cube(tmp_path / name)
        assert_array_equal(cube.values.reshape(*cube.shape, -1), CUBE)
    assert read(tmp_path / "a.mat").values.shape == (4, 6)


def test_the_folder_above_a_10x_matrix_points_to_it(tmp_path):
    (tmp_path / "outs/filtered").mkdir(parents=True)
    (tmp_path / "outs/filtered/matrix.mtx.gz").touch()
    with pytest.raises(InputError, match="filtered has one"):
        read(tmp_path)


def test_paths_and_options_that_cannot_apply(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n3,4\n")
    for name, options, message in [
        ("absent.csv", {}, "does not exist"),
        (".", {}, "is a folder"),
        ("a.csv", {"sheet": 1}, "not a spreadsheet"),
        ("a.csv", {"array": "Y"}, "no array named"),
    ]:
        with pytest.raises(InputError, match=message):
            read(tmp_path / name, **options)


def test_reading_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.csv").write_text("s,a\nx,1\ny,2\n")
    savemat(tmp_path / "a.mat", {"X": X})
    script = "import sys; from partwise.files import read; read('a.csv'); read('a.mat')\n"
    script += "print({'pandas', 'sklearn', 'h5py', 'zarr', 'fastexcel'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"set()"
