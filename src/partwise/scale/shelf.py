"""Working arrays put aside on disk, and mapped back into memory only while they are in use."""

import io
import mmap
import os
import pickle
import tempfile
import weakref
from collections import defaultdict
from dataclasses import dataclass
from typing import IO, Any

from partwise.kernels.packing import round_up
from partwise.losses import Bregman

_ALIGNMENT = 256  # bytes; enough for any vector
_AT_ONCE = {"flags": mmap.MAP_SHARED | mmap.MAP_POPULATE} if hasattr(mmap, "MAP_POPULATE") else {}


def scratch_file() -> IO[bytes]:
    """A file with no name, so that even a kill leaves nothing behind. TMPDIR says where."""
    # /tmp is often held in memory, and /var/tmp is not.
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return tempfile.TemporaryFile(dir="/var/tmp" if on_disk else None)


class _Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], buffers: list, losses: list) -> None:
        super().__init__(file, 5, buffer_callback=buffers.append)
        self.losses = losses

    def persistent_id(self, item: Any) -> int | None:
        """A caller's own functions may have no name to be pickled by, so they stay in memory."""
        if not isinstance(item, Bregman):
            return None
        self.losses.append(item)
        return len(self.losses) - 1

    def reducer_override(self, item: Any) -> Any:
        """A matrix's transpose refers back to it weakly."""
        return (weakref.ref, (item(),)) if isinstance(item, weakref.ref) else NotImplemented


class _Unpickler(pickle.Unpickler):
    losses: list

    def persistent_load(self, number: int) -> Any:
        return self.losses[number]


class _Mapping(mmap.mmap):
    owner: "Shelved"  # whose place must not be given away while this is in use


@dataclass(eq=False)
class Shelved:
    """An object whose arrays are on a shelf. The rest is a pickle that never leaves memory."""

    shelf: "Shelf"
    outline: bytes
    offset: int
    size: int
    spans: list[slice]
    losses: list

    def get(self, *, whole: bool = True) -> Any:
        """The object, with its arrays mapped; `whole` says that all of them will be read."""
        at_once: Any = _AT_ONCE if whole else {}
        mapping = _Mapping(self.shelf.file.fileno(), self.size, offset=self.offset, **at_once)
        mapping.owner, view = self, memoryview(mapping)
        reader = _Unpickler(io.BytesIO(self.outline), buffers=[view[span] for span in self.spans])
        reader.losses = self.losses
        return reader.load()


class Shelf:
    """One scratch file. The place of an object that nothing refers to any more is used again."""

    def __init__(self) -> None:
        self.file, self._end = scratch_file(), 0
        self._vacant: dict[int, list[int]] = defaultdict(list)
        weakref.finalize(self, self.file.close)

    def put(self, item: Any) -> Shelved:
        buffers: list[pickle.PickleBuffer] = []
        losses: list[Bregman] = []
        outline, spans, size = io.BytesIO(), [], 0
        _Pickler(outline, buffers, losses).dump(item)
        for buffer in buffers:
            spans.append(slice(size, size + buffer.raw().nbytes))
            size = round_up(spans[-1].stop, _ALIGNMENT)
        size = round_up(size + 1, mmap.ALLOCATIONGRANULARITY)
        shelved = Shelved(self, outline.getvalue(), self._place(size), size, spans, losses)
        for buffer, span in zip(buffers, spans, strict=True):
            self.file.seek(shelved.offset + span.start)
            self.file.write(buffer.raw())
        self.file.flush()
        weakref.finalize(shelved, self._vacant[size].append, shelved.offset)
        return shelved

    def _place(self, size: int) -> int:
        if self._vacant[size]:
            return self._vacant[size].pop()
        self._end += size
        self.file.seek(self._end - 1)
        self.file.write(b"\0")
        return self._end - size
