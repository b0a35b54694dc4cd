"""Blocks from delimited text and Parquet. As in a whole read, the top rows decide the layout."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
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
from partwise.scale.blocks import Blocks, lines_within
from partwise.scale.memory import block_bytes, spare
from partwise.scale.reading.arrays import Found

_TEXT_GROWTH = 4  # a digit and its separator become a double
_LEAST_BAND = 1 << 14  # rows
_TEXT_COLUMN, _PARQUET_COLUMN = 2000, 4000  # the bytes that reading holds for each
_FOOTER_GROWTH = 6  # of a Parquet file's account of each column in each row group, once parsed


def text_blocks(path: Path, options: Options, limit: int) -> Found:
    with open_lines(path, options.encoding) as lines:
        if not (body := delimited.find_body(lines, options)):
            return None
        spare(limit, _TEXT_COLUMN * body.top.width, f"the {body.top.width:,} columns of {path}")
        blocks = Blocks.keep(body.values(block_bytes(limit) // _TEXT_GROWTH), limit)
    return _labelled(blocks, body.top, body.roles, body.labels), False


def parquet_blocks(path: Path, options: Options, limit: int) -> Found:
    """By strips of columns, since a row group may be the whole file, in bands of many rows."""
    frame = _scan(path)
    names, indices = parquet.index_first(path, frame.collect_schema().names())
    if options.long or not (count := frame.select(pl.len()).collect().item()):
        return None
    footer = int(np.fromfile(path, "<u4", 1, offset=path.stat().st_size - 8)[0])
    held = _PARQUET_COLUMN * len(names) + _FOOTER_GROWTH * footer
    size = block_bytes(spare(limit, held, f"the {len(names):,} columns of {path}"))
    height = min(count, max(lines_within(1, size), _LEAST_BAND))

    def strips(names: list[str], start: int, rows: int) -> Iterator[pl.DataFrame]:
        step = lines_within(rows, size)
        for at in range(0, len(names), step):
            strip = frame.select(pl.selectors.by_name(names[at : at + step]))
            yield strip.slice(start, rows).collect()

    head = pl.concat(strips(names, 0, sample_size(len(names))), how="horizontal")
    options = replace(options, labels=indices) if options.labels is None and indices else options
    table, roles = assign_roles(parquet.as_table(head, path, options), options)
    types = set(head[:, roles.values].dtypes)
    if is_long(table, roles, options) or not all(each.is_numeric() for each in types):
        return None
    dtype = pl.Float32 if types == {pl.Float32} else pl.Float64
    numbers, texts = ([names[column] for column in each] for each in (roles.values, roles.labels))
    labels: list[list[str]] = [[] for _ in texts]

    def band(start: int) -> Blocks:
        for column, name in zip(labels, texts, strict=True):
            column += as_labels(next(strips([name], start, height)).to_series().cast(pl.String))
        columns = (each.cast(dtype).to_numpy().T for each in strips(numbers, start, height))
        return Blocks.keep(columns, limit).transposed()

    blocks = Blocks.keep(chain.from_iterable(map(band, range(0, count, height))), limit)
    return _labelled(blocks, table, roles, labels), False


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
