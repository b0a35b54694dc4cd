"""A fitted recommender: predictions, top lists, folding in, and its file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.applications.recommend.ratings import Ratings, as_id
from partwise.applications.recommend.reading import read_pairs, read_ratings
from partwise.caching import cached_property
from partwise.errors import InputError
from partwise.fitting.settings import generator, require_count
from partwise.models.ratings import SHIFT, Lines, place, with_ones
from partwise.selection import RankSurvey
from partwise.storage import StrPath, read_archive, write_archive

KIND = "recommender"
FOLD_IN_SWEEPS = 200
_BLOCK = 1 << 21


class HeldOut(NamedTuple):
    """Ratings that a trial fit did not see, and what it and two baselines predicted for them."""

    actual: NDArray
    model: NDArray
    offsets: NDArray  # the mean, plus a shrunken offset for the user and one for the item
    mean: NDArray
    item_counts: NDArray  # how many ratings of each one's item the trial fit saw

    def rmse(self, predictor: str = "model", chosen: Any = ...) -> float:
        return float(np.sqrt(np.mean((getattr(self, predictor) - self.actual)[chosen] ** 2)))


class TopItems(NamedTuple):
    """Columns of a table with a row for each recommendation, each user's best first."""

    user: list[str]
    rank: NDArray
    item: list[str]
    prediction: NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    """Predicts user_offsets[u] + item_offsets[i] + W[u] @ H[:, i], within `limits`."""

    ratings: Ratings
    users: Lines
    items: Lines
    mean: float
    spread: float
    limits: tuple[float, float]
    held_out: HeldOut | None = None
    survey: RankSurvey | None = None

    @property
    def rank(self) -> int:
        return len(self.users.factors) - 1

    @property
    def W(self) -> NDArray:
        """Non-negative, (users, rank)."""
        return self.spread * (self.users.factors[1:].T.astype(float) + SHIFT)

    @property
    def H(self) -> NDArray:
        """Non-negative, (rank, items)."""
        return self.items.factors[1:].astype(float) + SHIFT

    @property
    def user_offsets(self) -> NDArray:
        return self.mean + self._offsets(self.users) - self.spread * self.rank * SHIFT**2

    @property
    def item_offsets(self) -> NDArray:
        return self._offsets(self.items)

    def predict(self, pairs: Any, **reading: Any) -> NDArray:
        """A rating for each (user, item) of a file, a frame or rows. Either may be unseen."""
        return self.predict_at(*self.locate(*read_pairs(pairs, self.ratings, **reading)))

    def locate(self, users: Iterable[str], items: Iterable[str]) -> tuple[NDArray, NDArray]:
        """The positions of these ids, with -1 for one that is unseen."""
        return _positions(users, self.ratings.user_ids), _positions(items, self.ratings.item_ids)

    def predict_at(self, users: NDArray, items: NDArray) -> NDArray:
        A, B = self._factors
        scores = np.zeros(len(users))
        for a, b in zip(A, B, strict=True):
            scores += a[users] * b[items]
        return self._as_ratings(scores)

    def top(
        self, count: int = 10, users: Iterable[Any] | None = None, *, min_ratings: int = 1
    ) -> TopItems:
        """For each user (by default, all), the unrated items with the highest predictions.

        Items with fewer than `min_ratings` ratings are left out.
        """
        require_count("the length of a top list", count)
        users = [users] if isinstance(users, str) else users
        ids = self.ratings.user_ids if users is None else list(map(as_id, users))
        listed = np.flatnonzero(self.ratings.counts[1] >= min_ratings)
        if not len(listed):
            raise InputError(f"no item has {min_ratings} ratings")
        A, B, rated = (
            self._factors[0],
            self._factors[1][:, listed],
            self.ratings.matrix()[:, listed],
        )
        rated.resize(A.shape[1], len(listed))  # an empty last row, for the unseen
        blocks = np.array_split(self.locate(ids, [])[0], 1 + len(ids) * len(listed) // _BLOCK)
        found = [_best(A[:, block].T @ B, rated[block], count) for block in blocks]
        items, scores = (np.vstack(parts) for parts in zip(*found, strict=True))
        rows, places = np.nonzero(scores > -np.inf)
        return TopItems(
            [ids[row] for row in rows],
            places + 1,
            [self.ratings.item_ids[item] for item in listed[items[rows, places]]],
            self._as_ratings(scores[rows, places].astype(float)),
        )

    def fold_in(self, ratings: Any, *, seed: Any = 0, **reading: Any) -> "Recommender":
        """A copy that also knows these ratings, without a refit.

        New users and new items are placed among the known ones, and a known user who has rated
        more known items is placed again. Every other user, and every known item, stays as it is.
        """
        new, rng = read_ratings(ratings, **reading), generator(seed)
        merged, (n, m) = self.ratings.updated(new), self.ratings.shape
        X, added = merged.matrix(self.mean, self.spread), merged[np.arange(-len(new), 0)]
        moved = np.union1d(added.users[added.items < m], np.arange(n, merged.shape[0]))
        users = _placed(X[moved][:, :m], moved, 0, self.users, self.items, rng)
        arrivals = np.arange(m, merged.shape[1])
        items = _placed(X.T.tocsr()[arrivals], arrivals, 1, self.items, users, rng)
        limits = min(self.limits[0], new.values.min()), max(self.limits[1], new.values.max())
        return replace(self, ratings=merged, users=users, items=items, limits=limits)

    def save(self, path: StrPath) -> None:
        """Write a file for `Recommender.load`. It holds the ratings too."""
        groups = {"users": self.users, "items": self.items, "held_out": self.held_out}
        arrays = {
            f"ratings/{name}": getattr(self.ratings, name) for name in ("users", "items", "values")
        }
        for group, fields in groups.items():
            if fields is not None:
                arrays |= {f"{group}/{name}": array for name, array in fields._asdict().items()}
        ids = {"user_ids": self.ratings.user_ids, "item_ids": self.ratings.item_ids}
        scale = {"mean": self.mean, "spread": self.spread, "limits": self.limits}
        write_archive(path, KIND, arrays, {"ids": ids, **scale})

    @classmethod
    def load(cls, path: StrPath) -> "Recommender":
        archive = read_archive(path, kind=KIND)
        metadata, groups = archive.metadata, dict[str, dict[str, Any]]()
        for name, array in archive.arrays.items():
            group, _, field = name.partition("/")
            groups.setdefault(group, {})[field] = array
        try:
            return cls(
                Ratings(**groups["ratings"], **metadata["ids"]),
                Lines(**groups["users"]),
                Lines(**groups["items"]),
                metadata["mean"],
                metadata["spread"],
                tuple(metadata["limits"]),
                HeldOut(**groups["held_out"]) if "held_out" in groups else None,
            )
        except (KeyError, TypeError):
            raise InputError(f"{path} is damaged: it lacks a part of the recommender") from None

    def __repr__(self) -> str:
        n, m = self.ratings.shape
        return f"<Recommender: {n} users, {m} items, {len(self.ratings)} ratings, rank {self.rank}>"

    @cached_property
    def _factors(self) -> list[NDArray]:
        """A and B with standardised ratings A.T @ B, each with a last column for the unseen."""
        return [
            with_ones(np.column_stack([lines.factors, lines.newcomer]), side)
            for side, lines in enumerate((self.users, self.items))
        ]

    def _offsets(self, lines: Lines) -> NDArray:
        factors = lines.factors.astype(float)
        return self.spread * (factors[0] - SHIFT * factors[1:].sum(axis=0))

    def _as_ratings(self, scores: NDArray) -> NDArray:
        return np.clip(self.mean + self.spread * scores, *self.limits)


def _best(scores: NDArray, rated: Any, count: int) -> tuple[NDArray, NDArray]:
    """The columns of each row's highest scores, in order, and those scores; rated ones are -inf."""
    count = min(count, scores.shape[1])
    scores[rated.tocoo().coords] = -np.inf
    floors = np.partition(scores, -count, axis=1)[:, -count, None]  # faster than argpartition
    rows, columns = np.divmod(np.flatnonzero(scores >= floors), scores.shape[1])
    columns = columns[np.lexsort((-scores[rows, columns], rows))]
    best = columns[np.searchsorted(rows, np.arange(len(scores)))[:, None] + np.arange(count)]
    return best, np.take_along_axis(scores, best, axis=1)


def _positions(wanted: Iterable[str], ids: list[str]) -> NDArray:
    positions = {label: position for position, label in enumerate(ids)}
    return np.array([positions.get(label, -1) for label in wanted], int)


def _placed(
    X: Any, positions: NDArray, side: int, known: Lines, other: Lines, rng: np.random.Generator
) -> Lines:
    """`known`, lengthened as needed, with the lines at `positions` placed by the rows of X."""
    if not len(positions):
        return known
    more = max(positions.max() + 1 - len(known.weights), 0)
    factors, patterns = (
        np.pad(rows, ((0, 0), (0, more))) for rows in (known.factors, known.patterns)
    )
    weights = np.pad(known.weights, (0, more))
    factors[:, positions], weights[positions] = place(X, side, known, other, FOLD_IN_SWEEPS, rng)
    return known._replace(factors=factors, weights=weights, patterns=patterns)
