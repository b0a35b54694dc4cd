"""One pass over the stored entries of a compressed sparse row matrix.

Entries are taken eight at a time: eight rows of the other factor give eight values of the model
in one vector, the loss's formula turns them into terms, and those weigh the same eight rows.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import Numbers, tiny, where
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import (
    accumulate,
    entries,
    item,
    load,
    scratch,
    store,
    transpose_square,
)
from partwise.kernels.products import Span
from partwise.kernels.vector import (
    between,
    cast,
    mix,
    register_lanes,
    repeat,
    segment_sums,
    total,
    zeros,
)

GROUP = 8  # the arrays of entries must be at least this long


@inlined
def _model(own: NDArray, row: int, table: NDArray, columns: tuple) -> Numbers:
    lanes = register_lanes(own)
    products = load(table, (0, columns, 0), lanes) * repeat(load(own, (row, 0), lanes), GROUP)
    for a in range(lanes, own.shape[1], lanes):
        products += load(table, (0, columns, a), lanes) * repeat(load(own, (row, a), lanes), GROUP)
    y = segment_sums(products, GROUP)
    return y + tiny(y)


@inlined
def _multiply_back(terms: Numbers, columns: tuple, product: tuple, row: int) -> None:
    table, sums = product
    lanes = register_lanes(sums)
    for a in range(0, sums.shape[1], lanes):
        accumulate(sums, (row, a), mix(terms, load(table, (0, columns, a), lanes)))


@inlined
def _visit(
    row: int,
    span: Span,
    data: tuple,
    model: tuple,
    formula: tuple,
    products: tuple,
    with_loss: bool,
) -> float:
    """Add the terms of one row's stored entries to its sums, and return their loss."""
    indices, values, weights, scale, background = data
    (own, B), (divergence, terms, beta, general) = model, formula
    misfit = zeros(own, GROUP)
    for start in range(span[0], span[1], GROUP):
        at = min(start, len(values) - GROUP)  # a group may overlap other rows, but not the end
        ours = between(start - at, span[1] - at, GROUP)
        columns = entries(indices, at, GROUP)
        x = where(ours, cast(load(values, (at,), GROUP), own) * scale, 0)
        y = _model(own, row, B, columns)
        w = counted = zeros(own, GROUP) + 1  # the weight, and that which the background gave it
        if general:
            given = where(ours, load(weights, (min(at, len(weights) - GROUP),), GROUP), 0)
            w = where(x == x, given, 0)
            counted = given * (1.0 if background else 0.0)
            x, y = where(w > 0, x, 1), where(w + counted > 0, y, 1)
        x_term, y_term = terms(x, y, beta)
        _multiply_back(w * x_term, columns, products[0], row)
        if general:
            _multiply_back((w - counted) * y_term, columns, products[1], row)
        if with_loss:
            found = where(w > 0, w * divergence(x, y, beta), 0)
            if background:
                found -= counted * y_term * y * (1 / beta)  # d(0|y)
            misfit += where(ours, found, 0)
    return total(misfit) if with_loss else 0.0


@inlined
def _clear(sums: NDArray) -> None:
    lanes = register_lanes(sums)
    for row in range(lanes):
        for a in range(0, sums.shape[1], lanes):
            store(sums, (row, a), zeros(sums, lanes))


@inlined
def _emit(sums: NDArray, out: NDArray, first_row: int) -> None:
    for a in range(0, sums.shape[1], register_lanes(sums)):
        transpose_square(sums, (0, a), out, (a, first_row), 1.0)


@cache
def sparse_pass(divergence: Any, terms: Any, general: bool) -> Callable[..., None]:
    """The kernel for one formula; see `dense_pass`.

    Where unstored entries are zeros, the caller accounts for a `background` of zeros everywhere,
    and this pass adds the difference that the stored entries make.
    """

    def statistics(
        board: NDArray,
        starts: NDArray,
        indices: NDArray,
        values: NDArray,  # in the factors' precision, or in single
        weights: NDArray,  # one for each value, or just GROUP ones
        scale: float,
        bounds: NDArray,  # the first row of each task, a multiple of the lanes
        A: NDArray,  # (rank, rows)
        B: NDArray,  # a padded table
        beta: float,
        background: bool,
        with_loss: bool,
        P_factor: NDArray,  # padded tables
        Q_factor: NDArray,
        P_out: NDArray,  # (rank, rows)
        Q_out: NDArray,
        losses: NDArray,
    ) -> None:
        lanes = register_lanes(A)
        data = indices, values, weights, scale, background
        own = scratch(A, (lanes, B.shape[2]))
        P_sums = scratch(A, (lanes, P_factor.shape[2]))
        Q_sums = scratch(A, (lanes, Q_factor.shape[2]))
        for task in claimed(board, len(losses)):
            loss = 0.0
            for first_row in range(bounds[task], bounds[task + 1], lanes):
                _clear(P_sums)
                if general:
                    _clear(Q_sums)
                for a in range(0, own.shape[1], lanes):
                    transpose_square(A, (a, first_row), own, (0, a), 1.0)
                for row in range(min(lanes, bounds[task + 1] - first_row)):
                    span = item(starts, (first_row + row,)), item(starts, (first_row + row + 1,))
                    formula = divergence, terms, beta, general
                    products = (P_factor, P_sums), (Q_factor, Q_sums)
                    loss += _visit(row, span, data, (own, B), formula, products, with_loss)
                _emit(P_sums, P_out, first_row)
                if general:
                    _emit(Q_sums, Q_out, first_row)
            losses[task] = loss

    return kernel(statistics)


@cache
def sparse_product(lanes: int) -> Callable[..., None]:
    """The kernel for out = B @ X.T that keeps `lanes` components of a row in registers."""

    def product(
        board: NDArray,
        starts: NDArray,
        indices: NDArray,
        values: NDArray,
        scale: float,
        bounds: NDArray,
        B: NDArray,
        out: NDArray,
    ) -> None:
        rows = register_lanes(B)
        sums = scratch(B, (rows, B.shape[2]))
        for task in claimed(board, len(bounds) - 1):
            for first_row in range(bounds[task], bounds[task + 1], rows):
                for row in range(min(rows, bounds[task + 1] - first_row)):
                    start, stop = (
                        item(starts, (first_row + row,)),
                        item(starts, (first_row + row + 1,)),
                    )
                    for a in range(0, B.shape[2], lanes):
                        even = odd = zeros(B, lanes)  # two sums hide the latency of each
                        for at in range(start, stop - 1, 2):
                            even += load(B, (0, item(indices, (at,)), a), lanes) * item(
                                values, (at,)
                            )
                            odd += load(B, (0, item(indices, (at + 1,)), a), lanes) * item(
                                values, (at + 1,)
                            )
                        if (stop - start) % 2:
                            even += load(B, (0, item(indices, (stop - 1,)), a), lanes) * item(
                                values, (stop - 1,)
                            )
                        store(sums, (row, a), (even + odd) * scale)
                _emit(sums, out, first_row)

    return kernel(product)
