"""The one input layer, and the folder that results are written to."""

from partwise.files.formats import format_of
from partwise.files.output import Output, output_folder
from partwise.files.reading import (
    Cube,
    list_sheets,
    read,
    read_annotations,
    read_cube,
    read_table,
)
from partwise.files.source import ReadWarning, read_text, require
from partwise.files.tables.table import Table
from partwise.files.writing import write_matrix, write_table

__all__ = [
    "Cube",
    "Output",
    "ReadWarning",
    "Table",
    "format_of",
    "list_sheets",
    "output_folder",
    "read",
    "read_annotations",
    "read_cube",
    "read_table",
    "read_text",
    "require",
    "write_matrix",
    "write_table",
]
