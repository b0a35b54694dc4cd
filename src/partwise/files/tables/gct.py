"""GCT 1.2 and 1.3: genes x samples under a line that gives the shape."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.files.options import Options
from partwise.files.tables.body import Body
from partwise.files.tables.layout import check_lengths
from partwise.files.tables.lines import Lines, open_lines
from partwise.files.tables.roles import Roles
from partwise.files.tables.rows import split_lines
from partwise.files.tables.table import Table


def read_gct(path: Path, options: Options) -> Labelled:
    """Samples x genes."""
    with open_lines(path, options.encoding) as lines:
        genes, samples, gene_fields, sample_fields = _sizes(lines)
        width = 1 + gene_fields + samples
        top = _top(lines, width, sample_fields, options)
        body = Body(lines, top, Roles([0], list(range(width - samples, width))), options)
        values = body.whole()
    if len(values) != genes:
        raise InputError(f"{path} declares {genes:,} rows of genes, and has {len(values):,}")
    return Labelled(values.T, top.names and top.names[width - samples :], body.labels[0])


def _sizes(lines: Lines) -> list[int]:
    """Genes, samples, and how many fields describe each gene and each sample."""
    version, _, shape = lines.text(b"".join(lines.take(2))).replace('"', "").partition("\n")
    sizes = shape.split()
    if not version.lstrip().startswith("#1.") or len(sizes) < 2 or not "".join(sizes).isdigit():
        raise InputError(
            f"{lines.path} is not GCT: it should start with #1.2 or #1.3 and then its shape"
        )
    described = sizes[2:4] if len(sizes) >= 4 else ["1", "0"]  # 1.2 has just Description
    return list(map(int, sizes[:2] + described))


def _top(lines: Lines, width: int, sample_fields: int, options: Options) -> Table:
    """The header and the first genes, whose lines are put back."""
    head, source = lines.take(sample_fields) + lines.head(), str(lines.path)
    rows = split_lines(lines.text(b"".join(head)), source, "\t", first_line=3)
    filled = rows.filled()
    if len(filled) <= 1 + sample_fields:
        raise InputError(f"{source} has no rows of genes")
    check_lengths(rows, filled, width, shortest=width, expected=f"line 2 calls for {width}")
    kept = np.r_[filled[0], filled[1 + sample_fields :]]
    lines.put_back(head[rows.lines[kept[1]] - 3 :])
    table = Table(source, rows.padded(kept, 0, width), width, rows.lines[kept], separator="\t")
    return replace(table, decimal=options.decimal).with_header()
