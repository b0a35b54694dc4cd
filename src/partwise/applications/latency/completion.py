"""From some measured delays to all of them."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.applications.latency import ensemble, placing
from partwise.applications.latency.hosts import load, only_answers, read_delays
from partwise.applications.latency.model import LATE_ROUNDS, ROUNDS, Delays, random_start, stored
from partwise.applications.latency.validation import (
    HeldOut,
    Split,
    choose_ridge,
    hide,
    median_by_sender,
)
from partwise.data import Labelled
from partwise.data.weights import in_order
from partwise.errors import InputError, some
from partwise.fitting.settings import generator, require_count
from partwise.selection import Rank, RankSurvey, resolve_rank, run_all
from partwise.storage import StrPath, read_archive, write_archive

LONGEST_DEFAULT, LONGEST = 48, 128
SYMMETRIC = 0.05  # the median relative difference between the two ways, up to which they are one
_KIND = "latency model"
_ARRAYS = ("completed", "outgoing", "incoming", "measured")
_FACTS = ("hosts", "symmetric", "asymmetry", "ridge")


@dataclass(frozen=True, eq=False)
class Placement:
    """New hosts: their vectors (new, rank), and their delays (new, hosts) to and from the rest."""

    hosts: list[str]
    outgoing: NDArray
    incoming: NDArray
    to_hosts: NDArray
    from_hosts: NDArray


@dataclass(frozen=True, eq=False)
class Latency:
    """The delay from host i to host j is about `outgoing[i] @ incoming[j]`.

    `completed` (hosts, hosts) keeps the delays in `measured`, and predicts the NaN among them.
    """

    completed: NDArray
    outgoing: NDArray
    incoming: NDArray
    hosts: list[str]
    measured: NDArray
    held_out: HeldOut
    symmetric: bool
    asymmetry: float  # the median relative difference between the two ways; NaN if never seen
    ridge: float
    survey: RankSurvey | None = None

    @property
    def rank(self) -> int:
        return self.outgoing.shape[1]

    def __repr__(self) -> str:
        error = np.median(self.held_out.errors)
        return f"<Latency: {len(self.hosts):,} hosts, rank {self.rank}, held-out error {error:.1%}>"

    def save(self, path: StrPath) -> None:
        """Store all but the rank survey, so that hosts can be placed later."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["held_out"] = np.array(astuple(self.held_out))
        write_archive(path, _KIND, arrays, {name: getattr(self, name) for name in _FACTS})

    @classmethod
    def load(cls, path: StrPath) -> "Latency":
        """Read what `save` wrote."""
        archive = read_archive(path, kind=_KIND)
        fields: dict[str, Any] = {name: archive.arrays[name] for name in _ARRAYS}
        fields |= {name: archive.metadata[name] for name in _FACTS}
        return cls(**fields, held_out=HeldOut(*archive.arrays["held_out"]))

    def place(self, to_landmarks: Any, from_landmarks: Any = None, **reading: Any) -> Placement:
        """Place new hosts, without fitting again, from their delays to a few known ones.

        Each argument is `{landmark: delay}` for one host, or a file, frame or array with a row for
        each new host and a column for each landmark. The way back defaults to the way there.
        """
        there, names = self._spread(to_landmarks, reading)
        back, others = (
            (there, names) if from_landmarks is None else self._spread(from_landmarks, reading)
        )
        if sorted(others) != sorted(names):
            raise InputError("the delays to and from the landmarks list different new hosts")
        back = in_order(back, others, names, "the delays from the landmarks")
        scale, least = np.nanmedian(self.measured), np.nanmin(self.measured)
        A, B = self.outgoing / scale**0.5, self.incoming / scale**0.5
        held = self.held_out
        noise = float(np.median(held.errors * np.sqrt(held.measured / scale)))
        outgoing = placing.place(there / scale, A, B, noise) * scale**0.5
        incoming = placing.place(back / scale, B, A, noise) * scale**0.5
        ways = np.maximum([outgoing @ self.incoming.T, incoming @ self.outgoing.T], least)
        ways = np.where(
            np.isnan([there, back]), ways.mean(axis=0) if self.symmetric else ways, [there, back]
        )
        return Placement(names, outgoing, incoming, *ways)

    def _spread(self, source: Any, reading: Mapping[str, Any]) -> tuple[NDArray, list[str]]:
        """The new hosts' delays with a column for every known host, and their names."""
        if isinstance(source, Mapping):
            source = Labelled(
                np.array([list(source.values())], float), None, list(map(str, source))
            )
        table = load(source, reading)
        count, width = table.values.shape
        if table.column_labels is None and width != len(self.hosts):
            raise InputError(
                f"name the {width} landmarks in a header, or give a column for every host"
            )
        position = {host: index for index, host in enumerate(self.hosts)}
        landmarks = table.column_labels or self.hosts
        if unknown := [host for host in landmarks if host not in position]:
            raise InputError(f"these landmarks are not among the known hosts: {some(unknown)}")
        delays = np.full((count, len(self.hosts)), np.nan)
        delays[:, [position[host] for host in landmarks]] = only_answers(table.values)
        names = table.row_labels or [f"new_{number}" for number in range(1, count + 1)]
        if silent := [names[row] for row in np.flatnonzero(np.isnan(delays).all(axis=1))]:
            raise InputError(f"a new host needs a delay to at least one landmark: {some(silent)}")
        return delays, names


def latency(
    delays: Any,
    rank: Rank | None = None,
    *,
    symmetric: bool | None = None,
    restarts: int = 4,
    seed: int = 0,
    **reading: Any,
) -> Latency:
    """Predict the delays between hosts that were not measured, and say how well.

    Parameters
    ----------
    delays : file, array, sparse matrix or frame, (hosts, hosts), from row to column, in any unit.
        NaN, a value that is not positive, and an entry that is not stored are not measured.
    rank : the length of the hosts' vectors, or several to choose from. By default, up to 48.
    symmetric : whether a delay holds both ways; by default, unless the measurements say no.
    restarts : the number of fits whose median is taken.
    reading : options of `partwise.read`.
    """
    require_count("restarts", restarts)
    rng = generator(seed)
    measured, hosts = read_delays(delays, reading)
    asymmetry = _asymmetry(measured)
    symmetric = not asymmetry > SYMMETRIC if symmetric is None else symmetric
    known = np.where(np.isnan(measured), measured.T, measured) if symmetric else measured
    scale = float(np.nanmedian(known))
    hidden = hide(known, rng)
    every, shown = known / scale, np.where(hidden, np.nan, known / scale)
    rank, survey = _resolve_rank(shown, rank, symmetric, seed, rng)
    ridge = choose_ridge(shown, rank, symmetric, rng)

    data, least = Delays(stored(shown)), float(np.nanmin(every))
    starts = [random_start(len(hosts), rank, rng) for _ in range(restarts)]
    fits = run_all(data.fit, [(start, ridge, ROUNDS) for start in starts])
    tested = hidden & np.isfinite(measured)
    predicted = ensemble.median(fits, sp.csr_array(tested), symmetric, np.nanmin(shown))
    baseline = median_by_sender(shown)[np.nonzero(tested)[0]]
    held_out = HeldOut(measured[tested], predicted.astype(float) * scale, baseline * scale)

    fits = run_all(Delays(stored(every)).fit, [(fit, ridge, LATE_ROUNDS) for fit in fits])
    condensed = ensemble.condense(fits, ridge, symmetric, least, rng)
    outgoing, incoming = (way.astype(float) * scale**0.5 for way in condensed)
    product = outgoing @ incoming.T
    # The way back stands in for a delay only where it is closer than the model.
    kept = measured if asymmetry > np.median(held_out.errors) else known
    completed = np.maximum((product + product.T) / 2 if symmetric else product, least * scale)
    np.copyto(completed, kept, where=np.isfinite(kept))
    np.fill_diagonal(completed, 0)
    order = np.argsort(-outgoing.sum(axis=0) * incoming.sum(axis=0), kind="stable")
    vectors = outgoing[:, order], incoming[:, order]
    return Latency(
        completed, *vectors, hosts, measured, held_out, symmetric, asymmetry, ridge, survey
    )


def _asymmetry(delays: NDArray) -> float:
    both = np.isfinite(delays) & np.isfinite(delays.T)
    there, back = delays[both], delays.T[both]
    return float(np.median(2 * np.abs(there - back) / (there + back))) if both.any() else np.nan


def _resolve_rank(
    delays: NDArray, rank: Rank | None, symmetric: bool, seed: int, rng: np.random.Generator
) -> tuple[int, RankSurvey | None]:
    # The ridge, not the rank, guards against overfitting, so long vectors cost only time.
    default = int(np.clip(np.isfinite(delays).sum() // len(delays), 2, LONGEST_DEFAULT))
    usual_ridge = cache(lambda: choose_ridge(delays, default, symmetric, rng))

    def trial(rank: int, seed: int) -> tuple[float, None]:
        _check_rank(rank, len(delays))
        split = Split(delays, rank, symmetric, np.random.default_rng(seed))
        return split.error(usual_ridge()), None

    wanted = default if rank is None else rank
    chosen, survey = resolve_rank(delays, wanted, seed=seed, trial=trial, repeats=3)
    _check_rank(chosen, len(delays))
    return chosen, survey


def _check_rank(rank: int, hosts: int) -> None:
    if rank > min(hosts, LONGEST):
        raise InputError(
            f"the rank can be {min(hosts, LONGEST)} at most for these hosts, not {rank}"
        )
