"""Blocks from delimited text and Parquet. As in a whole read, the top rows decide the layout."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from partwise.files.options import Options
from partwise.files.tables import delimited, parquet
from partwise.files.tables.cells import as_labels
from partwise.files.tables.lines import open_lines
from partwise.files.tables.matrix import assemble, is_long
from partwise.files.tables.roles import Roles, assign_roles
from partwise.files.tables.table import Table, sample_size
from partwise.scale.blocks import ENTRY_BYTES, Blocks
from partwise.scale.memory import block_bytes
from partwise.scale.reading.arrays import Found

_TEXT_GROWTH = 4  # a digit and its separator become a double


def text_blocks(path: Path, options: Options, limit: int) -> Found:
    with open_lines(path, options.encoding) as lines:
        if not (body := delimited.find_body(lines, options)):
            return None
        blocks = Blocks.keep(body.values(block_bytes(limit) // _TEXT_GROWTH), limit)
    return _labelled(blocks, body.top, body.roles, body.labels), False


def parquet_blocks(path: Path, options: Options, limit: int) -> Found:
    """By columns, since a row group may be the whole file."""
    frame = _scan(path)
    names, indices = parquet.index_first(path, frame.collect_schema().names())
    if options.long or not (count := frame.select(pl.len()).collect().item()):
        return None
    step = max(1, block_bytes(limit) // (count * ENTRY_BYTES))

    def strips(names: list[str], rows: int) -> Iterator[pl.DataFrame]:
        for start in range(0, len(names), step):
            yield (
                frame.select(pl.selectors.by_name(names[start : start + step])).head(rows).collect()
            )

    head = pl.concat(strips(names, sample_size(len(names))), how="horizontal")
    options = replace(options, labels=indices) if options.labels is None and indices else options
    table, roles = assign_roles(parquet.as_table(head, path, options), options)
    types = set(head[:, roles.values].dtypes)
    if is_long(table, roles, options) or not all(each.is_numeric() for each in types):
        return None
    dtype = pl.Float32 if types == {pl.Float32} else pl.Float64
    columns = strips([names[column] for column in roles.values], count)
    turned = Blocks.keep((each.cast(dtype).to_numpy().T for each in columns), limit)
    texts = strips([names[column] for column in roles.labels], count)
    labels = [as_labels(column.cast(pl.String)) for each in texts for column in each]
    return _labelled(turned.transposed(), table, roles, labels), False


def count_entries(path: Path) -> int:
    frame = _scan(path)
    return frame.select(pl.len()).collect().item() * len(frame.collect_schema())


def _scan(path: Path) -> pl.LazyFrame:
    return parquet.plain_types(pl.scan_parquet(path, glob=False, low_memory=True))


def _labelled(blocks: Blocks, table: Table, roles: Roles, labels: list[list[str]]) -> Blocks:
    """Name the rows and columns, and leave out a last row of totals."""
    # Whether the last row is one shows as well beside the sum of the others as beside all of them.
    outline = np.zeros((3, blocks.shape[1]))
    for block in blocks if labels else ():
        outline[0] += np.nansum(block, axis=0)
        outline[2] = block[-1]
    outline[0] -= np.nan_to_num(outline[2])
    data = assemble(table, roles, outline[-blocks.shape[0] :], labels)
    count = len(data.row_labels) if data.row_labels else blocks.shape[0]

    def parts() -> Iterator[np.ndarray]:
        located = blocks.located()
        return (block[: count - rows.start] for rows, block in located if rows.start < count)

    return Blocks(
        parts, (count, blocks.shape[1]), blocks.memory, data.row_labels, data.column_labels
    )
