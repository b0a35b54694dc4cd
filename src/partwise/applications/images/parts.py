"""Finding the parts that pictures are made of."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise import report
from partwise.applications.images.baselines import Basis, baselines
from partwise.applications.images.reading import Pictures, Size, read_pictures
from partwise.caching import cached_property
from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.fitting import Factorization, factorize
from partwise.penalties import Sparseness
from partwise.selection import Rank, RankSurvey, resolve_rank


@dataclass(frozen=True, eq=False, repr=False)
class ImageParts:
    """Pictures as sums of parts. `bases` holds "NMF" and, if compared, "PCA" and "k-means"."""

    pictures: Pictures
    fit: Factorization
    bases: dict[str, Basis]
    survey: RankSurvey | None = None

    def __repr__(self) -> str:
        return f"<ImageParts of {len(self.fit.W):,} pictures at rank {len(self.fit.H)}>"

    @property
    def parts(self) -> NDArray:
        """(rank, height, width), or (rank, height, width, 3)."""
        return self.as_pictures(self.fit.H)

    @cached_property
    def squared_errors(self) -> dict[str, NDArray]:
        """Each picture's squared error under each method."""
        X = self.pictures.pixels.reshape(len(self.pictures.labels), -1)
        return {name: basis.squared_errors(X) for name, basis in self.bases.items()}

    @property
    def errors(self) -> dict[str, float]:
        """Each method's relative error, |X - approximation| / |X|."""
        size = np.linalg.norm(self.pictures.pixels)
        return {name: float(np.sqrt(e.sum()) / size) for name, e in self.squared_errors.items()}

    def as_pictures(self, rows: NDArray) -> NDArray:
        return rows.reshape(len(rows), *self.pictures.pixels.shape[1:])

    def sheet(self, method: str = "NMF") -> Image.Image:
        """A method's components as one picture, each at its own full brightness."""
        components = self.as_pictures(self.bases[method].components)
        return report.mosaic(components, diverging=method == "PCA")


def images(
    pictures: Any,
    rank: Rank,
    *,
    size: Size | None = None,
    grey: bool = False,
    sparseness: float | None = None,
    compare: bool = True,
    restarts: int = 1,
    max_iter: int = 2000,
    seed: int = 0,
) -> ImageParts:
    """Find `rank` parts (a number, a range or "auto") that add up to each picture.

    `pictures` is a folder, or an array (pictures, height, width) or (pictures, height, width, 3).
    A folder's pictures are brought to `size`, (width, height), and lose their colour if `grey`.
    `sparseness`, from 0 to 1, is the Hoyer sparseness of each part: about 0.7 makes parts local
    even where the pictures are not aligned. `compare` adds PCA and k-means at the same rank.
    """
    if isinstance(pictures, str | PathLike):
        stack = read_pictures(Path(pictures), size, grey)
    elif size or grey:
        raise InputError("size and grey apply to a folder; an array is taken as it is")
    else:
        stack = _from_array(pictures)
    X = stack.pixels.reshape(len(stack.labels), -1)
    _check_levels(X, stack.labels)
    penalty = None if sparseness is None else Sparseness(sparseness)
    rank, survey = resolve_rank(X, rank, seed=seed, penalty_H=penalty)
    if rank > min(X.shape):
        raise InputError(f"{rank} parts are too many for {len(X)} pictures of {X.shape[1]} values")
    search: dict[str, Any] = {"restarts": restarts, "max_iter": max_iter, "seed": seed}
    fit = factorize(Labelled(X, stack.labels), rank, penalty_H=penalty, **search)
    others = baselines(X, rank, seed) if compare else {}
    return ImageParts(stack, fit, {"NMF": Basis(fit.W, fit.H), **others}, survey)


def _from_array(pictures: Any) -> Pictures:
    try:
        pixels = np.asarray(pictures, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError("the pictures must be arrays of numbers, all of one shape") from error
    if pixels.ndim < 3 or pixels.shape[3:] not in [(), (3,)] or not pixels.size:
        wanted = "(pictures, height, width) or (pictures, height, width, 3)"
        raise InputError(f"the pictures must have the shape {wanted}, not {pixels.shape}")
    return Pictures(pixels, [str(number) for number in range(1, len(pixels) + 1)])


def _check_levels(X: NDArray, labels: list[str]) -> None:
    lowest, highest = X.min(axis=1), X.max(axis=1)
    if (bad := np.flatnonzero(~(lowest >= 0) | np.isinf(highest))).size:
        raise InputError(f"picture {labels[bad[0]]} has a pixel that is negative or not finite")
    if not highest.any():
        raise InputError("every picture is wholly black")
    if (lowest == 1).all() and (highest == 1).all():
        raise InputError("every picture is wholly white; transparent pixels count as white")
