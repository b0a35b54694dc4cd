"""Whatever holds a network: an edge list in a file or a data frame, tuples, or a matrix."""

import re
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from partwise import files, sparse
from partwise.applications.communities.network import Network, from_edges, from_ends, from_matrix
from partwise.data import Labelled, as_labelled
from partwise.errors import InputError

# The usual headings, as lower-case letters and digits.
SOURCE = re.compile(r"(source|from|src|origin|sender)(node)?(id)?|(node|id|name|vertex|v)[1a]")
TARGET = re.compile(
    r"(target|to|dst|dest|destination|receiver|recipient)(node)?(id)?|(node|id|name|vertex|v)[2b]"
)
WEIGHT = re.compile(r"(edge)?weights?|value|count|strength|w|n|v3|freq(uency)?")
ROW_NUMBERS = re.compile(r"|Unnamed: 0|__index_level_0__")  # as pandas heads a nameless index
GRAPH_FORMATS = (".gml", ".graphml", ".gexf", ".net", ".dot", ".gv")

Choice = str | None
Roles = tuple[int, int, int | None]


def read_network(
    edges: Any,
    *,
    source: Choice = None,
    target: Choice = None,
    weight: str | bool = True,
    **reading: Any,
) -> Network:
    """The network in `edges`; see `communities` for the forms and the options."""
    if isinstance(edges, str | PathLike):
        network = _from_file(Path(edges), source, target, weight, reading)
    elif reading:
        raise InputError(f"{', '.join(reading)}: not an option, unless the edges are in a file")
    elif hasattr(edges, "columns"):
        network = _from_frame(edges, source, target, weight)
    elif source or target or isinstance(weight, str):
        raise InputError("source, target and weight name columns, so need a file or a data frame")
    elif hasattr(edges, "edges"):
        raise InputError("pass the graph's edges: graph.edges(data='weight', default=1)")
    else:
        network = from_matrix(edges) if _is_matrix(edges) else from_edges(edges)
    return network if weight else Network(network.nodes, network.adjacency.sign())


def _is_matrix(edges: Any) -> bool:
    if not isinstance(edges, np.ndarray):
        return sparse.issparse(edges) or isinstance(edges, Labelled)
    if edges.shape in ((2, 2), (3, 3)):
        raise InputError("this array could be edges or a matrix: pass a list, or a sparse matrix")
    return edges.ndim != 2 or edges.shape[1] > 3


def _from_frame(frame: Any, source: Choice, target: Choice, weight: str | bool) -> Network:
    names = [str(name) for name in frame.columns]
    if len(names) > 3 and set(names) == set(map(str, getattr(frame, "index", []))):
        return from_matrix(frame)
    if not (source or target) and _is_square(names, len(frame), len(names)):
        return from_matrix(_as_matrix(frame, names))
    has_header = all(isinstance(name, str) for name in frame.columns)
    roles = _roles(names if has_header else None, len(names), source, target, weight)
    columns = [frame[frame.columns[role]].to_numpy() for role in roles if role is not None]
    return from_edges(zip(*columns, strict=True))


def _as_matrix(frame: Any, names: list[str]) -> Labelled:
    """A matrix whose rows are named by its index, its first column, or else as its columns are."""
    if len(frame) == len(names):
        matrix = as_labelled(frame)
        is_numbered = matrix.row_labels == list(map(str, range(len(names))))
        return Labelled(matrix.values, None, names) if is_numbered else matrix
    nodes, columns = frame[frame.columns[0]], list(frame.columns[1:])
    return Labelled(as_labelled(frame[columns]).values, list(map(str, nodes)), names[1:])


def _from_file(
    path: Path, source: Choice, target: Choice, weight: str | bool, reading: dict[str, Any]
) -> Network:
    if path.suffix.lower() in GRAPH_FORMATS:
        raise InputError(f"{path} is not an edge list: export it as rows of source,target")
    if files.format_of(path) not in ("text", "excel", "parquet"):
        return from_matrix(files.read(path, **reading))
    table = files.read_table(path, **reading)
    if not (source or target) and _is_square(table.names, len(table), table.width):
        return from_matrix(files.read(path, **reading))
    named = source or target or _heading(table.names, SOURCE) is not None
    if not named and reading.get("header") is None and table.width > 1:
        table = _with_header_settled(table)
    first, second, third = _roles(table.names, table.width, source, target, weight)
    (sources, source_names), (targets, target_names) = table.codes(first), table.codes(second)
    ends = np.array([sources, targets + len(source_names)])
    weights = np.ones(len(table)) if third is None else table.numbers(third)
    return from_ends(source_names + target_names, ends, weights, table.place)


def _is_square(names: list[str] | None, length: int, width: int) -> bool:
    """Whether a table is an adjacency matrix. A pivoted edge list has "source" in its corner."""
    has_ends = _heading(names, SOURCE) is not None and _heading(names, TARGET) is not None
    return not has_ends and width > 3 and length in (width, width - 1)


def _with_header_settled(table: files.Table) -> files.Table:
    """Nodes can have any names, so a first row of words is an edge if its words are nodes."""
    if table.names is None:
        return table
    if set(table.names[:2]) & {*table.codes(0)[1], *table.codes(1)[1]}:
        return table.without_header()
    if not any(map(table.is_numeric, range(table.width))):
        warnings.warn(
            f"the first row of {table.source} ({', '.join(table.names)}) was taken for a header; "
            "if it is an edge, give --no-header",
            stacklevel=2,
        )
    return table


def _roles(
    names: list[str] | None, width: int, source: Choice, target: Choice, weight: str | bool
) -> Roles:
    """The columns of the two ends and the weight: as chosen, by heading, or else in order."""
    first = _column(names, width, source) if source else _heading(names, SOURCE)
    second = _column(names, width, target) if target else _heading(names, TARGET)
    third = _column(names, width, weight) if isinstance(weight, str) else _heading(names, WEIGHT)
    # A column without a heading, in a table that has them, numbers the rows.
    spare = [at for at in range(width) if at not in (first, second, third)]
    spare = [at for at in spare if not names or not ROW_NUMBERS.fullmatch(names[at])]
    if len(spare) < (first is None) + (second is None):
        raise InputError("an edge list needs two columns, source and target")
    first = spare.pop(0) if first is None else first
    second = spare.pop(0) if second is None else second
    if first == second:
        raise InputError("the source and the target must be different columns")
    if weight is True and third is None and spare and names is None:
        third = spare.pop(0)
    elif weight is True and third is None and spare and names:
        unused = ", ".join(repr(names[at]) for at in spare)
        warnings.warn(
            f"every edge has weight 1; if the weights are in {unused}, say so with --weight",
            stacklevel=2,
        )
    return first, second, third if weight else None


def _heading(names: list[str] | None, pattern: re.Pattern) -> int | None:
    plain = (re.sub(r"[\W_]", "", name.casefold()) for name in names or [])
    return next((at for at, name in enumerate(plain) if pattern.fullmatch(name)), None)


def _column(names: list[str] | None, width: int, choice: str) -> int:
    """The column with this heading or, failing that, this number from 1."""
    for known in names or [], [str(at + 1) for at in range(width)]:
        if choice in known:
            return known.index(choice)
    headings = f"its columns are {', '.join(names)}" if names else f"it has {width}, with no header"
    raise InputError(f"the edge list has no column {choice!r}; {headings}")
