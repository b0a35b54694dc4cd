"""Genes explained by the samples' usages, from sums that add across blocks of samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class Markers:
    """A running regression of each gene on usages whose rows sum to 1 (or to 0, to be left out)."""

    gram: Any = 0.0
    cross: Any = 0.0
    squares: Any = 0.0

    def add(self, usages: NDArray, levels: Any) -> None:
        """Take in usages (samples, rank) and levels (samples, genes), dense or sparse."""
        self.gram += usages.T @ usages
        self.cross += (levels.T @ usages).T
        self.squares += usages.sum(axis=1) @ (levels**2)

    def scores(self) -> NDArray:
        """The coefficients for standardised genes, (rank, genes)."""
        count = self.gram.sum()
        mean = self.cross.sum(axis=0) / count
        variance = self.squares / count - mean**2
        spread = np.sqrt(np.where(variance > 1e-6 * mean**2, variance, np.inf))
        centred = self.cross - np.outer(self.gram.sum(axis=1), mean)
        return np.linalg.lstsq(self.gram, centred, rcond=1e-8)[0] / spread
