"""Ratings and pairs from a file, a data frame or rows, checked."""

import re
import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import files, sparse
from partwise.applications.recommend.ratings import Ratings, as_id, numbered
from partwise.errors import InputError
from partwise.fitting.settings import require_choice

DUPLICATES = ("error", "last", "mean")

# Matched in this order, so that a column named "user_rating" is the rating.
_NAMES = {
    "rating": r"rating|score|stars",
    "user": r"user|customer|member|reviewer",
    "item": r"item|movie|film|product|book|isbn|song|track|game",
}
_MOST_UNNAMED = 4  # user, item, rating and a time


def read_ratings(
    source: Any,
    *,
    user: str | None = None,
    item: str | None = None,
    rating: str | None = None,
    duplicates: str = "error",
    missing: Any = None,
    **reading: Any,
) -> Ratings:
    """Ratings from a file, a pandas or Polars frame, or rows of (user, item, rating).

    `user`, `item` and `rating` name columns whose names, or else order, do not tell. `duplicates`
    says what to do with different ratings of one pair. `reading` goes to `files.read_table`.
    """
    require_choice("duplicates", duplicates, DUPLICATES)
    if isinstance(source, Ratings):
        return source
    roles = {"user": user, "item": item, "rating": rating}
    if isinstance(source, str | PathLike):
        table = files.read_table(source, **reading)
        if reading.get("header") is None and re.fullmatch(r"[-\d.,]+", (table.names or [""])[-1]):
            table = table.without_header()  # its ids are words, though later ones are numbers
        columns, place = _columns(table.names, table.width, roles, table.source), table.place
        ids, values = map(table.codes, columns[:2]), table.numbers(columns[2], missing)
    else:
        *labels, cells = _cells(source, roles)
        ids, values, place = map(numbered, labels), _numbers(cells), "row {} (from 0)".format
    (users, user_ids), (items, item_ids) = ids
    return _checked(Ratings(users, items, values, user_ids, item_ids), duplicates, place)


def read_pairs(
    source: Any,
    known: Ratings,
    *,
    user: str | None = None,
    item: str | None = None,
    **reading: Any,
) -> tuple[list[str], list[str]]:
    """The users and items of a file, a frame or rows. `known` ids tell a pair from a header."""
    roles = {"user": user, "item": item}
    if not isinstance(source, str | PathLike):
        users, items = _cells(source, roles)
        return list(map(as_id, users)), list(map(as_id, items))
    if reading.get("header") is not None or files.format_of(source) == "parquet":
        table = files.read_table(source, **reading)
    else:
        reading["header"] = False
        table = files.read_table(source, **reading)
        if _starts_with_header(table, {*known.user_ids, *known.item_ids}):
            table = table.with_header()
    users, items = map(table.text, _columns(table.names, table.width, roles, table.source))
    for role, ids in (("user", users), ("item", items)):
        if "" in ids:
            raise InputError(f"{table.place(ids.index(''))} has no {role}")
    return users, items


def _starts_with_header(pairs: files.Table, known: Collection[str]) -> bool:
    """Ids may be words, so the reader's test, words above numbers, cannot tell."""
    first, usual = pairs.cells.head(pairs.width).to_list(), "|".join(_NAMES.values())
    if sum(bool(re.fullmatch(rf"({usual})\D*", cell.lower())) for cell in first) >= 2:
        return True
    if any(cell in known or re.search(r"\d", cell) for cell in first[:2]):
        return False
    message = f"{pairs.place(0)} was taken for a header; if it is a pair, say --no-header"
    warnings.warn(message, stacklevel=4)
    return True


def _columns(names: list[str] | None, width: int, roles: dict[str, Any], source: str) -> list[int]:
    """Each role's column: the one given, else the one so named, else the next that is free."""
    folded = [name.casefold() for name in names or ["-"] * width]
    free = [column for column in range(width) if folded[column] not in ("", "unnamed: 0")]
    found = {role: _given(name, folded, source) for role, name in roles.items() if name is not None}
    for role, words in _NAMES.items():
        named = [c for c in free if c not in found.values() and re.search(words, folded[c])]
        if role in roles and role not in found and named:
            found[role] = min(named, key=lambda column: len(folded[column]))
    spare = [column for column in free if column not in found.values()]
    unknown = [role for role in roles if role not in found]
    if len(spare) < len(unknown) or len(set(found.values())) < len(found):
        raise InputError(f"{source} needs a column each for {', '.join(roles)}, and has {width}")
    if "rating" in unknown and len(free) > _MOST_UNNAMED:
        raise InputError(
            f"{source} has {width} columns, and none is named rating. Ratings are rows of user, "
            "item and rating, not a matrix; name their columns with --user, --item and --rating"
        )
    found |= zip(unknown, spare, strict=False)
    return [found[role] for role in roles]


def _given(name: str, folded: list[str], source: str) -> int:
    if name.casefold() in folded:
        return folded.index(name.casefold())
    if name.isdecimal() and 1 <= int(name) <= len(folded):
        return int(name) - 1
    raise InputError(f"{source} has no column {name!r}")


def _cells(source: Any, roles: dict[str, Any]) -> list[Any]:
    if hasattr(source, "columns"):
        labels = list(source.columns)
        columns = _columns(list(map(str, labels)), len(labels), roles, "the frame")
        return [source[labels[column]].to_list() for column in columns]
    if sparse.issparse(source):
        entries = sparse.coo_array(source)
        return [array.tolist() for array in (*entries.coords, entries.data)][: len(roles)]
    rows = np.asarray(source if isinstance(source, np.ndarray) else list(source), dtype=object)
    if rows.ndim != 2:
        raise InputError(f"expected rows of {', '.join(roles)}")
    return [rows[:, column] for column in _columns(None, rows.shape[1], roles, "the array")]


def _numbers(cells: Any) -> NDArray:
    try:
        return np.array(cells, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"a rating is not a number: {error}") from None


def _checked(ratings: Ratings, duplicates: str, place: Callable[[int], str]) -> Ratings:
    for role, codes, ids in (
        ("user", ratings.users, ratings.user_ids),
        ("item", ratings.items, ratings.item_ids),
    ):
        if "" in ids:
            raise InputError(f"{place(int(np.argmax(codes == ids.index(''))))} has no {role}")
    if np.isinf(ratings.values).any():
        raise InputError(f"{place(int(np.isinf(ratings.values).argmax()))} has an infinite rating")
    rows = np.flatnonzero(~np.isnan(ratings.values))
    if not len(rows):
        raise InputError("there are no ratings")
    if len(rows) < len(ratings):
        first = place(int(np.isnan(ratings.values).argmax()))
        message = (
            f"rows without a rating count as unknown: {len(ratings) - len(rows):,}, from {first}"
        )
        warnings.warn(message, stacklevel=3)
    return _distinct(ratings[rows], duplicates, lambda row: place(rows[row]))


def _distinct(ratings: Ratings, duplicates: str, place: Callable[[int], str]) -> Ratings:
    keys, pairs = np.unique(ratings.keys, return_inverse=True)
    if len(keys) == len(ratings):
        return ratings
    last = np.zeros(len(keys), int)
    np.maximum.at(last, pairs, np.arange(len(ratings)))
    if duplicates == "error":
        if (clashes := np.flatnonzero(ratings.values != ratings.values[last[pairs]])).size:
            one, other = clashes[0], last[pairs[clashes[0]]]
            user, item = ratings.user_ids[ratings.users[one]], ratings.item_ids[ratings.items[one]]
            raise InputError(
                f"user {user!r} has duplicate ratings of item {item!r}: {ratings.values[one]:g} at "
                f"{place(one)} and {ratings.values[other]:g} at {place(other)}. Choose with "
                "--duplicates last or --duplicates mean"
            )
        message = f"duplicate rows with equal ratings count once: {len(ratings) - len(keys):,}"
        warnings.warn(message, stacklevel=4)
    if duplicates == "mean":
        return replace(
            ratings[last], values=np.bincount(pairs, ratings.values) / np.bincount(pairs)
        )
    return ratings[last]
