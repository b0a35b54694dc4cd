"""Documents, from wherever they are kept, as counts of terms."""

import html
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from partwise import files, sparse
from partwise.applications.topics.batches import Counts
from partwise.applications.topics.tables import (
    LONGEST_LABEL,
    WIDEST_TABLE,
    all_differ,
    label_columns,
    read_texts,
)
from partwise.applications.topics.texts import Texts, numbered
from partwise.applications.topics.words import count_words
from partwise.data import Labelled, as_labelled
from partwise.errors import InputError, some
from partwise.files.folders import list_files
from partwise.report.text import shorten
from partwise.scale import Blocks, parse_size, read_within, too_large
from partwise.scale.memory import limit_of

MARKUP = {".html", ".htm", ".xhtml", ".xml"}
TAG = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
NOT_TEXT = re.compile(
    r"\.(pdf|docx?|odt|rtf|hwpx?|epub|pptx?|xlsx?|zip|tar|7z|npz|npy|parquet"
    r"|png|jpe?g|gif|bmp|tiff?|webp|mp[34]|wav)",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Corpus:
    """`counts` (documents, terms), and each document's label. `text` gives a row's text, if any."""

    counts: Counts
    terms: list[str] | None
    labels: list[str]
    text: Callable[[int], str] | None = None
    origin: str = "a matrix of counts"


def as_corpus(
    documents: Any,
    stop_words: Collection[str],
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    memory: int | str | None = None,
    **reading: Any,
) -> Corpus:
    """Count the terms of a folder, a file, a mapping or iterable of texts, or take a matrix."""
    limit = None if memory is None else parse_size(memory)
    # Path.exists would raise on a text that is too long for a file's name.
    if isinstance(documents, str) and " " in documents and not os.path.exists(documents):  # noqa: PTH110
        raise InputError(
            f"{shorten(documents, 60)!r} does not exist; if it is a text, give it in a list"
        )
    if isinstance(documents, str | PathLike):
        if (
            limit is None
            and Path(documents).is_file()
            and too_large(documents, reading.get("array"))
        ):
            limit = limit_of(None)
        source = _read(Path(documents), text_column, label_column, limit, reading)
    else:
        source = _take(documents, text_column, label_column)
    if not isinstance(source, Texts):
        return _from_counts(source)
    if not source.labels:
        raise InputError("there are no documents")
    counts, terms = count_words(map(source.text, range(len(source.labels))), stop_words, limit)
    return Corpus(counts, terms, source.labels, source.text, source.origin)


def _read(
    path: Path,
    text_column: str | None,
    label_column: str | None,
    limit: int | None,
    reading: dict[str, Any],
) -> Texts | Labelled | Blocks:
    if path.is_dir() and files.format_of(path) != "zarr" and not any(path.glob("*matrix.mtx*")):
        found = list_files(path, lambda file: not NOT_TEXT.fullmatch(file.suffix), "plain texts")
        paths, encoding = list(found.values()), reading.get("encoding")
        return Texts(lambda row: _document(paths[row], encoding), list(found), "a document a file")
    texts = read_texts(path, text_column, label_column, limit, reading)
    return texts or read_within(path, memory=limit, **reading)


def _document(path: Path, encoding: str | None) -> str:
    text = files.read_text(path, encoding=encoding)
    return html.unescape(TAG.sub(" ", text)) if path.suffix.lower() in MARKUP else text


def _take(
    documents: Any, text_column: str | None, label_column: str | None
) -> Texts | Labelled | Blocks:
    if isinstance(documents, Labelled | Blocks):
        return documents
    if (text_column := text_column or _text_column(documents)) is not None:
        texts = _column(documents, text_column)
        labels = _labels(documents, text_column, label_column)
        return _listed(texts, labels, f"column {text_column}")
    if getattr(documents, "ndim", 1) == 2 or hasattr(documents, "columns"):
        return as_labelled(documents)
    if isinstance(documents, Mapping):
        return _listed(documents.values(), documents.keys(), "texts")
    return _listed(documents, _index(documents), "texts")


def _text_column(frame: Any) -> str | None:
    """A frame's column with most text, or None if the frame holds counts, by the rule for files."""
    names = list(getattr(frame, "columns", ()))
    if not 0 < len(names) <= WIDEST_TABLE:
        return None
    lengths = [
        np.mean([len(cell) if isinstance(cell, str) else 0 for cell in frame[name].head(200)])
        for name in names
    ]
    longest_label = LONGEST_LABEL if len(names) > 2 else 0
    has_text = lengths[0] > longest_label or any(lengths[1:])
    return names[np.argmax(lengths)] if has_text else None


def _labels(frame: Any, text_column: str, label_column: str | None) -> Any:
    """The chosen column, or else the index, or else the column that would label a file."""
    if label_column is not None:
        return _column(frame, label_column)
    if (index := _index(frame)) is not None or not hasattr(frame, "columns"):
        return index
    names = list(frame.columns)
    offered = label_columns(list(map(str, names)), names.index(text_column))
    return next(filter(all_differ, (list(map(str, frame[names[at]])) for at in offered)), None)


def _index(documents: Any) -> Any:
    """The labels of a pandas object, unless they only number its rows."""
    index: Any = getattr(documents, "index", None)
    is_plain = not hasattr(index, "dtype") or list(index) == list(range(len(documents)))
    return None if is_plain else index


def _column(frame: Any, name: str) -> Iterable[Any]:
    if name not in (names := list(frame.columns if hasattr(frame, "columns") else frame)):
        raise InputError(
            f"the documents have no column {name!r}, only {some(list(map(str, names)))}"
        )
    return frame[name]


def _listed(texts: Iterable[Any], labels: Iterable[Any] | None, origin: str) -> Texts:
    checked = [_as_text(text, number) for number, text in enumerate(texts, 1)]
    names = numbered(len(checked)) if labels is None else list(map(str, labels))
    return Texts(checked.__getitem__, names, origin)


def _as_text(value: Any, number: int) -> str:
    if isinstance(value, str):
        return value
    if str(value) in ("None", "nan", "<NA>"):
        return ""
    raise InputError(f"document {number} is a {type(value).__name__}, not a text")


def _from_counts(matrix: Labelled | Blocks) -> Corpus:
    if isinstance(matrix, Blocks):
        checked = (_as_counts(block, rows.start) for rows, block in matrix.located())
        counts = Blocks.keep(checked, matrix.memory)
    else:
        counts = _as_counts(matrix.values, 0)
    return Corpus(counts, matrix.column_labels, matrix.row_labels or numbered(counts.shape[0]))


def _as_counts(values: Any, first_row: int) -> sparse.csr_array:
    counts = sparse.csr_array(values, dtype=np.float32, copy=True)
    counts.sum_duplicates()
    counts.data[np.isnan(counts.data)] = 0  # Pivot tables leave a cell empty for "never".
    counts.eliminate_zeros()
    if (bad := np.flatnonzero((counts.data < 0) | np.isinf(counts.data))).size:
        row = first_row + np.searchsorted(counts.indptr, bad[0], side="right")
        raise InputError(
            f"document {row}, term {counts.indices[bad[0]] + 1} has the count "
            f"{counts.data[bad[0]]:g}; counts are finite and not negative"
        )
    return counts
