"""The proximal map of all of a factor's terms together, made from the map of each."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from partwise.kernels import hoyer, proximal
from partwise.penalties.terms import Terms

# The most passes, and the squared distance between the maps' answers, as a share of the squared
# step, that ends them. Only the last map holds exactly, so two constraints must agree closely.
LOOSE, TIGHT = (20, 0.1), (500, 1e-10)
PIN = 1e9  # how much heavier a fixed entry is than a typical one


class Block(NamedTuple):
    """What the maps know of the components in hand, each a row."""

    weights: np.ndarray
    near: np.ndarray  # where the components are now
    sizes: np.ndarray  # the norms of their partners
    turns: np.ndarray | None = None  # if given, where each may turn from rising to falling


Map = Callable[[np.ndarray, Block], np.ndarray]


class Proximity:
    """Minimises sum(weights * (x - target)**2) / 2 and the terms that couple entries, for x >= 0.

    One term is solved exactly. Several take turns by Dykstra's method, with the constraints last.
    The force that each exerts is kept between calls, so a pass or two is usually enough.
    """

    def __init__(self, terms: Terms, shape: tuple[int, int], *, penalties: bool = True) -> None:
        self.fixed = terms.fixed
        constraints = _constraint_maps(terms)
        self.maps = (_penalty_maps(terms) if penalties else []) + constraints
        self.passes, self.slack = TIGHT if len(constraints) > 1 else LOOSE
        # Peaks that jump about would keep the maps from agreeing, so they move a step at a time.
        self.keeps_peaks = terms.unimodal and len(constraints) > 1
        self.forces = np.zeros((len(self.maps), *shape)) if len(self.maps) > 1 else None

    def __call__(self, rows: slice, target: np.ndarray, block: Block) -> np.ndarray:
        """The minimiser for the components `rows`; all arrays hold only those."""
        if self.fixed is None:
            return np.maximum(self._combine(rows, target, block), 0)
        values = self.fixed[rows]
        is_free = np.isnan(values)
        typical = 1 / np.mean(1 / block.weights, axis=1, keepdims=True)
        block = block._replace(weights=np.where(is_free, block.weights, PIN * typical))
        found = self._combine(rows, np.where(is_free, target, values), block)
        return np.where(is_free, np.maximum(found, 0), values)

    def _combine(self, rows: slice, target: np.ndarray, block: Block) -> np.ndarray:
        if self.forces is None:
            return self.maps[0](target, block) if self.maps else target
        if self.keeps_peaks:
            block = block._replace(turns=_present_turns(block.near))
        forces, weights = self.forces[:, rows], block.weights
        shifts = forces / weights
        rounding = 1e-20 * _squared_distance(block.near, 0, weights)
        x = target - shifts.sum(axis=0)
        for _ in range(self.passes):
            discord = 0.0
            for turn, (shift, apply) in enumerate(zip(shifts, self.maps, strict=True)):
                shift += x
                before, x = x, apply(shift, block)
                shift -= x
                if turn:
                    discord += _squared_distance(x, before, weights)
            if discord <= rounding + self.slack * _squared_distance(
                np.maximum(x, 0), block.near, weights
            ):
                break
        forces[:] = shifts * weights
        return x


def _squared_distance(x: np.ndarray, y: np.ndarray | float, weights: np.ndarray) -> float:
    return float(np.einsum("ij,ij,ij", step := x - y, step, weights))


def _penalty_maps(terms: Terms) -> list[Map]:
    maps: list[Map] = []
    if terms.roughness is not None:
        links = terms.roughness.copy()
        links.setdiag(0)
        links.eliminate_zeros()
        matrix = links.indptr.astype(np.uint64), links.indices.astype(np.uint32), links.data
        maps.append(partial(_smooth, (*matrix, terms.roughness.diagonal())))
    if terms.variation:
        axes = [axis for axis, side in enumerate(terms.grid) if side > 1]
        maps += [partial(_flatten, terms.variation, terms.grid, axis) for axis in axes]
    return maps


def _constraint_maps(terms: Terms) -> list[Map]:
    maps: list[Map] = []
    if terms.unimodal:
        maps.append(_one_peak)
    if terms.norm_ratio is not None:
        maps.append(partial(_sparsen, terms.norm_ratio))
    if terms.component_sum is not None:
        maps.append(partial(_close_components, terms.component_sum))
    if terms.sample_sum is not None:
        maps.append(lambda v, block: proximal.simplex(v, block.weights, terms.sample_sum))
    return maps


def _smooth(matrix: tuple[np.ndarray, ...], v: np.ndarray, block: Block) -> np.ndarray:
    return proximal.smooth(v, block.weights, block.sizes**2, block.near, *matrix)


def _flatten(
    strength: float, grid: tuple[int, ...], axis: int, v: np.ndarray, block: Block
) -> np.ndarray:
    """Total variation along one axis of the grid."""
    turned, weights = (
        np.ascontiguousarray(array.reshape(-1, *grid).swapaxes(axis + 1, -1))
        for array in (v, block.weights)
    )
    lines = turned.reshape(-1, grid[axis])
    strengths = np.repeat(strength * block.sizes, len(lines) // len(v))
    flat = proximal.total_variation(lines, weights.reshape(lines.shape), strengths)
    return flat.reshape(turned.shape).swapaxes(axis + 1, -1).reshape(v.shape)


def _one_peak(v: np.ndarray, block: Block) -> np.ndarray:
    turns = np.array([[0, v.shape[1]]] * len(v)) if block.turns is None else block.turns
    return proximal.unimodal(v, block.weights, turns)


def _present_turns(x: np.ndarray) -> np.ndarray:
    is_top = x >= (1 - 1e-4) * x.max(axis=1, keepdims=True)
    return np.column_stack([is_top.argmax(axis=1), x.shape[1] - is_top[:, ::-1].argmax(axis=1)])


def _sparsen(ratio: float, v: np.ndarray, block: Block) -> np.ndarray:
    if (block.weights != block.weights[:, :1]).any():
        v = hoyer.approach(v, block.weights, block.near, ratio)
    return hoyer.project(v, ratio)


def _close_components(total: float, v: np.ndarray, block: Block) -> np.ndarray:
    return proximal.simplex(v.T.copy(), block.weights.T.copy(), total).T.copy()
