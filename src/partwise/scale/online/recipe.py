"""What a caller asks of a stream, and the ordinary fits that go with it."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from partwise.data import Observations, observe
from partwise.fitting import factorize
from partwise.penalties import ElasticNet, as_tuple
from partwise.scale.online.stream import Learning, Stream, fewest_rows

_OPENING_ENTRIES = 1 << 21
_OPENING_TOL = 1e-3
_USUAL_BATCH = 1024  # rows
_OVERHEAD = 1 << 17  # the entries that take as long as the calls of one step
_COLUMN_WORK = 4  # likewise, for each entry of H


@dataclass(frozen=True, eq=False)
class Recipe:
    rank: int
    entries: dict[str, Any]  # loss, unstored and allow_negative
    how: Learning
    batch_size: int | None  # None: from the data
    start: str
    seed: Any
    tol: float

    def observe(self, X: Any) -> Observations:
        return observe(X, **self.entries)

    def objective(self, rows: int = 0) -> dict[str, Any]:
        """The keywords of `factorize` that give this many rows their objective."""
        on_H = ElasticNet(*(strength * rows for strength in self.how.net_H))
        nets = {"penalty_W": as_tuple(ElasticNet(*self.how.net_W)), "penalty_H": as_tuple(on_H)}
        return self.entries | nets

    @property
    def least_batch(self) -> int:
        return self.batch_size or _USUAL_BATCH

    def ample_entries(self, features: int) -> int:
        """The entries of a batch that outweighs what every step costs, however small."""
        return _OVERHEAD + _COLUMN_WORK * self.rank * features

    def batch_rows(self, X: Any) -> int:
        return self.batch_size or max(_USUAL_BATCH, _rows_of(self.ample_entries(X.shape[1]), X))

    def opening_rows(self, X: Any) -> int:
        """How many rows like those of X to fit the ordinary way, before going on by batches.

        Steps by batch hardly turn components that are much alike, so the start must place them.
        """
        fewest = fewest_rows(self.rank)
        return max(fewest, min(16 * fewest, _rows_of(_OPENING_ENTRIES, X)))

    def opened(
        self, first: Observations, *, W: Any = None, H: NDArray | None = None, is_all: bool = False
    ) -> Stream:
        """A stream at an ordinary fit of these rows: a rough one, unless there are no others."""
        tol = self.tol if is_all and self.tol else max(self.tol, _OPENING_TOL)
        options = self.objective(first.shape[0])
        options.update(start=self.start, seed=self.seed, tol=tol, warn=False)
        fit = factorize(first, self.rank, W=W, H=H, **options)
        if fit.interrupted:
            raise KeyboardInterrupt
        return Stream.at(fit.H, first)


def _rows_of(entries: int, X: Any) -> int:
    """How many rows like those of X store this many entries."""
    return entries * X.shape[0] // max(X.size, 1)
