"""Sparse matrices R for the penalties of the form x @ R @ x / 2."""

import math
from typing import Any

import numpy as np

import partwise.sparse as sp
from partwise.errors import InputError


def differences(shape: tuple[int, ...], order: int) -> Any:
    """The sum of squared differences of `order` along every axis of a row-major grid."""
    total = sp.csr_array((math.prod(shape),) * 2)
    for axis, side in enumerate(shape):
        steps = sp.eye_array(side, format="csr")
        for _ in range(min(order, side)):
            steps = steps[1:] - steps[:-1]
        before, after = (
            sp.eye_array(math.prod(sides)) for sides in (shape[:axis], shape[axis + 1 :])
        )
        total += sp.kron(before, sp.kron(steps.T @ steps, after), format="csr")
    return total


def laplacian(affinity: Any, size: int) -> Any:
    """The sum of squared differences over a graph's links, at a mean degree of one."""
    if np.shape(affinity) != (size, size):
        raise InputError(f"the graph must be {size} x {size}, but has shape {np.shape(affinity)}")
    links = sp.csr_array(affinity, dtype=np.float64)
    links = links + links.T
    links -= sp.diags_array(links.diagonal())
    degrees = links.sum(axis=1)
    if not degrees.any():
        raise InputError("the graph has no links between different nodes")
    return sp.csr_array(sp.diags_array(degrees) - links) / degrees.mean()


def nearest_neighbours(rows: Any, count: int) -> Any:
    """Links from each row to the `count` others that point most nearly the same way.

    Rows of zeros get none: at length 1 they would be nearer than any row 60 degrees away.
    """
    from sklearn.neighbors import kneighbors_graph
    from sklearn.preprocessing import normalize

    used = np.flatnonzero(abs(rows).sum(axis=1))
    if count >= len(used):
        raise InputError(f"{len(used)} nodes cannot each have {count} neighbours in a Graph")
    links = kneighbors_graph(normalize(rows[used]), count).tocoo()
    return sp.csr_array((links.data, (used[links.row], used[links.col])), (rows.shape[0],) * 2)
