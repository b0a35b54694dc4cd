"""Ratings as three arrays, with users and items numbered."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse


@dataclass(frozen=True, eq=False)
class Ratings:
    """One rating for each position of the three arrays; `users` and `items` index the ids."""

    users: NDArray
    items: NDArray
    values: NDArray
    user_ids: list[str]
    item_ids: list[str]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: NDArray) -> "Ratings":
        users, items, values = self.users[chosen], self.items[chosen], self.values[chosen]
        return replace(self, users=users, items=items, values=values)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.user_ids), len(self.item_ids)

    @property
    def counts(self) -> tuple[NDArray, NDArray]:
        """How many ratings each user has, and each item."""
        n, m = self.shape
        return np.bincount(self.users, minlength=n), np.bincount(self.items, minlength=m)

    @property
    def keys(self) -> NDArray:
        """A number for each rating's pair."""
        return self.users.astype(np.int64) * len(self.item_ids) + self.items

    def matrix(self, mean: float = 0.0, spread: float = 1.0) -> sparse.csr_array:
        """Users x items, storing (rating - mean) / spread."""
        values = ((self.values - mean) / spread).astype(np.float32)
        return sparse.csr_array((values, (self.users, self.items)), self.shape)

    def updated(self, new: "Ratings") -> "Ratings":
        """These and the `new` ratings, which come last and replace any of the same pair."""
        user_codes, user_ids = numbered(self.user_ids + new.user_ids)
        item_codes, item_ids = numbered(self.item_ids + new.item_ids)
        users = np.r_[self.users, user_codes[len(self.user_ids) + new.users]]
        items = np.r_[self.items, item_codes[len(self.item_ids) + new.items]]
        both = Ratings(users, items, np.r_[self.values, new.values], user_ids, item_ids)
        keys = both.keys
        return both[np.r_[~np.isin(keys[: len(self)], keys[len(self) :]), np.ones(len(new), bool)]]


def as_id(value: Any) -> str:
    """Ids are text. 7 and 7.0 are one id, since an array of rows makes floats of them all."""
    if value is None or str(value) == "<NA>" or value != value:
        return ""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def numbered(labels: Iterable[Any]) -> tuple[NDArray, list[str]]:
    """Each label's index, and the distinct ids in order of appearance."""
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(label, len(seen)) for label in labels], int)
    ids: dict[str, int] = {}
    merged = np.array([ids.setdefault(as_id(label), len(ids)) for label in seen], int)
    return merged[codes], list(ids)
