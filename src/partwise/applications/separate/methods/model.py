"""What the methods share: their settings, their result, and NMF with steps around its updates.

Factors are laid out as the engine has them: activations (components, frames) and spectra
(components, bands), for a spectrogram (frames, bands).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from partwise.applications.separate.spectrogram import Analysis
from partwise.data import Matrix, observe
from partwise.errors import InputError
from partwise.kernels.blas import serial_blas
from partwise.losses import Beta
from partwise.solvers.loop import iterate
from partwise.solvers.rules import Multiplicative, Position

TINY = 1e-12  # keeps float32 clear of division by zero, and of slow denormal numbers
_FLOOR = 1e-5  # of the mean level: digital silence would make some losses infinite


@dataclass(frozen=True)
class Settings:
    analysis: Analysis
    loss: Beta
    mask_exponent: float  # of the magnitudes; 2 is a Wiener filter
    seed: int

    def __post_init__(self) -> None:
        if not 0 < self.mask_exponent <= 100:
            raise InputError(
                f"the mask's exponent is above 0 and at most 100, not {self.mask_exponent:g}"
            )

    def pack(self, spectrogram: NDArray) -> Matrix:
        """The spectrogram as the engine takes it, scaled to a mean of 1."""
        return observe(floored(spectrogram), self.loss).pack(np.float32)

    def masks(self, models: Sequence[NDArray]) -> NDArray:
        """Each model's share of every entry."""
        shares = levelled(np.array(models, np.float32)) + TINY
        shares /= shares.max(axis=0)
        shares **= self.mask_exponent / self.analysis.exponent
        return shares / shares.sum(axis=0)

    def split(self, sources: list["Parts"]) -> "Split":
        return Split(self.masks([parts.model() for parts in sources]), sources)


class Parts(NamedTuple):
    """Some components."""

    activations: NDArray
    spectra: NDArray

    def model(self) -> NDArray:
        with serial_blas():
            return self.activations.T @ self.spectra

    def take(self, components: slice | NDArray) -> "Parts":
        return Parts(self.activations[components], self.spectra[components])

    def normalise(self) -> None:
        """Make each spectrum sum to one, in place and without changing the model."""
        sums = self.spectra.sum(axis=1, keepdims=True) + TINY
        self.spectra[:] /= sums
        self.activations[:] *= sums


class Split(NamedTuple):
    masks: NDArray  # (sources, frames, bands)
    parts: list[Parts]  # of each source


class Signs(NamedTuple):
    """Levels of the evidence for a kind of sound."""

    absent: float  # below this it hardly ever is there
    likely: float
    sure: float


class Method(Protocol):
    """Built from highlights of the mixture, then asked to split one block of it at a time."""

    descriptions: list[str]  # one for each source

    @property
    def doubts(self) -> list[str]: ...

    def split(self, spectrogram: NDArray) -> Split: ...


def refine(
    matrix: Matrix,
    parts: Parts,
    iterations: int,
    *,
    shape: Callable[[Parts], None] | None = None,
    learnt: NDArray | bool = True,
    sparsity: NDArray | float = 0.0,
) -> Parts:
    """Run the multiplicative rule, letting `shape` edit the factors before each iteration.

    Only the spectra marked in `learnt` move. `sparsity` is an L1 penalty on each component's
    activations, as a share of the mean denominator of their update, and so has no units.
    The count of iterations is fixed, since shaping leaves no objective to converge.
    """
    count = len(parts.spectra)
    solver = _Shaped(
        matrix,
        Parts(*(np.array(factor, np.float32, order="C") for factor in parts)),
        shape,
        np.full(count, learnt),
        np.full(count, sparsity, np.float32)[:, None],
    )
    if iterate(solver, max_iter=iterations, tol=0, progress=False).interrupted:
        raise KeyboardInterrupt
    return solver.parts


@dataclass
class _Shaped:
    matrix: Matrix
    parts: Parts
    shape: Callable[[Parts], None] | None
    learnt: NDArray
    sparsity: NDArray

    def step(self) -> float:
        if self.shape is not None:
            self.shape(self.parts)
        activations, spectra = self.parts
        np.maximum(activations, TINY, out=activations)
        everyone = np.ones_like(self.learnt)
        activations = _update(self.matrix, activations, spectra, everyone, self.sparsity)
        if self.learnt.any():
            spectra = _update(self.matrix.T, spectra, activations, self.learnt, np.float32(0))
        self.parts = Parts(activations, spectra)
        return np.nan


def _update(
    matrix: Matrix, own: NDArray, other: NDArray, is_free: NDArray, sparsity: NDArray | np.float32
) -> NDArray:
    rule = Multiplicative(is_free, matrix.loss.exponent)
    ratio = rule.statistics(matrix, own, other, with_loss=False).ratio(own)
    denominator = ratio.denominator + sparsity * ratio.denominator.mean(axis=0)
    return rule.step(Position.at(own), replace(ratio, denominator=denominator)).point


def random_parts(count: int, shape: tuple[int, int], random: np.random.Generator) -> Parts:
    return Parts(*(random.random((count, size), np.float32) + 0.1 for size in shape))


def summed(fits: Sequence[Parts], components: slice) -> NDArray:
    """The model of some components, added over fits from several starts."""
    return np.sum([fit.take(components).model() for fit in fits], axis=0)


def even_parts(spectra: NDArray, frames: int) -> Parts:
    """The given spectra, equally active, adding up to a model with a mean of 1."""
    level = spectra.shape[1] / spectra.sum()
    return Parts(np.full((len(spectra), frames), level, np.float32), spectra)


def levelled(spectrogram: NDArray) -> NDArray:
    """Scaled to a mean of 1, unless it is silent."""
    return spectrogram / (spectrogram.mean() or 1)


def floored(spectrogram: NDArray) -> NDArray:
    return levelled(spectrogram) + _FLOOR
