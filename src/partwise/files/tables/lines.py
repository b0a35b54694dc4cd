"""A text file that may be too large to hold, as runs of whole lines in UTF-8."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from partwise.files.source import decode, encoding_of, is_compressed, open_bytes

Bytes = bytes | np.ndarray

_AT_ONCE = 1 << 18  # bytes
_HEAD_LINES, _HEAD_STEP, _HEAD_BYTES = 260, 13, 1 << 20


class Lines:
    """`stream` gives text, or bytes that start as UTF-8. Its lines end in line feeds."""

    def __init__(self, stream: Any, path: Path, encoding: str | None) -> None:
        self.path, self._stream, self._encoding = path, stream, encoding
        self._returned = b""

    def take(self, count: int) -> list[bytes]:
        """The next `count` lines, and more if they end inside quotation marks."""
        run = b"".join(map(_as_bytes, islice(self._stream, count)))
        return io.BytesIO(self._closed(run, _AT_ONCE)).readlines()

    def head(self) -> list[bytes]:
        """Enough lines for a title and the rows that decide a layout; fewer if they are long."""
        lines = self.take(_HEAD_STEP)
        while len(lines) < _HEAD_LINES and sum(map(len, lines)) < _HEAD_BYTES:
            if not (more := self.take(_HEAD_STEP)):
                break
            lines += more
        return lines

    def put_back(self, lines: list[bytes]) -> None:
        self._returned = b"".join(lines)

    def mapped(self) -> np.ndarray | None:
        """The rest of the file, if it is on disk just as `runs` would give it."""
        if isinstance(self._stream, io.TextIOWrapper) or is_compressed(self.path):
            return None
        return np.memmap(self.path, mode="r")[self._stream.tell() - len(self._returned) :]

    def runs(self, size: int) -> Iterator[bytes]:
        """The rest of the file, about `size` bytes at a time."""
        while True:
            more = self._stream.read(size), self._stream.readline()
            run, self._returned = b"".join([self._returned, *map(_as_bytes, more)]), b""
            del more
            if not run:
                return
            yield self._closed(run, size)

    def within(self, run: bytes) -> "Lines":
        """The lines of one run."""
        return Lines(io.BytesIO(run), self.path, self._encoding)

    def text(self, run: bytes) -> str:
        return decode(run, self.path, self._encoding)

    def _closed(self, run: bytes, most: int) -> bytes:
        """The run, and up to `most` bytes more if it ends inside quotation marks."""
        parts, is_open = [run], b'"' in run and count(run, '"') % 2
        while is_open and most > 0 and (line := _as_bytes(self._stream.readline())):
            parts.append(line)
            is_open, most = (is_open + line.count(b'"')) % 2, most - len(line)
        return b"".join(parts)


@contextmanager
def open_lines(path: Path, encoding: str | None) -> Iterator[Lines]:
    with open_bytes(path) as raw, io.BufferedReader(raw, _AT_ONCE) as file:
        start = file.peek()
        found = codecs.lookup(encoding or encoding_of(start)).name
        found = found.replace("ascii", "utf-8")  # The rest of the file may hold more.
        if found.startswith("utf-8") and b"\r" not in start[:-1].replace(b"\r\n", b""):
            yield Lines(file, path, encoding)  # Polars takes these bytes as they are.
        else:
            yield Lines(io.TextIOWrapper(file, found), path, "utf-8")


def count(data: Bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    runs = (codes[at : at + _AT_ONCE] for at in range(0, len(codes), _AT_ONCE))
    return sum(int(np.count_nonzero(run == ord(character))) for run in runs)


def _as_bytes(piece: bytes | str) -> bytes:
    return piece.encode() if isinstance(piece, str) else piece
