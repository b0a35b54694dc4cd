"""A table of delays, as a square matrix over one list of hosts."""

import os
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

import partwise.sparse as sp
from partwise import files
from partwise.data import Labelled, as_labelled
from partwise.errors import InputError, some

MOST_HOSTS = 10_000
FEWEST_PAIRS = 10


def read_delays(source: Any, reading: Mapping[str, Any]) -> tuple[NDArray, list[str]]:
    """(hosts, hosts) delays from row to column, NaN where unmeasured and on the diagonal."""
    table = load(source, reading)
    rows, columns = _names(table)
    hosts = list(dict.fromkeys([*rows, *columns]))
    _check_size(len(hosts))
    position = {host: index for index, host in enumerate(hosts)}
    delays = np.full((len(hosts), len(hosts)), np.nan)
    delays[np.ix_([position[h] for h in rows], [position[h] for h in columns])] = table.values
    np.fill_diagonal(delays, np.nan)
    delays = only_answers(delays)
    _check_links(delays, hosts)
    return delays, hosts


def load(source: Any, reading: Mapping[str, Any]) -> Labelled:
    """A dense table. What a sparse one does not store was not measured."""
    is_path = isinstance(source, str | os.PathLike)
    table = files.read(source, **reading) if is_path else as_labelled(source, "the delays")
    _check_size(max(table.values.shape))
    for labels in (table.row_labels, table.column_labels):
        if repeated := [host for host, count in Counter(labels).items() if count > 1]:
            raise InputError(f"hosts are listed more than once: {some(repeated)}")
    if not sp.issparse(table.values):
        return table
    stored, values = table.values.tocoo(), np.full(table.values.shape, np.nan)
    values[stored.coords] = stored.data
    return Labelled(values, table.row_labels, table.column_labels)


def only_answers(delays: NDArray) -> NDArray:
    """Probes record a timeout as zero, a negative number or infinity."""
    unanswered = (delays <= 0) | np.isinf(delays)
    if count := unanswered.sum():
        message = f"{count:,} delays are zero, negative or infinite, and count as not measured."
        warnings.warn(message, stacklevel=2)
    return np.where(unanswered, np.nan, delays)


def _names(table: Labelled) -> tuple[list[str], list[str]]:
    (n, m), rows, columns = table.values.shape, table.row_labels, table.column_labels
    if rows and columns and set(rows) & set(columns):
        if n == m and (odd := sorted(set(rows) ^ set(columns))):
            message = (
                f"Named by only a row or only a column, so taken as separate hosts: {some(odd)}."
            )
            warnings.warn(message, stacklevel=2)
        return rows, columns
    if n != m:
        raise InputError(
            f"the delays form a {n:,} x {m:,} table; it must be square, or name some of the same "
            "hosts in its rows and its columns. For lines of from, to, delay, give --long"
        )
    if rows and columns and (table.values.diagonal() > 0).mean() > 0.5:
        raise InputError(
            f"the rows ({some(rows, 3)}) and the columns ({some(columns, 3)}) name different hosts"
        )
    hosts = rows or columns or [str(number) for number in range(1, n + 1)]
    return hosts, hosts


def _check_size(hosts: int) -> None:
    if hosts > MOST_HOSTS:
        raise InputError(f"{hosts:,} hosts are too many to complete; the limit is {MOST_HOSTS:,}")


def _check_links(delays: NDArray, hosts: list[str]) -> None:
    links = np.isfinite(delays) | np.isfinite(delays.T)
    if (pairs := links.sum() // 2) < FEWEST_PAIRS:
        raise InputError(f"only {pairs} pairs of hosts are measured; {FEWEST_PAIRS} are needed")
    alone = ~links.any(axis=1)
    if alone.any():
        names = some([hosts[index] for index in np.flatnonzero(alone)])
        warnings.warn(f"Never measured, so given an average host's delays: {names}.", stacklevel=2)
    groups = connected_components(sp.csr_array(links), directed=False)[0] - alone.sum()
    if groups > 1:
        message = f"No measurement joins {groups} groups of hosts: delays between them are guesses."
        warnings.warn(message, stacklevel=2)
