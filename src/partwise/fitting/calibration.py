"""Turns a caller's penalties into terms in the solver's units.

With c[a, i] = A[a, i] * rms(B[a]), what component a adds to sample i in X's units, a strength s
costs s * k * m * level * sum(c) if linear and s * k * m * sum(c**2) / 2 if quadratic, where m is
the length of B and k is the loss's curvature at a typical entry.
"""

from dataclasses import replace
from typing import Any

import numpy as np

import partwise.sparse as sp
from partwise.data import Matrix, Observations, as_labelled
from partwise.data.checks import checked
from partwise.data.matrix import SQUARED_ERROR
from partwise.data.weights import in_order
from partwise.penalties import kinds, links
from partwise.penalties.kinds import Penalty, Yardstick
from partwise.penalties.support import sums_across_components
from partwise.penalties.terms import Terms

OVERWHELMING = 1e20  # a strength that leaves nothing of a factor, yet does not overflow


def measure(observed: Observations, matrix: Matrix) -> Yardstick:
    (rows, columns), scale = matrix.shape, observed.scale
    ones = np.ones((1, columns), matrix.dtype)
    moments = matrix.quadratic(ones)
    mass = np.broadcast_to(moments.gram, (1, rows)).sum(dtype=float) or 1.0
    nothing = np.zeros((1, rows), matrix.dtype)
    squares = 2 * matrix.products(SQUARED_ERROR, nothing, ones, ones[:0], ones[:0], True)[2] or mass
    typical = squares / (abs(moments.cross.sum(dtype=float)) or mass)
    weight = None if observed.weights is None else observed.weight_scale
    return Yardstick(
        float(np.sqrt(squares / mass)) * scale, typical * scale, mass / (rows * columns), weight
    )


def aligned(penalty: Penalty, factor: str, observed: Observations) -> Penalty:
    """The penalty with its matrix, if it has one, checked and in the order of X's labels."""
    wanted = observed.row_labels if factor == "W" else observed.column_labels
    if isinstance(penalty, kinds.Fixed):
        data = as_labelled(penalty.values, "Fixed")
        checked(data, "Fixed", negatives="factors are non-negative")
        values = np.array(data.values.toarray() if sp.issparse(data.values) else data.values, float)
        if factor == "W":
            return kinds.Fixed(in_order(values, data.row_labels, wanted, "Fixed"))
        return kinds.Fixed(in_order(values.T, data.column_labels, wanted, "Fixed").T)
    if isinstance(penalty, kinds.Graph) and penalty.affinity is not None:
        data = as_labelled(penalty.affinity, "the graph")
        checked(data, "the graph", negatives="affinities are non-negative", gaps=False)
        rows = in_order(data.values, data.row_labels or data.column_labels, wanted, "the graph")
        columns = in_order(rows.T, data.column_labels or data.row_labels, wanted, "the graph")
        return replace(penalty, affinity=columns.T)
    return penalty


def terms_of(
    penalties: tuple[Penalty, ...],
    factor: str,
    observed: Observations,
    yardstick: Yardstick,
    unit: float,
) -> Terms:
    """The terms of `factor`, "W" or "H", which is `unit` times the solver's."""
    length, breadth = observed.shape if factor == "W" else observed.shape[::-1]
    quadratic = _curvature(observed, yardstick)
    linear = quadratic * yardstick.level / observed.scale * np.sqrt(breadth)
    found: dict[str, Any] = {}
    roughness, ridge = [], 0.0
    for penalty in penalties:
        match penalty:
            case kinds.L1(strength):
                found["l1"] = strength * linear
            case kinds.L2(strength):
                found["l2"] = strength * quadratic
            case kinds.ElasticNet(l1, l2):
                share = unit / observed.loss_unit
                found["plain_l1"] = l1 and min(l1 * share, OVERWHELMING)
                found["plain_l2"] = l2 and min(l2 * unit * share, OVERWHELMING)
            case kinds.Ridge(strengths):
                ridge = np.minimum(strengths * unit**2 / observed.loss_unit, OVERWHELMING)
            case kinds.TotalVariation(strength, shape):
                found |= {"variation": strength * linear, "grid": shape or (length,)}
            case kinds.Smoothness(strength, shape, order=order):
                bends = links.differences(shape or (length,), order)
                roughness.append(strength * quadratic * bends)
            case kinds.Graph(strength):
                spreads = links.laplacian(_affinity(penalty, factor, observed), length)
                roughness.append(strength * quadratic * spreads)
            case kinds.Sparseness(level):
                found["norm_ratio"] = float(np.sqrt(length) - level * (np.sqrt(length) - 1))
            case kinds.Unimodal():
                found["unimodal"] = True
            case kinds.SumToOne():
                across = sums_across_components(penalty, factor)
                found["sample_sum" if across else "component_sum"] = 1 / unit
            case kinds.Fixed(values):
                found["fixed"] = np.ascontiguousarray(values.T if factor == "W" else values) / unit
    found["plain_l2"] = found.get("plain_l2", 0.0) + ridge
    return Terms(**found, roughness=sum(roughness[1:], roughness[0]) if roughness else None)


def at_held_norms(terms: Terms, norms: np.ndarray, is_loose: np.ndarray) -> Terms:
    """The plain strengths as they would act if the partners of the `is_loose` components kept
    these norms. That is a scale-free penalty, once the norms are restored at the end.
    """
    inverse = np.divide(1, norms, out=np.zeros_like(norms), where=is_loose)
    return replace(
        terms,
        l1=terms.l1 + terms.plain_l1 * inverse,
        l2=terms.l2 + terms.plain_l2 * inverse**2,
        plain_l1=terms.plain_l1 * ~is_loose,
        plain_l2=terms.plain_l2 * ~is_loose,
    )


def _curvature(observed: Observations, yardstick: Yardstick) -> float:
    typical = np.array([yardstick.typical / observed.scale])
    curvature = yardstick.coverage * float(observed.loss.terms(typical, typical)[1][0] / typical[0])
    if yardstick.weight is None or observed.weights is None:
        return curvature
    return curvature * yardstick.weight / observed.weight_scale


def _affinity(graph: kinds.Graph, factor: str, observed: Observations) -> Any:
    if graph.affinity is not None:
        return graph.affinity
    X = observed.values / observed.scale  # scikit-learn takes very short rows for zeros
    np.nan_to_num(X.data if observed.is_sparse else X, copy=False)
    rows = X if factor == "W" else X.T
    return links.nearest_neighbours(rows.tocsr() if observed.is_sparse else rows, graph.neighbours)
