"""From a file, an AnnData object or an array to a `Source` of samples x features."""

import re
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from partwise import files
from partwise.applications.genes.reference import are_mutation_types
from partwise.applications.genes.source import Source, gathered
from partwise.data import Labelled, as_labelled
from partwise.errors import InputError
from partwise.files.arrays import groups
from partwise.scale import Blocks, read_blocks, too_large

Axis = Literal["rows", "columns"]

GENE_NAME = re.compile(
    r"ENS[A-Z]*G\d+|gene[ _-]?\d+$|.*_at$|ILMN_\d+|MT-\w+$|(RP[LS]|ZNF|ZFP|SLC|TMEM)\d+", re.I
)
COUNTS = re.compile(r"(raw|umi)?.?counts?", re.I)
BARCODE = re.compile(r"[ACGT]{12}")
# What featureCounts, HTSeq, STAR and spreadsheets put among the samples and genes of a table.
NOT_A_SAMPLE = re.compile(r"(gene.?)?(start|end|length)|entrez.?(gene)?.?(id)?|total", re.I)
NOT_A_GENE = re.compile(
    r"__[a-z_]+(aQual)?|N_(unmapped|multimapping|noFeature|ambiguous)|(?i:total)"
)


def load(
    data: Any,
    layer: str | None,
    genes_in: Axis | None,
    memory: int | str | None,
    reading: dict[str, Any],
) -> Source:
    if genes_in not in (None, "rows", "columns"):
        raise InputError(f"genes_in must be 'rows' or 'columns', not {genes_in!r}")
    if isinstance(data, str | PathLike):
        table, origin = _from_file(
            data, memory, {**reading, "array": layer or reading.get("array")}
        )
    elif memory is not None or any(reading.values()):
        raise InputError("a memory limit and the options for reading apply to files only")
    elif hasattr(data, "obs_names"):
        table, origin = as_labelled(_from_anndata(data, layer or "X")), "h5ad"
    elif layer:
        raise InputError(f"only AnnData has layers, so {layer!r} cannot be read from an array")
    else:
        table, origin = as_labelled(data), "array"
    is_turned, notes = _orientation(table, origin, genes_in)
    values, labels = table.values, [table.row_labels, table.column_labels]
    if is_turned:
        values = values.transposed() if isinstance(values, Blocks) else as_labelled(values.T).values
        labels.reverse()
    samples, features = (
        names or [str(number + 1) for number in range(count)]
        for names, count in zip(labels, values.shape, strict=True)
    )
    if origin in ("table", "array"):
        values, samples = _without(values, 0, samples, NOT_A_SAMPLE, notes)
        values, features = _without(values, 1, features, NOT_A_GENE, notes)
    return Source(values, samples, features, origin, notes)


def _from_file(
    path: Any, memory: int | str | None, options: dict[str, Any]
) -> tuple[Labelled, str]:
    """The matrix, and its origin: "10x", "gct", "h5ad", or "table" if it may lie either way."""
    origin = files.format_of(path)
    if memory is not None or too_large(path, options["array"]):
        blocks = read_blocks(path, memory=memory, **options)
        table = Labelled(blocks, blocks.row_labels, blocks.column_labels)
    else:
        table = as_labelled(files.read(path, **options))
    if origin in ("hdf5", "zarr") and table.row_labels:
        origin = "h5ad" if origin == "zarr" else "10x"
    return table, origin if origin in ("10x", "gct", "h5ad") else "table"


def unscaled_layer(data: Any) -> str | None:
    """Where an AnnData keeps its counts or, by Scanpy's custom, its values from before scaling."""
    if isinstance(data, str | PathLike):
        with groups.open_root(Path(data)) as root:
            names = list(groups.catalogue_of(Path(data), root))
    else:
        names = list(_layers(data))
    return next((name for name in [*filter(COUNTS.fullmatch, names), "raw"] if name in names), None)


def _layers(adata: Any) -> dict[str, Any]:
    layers = {"X": adata.X, **adata.layers, "raw": adata.raw and adata.raw.X}
    return {name: values for name, values in layers.items() if name and values is not None}


def _from_anndata(adata: Any, layer: str) -> Labelled:
    if layer not in (layers := _layers(adata)):
        raise InputError(f"the AnnData has no {layer!r}; its layers are {', '.join(layers)}")
    genes = adata.raw.var_names if layer == "raw" else adata.var_names
    values = layers[layer][:] if adata.isbacked else layers[layer]
    return Labelled(values, list(adata.obs_names), list(genes))


def _orientation(table: Labelled, origin: str, genes_in: Axis | None) -> tuple[bool, list[str]]:
    """Whether the matrix, as it was read, has genes for rows; and a note if that was a guess."""
    if genes_in:  # It speaks of the file, and the readers of these formats turn theirs round.
        return (genes_in == "rows") != (origin in ("10x", "gct")), []
    named, reason = _rows_are_genes(table), "going by their names"
    if origin == "table" and named is None:
        named = table.values.shape[0] >= table.values.shape[1]
        reason = "as there are more of them (--genes-in says otherwise)"
    elif origin != "table" and (not named or origin in ("10x", "gct")):
        return False, []
    axis = "rows" if named else "columns"
    return bool(named), [f"The table's {axis} were taken as the genes or mutation types, {reason}."]


def _rows_are_genes(table: Labelled) -> bool | None:
    """By the names of the rows and the columns, or None if those do not tell."""
    rows, columns = table.row_labels or [], table.column_labels or []
    tests = [(are_mutation_types, True), (_has_gene_names, True), (_has_barcodes, False)]
    for test, marks_genes in tests:
        if (in_rows := test(rows)) != test(columns):
            return in_rows == marks_genes
    return None


def _has_gene_names(labels: list[str]) -> bool:
    labels = labels[:: 1 + len(labels) // 50_000]
    return sum(bool(GENE_NAME.match(label)) for label in labels) > max(2, len(labels) / 200)


def _has_barcodes(labels: list[str]) -> bool:
    return bool(labels and BARCODE.search(labels[0]))


def _without(
    values: Any, axis: int, labels: list[str], pattern: re.Pattern, notes: list[str]
) -> tuple[Any, list[str]]:
    kept = [place for place, label in enumerate(labels) if not pattern.fullmatch(label)]
    if len(kept) == len(labels):
        return values, labels
    noun, names = ("samples", "genes")[axis], ", ".join(filter(pattern.fullmatch, labels))
    notes.append(f"Left out, as they are not {noun}: {names}.")
    whole = gathered(values)
    return whole[:, kept] if axis else whole[kept], [labels[place] for place in kept]
