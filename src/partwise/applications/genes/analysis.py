"""The public function: read the data, tell its kind, and hand it to that kind's method."""

import warnings
from collections import Counter
from os import PathLike
from typing import Any

from partwise import files
from partwise.applications.genes.bulk import metagenes
from partwise.applications.genes.cells import programs
from partwise.applications.genes.labelling import find_batches
from partwise.applications.genes.levels import Values, recognise
from partwise.applications.genes.loading import Axis, load, unscaled_layer
from partwise.applications.genes.mutations import signatures
from partwise.applications.genes.result import NOUNS, GeneFit, Kind
from partwise.applications.genes.search import Search
from partwise.applications.genes.source import Source
from partwise.data import as_labelled
from partwise.errors import InputError
from partwise.selection import Executor, Rank


def genes(
    data: Any,
    rank: Rank = "auto",
    *,
    kind: Kind | None = None,
    layer: str | None = None,
    batch: Any = None,
    reference: Any = None,
    values: Values = "auto",
    genes_in: Axis | None = None,
    top_genes: int | None = None,
    restarts: int = 30,
    memory: int | str | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    **reading: Any,
) -> GeneFit:
    """Find metagenes in bulk expression, programs in single cells, or mutational signatures.

    Parameters
    ----------
    data : a path (GCT, a table, 10x, h5ad), an AnnData object, or a samples x genes matrix.
    rank : a number, several, text such as "2:8", or "auto".
    kind : "bulk", "cells" or "mutations"; by default told from the data.
    layer : the layer of an AnnData to read, or "raw". By default X, unless that has been scaled.
    batch : an obs column's name, a file of sample,batch rows, or one label for each sample.
        A mapping, or a series indexed by sample, is matched by name.
    reference : known signatures, as a path or a frame, with mutation types as labels.
    values : "linear" or "log", where the recognised scale is wrong.
    genes_in : whether the genes are its "rows" or "columns"; by default told from it.
    top_genes : how many variable genes to fit: 5,000 for bulk data and 2,000 for cells.
    restarts : how many random starts the consensus is of.
    memory : a limit such as "500MB", within which a file of single cells is read in blocks.
    executor : spreads the restarts and the survey; see `select_rank`.
    reading : the options of `partwise.read`.
    """
    if kind not in (None, *NOUNS) or values not in ("auto", "linear", "log"):
        raise InputError(f"kind is one of {', '.join(NOUNS)}, and values is auto, linear or log")
    if top_genes is not None and top_genes < 1:
        raise InputError(f"top_genes must be 1 or more, not {top_genes}")
    source = load(data, layer, genes_in, memory, reading)
    kind = kind or ("mutations" if reference is not None else source.guess_kind())
    search = Search(rank, restarts, seed, executor)
    if kind == "mutations":
        if batch is not None:
            raise InputError("batches are corrected in expression data, not in mutation counts")
        if isinstance(reference, str | PathLike):
            reference = files.read(reference)
        known = None if reference is None else as_labelled(reference, "the reference")
        fit = signatures(source, known, search)
    elif reference is not None:
        raise InputError(f"a reference holds mutational signatures, but the kind is {kind!r}")
    else:
        is_open = kind == "cells" and values == "auto" and not (layer or reading.get("array"))
        if is_open and _is_scaled(source) and (layer := unscaled_layer(data)):
            source = load(data, layer, genes_in, memory, reading)
            source.notes.append(f"X does not show its counts, so {layer!r} was read in its place.")
        batches = None if batch is None else find_batches(batch, data, source.samples)
        method = metagenes if kind == "bulk" else programs
        fit = method(source, recognise(source.glance, values), batches, top_genes, search)
    _warn(fit)
    return fit


def _is_scaled(source: Source) -> bool:
    """Whether it is an AnnData's X, from which counts cannot be recovered."""
    return source.origin == "h5ad" and "counts" not in recognise(source.glance).form


def _warn(fit: GeneFit) -> None:
    if empty := [name for name, at in zip(fit.samples, fit.clusters, strict=True) if not at]:
        message = f"{len(empty):,} of the samples, such as {empty[0]!r}, have too little data"
        warnings.warn(f"{message}; they are in cluster 0", stacklevel=3)
    name, count = Counter(fit.samples).most_common(1)[0]
    if count > 1:
        warnings.warn(f"{count} samples share the name {name!r}; each keeps its row", stacklevel=3)
