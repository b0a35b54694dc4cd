"""A folder of pictures, of any sizes and formats, as one array."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from partwise.applications.parallel import in_parallel
from partwise.errors import InputError, some
from partwise.files.folders import list_files

DEFAULT_PIXELS = 128 * 128
MOST_PIXELS = 2048 * 2048
SAMPLED = 500  # files, whose sizes set the default
SUFFIXES = {
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".gif", ".bmp", ".tif", ".tiff"),
    *(".webp", ".avif", ".heic", ".heif", ".pgm", ".ppm", ".pbm", ".pnm", ".tga", ".pcx", ".ico"),
}
TURNED = {5, 6, 7, 8}  # The EXIF orientations that swap width and height.
WHITE = {"I;16": 65535, "I;16L": 65535, "I;16B": 65535, "I": 65535, "F": 1}
WHITE_IS_ZERO = 0  # a TIFF's photometric interpretation

Size = tuple[int, int]


class _Page(NamedTuple):
    levels: NDArray
    white: int
    size: Size  # upright, before it was resized


@dataclass(frozen=True, eq=False)
class Pictures:
    """`pixels` (pictures, height, width) or (pictures, height, width, 3), and their labels.

    Files are read onto a scale where white is 1. `resized` counts those that had another size.
    """

    pixels: NDArray
    labels: list[str]
    resized: int = 0


def read_pictures(folder: Path, size: Size | None = None, grey: bool = False) -> Pictures:
    """Every picture, and every page of a stack, upright and at one (width, height).

    The default size is the commonest, reduced to about 128 x 128 pixels if it is larger.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    paths = list_files(folder, lambda path: path.suffix.lower() in SUFFIXES, "pictures")
    typical = [_size_of(path) for path in list(paths.values())[:: -(-len(paths) // SAMPLED)]]
    size = size or _default_size(typical)
    if not 1 <= min(size) <= math.prod(size) <= MOST_PIXELS:
        raise InputError(f"the size must be 1 to {MOST_PIXELS:,} pixels, not {size[0]}x{size[1]}")
    # Pillow decodes outside the interpreter's lock, but small pictures take little decoding.
    are_large = sum(map(math.prod, typical)) > 4 * DEFAULT_PIXELS * len(typical)
    files = (in_parallel if are_large else map)(
        lambda path: _read(path, size, grey), paths.values()
    )
    pages = {
        f"{label}#{number}" if len(stack) > 1 else label: page
        for label, stack in zip(paths, files, strict=True)
        for number, page in enumerate(stack, start=1)
    }
    _warn_of_stretching({label: page.size for label, page in pages.items()}, size)
    resized = sum(page.size != size for page in pages.values())
    return Pictures(_stacked(list(pages.values())), list(pages), resized)


def _stacked(pages: list[_Page]) -> NDArray:
    """In colour if any page is."""
    shape = max((page.levels.shape for page in pages), key=len)
    pixels = np.empty((len(pages), *shape), np.float32)
    for picture, (levels, white, _) in zip(pixels, pages, strict=True):
        np.divide(np.atleast_3d(levels), np.float32(white), out=np.atleast_3d(picture))
    return pixels


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow before 13.1 scrambles an uncompressed TIFF that is tagged as turned.
        with path.open("rb") as file, Image.open(file) as image:
            yield image
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path} is damaged, or in a format that Pillow does not read") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}") from error


def _size_of(path: Path) -> Size:
    with _opened(path) as image:
        return _upright_size(image)


def _upright_size(image: Image.Image) -> Size:
    # Pillow turns a TIFF as it opens it, and would decode a whole PNG in search of EXIF.
    is_tagged = image.format != "TIFF" and "exif" in image.info
    is_turned = is_tagged and image.getexif().get(ExifTags.Base.Orientation) in TURNED
    return image.size[::-1] if is_turned else image.size


def _default_size(sizes: list[Size]) -> Size:
    tally = Counter(sizes)
    tied = [size for size, count in tally.items() if count == max(tally.values())]
    width, height = sorted(tied, key=lambda size: size[0] / size[1])[len(tied) // 2]
    shrink = min(math.sqrt(DEFAULT_PIXELS / (width * height)), 1)
    return max(round(width * shrink), 1), max(round(height * shrink), 1)


def _read(path: Path, size: Size, grey: bool) -> list[_Page]:
    with _opened(path) as image:
        pages = []
        # The further frames of a camera's MPO file are previews and depth maps.
        for number in range(1 if image.format == "MPO" else getattr(image, "n_frames", 1)):
            image.seek(number)
            tags = getattr(image, "tag_v2", {})
            if number and tags.get(ExifTags.Base.NewSubfileType, 0) & 1:  # a TIFF's thumbnail
                continue
            original = _upright_size(image)
            image.draft(None, (2 * max(size),) * 2)  # A JPEG decodes much faster at a fraction.
            upright = ImageOps.exif_transpose(image)
            if image.mode in WHITE:
                is_negative = tags.get(ExifTags.Base.PhotometricInterpretation) == WHITE_IS_ZERO
                pages.append(_Page(_deep(upright, size, is_negative), WHITE[image.mode], original))
            else:
                pages.append(_Page(_shallow(upright, size, grey), 255, original))
        return pages


def _deep(image: Image.Image, size: Size, is_negative: bool) -> NDArray:
    """Grey of over 8 bits, which Pillow would clip in converting, and neither inverts nor masks."""
    levels, white = np.array(image, np.float32), WHITE[image.mode]
    if "transparency" in image.info:
        levels[levels == image.info["transparency"]] = white
    levels = white - levels if is_negative else levels
    return np.asarray(Image.fromarray(levels).resize(size, Image.Resampling.BILINEAR))


def _shallow(image: Image.Image, size: Size, grey: bool) -> NDArray:
    """(height, width) if the picture has no colour, else (height, width, 3)."""
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):  # LAB, for one, converts to nothing else
        image = image.convert("L" if image.mode == "1" else "RGB")
    image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    levels = np.asarray(image.convert("L") if grey else image)
    return levels[..., 0] if levels.ndim == 3 and (levels == levels[..., :1]).all() else levels


def _warn_of_stretching(sizes: dict[str, Size], size: Size) -> None:
    shape = size[0] / size[1]
    if odd := [name for name, (w, h) in sizes.items() if not 0.8 < w / h / shape < 1.25]:
        warnings.warn(f"Stretched to {size[0]}x{size[1]}: {some(odd)}.", stacklevel=4)
