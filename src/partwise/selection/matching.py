"""Which component of one fit is which of another, and how well several fits agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.errors import InputError
from partwise.models.scaling import unit_rows

Measure = Literal["cosine", "correlation"]


@dataclass(frozen=True, eq=False)
class Agreement:
    """What several fits of one rank have in common.

    `components` (rank, features) are the medians of matched components, at unit norm.
    `orders[r, a]` is the component of fit r that was matched to `components[a]`.
    `stability` (rank,) is each group's silhouette under the cosine distance: 1 if every fit found
    the same component, near 0 if its versions are no closer to each other than to another group.
    """

    components: NDArray
    orders: NDArray
    stability: NDArray


def similarities(A: ArrayLike, B: ArrayLike, measure: Measure = "cosine") -> NDArray:
    """The similarity of each row of A to each row of B. A row of zeros scores 0."""
    if measure not in ("cosine", "correlation"):
        raise InputError(f"measure must be 'cosine' or 'correlation', not {measure!r}")
    first, second = np.asarray(A, float), np.asarray(B, float)
    if first.ndim != 2 or first.shape[1:] != second.shape[1:]:
        raise InputError(
            f"components of shapes {first.shape} and {second.shape} cannot be compared"
        )
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise InputError("components with a missing or infinite entry cannot be compared")
    if measure == "correlation":
        first, second = (rows - rows.mean(axis=1, keepdims=True) for rows in (first, second))
    return (unit_rows(first) @ unit_rows(second).T).clip(-1, 1)


def match_components(
    reference: ArrayLike, components: ArrayLike, measure: Measure = "cosine"
) -> tuple[NDArray, NDArray]:
    """Pair rows one to one, for the highest total similarity. Returns (order, similarity).

    `components[order[a]]` is the partner of `reference[a]`, with `similarity[a]`.
    """
    scores = similarities(reference, components, measure)
    if len(scores) > scores.shape[1]:
        raise InputError(f"{len(scores)} components cannot find partners among {scores.shape[1]}")
    order = assign(scores)
    return order, scores[np.arange(len(order)), order]


def assign(scores: NDArray) -> NDArray:
    """A different column for each row, for the highest total score."""
    favourites = scores.argmax(axis=1)
    if len(set(favourites)) == len(favourites):
        return favourites
    # Most matches have no conflict, and are spared an import that takes longer than a small fit.
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(scores, maximize=True)[1]


def agree(fits: Sequence[NDArray], trusted: Any = slice(None)) -> Agreement:
    """Group the components (rank, features) of several fits.

    The medians are those of the `trusted` fits, in the order of the first of them.
    """
    units = np.array([unit_rows(components) for components in fits])
    centres, orders = units[trusted][0], np.empty((0, 0), int)
    for _ in range(10):
        previous, orders = orders, np.array([assign(centres @ rows.T) for rows in units])
        if np.array_equal(orders, previous):
            break
        matched = np.take_along_axis(units, orders[:, :, None], axis=1)
        centres = unit_rows(np.median(matched[trusted], axis=0))
    fit_count, rank = orders.shape
    groups = np.tile(np.arange(rank), fit_count)
    distances = fit_count - matched.reshape(len(groups), -1) @ matched.sum(axis=0).T
    widths = silhouette(distances, groups)
    return Agreement(centres, orders, widths.reshape(fit_count, rank).mean(axis=0))


def silhouette(distances: NDArray, groups: NDArray) -> NDArray:
    """Each item's silhouette width, from its summed distance to each group (items, groups).

    An item alone in its group is at distance 0 from it, and with no other group the distance to
    the next is 1, so that fits in perfect agreement always score 1.
    """
    items = np.arange(len(groups))
    sizes = np.bincount(groups, minlength=distances.shape[1])
    inside = distances[items, groups].clip(0) / np.maximum(sizes[groups] - 1, 1)
    means = np.where(sizes, distances / np.maximum(sizes, 1), np.inf)
    means[items, groups] = np.inf
    outside = means.min(axis=1).clip(0, 1)
    return (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-9)
