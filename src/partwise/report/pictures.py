"""Arrays as pictures."""

import math
from collections.abc import Iterable, Sequence
from io import BytesIO

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from partwise.report.axes import PAGE_WIDTH
from partwise.report.colours import DIVERGING, shade
from partwise.report.text import data_uri, join, shorten, tag

LONGEST_SIDE = 1600
LARGEST_PNG = 400_000
THUMBNAIL = 96

Limits = tuple[float, float]


def limits_of(values: NDArray, diverging: bool) -> Limits:
    """A range that covers `values` and zero, with zero in the middle if `diverging`."""
    known = values[np.isfinite(values)]
    low, high = float(known.min(initial=0)), float(known.max(initial=0))
    if diverging:
        reach = max(-low, high) or 1.0
        return -reach, reach
    return low, high if high > low else 1.0


def to_image(
    values: ArrayLike, *, limits: Limits | None = None, diverging: bool = False
) -> Image.Image:
    """A picture of (height, width) or (height, width, 3) values, black to white over `limits`.

    With `diverging`, grey values are shown from blue through white at zero to red.
    """
    array = np.asarray(values, float)
    low, high = limits or limits_of(array, diverging)
    levels = ((array - low) / (high - low)).clip(0, 1)
    if diverging and array.ndim == 2:
        return Image.fromarray(shade(levels, DIVERGING))
    return Image.fromarray((255 * np.nan_to_num(levels)).round().astype(np.uint8))


def mosaic(
    arrays: Iterable[ArrayLike],
    *,
    columns: int | None = None,
    limits: Limits | None = None,
    diverging: bool = False,
    tile: int = THUMBNAIL,
) -> Image.Image:
    """Equal-sized arrays in a grid, each on its own scale unless `limits` are given.

    Small arrays are enlarged by a whole factor, to at most `tile` pixels.
    """
    images = [to_image(array, limits=limits, diverging=diverging) for array in arrays]
    columns = columns or math.ceil(math.sqrt(len(images)))
    zoom, gap = max(tile // max(images[0].size), 1), 3
    width, height = (zoom * side for side in images[0].size)
    rows = math.ceil(len(images) / columns)
    size = (columns * (width + gap) - gap, rows * (height + gap) - gap)
    sheet = Image.new(images[0].mode, size, "white")
    for index, image in enumerate(images):
        row, column = divmod(index, columns)
        enlarged = image.resize((width, height), Image.Resampling.NEAREST)
        sheet.paste(enlarged, (column * (width + gap), row * (height + gap)))
    return sheet


def picture(image: Image.Image, caption: str = "", *, width: int | None = None) -> Markup:
    """An embedded picture, shown `width` pixels wide."""
    shown = min(width or image.width, PAGE_WIDTH)
    element = Markup('<img src="{}" width="{}" alt="{}">').format(embed(image), shown, caption)
    return tag("figure", join([caption and tag("figcaption", caption), element]))


def gallery(
    arrays: Iterable[ArrayLike],
    captions: Sequence[object],
    *,
    diverging: bool = False,
    width: int = THUMBNAIL,
) -> Markup:
    """Captioned thumbnails, each on its own scale."""
    thumbnails = []
    for array, caption in zip(arrays, captions, strict=True):
        image = to_image(array, diverging=diverging)
        image.thumbnail((2 * width, 4 * width))
        thumbnails.append(picture(image, shorten(caption, 40), width=width))
    return tag("div", join(thumbnails), class_="gallery")


def embed(image: Image.Image) -> str:
    """A data URI: PNG, or JPEG where that would be large."""
    image = image.copy()
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    if len(png := _encode(image, "png", compress_level=3)) <= LARGEST_PNG:
        return data_uri(png, "image/png")
    return data_uri(_encode(image.convert("RGB"), "jpeg", quality=88), "image/jpeg")


def _encode(image: Image.Image, kind: str, **options: int) -> bytes:
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()
