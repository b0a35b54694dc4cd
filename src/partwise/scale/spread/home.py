"""What a place that holds blocks of rows must offer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from partwise.data import Matrix, Observations
from partwise.scale.observer import Observer
from partwise.solvers.rules import Position

State = Any  # a home's own name for one position of every block's A; None for no position yet


class Part(NamedTuple):
    """One block. `position` is None before the start, and after its worker was lost."""

    matrix: Matrix
    position: Position | None
    observed: Observations | None = None


# From a block and some arguments to the block's new position, if it moved, and a figure that adds.
Work = Callable[..., tuple[Position | None, Any]]


@dataclass(frozen=True, eq=False)
class View:
    """How the fit sees each block: on one scale, and perhaps in only some of its columns."""

    scale: float = 1.0
    columns: NDArray | None = None

    def __call__(self, block: Observations) -> Observations:
        block = replace(block, scale=self.scale)
        return block if self.columns is None else block.within(None, self.columns)


class Home(Protocol):
    observer: Observer
    room: float  # bytes

    def look(self, function: Callable[[Observations], Any]) -> list[Any]:
        """`function` of each block, once it has been checked."""

    def on_sample(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(observed, *arguments)` for some rows from every block."""

    def pack(self, view: View, dtype: type) -> None:
        """Let later work see the blocks so, and in this type."""

    def run(
        self, work: Work, state: State, *arguments: Any, raw: bool = False
    ) -> tuple[State, Any]:
        """The new state and the sum of the figures. If `raw`, each Part has its `observed`."""

    def weights(self, work: Work, state: State, *arguments: Any, like: NDArray) -> Any:
        """The figures, which are blocks of W with the width and type of `like`, as one array."""

    def exported(self, state: State) -> dict[str, Any]:
        """What a checkpoint should keep of the state: arrays, or things that turn into them."""

    def imported(self, fetch: Callable[[str], NDArray]) -> State:
        """The state again, from the arrays that were exported."""
