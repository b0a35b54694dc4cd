"""Exact factorization, X = W @ H, with a verdict that claims only what has been proved."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.data import Labelled, as_labelled
from partwise.data.checks import checked
from partwise.errors import InputError
from partwise.fitting.settings import generator, require_count
from partwise.models.exact.cases import symmetric_root
from partwise.models.exact.ranks import Bracket
from partwise.models.exact.scaling import Factors, balance, relative_error

MOST_ENTRIES = 4_000_000  # finding the rank takes a full singular value decomposition


@dataclass(frozen=True, eq=False, repr=False)
class ExactFactorization:
    """The smallest exact factors found, W (n, rank) and H (rank, m), and what is known below them.

    The non-negative rank lies between `lower_bound` and `rank`.
    """

    W: NDArray
    H: NDArray
    method: str  # how the factors were found
    error: float  # |X - W @ H| / |X|
    matrix_rank: int
    lower_bound: int
    reason: str  # why there is no factorization below the lower bound
    target: int  # the inner size that `verdict` is about: as asked, or else the matrix's rank
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None

    @property
    def rank(self) -> int:
        return len(self.H)

    @property
    def minimal(self) -> bool:
        """Whether `rank` is proved to be the non-negative rank."""
        return self.rank == self.lower_bound

    @property
    def verdict(self) -> Literal["exists", "does not exist", "undecided"]:
        """Whether there is an exact factorization with `target` components."""
        if self.rank <= self.target:
            return "exists"
        return "does not exist" if self.lower_bound > self.target else "undecided"

    def summary(self) -> str:
        """The verdict and the non-negative rank, in words."""
        subject = f"An exact factorization of inner size {self.target}"
        if self.target == self.matrix_rank:
            subject = f"A non-negative rank factorization (inner size {self.target})"
        verdict = {
            "exists": "exists",
            "does not exist": f"does not exist: {self.reason}",
            "undecided": "is undecided: none was found, which does not prove that there is none",
        }[self.verdict]
        known = self.rank if self.minimal else f"from {self.lower_bound} to {self.rank}"
        return f"{subject} {verdict}. The non-negative rank is {known}."

    def __repr__(self) -> str:
        return f"<ExactFactorization of {len(self.W)} x {self.H.shape[1]}. {self.summary()}>"


def exact(
    X: Any, rank: int | None = None, *, tol: float | None = None, effort: float = 1, seed: int = 0
) -> ExactFactorization:
    """Factorize X (n, m) exactly, with as few components as can be found, or at most `rank`.

    The factors returned are always exact, so they have more than `rank` components when the
    verdict is not "exists". `tol` is the relative error that counts as exact, once rows and columns
    are scaled alike: by default 1e-10, or 1e-6 for float32. `effort` multiplies the length
    of each search.
    """
    data = as_labelled(X)
    precision = np.finfo(np.float32 if data.values.dtype == np.float32 else np.float64)
    tol = (1e-6 if precision.bits == 32 else 1e-10) if tol is None else tol
    _check_settings(rank, tol, effort)
    X = _checked(data, rounding=float(precision.eps) * (4 if precision.bits == 32 else 4096))
    (W, H), method = (np.zeros((len(X), 0)), np.zeros((0, X.shape[1]))), "rank 0"
    matrix_rank, lower, reason = 0, 0, "the matrix is zero"
    if X.any():
        (W, H), method, bracket = _solve(X, rank, tol, effort, generator(seed))
        matrix_rank, lower, reason = bracket.matrix_rank, bracket.lower, bracket.reason
    labels = data.row_labels, data.column_labels
    target, error = int(rank or matrix_rank), relative_error(X, W, H)
    return ExactFactorization(W, H, method, error, matrix_rank, lower, reason, target, *labels)


def _check_settings(rank: int | None, tol: float, effort: float) -> None:
    if rank is not None:
        require_count("rank", rank)
    if not 1e-14 <= tol <= 0.01:
        raise InputError(f"tol must be between 1e-14 and 0.01, not {tol}.")
    if not 0 <= effort < np.inf:
        raise InputError(f"effort must be 0 or more, not {effort}.")


def _checked(data: Labelled, rounding: float) -> NDArray:
    """X as a float64 array, with zeros for entries that are mere `rounding` beside their lines."""
    n, m = data.values.shape
    if n * m > MOST_ENTRIES:
        raise InputError(
            f"Exact factorization takes up to {MOST_ENTRIES:,} entries, and X is {n:,} x {m:,}. "
            "Use factorize (partwise fit) for an approximate one."
        )
    X = np.array(data.values.toarray() if sparse.issparse(data.values) else data.values, float)
    if np.isfinite(X).all() and X.any():
        block = np.ix_(X.any(axis=1), X.any(axis=0))
        size = np.abs(X[block])
        scales = np.outer(*balance(size, rounds=3))  # more would magnify the rounding errors
        X[block] = np.where(size > rounding * scales, X[block], 0)
    checked(replace(data, values=X), "X", negatives="its factors are non-negative", gaps=False)
    return X


def _solve(
    X: NDArray, goal: int | None, tol: float, effort: float, rng: np.random.Generator
) -> tuple[Factors, str, Bracket]:
    rows, columns = X.any(axis=1), X.any(axis=0)
    block = X[np.ix_(rows, columns)]
    row_scales, column_scales = balance(block)
    bracket = Bracket(block / np.outer(row_scales, column_scales), tol)
    _warn_if_rounded(bracket)
    if (root := _root(X, bracket)) is not None:
        return (root, root.T.copy()), "symmetric", bracket
    bracket.narrow(goal, effort, rng)
    W, H = np.zeros((len(X), bracket.upper)), np.zeros((bracket.upper, X.shape[1]))
    W[rows] = bracket.factors[0] * row_scales[:, None]
    H[:, columns] = bracket.factors[1] * column_scales
    lengths = np.linalg.norm(H, axis=1)
    W, H = W * lengths, H / lengths[:, None]
    order = _largest_first(W)
    return (W[:, order], H[order]), bracket.method, bracket


def _root(X: NDArray, bracket: Bracket) -> NDArray | None:
    """G >= 0 with X = G @ G.T and as many columns as X has rank, in the symmetric cases."""
    used = X.any(axis=1)
    symmetric = X.shape == X.T.shape and np.allclose(X, X.T, rtol=bracket.tol, atol=0)
    if not (symmetric and X.diagonal()[used].all()):
        return None
    scales = np.sqrt(X.diagonal()[used])
    unit = X[np.ix_(used, used)] / np.outer(scales, scales)
    candidate = symmetric_root(unit, bracket.matrix_rank)
    if relative_error(unit, candidate, candidate.T) > bracket.tol:
        return None
    root = np.zeros((len(X), bracket.matrix_rank))
    root[used] = candidate * scales[:, None]
    return root[:, _largest_first(root)]


def _largest_first(W: NDArray) -> NDArray:
    return np.argsort(-np.linalg.norm(W / W.max(), axis=0), kind="stable")


def _warn_if_rounded(bracket: Bracket) -> None:
    """Rounding raises the rank, so the answer may be about another matrix than was meant."""
    errors = bracket.errors[: bracket.matrix_rank]
    for rank in np.flatnonzero((errors[1:] < 1e-4) & (errors[1:] < errors[:-1] / 1e3))[:1] + 1:
        warnings.warn(
            f"X has rank {bracket.matrix_rank}, but is within {errors[rank]:.0e} of rank {rank}. "
            f"If its entries were rounded, set tol (--tol) to {10 * errors[rank]:.0e}.",
            stacklevel=4,
        )
