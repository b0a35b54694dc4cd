"""Samples x features, in memory or in blocks on disk, and what kind of data they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.applications.genes.reference import are_mutation_types
from partwise.applications.genes.result import Kind
from partwise.caching import cached_property
from partwise.data import Labelled, observe
from partwise.errors import InputError
from partwise.scale import Blocks
from partwise.scale.blocks import stacked

BLOCK_ENTRIES = 2_000_000
# What one entry costs at the peak, over all the copies that are made of it.
WORKING_BYTES = 100


@dataclass(frozen=True, eq=False)
class Source:
    """`values` (samples, features), an array or `Blocks`, and `notes` on how they were read."""

    values: Any
    samples: list[str]
    features: list[str]
    origin: str
    notes: list[str]

    @property
    def room(self) -> float:
        """How many entries can be worked on at once."""
        return self.values.memory / WORKING_BYTES if isinstance(self.values, Blocks) else np.inf

    @cached_property
    def glance(self) -> NDArray:
        """Some samples from all through the data, as a dense array."""
        count, width = self.values.shape
        wanted = min(count, 300, 10 + int(min(BLOCK_ENTRIES, self.room)) // width)
        if isinstance(self.values, Blocks):
            return _dense(self.values.sample(wanted).values)
        return _dense(self.values[np.linspace(0, count - 1, wanted).astype(int)])

    def blocks(self) -> Iterator[tuple[slice, Any]]:
        """Checked blocks of rows, as CSR arrays of float32 that store no zeros."""
        for rows, values in self._located():
            block = sparse.csr_array(values, dtype=np.float32)
            if not block.data.all():
                block = block.copy()
                block.eliminate_zeros()
            if observe(Labelled(block, self.samples[rows], self.features)).numbers.gaps:
                raise InputError("single-cell counts cannot have missing values")
            yield rows, block

    def dense(self) -> NDArray:
        values = _dense(gathered(self.values))
        observe(Labelled(values, self.samples, self.features), allow_negative=True)
        return values.astype(np.float64)

    def guess_kind(self) -> Kind:
        if are_mutation_types(self.features):
            return "mutations"
        if self.origin == "10x":
            return "cells"
        # A tissue shows much of its transcriptome in every sample, and a cell very little.
        detection = (self.glance != 0).mean(axis=0)
        everywhere = (detection > 0.9).sum()
        if self.origin == "h5ad" and len(self.samples) >= 100:
            return "bulk" if everywhere >= 5000 and not (self.glance < 0).any() else "cells"
        is_patchy = everywhere < 0.15 * (detection > 0).sum()
        return "cells" if is_patchy and len(self.samples) >= 50 else "bulk"

    def _located(self) -> Iterator[tuple[slice, Any]]:
        if isinstance(self.values, Blocks):
            return self.values.located()
        count = len(self.samples)
        step = max(1, BLOCK_ENTRIES * count // max(self.values.size, 1))
        runs = (slice(start, start + step) for start in range(0, count, step))
        return ((rows, self.values[rows]) for rows in runs)


def gathered(values: Any) -> Any:
    """The whole matrix, for the kinds of data that are not fitted in blocks."""
    if not isinstance(values, Blocks):
        return values
    if (needed := WORKING_BYTES * values.shape[0] * values.shape[1]) > values.memory:
        raise InputError(
            f"only single cells are fitted in blocks; this table needs {needed / 1e6:,.0f} MB,"
            f" and the memory limit is {values.memory / 1e6:,.0f} MB"
        )
    return stacked(list(values))


def _dense(values: Any) -> NDArray:
    return values.toarray() if sparse.issparse(values) else values
