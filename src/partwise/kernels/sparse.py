"""One pass over the stored entries of a compressed sparse row matrix.

Entries are taken a batch at a time, in three steps: the model at each entry, the loss's terms, and
the other factor's rows weighed by those. Done entry by entry, each step would wait for the last.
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
    load_part,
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

GROUP = 8  # entries of one row whose sums are formed together
_BATCH = 128  # entries, whose rows of the other factor should stay in the first-level cache


@inlined
def _model(model: tuple, row: int, columns: tuple) -> Numbers:
    own, table, width = model
    lanes = register_lanes(own)
    products = load(table, (0, columns, 0), lanes) * repeat(load(own, (row, 0), lanes), GROUP)
    for a in range(lanes, width, lanes):
        products += load(table, (0, columns, a), lanes) * repeat(load(own, (row, a), lanes), GROUP)
    return segment_sums(products, GROUP)


@inlined
def _fill(
    P: NDArray, Q: NDArray, batch: Span, data: tuple, formula: tuple, with_loss: bool
) -> float:
    """Turn the model, which P holds, into the batch's terms, and return their loss."""
    (values, weights, scale, background), (divergence, terms, beta, general) = data, formula
    lanes = register_lanes(P)
    misfit = zeros(P, lanes)
    for at in range(batch[0], batch[1], lanes):
        place, ours = (at - batch[0],), between(0, batch[1] - at, lanes)
        x = cast(load_part(values, (at,), lanes), P) * scale
        y = where(ours, load(P, place, lanes) + tiny(x), 1)
        w = counted = zeros(P, lanes) + 1  # the weight, and that which the background gave it
        if general:
            given = load_part(weights, (at,), lanes) if len(weights) else w
            w = where(x == x, given, 0)
            counted = given * (1.0 if background else 0.0)
            x, y = where(w > 0, x, 1), where(w + counted > 0, y, 1)
        x_term, y_term = terms(x, y, beta)
        store(P, place, w * x_term)
        if general:
            store(Q, place, (w - counted) * y_term)
        if with_loss:
            found = where(w > 0, w * divergence(x, y, beta), 0)
            if background:
                found -= counted * y_term * y * (1 / beta)  # d(0|y)
            misfit += where(ours, found, 0)
    return total(misfit)


@inlined
def _multiply_back(product: tuple, row: int, columns: NDArray, span: Span) -> None:
    """Add to a row's sums. It wipes the terms that follow the row's, so go from the last row up."""
    terms, table, sums, width = product
    lanes = register_lanes(sums)
    store(terms, (span[1],), zeros(terms, GROUP))
    for at in range(span[0], span[1], GROUP):
        amounts, rows = entries(terms, at, GROUP), entries(columns, at, GROUP)
        for a in range(0, width, lanes):
            accumulate(sums, (row, a), mix(amounts, load(table, (0, rows, a), lanes)))


@inlined
def _within(batch: Span, starts: NDArray, row: int) -> Span:
    """The places in the batch that hold a row's entries."""
    first, last = max(item(starts, (row,)), batch[0]), min(item(starts, (row + 1,)), batch[1])
    return first - batch[0], last - batch[0]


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
def sparse_pass(divergence: Any, terms: Any, general: bool, width: int) -> Callable[..., None]:
    """The kernel for one formula; see `dense_pass`.

    Where unstored entries are zeros, the caller accounts for a `background` of zeros everywhere,
    and this pass adds the difference that the stored entries make. A `width` other than 0 is that
    of B and of P's factor: known in advance, it halves the instructions for a low rank.
    """

    def statistics(
        board: NDArray,
        starts: NDArray,
        indices: NDArray,
        values: NDArray,  # in the factors' precision, or in single
        weights: NDArray,  # one for each value, or none if all are 1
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
        data, formula = (values, weights, scale, background), (divergence, terms, beta, general)
        columns = scratch(indices, (_BATCH + GROUP,))
        P, Q = scratch(A, columns.shape), scratch(A, columns.shape)
        own = scratch(A, (lanes, B.shape[2]))
        P_sums = scratch(A, (lanes, P_factor.shape[2]))
        Q_sums = scratch(A, (lanes, Q_factor.shape[2]))
        model = own, B, width or B.shape[2]
        P_product = P, P_factor, P_sums, width or P_factor.shape[2]
        Q_product = Q, Q_factor, Q_sums, Q_factor.shape[2]
        for task in claimed(board, len(losses)):
            loss = 0.0
            for first_row in range(bounds[task], bounds[task + 1], lanes):
                _clear(P_sums)
                if general:
                    _clear(Q_sums)
                for a in range(0, own.shape[1], lanes):
                    transpose_square(A, (a, first_row), own, (0, a), 1.0)
                row, end = first_row, item(starts, (min(first_row + lanes, bounds[task + 1]),))
                for start in range(item(starts, (first_row,)), end, _BATCH):
                    batch, top = (start, min(start + _BATCH, end)), row
                    for at in range(0, batch[1] - start + GROUP, GROUP):
                        store(columns, (at,), load_part(indices, (start + at,), GROUP))
                    while item(starts, (row,)) < batch[1]:
                        first, last = _within(batch, starts, row)
                        for at in range(first, last, GROUP):  # the next row mends any overrun
                            chosen = entries(columns, at, GROUP)
                            store(P, (at,), _model(model, row - first_row, chosen))
                        row += 1
                    loss += _fill(P, Q, batch, data, formula, with_loss)
                    for each in range(row - 1, top - 1, -1):
                        span = _within(batch, starts, each)
                        _multiply_back(P_product, each - first_row, columns, span)
                        if general:
                            _multiply_back(Q_product, each - first_row, columns, span)
                    row -= 1  # it may go on in the next batch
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
                    start, stop = entries(starts, first_row + row, 2)
                    for a in range(0, B.shape[2], lanes):
                        even = odd = zeros(B, lanes)  # two sums hide the latency of each
                        for at in range(start, stop - 1, 2):
                            (i, j), (x, y) = entries(indices, at, 2), entries(values, at, 2)
                            even += load(B, (0, i, a), lanes) * x
                            odd += load(B, (0, j, a), lanes) * y
                        if (stop - start) % 2:
                            i, x = item(indices, (stop - 1,)), item(values, (stop - 1,))
                            even += load(B, (0, i, a), lanes) * x
                        store(sums, (row, a), (even + odd) * scale)
                _emit(sums, out, first_row)

    return kernel(product)
