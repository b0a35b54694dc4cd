"""Metagenes of bulk expression: square roots above each gene's floor, and a consensus."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from partwise.applications.genes.batches import Batches, batch_factors
from partwise.applications.genes.levels import Levels
from partwise.applications.genes.markers import Markers
from partwise.applications.genes.result import GeneFit
from partwise.applications.genes.search import Search
from partwise.applications.genes.source import Source
from partwise.applications.shares import proportions
from partwise.errors import InputError
from partwise.fitting.transform import project

GENES = 5000


def metagenes(
    source: Source, levels: Levels, batches: Batches | None, top_genes: int | None, search: Search
) -> GeneFit:
    treatment = [*source.notes, levels.describe()]
    X = levels.restore(source.dense())
    present = (np.nan_to_num(X) != 0).any(axis=1)
    if present.sum() < 2:
        raise InputError("fewer than two samples have any expression")
    X = _stabilised(X[present], levels, treatment)
    varying = np.fmax.reduce(X) > np.fmin.reduce(X) * (1 + 1e-9)
    if not varying.any():
        raise InputError("no gene differs between the samples")
    X = X[:, varying]
    if batches:
        treatment.append(batches.describe())
        own = batches.take(present)
        X = own.divide(X, batch_factors(X, own, search.working_rank(X), search.seed))
    X -= np.nanmin(X, axis=0)
    chosen = np.sort(np.argsort(-np.nanvar(X, axis=0))[: top_genes or GENES])
    survey, consensuses, rank = search.run(X[:, chosen].astype(np.float32), every=True)
    found = consensuses[rank]
    treatment += _account(X, len(chosen), len(varying), len(found.losses))
    amounts, H, scores = _place_genes(X, found.best.W.astype(float))
    order = np.argsort(-amounts.sum(axis=0), kind="stable")
    return GeneFit(
        "bulk",
        _spread_out(amounts[:, order], present),
        _spread_out(H[order].T, varying).T,
        source.samples,
        source.features,
        _spread_out(order.argsort()[found.clusters] + 1, present),
        found.component_stability[order],
        treatment,
        consensuses,
        survey,
        _spread_out(scores[order].T, varying).T,
        batches,
    )


def _stabilised(X: NDArray, levels: Levels, treatment: list[str]) -> NDArray:
    """Comparable between samples, with the loudest genes quietened."""
    if levels.form == "centred":
        if _is_standardised(X):
            warnings.warn(
                "every gene has the same spread, so silent genes count as much as markers; the"
                " values from before z-scoring give better metagenes",
                stacklevel=2,
            )
        return X - np.fmin.reduce(X)
    if negatives := (X < 0).sum():
        message = f"{negatives:,} negative values were taken as no expression."
        warnings.warn(message, stacklevel=2)
        treatment.append(message)
        X = X.clip(0)
    if levels.form != "normalised":
        # A sample with gaps is compared with the others on the genes that it has.
        depths = np.nansum(X, axis=1) / (~np.isnan(X) @ np.nansum(X, axis=0))
        X = X * (depths.mean() / depths)[:, None]
        treatment.append("Samples were scaled to the same total.")
    treatment.append("Square roots were taken.")
    return np.sqrt(X)


def _is_standardised(X: NDArray) -> bool:
    spreads = np.sqrt(np.nansum(X**2, axis=0))
    low, high = np.quantile(spreads[spreads > 0], [0.1, 0.9])
    return bool(high < 1.05 * low)


def _place_genes(X: NDArray, W: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """W, H with rows that sum to 1, and marker scores, for all the genes of X."""
    H = project(X.T, W.T).T
    amounts, markers = W * H.sum(axis=1), Markers()
    markers.add(proportions(amounts), np.where(np.isnan(X), W @ H, X))
    return amounts, proportions(H), markers.scores()


def _account(X: NDArray, fitted: int, genes: int, restarts: int) -> Iterator[str]:
    yield "Each gene's lowest level was subtracted."
    if fitted < genes:
        yield (
            f"The fit used the {fitted:,} most variable of {genes:,} genes, and the rest were then"
            " placed on its metagenes."
        )
    if gaps := np.isnan(X).sum():
        yield f"{gaps:,} missing values were left out of the fit."
    yield (
        f"The metagenes are the best of {restarts} least-squares fits from random starts, and the"
        " clusters are the majority's."
    )


def _spread_out(rows: NDArray, kept: NDArray) -> NDArray:
    """`rows` in the places that were `kept`, and zeros in the others."""
    whole = np.zeros((len(kept), *rows.shape[1:]), rows.dtype)
    whole[kept] = rows
    return whole
