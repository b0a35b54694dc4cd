"""One pass over a dense matrix, packed in panels of rows.

A tile of the model Y = A' B is built in the first-level cache, turned by the loss's formula into
tiles of its terms P and Q, and multiplied straight back, so Y is never formed whole.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import Numbers, tiny, where
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import load, scratch, store, store_part, transpose_square
from partwise.kernels.products import Span, combine, gather, inner
from partwise.kernels.vector import between, panel_lanes, register_lanes, total, zeros

GRAM_PANELS = 4

Tile = tuple[Span, Span]  # panels, columns
Product = tuple[NDArray, NDArray, NDArray]  # a factor, room for some panels, and the result


@inlined
def _multiply_back(
    terms: NDArray, at: Span, tile: Tile, product: Product, group: int, for_rows: bool
) -> None:
    """Add a tile's share of terms @ factor to the result for the rows, or for the columns."""
    (panels, columns), (factor, room, out) = tile, product
    if not for_rows:  # the room holds the tile's share of the factor
        inner(room, panels[1] - panels[0], terms, at, columns, out, group)
        return
    rank, lanes = out.shape[1], panel_lanes(out)  # the room holds the panel's sums
    combine(factor, (0, rank), columns, terms, at, room, 0, columns[0] > 0)
    if columns[1] == factor.shape[1]:
        for a in range(rank):
            store_part(out, (0, a, panels[0] * lanes), load(room, (0, a, 0), lanes))


@inlined
def _transpose(factor: NDArray, start: int, out: NDArray) -> None:
    """Some columns of a factor as rows: read as they lie, they would crowd one set of the cache."""
    for j in range(0, len(out), register_lanes(out)):
        for a in range(0, len(factor), register_lanes(out)):
            transpose_square(factor, (a, start + j), out, (j, a), 1.0)


@inlined
def _broadcast(array: NDArray, p: int, j: int) -> Numbers:
    place = min(p, array.shape[0] - 1), min(j, array.shape[1] - 1), 0
    return load(array, place, panel_lanes(array))


@inlined
def _fill(
    P: NDArray, Q: NDArray, tile: Tile, data: tuple, model: tuple, formula: tuple, with_loss: bool
) -> float:
    """Put one tile's terms in P and Q, and return its loss."""
    (panels, columns), (X, weights, rows), (A, B, first) = tile, data, model
    (divergence, terms, beta, general), lanes = formula, panel_lanes(X)
    misfit = zeros(X, lanes)
    for p in range(panels[0], panels[1]):
        real = between(0, rows - p * lanes, lanes)
        combine(
            B,
            (columns[0] - first, columns[1] - first),
            (0, A.shape[1]),
            A,
            (p - panels[0], 0),
            P,
            p - panels[0],
            False,
        )
        for j in range(columns[0], columns[1]):
            place = p - panels[0], j - columns[0], 0
            x = _broadcast(X, p, j)
            y = load(P, place, lanes) + tiny(x)
            w = zeros(X, lanes) + 1
            if general:
                w = where(x == x, where(real, _broadcast(weights, p, j), 0), 0)
                x, y = where(w > 0, x, 1), where(w > 0, y, 1)
            x_term, y_term = terms(x, y, beta)
            store(P, place, w * x_term)
            if general:
                store(Q, place, w * y_term)
            if with_loss:
                misfit += w * divergence(x, y, beta)
    return total(misfit)


@cache
def dense_pass(
    divergence: Any = None, terms: Any = None, general: bool = False
) -> Callable[..., None]:
    """The kernel for one formula. Without one, P is X itself.

    A `general` kernel honours weights and NaN, and multiplies Q back as well as P.
    """
    has_formula = terms is not None

    def statistics(
        board: NDArray,
        X: NDArray,  # (panels, columns, lanes); an axis of length 1 is broadcast
        weights: NDArray,  # likewise
        shape: tuple[int, int],
        A: NDArray,  # (rank, rows)
        B: NDArray,  # (rank, columns)
        beta: float,
        for_rows: bool,
        with_loss: bool,
        task_shape: tuple[int, int],  # panels, columns
        tile_shape: tuple[int, int],
        P_factor: NDArray,  # as wide as B if `for_rows`, otherwise as A
        Q_factor: NDArray,
        P_out: NDArray,  # (1, rank, rows) if `for_rows`, otherwise (groups, rank, columns)
        Q_out: NDArray,
        losses: NDArray,  # (groups of panels, parts of the columns)
    ) -> None:
        lanes, (rows, columns) = panel_lanes(X), shape
        P = scratch(X, (tile_shape[0], tile_shape[1], lanes))
        Q = scratch(X, P.shape)
        own = scratch(X, (len(P), len(A), lanes))
        other, copied = scratch(X, (task_shape[1], len(B))), -1
        P_room = scratch(X, (len(P), len(P_factor), lanes))
        Q_room = scratch(X, (len(P), len(Q_factor), lanes))
        if not for_rows:  # a factor that is A itself needs no second copy in the cache
            P_room, Q_room = own if P_factor is A else P_room, own if Q_factor is A else Q_room
        P_product, Q_product = (P_factor, P_room, P_out), (Q_factor, Q_room, Q_out)
        for task in claimed(board, losses.size):
            group, part = task // losses.shape[1], task % losses.shape[1]
            p_stop = min((group + 1) * task_shape[0], -(-rows // lanes))
            j_start, j_stop = part * task_shape[1], min((part + 1) * task_shape[1], columns)
            if has_formula and part != copied:
                _transpose(B, j_start, other)
                copied = part
            loss = 0.0
            for p in range(group * task_shape[0], p_stop, tile_shape[0]):
                panels = p, min(p + tile_shape[0], p_stop)
                gather(A, panels, own)
                for factor, room, _ in (P_product, Q_product):
                    if not for_rows and factor is not A:
                        gather(factor, panels, room)
                for j in range(j_start, j_stop, tile_shape[1]):
                    tile = panels, (j, min(j + tile_shape[1], j_stop))
                    if has_formula:
                        formula = divergence, terms, beta, general
                        loss += _fill(
                            P,
                            Q,
                            tile,
                            (X, weights, rows),
                            (own, other, j_start),
                            formula,
                            with_loss,
                        )
                        _multiply_back(P, (0, 0), tile, P_product, group, for_rows)
                    else:
                        _multiply_back(X, (p, j), tile, P_product, group, for_rows)
                    if general:
                        _multiply_back(Q, (0, 0), tile, Q_product, group, for_rows)
            losses[group, part] = loss

    return kernel(statistics)


@kernel
def gram_parts(board: NDArray, factor: NDArray, task_panels: int, out: NDArray) -> None:
    """Add to out[task] the Gram matrix of each run of `task_panels` panels of `factor`."""
    lanes, (rank, samples) = panel_lanes(factor), factor.shape
    block = scratch(factor, (GRAM_PANELS, rank, lanes))
    for task in claimed(board, len(out)):
        stop = min((task + 1) * task_panels, -(-samples // lanes))
        for start in range(task * task_panels, stop, GRAM_PANELS):
            count = min(GRAM_PANELS, stop - start)
            gather(factor, (start, start + count), block)
            inner(block, count, block, (0, 0), (0, rank), out, task)
