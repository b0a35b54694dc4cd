"""Delimited text. A small file is read cell by cell; a large one's first lines give its layout."""

from pathlib import Path

from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.files.options import Options
from partwise.files.source import OF_LABELS, is_compressed, read_text
from partwise.files.tables.body import Body, MarginError
from partwise.files.tables.layout import find_table
from partwise.files.tables.lines import Lines, open_lines
from partwise.files.tables.matrix import assemble, is_long, table_to_matrix
from partwise.files.tables.roles import assign_roles
from partwise.files.tables.rows import split_text
from partwise.files.tables.table import Table

LARGE = 1 << 20  # bytes
_EXPANSION = 4  # of compressed text


def read_delimited_table(path: Path, options: Options) -> Table:
    return _parse(read_text(path, encoding=options.encoding), path, options)


def read_delimited(path: Path, options: Options) -> Labelled:
    size = path.stat().st_size * (_EXPANSION if is_compressed(path) else 1)
    if size > LARGE and (matrix := _read_in_runs(path, options)):
        return matrix
    text = read_text(path, encoding=options.encoding, among=OF_LABELS)
    return table_to_matrix(_parse(text, path, options), options)


def find_body(lines: Lines, options: Options) -> Body | None:
    """The rows of a matrix, yet to be read; None for a table of row, column, value."""
    if options.long:
        return None
    head = lines.head()
    top, roles = assign_roles(_parse(lines.text(b"".join(head)), lines.path, options), options)
    lines.put_back(head[top.lines[0] - 1 :])
    return None if is_long(top, roles, options) else Body(lines, top, roles, options)


def _parse(text: str, path: Path, options: Options) -> Table:
    return find_table(split_text(text, str(path), decimal=options.decimal), options)


def _read_in_runs(path: Path, options: Options) -> Labelled | None:
    """The matrix, or None where its first lines do not settle its layout."""
    with open_lines(path, options.encoding) as lines:
        try:
            body = find_body(lines, options)
        except InputError:
            return None
        try:
            return assemble(body.top, body.roles, body.whole(), body.labels) if body else None
        except MarginError:
            return None
