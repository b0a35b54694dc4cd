"""Documents among clusters, by the multinomial likelihood of their words."""

import math

from numpy.typing import NDArray

from partwise.kernels.elementwise import log, maximum, where
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import item, load, load_part, scratch, store
from partwise.kernels.vector import between, register_lanes, total, zeros


@inlined
def _left_out(document: tuple, counts: NDArray, own: int, floor: float, others: NDArray) -> float:
    """The sum of x log(count - x) over a document's words, by the counts of its own cluster."""
    (first, last, indices, values), lanes = document, register_lanes(counts)
    for at in range(first, last):
        others[at - first] = item(counts, (item(indices, (at,)), own)) - item(values, (at,))
    sums = zeros(counts, lanes)
    for at in range(first, last, lanes):
        logs = log(maximum(load(others, (at - first,), lanes), floor))
        sums += where(between(0, last - at, lanes), load_part(values, (at,), lanes) * logs, 0)
    return total(sums)


@inlined
def _add(document: tuple, sign: float, cluster: int, tables: tuple, floor: float) -> None:
    (first, last, indices, values), (counts, logs, totals) = document, tables
    for at in range(first, last):
        count = max(counts[indices[at], cluster] + sign * values[at], floor)
        counts[indices[at], cluster], logs[indices[at], cluster] = count, math.log(count)
        totals[cluster] += sign * values[at]


@kernel
def reassign(
    starts: NDArray,  # these three are a CSR matrix (documents, terms)
    indices: NDArray,
    values: NDArray,
    log_priors: NDArray,  # (documents, rank)
    counts: NDArray,  # (terms, rank padded to whole registers), at least `floor`
    logs: NDArray,  # of the counts
    totals: NDArray,  # (rank,): their sums
    floor: float,
    sizes: NDArray,  # (rank,): the documents in each cluster
    clusters: NDArray,
) -> int:
    """Move each document in turn to its likeliest cluster, and return how many moved.

    The tables follow each move. A document is judged against its own cluster with its words taken
    out, or its rare words would hold it wherever it began. No cluster is emptied.
    """
    lanes, moves, tables = register_lanes(logs), 0, (counts, logs, totals)
    scores, others = scratch(logs, (logs.shape[1],)), scratch(logs, (len(logs) + lanes,))
    log_totals = scratch(totals, (len(totals),))
    for cluster in range(len(totals)):
        log_totals[cluster] = math.log(totals[cluster])
    for row in range(len(clusters)):
        first, last, own = starts[row], starts[row + 1], clusters[row]
        if first == last or sizes[own] == 1:
            continue
        document, length = (first, last, indices, values), 0.0
        for a in range(0, logs.shape[1], lanes):
            sums, length = zeros(logs, lanes), 0.0
            for at in range(first, last):
                sums += load(logs, (item(indices, (at,)), a), lanes) * item(values, (at,))
                length += item(values, (at,))
            store(scores, (a,), sums)
        best, highest = own, _left_out(document, counts, own, floor, others) + log_priors[row, own]
        highest -= length * math.log(max(totals[own] - length, floor))
        for cluster in range(len(totals)):
            score = scores[cluster] - length * log_totals[cluster] + log_priors[row, cluster]
            if cluster != own and score > highest:
                best, highest = cluster, score
        if best != own:
            for cluster, sign in ((own, -1), (best, 1)):
                _add(document, sign, cluster, tables, floor)
                sizes[cluster] += sign
                log_totals[cluster] = math.log(totals[cluster])
            clusters[row], moves = best, moves + 1
    return moves
