"""HDF5 and Zarr, whose groups read alike: plain arrays, AnnData, 10x and MATLAB 7.3."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from partwise.data.labelled import Labelled
from partwise.files.arrays.catalogue import Catalogue, Entry, compressed, read_dense
from partwise.files.arrays.tenx import cells_by_genes
from partwise.files.source import require

_CHUNK_CACHE = 1 << 20  # bytes for each open array; more would count against a memory limit
_TEXTS_AT_ONCE = 1 << 14  # as bytes and as text together, they take several times the room


@contextmanager
def open_root(path: Path) -> Iterator[Any]:
    if path.is_dir():
        yield require("zarr", "zarr", f"reading {path}").open(path, mode="r")
    else:
        h5py = require("h5py", "hdf5", f"reading {path}")
        with h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE) as root:
            yield root


def catalogue_of(path: Path, root: Any) -> Catalogue:
    if _is_array(root):
        return {"X": _entry(path, root)}
    if "obs" in root and "var" in root:
        return _anndata(path, root)
    # Early 10x files have a group for each genome.
    genomes = {name: root[name] for name in root if _is_tenx(root[name])}
    if len(genomes) == 1:
        genomes = {"X": genomes.popitem()[1]}
    tenx = {name: _tenx_entry(path, group) for name, group in genomes.items()}
    return tenx or dict(_walk(path, root, ""))


def annotations(root: Any) -> dict[str, list[str]]:
    """The columns of an AnnData's obs, as text."""
    if _is_array(root) or "obs" not in root:
        return {}
    frame = root["obs"]
    names = frame.dtype.names[1:] if _is_array(frame) else frame.attrs.get("column-order", [])
    return {name: _column(frame, name) for name in map(_text, names)}


def _is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def _is_sparse(node: Any) -> bool:
    return not _is_array(node) and ("indptr" in node or "MATLAB_sparse" in node.attrs)


def _is_tenx(node: Any) -> bool:
    return not _is_array(node) and "barcodes" in node and "indptr" in node


def _is_matlab_other(node: Any) -> bool:
    """MATLAB stores text as numbers, and so too the shape of an empty array and an object's key."""
    marks = "MATLAB_empty", "MATLAB_object_decode"
    return node.attrs.get("MATLAB_class") == b"char" or any(mark in node.attrs for mark in marks)


def _walk(path: Path, group: Any, prefix: str) -> Iterator[tuple[str, Entry]]:
    for name in group:
        node = group[name]
        if name.startswith("#") or _is_matlab_other(node):
            continue
        if _is_sparse(node) or (_is_array(node) and node.dtype.kind in "biufc"):
            yield prefix + name, _entry(path, node)
        elif not _is_array(node):
            yield from _walk(
                path, node, prefix + name + ("." if "MATLAB_class" in node.attrs else "/")
            )


def _entry(path: Path, node: Any, rows: Any = None, columns: Any = None) -> Entry:
    """`rows` and `columns` are the AnnData frames that label the array, if any."""
    if _is_array(node):
        shape = node.shape[::-1] if "MATLAB_class" in node.attrs else node.shape
    elif "MATLAB_sparse" in node.attrs:
        shape = node.attrs["MATLAB_sparse"], node["jc"].shape[0] - 1
    else:
        shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
    shape = tuple(map(int, shape))

    def labels() -> tuple[list[str] | None, list[str] | None]:
        return _index(rows), _index(columns)

    return Entry(shape, lambda: Labelled(_values(path, node, shape), *labels()), node, labels)


def _values(path: Path, node: Any, shape: tuple[int, ...]) -> Any:
    if _is_array(node):
        values = read_dense(path, node)
        return values.T if "MATLAB_class" in node.attrs else values  # MATLAB stores by column
    if "MATLAB_sparse" in node.attrs:
        return compressed(path, "csc", shape, node["data"], node["ir"], node["jc"])
    layout = _text(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format")))
    return compressed(path, layout[:3], shape, node["data"], node["indices"], node["indptr"])


def _anndata(path: Path, root: Any) -> Catalogue:
    nodes = {"X": (root["X"], root["var"])} if "X" in root else {}
    if "layers" in root:
        nodes |= {name: (root["layers"][name], root["var"]) for name in root["layers"]}
    for values, genes in (("raw/X", "raw/var"), ("raw.X", "raw.var")):
        if "raw" in root and _is_array(root["raw"]):  # how a raw of None is stored
            continue
        if values in root:
            nodes.setdefault("raw", (root[values], root[genes]))
    return {name: _entry(path, node, root["obs"], genes) for name, (node, genes) in nodes.items()}


def _index(frame: Any) -> list[str] | None:
    if frame is None:
        return None
    return _column(
        frame, frame.dtype.names[0] if _is_array(frame) else _text(frame.attrs["_index"])
    )


def _column(frame: Any, name: str) -> list[str]:
    node = frame[name]
    if not _is_array(node) and "codes" in node:
        return _decode(node["codes"], _column(node, "categories"))
    if not _is_array(node):
        pairs = zip(_texts(node["values"]), node["mask"][...], strict=True)
        return ["" if absent else text for text, absent in pairs]
    if not _is_array(frame) and "__categories" in frame and name in frame["__categories"]:
        return _decode(node, _texts(frame["__categories"][name]))
    return _texts(node)


def _decode(codes: Any, categories: list[str]) -> list[str]:
    return np.array([*categories, ""], dtype=object)[codes[...]].tolist()  # -1 marks a gap


def _texts(array: Any) -> list[str]:
    runs = (array[at : at + _TEXTS_AT_ONCE] for at in range(0, array.shape[0], _TEXTS_AT_ONCE))
    return [_text(item) for run in runs for item in run.tolist()]


def _text(item: Any) -> str:
    """h5py gives bytes for the strings of an array, and for an attribute of fixed length."""
    return item.decode() if isinstance(item, bytes) else str(item)


def _tenx_entry(path: Path, group: Any) -> Entry:
    shape = tuple(map(int, group["shape"][...]))

    def load() -> Labelled:
        counts = compressed(path, "csc", shape, group["data"], group["indices"], group["indptr"])
        return cells_by_genes(path, counts, *tenx_lists(group))

    return Entry(shape[::-1], load, group)


def tenx_lists(group: Any) -> tuple[list[str], list[str], list[str] | None]:
    """The barcodes of a 10x file, the names of its features and, if it has them, their kinds."""
    if "features" not in group:
        return _texts(group["barcodes"]), _texts(group["gene_names"]), None
    genes, kinds = (_texts(group["features"][name]) for name in ("name", "feature_type"))
    return _texts(group["barcodes"]), genes, kinds
