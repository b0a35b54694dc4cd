"""Programs of single cells, in three passes over blocks of cells.

The first finds the variable genes and the second gathers them, both from a sample of the cells.
The third gives every cell its usages, and every gene its place in the programs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.applications.genes.batches import Batches, batch_factors
from partwise.applications.genes.levels import Levels
from partwise.applications.genes.markers import Markers
from partwise.applications.genes.result import GeneFit
from partwise.applications.genes.search import Search
from partwise.applications.genes.source import Source
from partwise.applications.genes.variable import Dispersions
from partwise.applications.shares import proportions
from partwise.data import Quadratic
from partwise.errors import InputError
from partwise.fitting.transform import project
from partwise.solvers.rules import CoordinateDescent, Position

GENES = 2000
MOST_FITTED = 15_000
FEWEST_FITTED = 200
FEW_GENES = 100  # for a cell to show
DROPLET_DEPTH = 0.05  # of the depth of the barcode that holds the middle count
DROPLETS = (
    "Most barcodes ({:,}) have under a twentieth of a typical cell's counts. They were taken for"
    " empty droplets, and have no usages."
)


def programs(
    source: Source, levels: Levels, batches: Batches | None, top_genes: int | None, search: Search
) -> GeneFit:
    if levels.form == "centred" or source.glance.min() < 0:
        raise InputError(
            "the values include negative ones, so they have been scaled or corrected; programs"
            " need counts or log-normalised values (--layer names another layer)"
        )
    count = len(source.samples)
    cells = _Cells(source, levels, batches or Batches(np.array([""]), np.zeros(count, int)))
    is_droplet = cells.empty_droplets()
    lots = np.full(count, np.inf)
    lots[~is_droplet] = np.random.default_rng(search.seed).permutation(np.sum(~is_droplet))
    genes, entries = cells.variable_genes(lots < MOST_FITTED, top_genes or GENES)
    drawn = lots < min(MOST_FITTED, source.room / entries)
    if drawn.sum() < min(np.sum(~is_droplet), FEWEST_FITTED):
        raise InputError(f"the memory limit leaves room to fit only {drawn.sum()} cells")
    X = sparse.vstack([counts[:, genes].sqrt() for _, counts in cells.blocks(drawn)], format="csr")
    divisors = np.tile(_spreads(X), (len(cells.batches.names), 1))
    fitted = cells.batches.take(drawn)
    if batches:
        divisors *= batch_factors(
            fitted.divide(X, divisors), fitted, search.working_rank(X), search.seed
        )
    X = fitted.divide(X, divisors)
    survey, consensuses, rank = search.run(X)
    found = consensuses[rank]
    W, H, scores = cells.place(genes, divisors, proportions(found.components), is_droplet)
    order = np.argsort(-W.sum(axis=0), kind="stable")
    W = W[:, order]
    treatment = [
        levels.describe(),
        *([DROPLETS.format(is_droplet.sum())] if is_droplet.any() else []),
        f"The fit used the {len(genes):,} most variable of {H.shape[1]:,} genes, as square roots"
        " divided by each gene's spread. Deeper cells count for more.",
        *([batches.describe()] if batches else []),
        f"The programs are the medians of the better half of {len(found.losses)} least-squares fits"
        " from random starts"
        + (f", to a random {X.shape[0]:,} of the cells." if X.shape[0] < count else "."),
        "Every cell was then given usages that sum to 1, and every gene its counts per million in"
        " each program.",
    ]
    return GeneFit(
        "cells",
        W,
        H[order],
        source.samples,
        source.features,
        np.where(W.any(axis=1), W.argmax(axis=1) + 1, 0),
        found.component_stability[order],
        source.notes + treatment,
        consensuses,
        survey,
        scores[order],
        batches,
    )


@dataclass(frozen=True, eq=False)
class _Cells:
    source: Source
    levels: Levels
    batches: Batches

    def blocks(self, wanted: NDArray | None = None) -> Iterator[tuple[Batches, Any]]:
        """The `wanted` cells' batches and linear values, as CSR."""
        for rows, block in self.source.blocks():
            batches = self.batches.take(rows)
            if wanted is not None and not wanted[rows].all():
                batches, block = batches.take(wanted[rows]), block[wanted[rows]]
            if block.shape[0]:
                yield batches, self.levels.restore(block)

    def empty_droplets(self) -> NDArray:
        """Whether each row is one. They are sought only where they would swamp the cells."""
        if np.median(np.count_nonzero(self.source.glance, axis=1)) >= FEW_GENES:
            return np.zeros(len(self.source.samples), bool)
        depths = np.concatenate([counts.sum(axis=1) for _, counts in self.blocks()])
        typical = np.quantile(depths, 0.5, weights=depths + 1e-9, method="inverted_cdf")
        is_shallow = depths < DROPLET_DEPTH * typical
        return is_shallow & (is_shallow.mean() > 0.5)

    def variable_genes(self, wanted: NDArray, count: int) -> tuple[NDArray, float]:
        """Their places, and how many of them a cell shows on average."""
        dispersions = Dispersions()
        for batches, counts in self.blocks(wanted):
            dispersions.add(_shares(counts).sqrt(), batches)
        if not len(genes := dispersions.most_variable(count)):
            raise InputError("no gene is seen in three or more cells and differs between them")
        return genes, dispersions.detected[genes].sum() / wanted.sum()

    def place(
        self, genes: NDArray, divisors: NDArray, components: NDArray, is_droplet: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        """The usages of all cells, and the programs and marker scores of all genes."""
        rank, markers, cross, parts = len(components), Markers(), np.zeros(()), []
        for batches, counts in self.blocks(~is_droplet):
            X = batches.divide(counts[:, genes].sqrt(), divisors)
            usages = proportions(project(X, components).astype(float))
            shares = _shares(counts)
            cross = cross + (shares.T @ usages.astype(np.float32)).T
            markers.add(usages, shares.sqrt())
            parts.append(usages)
        rule = CoordinateDescent(np.ones(rank, bool), sweeps=100)
        statistics = Quadratic(markers.gram, 1e6 * np.ascontiguousarray(cross))
        position = Position.at(np.zeros(cross.shape))
        for _ in range(10):
            position = rule.step(position, statistics)
        W = np.zeros((len(is_droplet), rank))
        W[~is_droplet] = np.vstack(parts)
        return W, position.point, markers.scores()


def _shares(counts: Any) -> Any:
    totals = counts.sum(axis=1).repeat(np.diff(counts.indptr))
    return sparse.csr_array((counts.data / totals, counts.indices, counts.indptr), counts.shape)


def _spreads(X: Any) -> NDArray:
    """Standard deviations, padded so that a gene seen in a handful of cells cannot rule the fit."""
    variances = ((X**2).mean(axis=0) - X.mean(axis=0) ** 2).clip(1e-12)
    return np.sqrt(variances + np.median(variances))
