"""Each sample's batch, from a column of an AnnData, a file, a mapping or a sequence."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from partwise import files
from partwise.applications.genes.batches import Batches
from partwise.errors import InputError


def find_batches(batch: Any, data: Any, samples: list[str]) -> Batches:
    if isinstance(batch, str | PathLike):
        labels = _named(batch, data, samples)
    elif isinstance(batch, Mapping) or _is_indexed_by(batch, samples):
        labels = _looked_up(batch.items(), samples, "the batch labels")
    else:
        labels = list(batch)
    if len(labels) != len(samples):
        raise InputError(f"there are {len(labels):,} batch labels for {len(samples):,} samples")
    texts = ["" if label is None else str(label) for label in labels]
    if absent := [name for name, text in zip(samples, texts, strict=True) if text in ("", "nan")]:
        raise InputError(f"{len(absent):,} samples have no batch, such as {absent[0]!r}")
    names, codes = np.unique(texts, return_inverse=True)
    if len(names) > len(samples) / 2:
        raise InputError(
            f"{len(names):,} batches among {len(samples):,} samples would leave nothing to find"
        )
    return Batches(names, codes)


def _named(batch: str | PathLike, data: Any, samples: list[str]) -> list[Any]:
    is_file = isinstance(data, str | PathLike)
    columns = files.read_annotations(data) if is_file else getattr(data, "obs", {})
    if isinstance(batch, str) and batch in columns:
        return list(columns[batch])
    if not Path(batch).is_file():
        offered = ", ".join(map(str, columns)) or "none"
        raise InputError(
            f"the batch {str(batch)!r} is neither a file nor an obs column ({offered})"
        )
    table = files.read_table(batch, header=False)
    if table.width != 2:
        raise InputError(f"{batch} needs two columns, sample and batch, and has {table.width}")
    return _looked_up(zip(table.text(0), table.text(1), strict=True), samples, str(batch))


def _is_indexed_by(batch: Any, samples: list[str]) -> bool:
    """Whether it is a series whose index names samples, and not simply in their order."""
    keys = list(map(str, batch.keys())) if hasattr(batch, "keys") else []
    positions = list(map(str, range(len(samples) + 1)))
    if keys == positions[:-1] or samples == positions[1:]:  # Mere row numbers overlap by chance.
        return set(keys) == set(samples)
    return keys != samples and not set(keys).isdisjoint(samples)


def _looked_up(pairs: Iterable[tuple[Any, Any]], samples: list[str], source: str) -> list[Any]:
    found: dict[str, str] = {}
    for sample, label in pairs:
        text = "" if label is None else str(label)
        if found.setdefault(str(sample), text) != text:
            raise InputError(f"{source}: {sample!r} is in two batches")
    return [found.get(sample) for sample in samples]
