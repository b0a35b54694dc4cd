"""What has been done to expression values already, so that it is not done twice."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.errors import InputError

Values = Literal["auto", "linear", "log"]

# 2**30 reads of one gene in one sample is beyond any instrument.
LARGEST_LOG = 30
BASES = {"2": 2.0, "e": np.e, "10": 10.0}


@dataclass(frozen=True)
class Levels:
    """`form` is what the values are once a logarithm to `base`, if any, is undone.

    "counts" are whole numbers. "scaled counts" are whole multiples of each sample's smallest
    value. "normalised" values are comparable between samples as they are, "linear" ones may not
    be, and "centred" ones have had each gene's mean taken away.
    """

    form: Literal["counts", "scaled counts", "normalised", "linear", "centred"]
    base: str | None = None
    assumed: bool = False

    def restore(self, X: Any) -> Any:
        """X (samples, genes) on a linear scale, and as counts where those can be recovered."""
        if self.base:
            X = _unlogged(X, self.base)
        return _in_smallest_units(X) if self.form == "scaled counts" else X

    def describe(self) -> str:
        found = {
            "counts": "whole numbers, taken as raw counts or intensities",
            "scaled counts": "counts normalised for depth, from which the counts were recovered",
            "normalised": "normalised already, and were not normalised again",
            "linear": "on a linear scale, with totals that differ",
            "centred": "centred on each gene's mean, and were not transformed again",
        }[self.form]
        if not self.base:
            return f"The values are {found}."
        base = f"base {self.base}" + (" assumed; --values linear says otherwise" * self.assumed)
        return f"The values are logarithms ({base}), which were undone. Beneath, they are {found}."


def recognise(X: Any, values: Values = "auto") -> Levels:
    """Judge from some samples of X (samples, genes), dense or sparse."""
    dense = X.toarray() if sparse.issparse(X) else X
    known = np.where(np.isnan(dense), 0, dense).astype(float)
    known = known[known.any(axis=1)]
    if values != "log" and known.min(initial=0) < 0 and _is_centred(known):
        return Levels("centred")
    small = bool(known.max(initial=0) <= LARGEST_LOG)
    if values == "log" and not small:
        raise InputError(f"a value of {known.max():g} is too large to be a logarithm")
    bases = [None] * (values != "log") + [*BASES] * (small and values != "linear")
    for base in bases:
        if form := _exact_form(_unlogged(known, base) if base else known):
            return Levels(form, base)
    if values == "log" or (values == "auto" and small and _looks_logged(known)):
        totals = _unlogged(known, "2").sum(axis=1)
        is_even = totals.max() < 2 * totals.min()
        return Levels("normalised" if is_even else "linear", "2", assumed=True)
    return Levels("linear")


def _exact_form(X: NDArray) -> Literal["counts", "scaled counts", "normalised"] | None:
    """The form, where arithmetic proves it."""
    if _mostly_whole(X):
        return "counts"
    if X.min() < 0:
        return None
    if (X == 0).mean() > 0.5 and _mostly_whole(_in_smallest_units(sparse.csr_array(X)).data, 1.5):
        return "scaled counts"
    totals = X.sum(axis=1)
    return "normalised" if len(X) > 1 and np.ptp(totals) <= 2e-3 * totals.max() else None


def _mostly_whole(values: NDArray, above: float = 0) -> bool:
    telling = values[np.abs(values) > above]
    if not telling.size:
        return above == 0
    # Files round their logarithms, and the error grows with the count.
    small = telling[telling <= max(np.median(telling), 10)]
    return bool(((np.abs(small - small.round()) <= 0.1) & (small.round() != 0)).mean() >= 0.9)


def _is_centred(X: NDArray) -> bool:
    return bool(np.abs(X.mean(axis=0)).sum() < 0.25 * np.abs(X).mean(axis=0).sum())


def _looks_logged(X: NDArray) -> bool:
    """On a linear scale the spread of a gene grows with its mean; a logarithm removes that."""
    if X.min() < 0 or (X == 0).mean() > 0.5:
        return True
    mean, spread = X.mean(axis=0), X.std(axis=0)
    middle, top = np.array_split(mean.argsort(), 8)[-2:]
    if not top.size:
        return False
    growth = mean[top].mean() / mean[middle].mean()
    return bool(spread[top].mean() < spread[middle].mean() * growth**0.4)


def _unlogged(X: Any, base: str) -> Any:
    """The inverse of log(1 + x) or, where there are negative values, of log(x)."""
    if sparse.issparse(X):
        return (X * X.dtype.type(np.log(BASES[base]))).expm1()
    return BASES[base] ** X - (0 if (X < 0).any() else 1)


def _in_smallest_units(X: Any) -> Any:
    rows = sparse.csr_array(X, copy=True)
    rows.eliminate_zeros()
    lengths = np.diff(rows.indptr)
    smallest = np.fmin.reduceat(rows.data, rows.indptr[:-1][lengths > 0])
    rows.data /= smallest.repeat(lengths[lengths > 0])
    return rows if sparse.issparse(X) else rows.toarray()
