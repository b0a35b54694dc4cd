"""Probabilistic latent semantic analysis, which is NMF under the KL loss with its scales moved.

maximise sum of X[d, w] * log(sum over z of P(z | d) * P(w | z))
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.errors import InputError
from partwise.fitting import Factorization, factorize
from partwise.fitting.transform import project


class Aspects(NamedTuple):
    """A PLSA model. The expected counts are totals[:, None] * mixtures @ topics."""

    mixtures: NDArray  # P(topic | sample), (samples, rank)
    topics: NDArray  # P(feature | topic), (rank, features)
    totals: NDArray  # each sample's expected count

    @property
    def prior(self) -> NDArray:
        """P(topic)."""
        return _distributions((self.totals @ self.mixtures)[None])[0]


def to_plsa(W: ArrayLike, H: ArrayLike) -> Aspects:
    """The PLSA model with the expected counts W @ H. A row of zeros becomes a uniform one.

    >>> to_plsa([[1, 3]], [[2, 4], [1, 1]]).mixtures.tolist()
    [[0.5, 0.5]]
    """
    W, H = np.asarray(W), np.asarray(H)
    if not (W.ndim == H.ndim == 2 and W.shape[1] == len(H)):
        raise InputError(f"W {W.shape} and H {H.shape} are not the factors of one matrix")
    if not ((W >= 0).all() and (H >= 0).all()):
        raise InputError("W and H must be non-negative, with no NaN")
    counts = W * H.sum(axis=1)
    return Aspects(_distributions(counts), _distributions(H), counts.sum(axis=1))


def from_plsa(mixtures: ArrayLike, topics: ArrayLike, totals: ArrayLike) -> tuple[NDArray, NDArray]:
    """W and H of the KL factorization with the same expected counts."""
    return np.asarray(mixtures) * np.asarray(totals)[:, None], np.array(topics)


def plsa(
    X: Any,
    rank: int,
    *,
    weights: Any = None,
    unstored: str = "zero",
    start: str = "auto",
    **options: Any,
) -> Factorization:
    """Fit counts X (samples, features). The rows of W and of H sum to 1.

    extras["totals"] and extras["prior"] are those of `Aspects`, and the loss is the KL divergence
    of the expected counts. `weights`, `unstored`, `start` and the `options` (`restarts`,
    `max_iter`, `tol`, `seed`, `progress`, `callback` and `warn`) are as in `factorize`.
    """
    fit = factorize(X, rank, loss="kl", weights=weights, unstored=unstored, start=start, **options)
    aspects = to_plsa(fit.W, fit.H)
    order = np.argsort(-aspects.prior, kind="stable")
    extras = {"totals": aspects.totals, "prior": aspects.prior[order]}
    W, H = np.ascontiguousarray(aspects.mixtures[:, order]), aspects.topics[order]
    return replace(fit, W=W, H=H, model="plsa", extras=extras)


def transform(
    result: Factorization, X: Any, *, weights: Any = None, unstored: str | None = None
) -> NDArray:
    """P(topic | sample) for new samples, with the topics held."""
    unstored = unstored or result.settings["unstored"]
    return _distributions(project(X, result.H, loss="kl", weights=weights, unstored=unstored))


def _distributions(rows: NDArray) -> NDArray:
    sums = rows.sum(axis=1, keepdims=True)
    return np.where(sums > 0, rows / np.where(sums > 0, sums, 1), 1 / rows.shape[1])
