"""The two register-blocked products from which every dense kernel is made.

Both work on panels (see `packing.panels`), four rows at a time. At a ragged edge the last row is
computed more than once, which needs neither padding nor a second code path.
"""

from numpy.typing import NDArray

from partwise.kernels.host import PANEL_REGISTERS
from partwise.kernels.jit import inlined
from partwise.kernels.memory import accumulate, consecutive, item, load, load_part, store
from partwise.kernels.vector import panel_lanes, register_lanes, repeat, segment_sums, zeros

Span = tuple[int, int]  # start, stop

ROWS = 4


@inlined
def gather(factor: NDArray, panels: Span, out: NDArray) -> None:
    """Copy some panels' worth of a (rank, samples) factor to the start of `out`."""
    lanes = panel_lanes(out)
    for a in range(out.shape[1]):
        for p in range(panels[0], panels[1]):
            store(out, (p - panels[0], a, 0), load_part(factor, (a, p * lanes), lanes))


@inlined
def combine(
    amounts: NDArray,
    across: Span,
    along: Span,
    source: NDArray,
    at: Span,
    out: NDArray,
    p: int,
    add: bool,
) -> None:
    """Make each row of out[p] a combination of a panel's rows, or add that to it.

    Row a takes amounts[across[0] + a, along[0] + j] of source[at[0], at[1] + j].
    """
    lanes = panel_lanes(out)
    count, (panel, offset) = across[1] - across[0], at
    for row in range(0, count, ROWS):
        a, b, c, d = consecutive(row, count, ROWS)
        s0 = s1 = s2 = s3 = zeros(out, lanes)
        if add:
            s0, s1 = load(out, (p, a, 0), lanes), load(out, (p, b, 0), lanes)
            s2, s3 = load(out, (p, c, 0), lanes), load(out, (p, d, 0), lanes)
        e, f, g, h = consecutive(across[0] + row, across[1], ROWS)
        for j in range(along[0], along[1]):
            x = load(source, (panel, offset + j - along[0], 0), lanes)
            s0 += x * item(amounts, (e, j))
            s1 += x * item(amounts, (f, j))
            s2 += x * item(amounts, (g, j))
            s3 += x * item(amounts, (h, j))
        store(out, (p, a, 0), s0)
        store(out, (p, b, 0), s1)
        store(out, (p, c, 0), s2)
        store(out, (p, d, 0), s3)


@inlined
def inner(
    factor: NDArray, panels: int, source: NDArray, at: Span, columns: Span, out: NDArray, part: int
) -> None:
    """Add to out[part, a, columns[0] + j] the dot product of two rows, over several panels.

    They are row a of `factor`, and row at[1] + j of `source` from panel at[0] on.
    `out` is padded to a multiple of ROWS both ways; if it has no rows, nothing is done.
    """
    lanes, rank = register_lanes(out), min(factor.shape[1], out.shape[1])
    end = at[1] + columns[1] - columns[0]
    for j in range(columns[0], columns[1], PANEL_REGISTERS):
        rows = consecutive(at[1] + j - columns[0], end, PANEL_REGISTERS)
        for row in range(0, rank, ROWS):
            a, b, c, d = consecutive(row, rank, ROWS)
            s0 = s1 = s2 = s3 = zeros(out, panel_lanes(out))
            for p in range(panels):
                for register in range(PANEL_REGISTERS):
                    lane = register * lanes
                    x = load(source, (at[0] + p, rows, lane), lanes)
                    s0 += x * repeat(load(factor, (p, a, lane), lanes), PANEL_REGISTERS)
                    s1 += x * repeat(load(factor, (p, b, lane), lanes), PANEL_REGISTERS)
                    s2 += x * repeat(load(factor, (p, c, lane), lanes), PANEL_REGISTERS)
                    s3 += x * repeat(load(factor, (p, d, lane), lanes), PANEL_REGISTERS)
            accumulate(out, (part, row, j), segment_sums(s0, PANEL_REGISTERS))
            accumulate(out, (part, row + 1, j), segment_sums(s1, PANEL_REGISTERS))
            accumulate(out, (part, row + 2, j), segment_sums(s2, PANEL_REGISTERS))
            accumulate(out, (part, row + 3, j), segment_sums(s3, PANEL_REGISTERS))
