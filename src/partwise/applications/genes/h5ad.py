"""Results as a small h5ad file, written with h5py alone."""

from typing import Any

import h5py

from partwise.applications.genes.annotations import slots
from partwise.applications.genes.result import GeneFit
from partwise.storage import StrPath


def write_h5ad(fit: GeneFit, path: StrPath, key: str = "partwise") -> None:
    """An AnnData file with the slots that `annotate` fills, and no X."""
    with h5py.File(path, "w") as file:
        _mark(file, "anndata")
        _write_frame(file, "var", fit.features, [])
        clusters = _mark(
            _write_frame(file, "obs", fit.samples, [key]).create_group(key), "categorical"
        )
        clusters.attrs["ordered"] = False
        _write(clusters, "codes", fit.clusters - 1)
        _write(clusters, "categories", fit.names)
        for slot, content in slots(fit, key).items():
            _write(file, slot, content)


def _write_frame(file: Any, name: str, index: list[str], columns: list[str]) -> Any:
    frame = _mark(file.create_group(name), "dataframe")
    frame.attrs.update({"_index": "_index", "column-order": columns})
    _write(frame, "_index", index)
    return frame


def _write(group: Any, name: str, content: Any) -> None:
    if isinstance(content, dict):
        inner = _mark(group.create_group(name), "dict")
        for inner_name, value in content.items():
            _write(inner, inner_name, value)
    elif isinstance(content, list):
        _mark(group.create_dataset(name, data=content, dtype=h5py.string_dtype()), "string-array")
    else:
        _mark(group.create_dataset(name, data=content), "array")


def _mark(element: Any, encoding: str) -> Any:
    version = "0.1.0" if encoding in ("anndata", "dict") else "0.2.0"
    element.attrs.update({"encoding-type": encoding, "encoding-version": version})
    return element
