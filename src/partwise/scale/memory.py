"""Memory limits: how they are written, and what this process has to spare."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from partwise.errors import InputError

Size = int | float | str

LEAST = 1_000_000  # bytes
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)
_LARGEST_BLOCK = 32 << 20  # a larger one is no faster, and leaves the processor's cache
_MOST_HELD = 0.5  # of a limit
_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # in versions 2 and 1


def parse_size(size: Size) -> int:
    """The bytes in a limit such as "500MB", "1.5 GiB", "2g" or 10**9."""
    found = _SIZE.fullmatch(size.strip() if isinstance(size, str) else f"{size:f}")
    if not found:
        raise InputError(f"a memory limit is a size such as 500MB or 2GiB, not {size!r}")
    number, prefix, binary = found.groups("")
    count = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix.lower()))
    if count < LEAST:
        raise InputError(f"a memory limit is at least 1MB, and {size!r} is {count:,} bytes")
    return count


def limit_of(memory: Size | None) -> int:
    """The caller's limit, or else about a quarter of what is free, rounded so that reruns agree."""
    if memory is not None:
        return parse_size(memory)
    return 1 << max(free_memory() // 2, 2 * LEAST).bit_length() - 1


def spare(limit: int, held: float, what: str) -> int:
    """What the limit leaves for blocks, beside the bytes that `what` holds throughout."""
    if held > _MOST_HELD * limit:
        raise InputError(
            f"{what} need a memory limit of at least {held / _MOST_HELD / 1e6 + 1:,.0f}MB,"
            f" not {limit / 1e6:,.0f}MB"
        )
    return int(limit - held)


def block_bytes(limit: float) -> int:
    """The size of a block of rows. Reading, checking and packing it each take a copy or two."""
    return int(min(limit // 20, _LARGEST_BLOCK))


def free_memory() -> int:
    """The bytes that the machine, a container, a batch job and `ulimit -v` leave to us."""
    room, process = [psutil.virtual_memory().available], psutil.Process()
    used = process.memory_info()
    for path in _group_limits():
        with suppress(OSError, ValueError):
            room.append(int(path.read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (most := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(most - used.vms)
    return max(min(room), 0)


def _group_limits() -> Iterator[Path]:
    """Of this process's control group and those above it: Slurm and systemd set one of them."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in _LIMIT_FILES:
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                yield _GROUPS / controller / folder / _LIMIT_FILES[controller]
