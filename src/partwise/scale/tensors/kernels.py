# mypy: allow-untyped-defs
"""Fused kernels for NVIDIA cards. As on the processor, W @ H is never written to memory."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise.data.matrix import KULLBACK_LEIBLER
from partwise.kernels import updates
from partwise.losses import Beta
from partwise.scale.tensors.porting import TINY, ported
from partwise.solvers.rules import Position

_ROWS = 64  # of a tile
_WAVES = 8  # programs for each multiprocessor
_PRECISION = tl.constexpr("bf16x3")  # three products on the matrix units: about 16 bits
_FUSED = {"enable_fp_fusion": True}  # multiply-adds; Triton 3.9 warns that it will not assume them

coordinate_step = ported(updates.coordinate_step)
multiplicative_step = ported(updates.multiplicative_step)
geometric_extrapolation = ported(updates.geometric_extrapolation)
tempered = ported(updates.tempered)


def products(
    matrix: Any, loss: Beta, A: Tensor, B: Tensor, with_sums: bool, with_loss: bool
) -> tuple[Tensor, Tensor, float]:
    """The numerator, the denominator and the loss, in one pass over a dense X."""
    (n, m), X, weights = matrix.shape, matrix.values, matrix.weights
    columns = 64 if len(A) <= 64 else 32  # within the shared memory of the smaller cards
    bands = triton.cdiv(n, _ROWS)
    wanted = _WAVES * torch.cuda.get_device_properties(A.device).multi_processor_count
    span = triton.cdiv(triton.cdiv(m, triton.cdiv(wanted, bands)), columns) * columns
    grid = bands, triton.cdiv(m, span)
    with_Q = with_sums and not (loss == KULLBACK_LEIBLER and weights is None)
    parts, losses = A.new_empty((grid[1], with_sums + with_Q, len(A), n)), A.new_empty(grid)
    _pass[grid](
        X, *X.stride(), weights, *(X if weights is None else weights).stride(), A, B, parts, losses,
        n, m, len(A), span, 1 / matrix.scale, loss.beta, *map(ported, loss.formula),
        with_sums, with_Q, with_loss, _padded(len(A)), _ROWS, columns, num_stages=2,
        **_FUSED,
    )  # fmt: skip
    if not with_sums:
        return A[:0], A[:0], float(losses.sum(dtype=torch.float64))
    sums = parts.sum(0)
    Q = sums[1] if with_Q else B.sum(1, keepdim=True)
    return sums[0] + Q, Q, float(losses.sum(dtype=torch.float64)) if with_loss else 0.0


def descend(point: Tensor, gram: Tensor, descent: Tensor, reaches: Tensor, sweeps: int) -> Tensor:
    """The point after these sweeps, from its negative gradient."""
    (rank, n), solved = point.shape, torch.empty_like(point)
    samples = min(32, 1024 // _padded(rank))  # what one warp holds in its registers
    _descend[(triton.cdiv(n, samples),)](
        point, gram, descent, reaches, solved, n, rank, sweeps, _padded(rank), samples,
        num_warps=1, **_FUSED,
    )  # fmt: skip
    return solved


def multiply(
    position: Any, ratio: Any, is_free: Tensor, exponent: float, lift: float, momentum: float
) -> Position:
    (rank, n), point = position.point.shape, position.point
    moved: Any = torch.empty_like(point), torch.empty_like(point)
    below = ratio.denominator.expand(rank, n)
    _multiply[(triton.cdiv(n, 32),)](
        point, position.solved, ratio.numerator, below, *below.stride(), is_free, *moved,
        n, rank, float(exponent), float(lift), float(momentum), _padded(rank), 32, **_FUSED,
    )  # fmt: skip
    return Position(*moved)


def _padded(rank: int) -> int:
    return max(16, triton.next_power_of_2(rank))


@triton.jit(do_not_specialize=["rank"])
def _pass(
    X, x_down, x_across, weights, w_down, w_across, A, B, parts, losses,
    n, m, rank, span, unit, beta, divergence: tl.constexpr, terms: tl.constexpr,
    with_sums: tl.constexpr, with_Q: tl.constexpr, with_loss: tl.constexpr,
    RANK: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """A band of rows against `span` columns. It sums P - Q, whose rounding shrinks with it."""
    band, piece = tl.program_id(0).to(tl.int64), tl.program_id(1)
    i, c = band * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, RANK).to(tl.int64)[None, :]
    lanes = tl.arange(0, COLUMNS)[None, :]
    x_tile, b_tile = X + i * x_down + lanes.to(tl.int64) * x_across, B + tl.trans(c) * m + lanes
    a = tl.load(A + c * n + i, (i < n) & (c < rank), 0.0)
    descent, Q = tl.zeros((ROWS, RANK), tl.float32), tl.zeros((ROWS, RANK), tl.float32)
    loss = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(piece * span, tl.minimum((piece + 1) * span, m), COLUMNS):
        inside, offset = lanes < m - start, tl.cast(start, tl.int64)
        seen = (i < n) & inside
        b = tl.load(b_tile + start, (tl.trans(c) < rank) & inside, 0.0)
        x = tl.load(x_tile + offset * x_across, seen, 0.0) * unit
        y = tl.dot(a, b, input_precision=_PRECISION) + TINY
        w = 1.0
        if weights is not None:
            w = tl.load(weights + i * w_down + (offset + lanes) * w_across, seen, 0.0)
            seen = w > 0
        if with_sums:
            p, q = terms(x, y, beta)
            gap = tl.where(seen, w * (p - q), 0.0)
            descent = tl.dot(gap, tl.trans(b), descent, input_precision=_PRECISION)
            if with_Q:
                Q = tl.dot(tl.where(seen, w * q, 0.0), tl.trans(b), Q, input_precision=_PRECISION)
        if with_loss:
            loss += tl.where(seen, w * divergence(x, y, beta), 0.0)
    if with_sums:
        out = parts + (piece * (2 if with_Q else 1) * rank + c) * n + i
        tl.store(out, descent, (i < n) & (c < rank))
        if with_Q:
            tl.store(out + rank.to(tl.int64) * n, Q, (i < n) & (c < rank))
    if with_loss:
        tl.store(losses + band * tl.num_programs(1) + piece, tl.sum(loss))


@triton.jit(do_not_specialize=["n", "rank", "sweeps"])
def _descend(
    point, gram, descents, reaches, solved, n, rank, sweeps,
    RANK: tl.constexpr, SAMPLES: tl.constexpr,
):  # fmt: skip
    i = tl.program_id(0).to(tl.int64) * SAMPLES + tl.arange(0, SAMPLES)[:, None]
    c = tl.arange(0, RANK)[None, :]
    at, inside = c.to(tl.int64) * n + i, (i < n) & (c < rank)
    now, descent = tl.load(point + at, inside, 0.0), tl.load(descents + at, inside, 0.0)
    for step in range(sweeps * rank):
        a = step % rank
        old = tl.sum(tl.where(c == a, now, 0.0), 1, keep_dims=True)
        slope = tl.sum(tl.where(c == a, descent, 0.0), 1, keep_dims=True)
        new = coordinate_step(old, slope, tl.load(reaches + a))
        now = tl.where(c == a, new, now)
        descent -= (new - old) * tl.load(gram + a * rank + c, c < rank, 0.0)
    tl.store(solved + at, now, inside)


@triton.jit(do_not_specialize=["n", "rank", "d_down"])
def _multiply(
    point, previous, numerator, denominator, d_down, d_across, is_free, ahead, solved,
    n, rank, exponent, lift, momentum, RANK: tl.constexpr, SAMPLES: tl.constexpr,
):  # fmt: skip
    i = tl.program_id(0).to(tl.int64) * SAMPLES + tl.arange(0, SAMPLES)[None, :]
    c = tl.arange(0, RANK).to(tl.int64)[:, None]
    at, inside = c * n + i, (i < n) & (c < rank)
    now, old = tl.load(point + at, inside, 0.0), tl.load(previous + at, inside, 0.0)
    above = tl.load(numerator + at, inside, 0.0)
    below = tl.load(denominator + c * d_down + i * d_across, inside, 0.0)
    mass = tl.sum(now * tl.maximum(above, 0.0), 0, keep_dims=True)
    new = multiplicative_step(now, above, below, mass, exponent, lift)
    further = geometric_extrapolation(new, old, tempered(momentum, now, new, old))
    moves = tl.load(is_free + c, c < rank, 0) != 0
    tl.store(solved + at, tl.where(moves, new, now), inside)
    tl.store(ahead + at, tl.where(moves, further, now), inside)
