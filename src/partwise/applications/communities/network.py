"""An undirected, weighted network, from a list of edges or an adjacency matrix."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.caching import cached_property
from partwise.data import as_labelled
from partwise.errors import InputError

_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?([eE]\+\d\d)?")


@dataclass(frozen=True, eq=False)
class Network:
    """Named nodes, and the weights between them: symmetric CSR, with an empty diagonal."""

    nodes: list[str]
    adjacency: Any

    @cached_property
    def degrees(self) -> NDArray:
        """Each node's total weight."""
        return self.adjacency.sum(axis=1)

    @property
    def edges(self) -> int:
        return self.adjacency.nnz // 2


def from_ends(
    names: Sequence[str], ends: NDArray, weights: NDArray, place: Callable[[int], str]
) -> Network:
    """The network whose edges join names[ends[0]] to names[ends[1]]; `place` names an edge.

    Nodes are sorted, so that the order of the edges cannot change a result.
    """
    for edge in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        found = "no weight" if np.isnan(weights[edge]) else f"a weight of {weights[edge]:g}"
        raise InputError(f"{place(edge)} has {found}; weights must be finite and not negative")
    if "" in names:
        edge = (ends == names.index("")).any(axis=0).argmax()
        raise InputError(f"{place(edge)} lacks a node at one end")
    if all(map(_WHOLE_NUMBER.fullmatch, names)):  # a column of floats writes node 7 as 7.0
        names = [name if name.isdecimal() else str(int(Decimal(name))) for name in names]
    nodes = sorted(set(names), key=_natural_order)
    _warn_of_typos(nodes)
    position = {name: index for index, name in enumerate(nodes)}
    ends = np.array([position[name] for name in names], np.int32)[ends]
    return _undirected(nodes, ends, weights)


def from_edges(edges: Iterable[Sequence[Any]]) -> Network:
    """From (source, target) or (source, target, weight) rows."""
    rows = [tuple(edge) for edge in edges]
    if not rows or {len(row) for row in rows} - {2, 3}:
        raise InputError(
            "give one or more edges, each (source, target) or (source, target, weight)"
        )
    try:
        weights = np.array([row[2] if len(row) == 3 else 1 for row in rows], float)
    except (TypeError, ValueError) as error:
        raise InputError(f"an edge's weight is not a number: {error}") from None
    names = [_name(node) for row in rows for node in row[:2]]
    ends = np.arange(len(names)).reshape(-1, 2).T
    return from_ends(names, ends, weights, lambda edge: f"edge {edge} (counted from 0)")


def from_matrix(matrix: Any) -> Network:
    """From a square matrix of weights, whose labels or row numbers name the nodes."""
    data = as_labelled(matrix)
    count, columns = data.values.shape
    if count != columns:
        raise InputError(f"an adjacency matrix is square, but this one is {count} x {columns}")
    nodes = data.row_labels or data.column_labels or [str(node) for node in range(count)]
    targets = data.column_labels or nodes
    if len(set(nodes)) < count or set(nodes) != set(targets):
        raise InputError("an adjacency matrix must name the same nodes, once each, on both sides")
    entries = sparse.coo_array(data.values)
    ends = np.array([entries.row, entries.col + count])
    names = [*nodes, *targets]

    def place(edge: int) -> str:
        return "the entry at row {!r}, column {!r}".format(*(names[end] for end in ends[:, edge]))

    return from_ends(names, ends, entries.data.astype(float), place)


def _undirected(nodes: list[str], ends: NDArray, weights: NDArray) -> Network:
    """Add up each pair's weights; a list that mirrors every edge has given each one twice."""
    loops = ends[0] == ends[1]
    if loops.any():
        warnings.warn(f"{loops.sum():,} edge(s) from a node to itself were left out", stacklevel=2)
    kept = ~loops & (weights > 0)
    if not kept.any():
        raise InputError("the network has no edge of positive weight between two different nodes")
    directed = sparse.csr_array((weights[kept], tuple(ends[:, kept])), shape=(len(nodes),) * 2)
    mirror = directed.T.tocsr()
    return Network(nodes, directed + mirror if (directed != mirror).nnz else directed)


def _warn_of_typos(nodes: list[str]) -> None:
    """Names are kept as typed, but a slip in one would silently make a new node."""
    words = [node for node in nodes if not node.isdecimal()]
    if 0 < 5 * len(words) < len(nodes):
        shown = ", ".join(map(repr, words[:5]))
        warnings.warn(f"most nodes are numbers, but not {shown}", stacklevel=2)
    seen: dict[str, str] = {}
    for node in nodes if words else []:
        twin = seen.setdefault(unicodedata.normalize("NFKC", node).casefold().rstrip("."), node)
        if twin != node:
            warnings.warn(f"{twin!r} and {node!r} are taken for different nodes", stacklevel=2)
            return


def _name(node: Any) -> str:
    """A node's name. An array with fractional weights turns whole-number nodes into floats."""
    if node is None or node != node:
        return ""
    return str(int(node)) if isinstance(node, float) and node.is_integer() else str(node)


def _natural_order(name: str) -> tuple[float, str]:
    return len(name) if name.isdecimal() else np.inf, name
