"""ENVI images: raw values, described by a text header beside them."""

import math
import re
from pathlib import Path

import numpy as np

from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.files.source import OF_LABELS, note, read_text, require_memory

DATA_SUFFIXES = ["", *".img .dat .raw .bin .bsq .bil .bip .cube .envi .sli".split()]  # noqa: SIM905
_DTYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}  # of lines, samples, bands
_FIELD = re.compile(r"^[ \t]*([^=;\n]+?)[ \t]*=[ \t]*(?:\{([^}]*)\}|(.*))", re.MULTILINE)


def find_header(path: Path) -> Path | None:
    """The header of `path`, which may be the header itself."""
    return (
        path if path.suffix.lower() == ".hdr" else _sibling(path, [path.name, path.stem], [".hdr"])
    )


def read_envi(path: Path, encoding: str | None) -> tuple[Labelled, np.ndarray | None, str | None]:
    """The cube (lines, samples, bands) or a library's spectra, the wavelengths and their unit.

    Values are divided by the reflectance scale factor or, without one, take each band's gain and
    offset. No-data values and bad bands are NaN.
    """
    header = find_header(path) or path
    text = read_text(header, encoding=encoding, among=OF_LABELS)
    if not text.lstrip().upper().startswith("ENVI"):
        raise InputError(f"{header} is not an ENVI header: it does not start with ENVI")
    fields = {key.lower(): (listed or plain).strip() for key, listed, plain in _FIELD.findall(text)}
    data = _sibling(header, [header.stem], DATA_SUFFIXES) if path == header else path
    if data is None:
        raise InputError(f"{header} has no data file beside it, such as {header.stem}.img")
    stored = _read_values(data, header, fields)
    is_library = "spectral library" in fields.get("file type", "").lower()
    stored = stored.swapaxes(1, 2) if is_library else stored  # there, a line is a spectrum
    cube = stored.astype(np.result_type(stored.dtype, np.float32), order="C")
    if "data ignore value" in fields:
        _blank_no_data(cube, float(fields["data ignore value"]))
    if (good := _band_list(header, fields, "bbl", cube.shape[2])) is not None and not good.all():
        note(f"{header} marks {(good == 0).sum()} bands as bad; they count as not observed")
        cube[..., good == 0] = np.nan
    _calibrate(cube, header, fields)
    wavelengths = _band_list(header, fields, "wavelength", cube.shape[2])
    bands = None if wavelengths is None else [f"{number:.10g}" for number in wavelengths]
    names = [name.strip() for name in fields.get("spectra names", "").split(",")]
    spectra = names if is_library and len(names) == len(cube) and any(names) else None
    values = cube[:, 0] if is_library else cube
    return Labelled(values, spectra, bands), wavelengths, fields.get("wavelength units")


def _sibling(path: Path, stems: list[str], suffixes: list[str]) -> Path | None:
    names = (stem + case(end) for stem in stems for end in suffixes for case in (str, str.upper))
    return next((file for file in map(path.with_name, names) if file.is_file()), None)


def _read_values(data: Path, header: Path, fields: dict[str, str]) -> np.ndarray:
    for key in ("lines", "samples", "bands", "data type"):
        if not fields.get(key, "").isdigit():
            raise InputError(f"{header} gives no whole number for '{key}'")
    shape = [int(fields[key]) for key in ("lines", "samples", "bands")]
    code, interleave = int(fields["data type"]), fields.get("interleave", "bsq").lower()
    if code not in _DTYPES or interleave not in _ORDERS:
        raise InputError(
            f"{header}: data type {code} with interleave {interleave} is not supported"
        )
    if "interleave" not in fields and shape[2] > 1:
        raise InputError(f"{header} does not say whether its 'interleave' is bsq, bil or bip")
    dtype = np.dtype((">" if fields.get("byte order") == "1" else "<") + _DTYPES[code])
    offset, size = int(fields.get("header offset", 0)), data.stat().st_size
    needed = offset + math.prod(shape) * dtype.itemsize
    if not needed <= size < needed + shape[0] * shape[1] * dtype.itemsize:
        raise InputError(f"{data} has {size:,} bytes, but {header.name} describes {needed:,}")
    require_memory(data, shape, max(dtype.itemsize, 4))
    order = _ORDERS[interleave]
    values = np.fromfile(data, dtype, math.prod(shape), offset=offset)
    return values.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def _calibrate(cube: np.ndarray, header: Path, fields: dict[str, str]) -> None:
    if (factor := float(fields.get("reflectance scale factor", 1))) not in (0, 1):
        cube /= factor
        return
    for key, apply in (("data gain values", np.multiply), ("data offset values", np.add)):
        if (by_band := _band_list(header, fields, key, cube.shape[2])) is not None:
            apply(cube, by_band, out=cube)


def _blank_no_data(cube: np.ndarray, mark: float) -> None:
    marked = cube == cube.dtype.type(mark)
    # Zero is also a measurement, so it means no data only where the whole pixel has it.
    cube[marked.all(axis=2) if mark == 0 else marked] = np.nan


def _band_list(header: Path, fields: dict[str, str], key: str, bands: int) -> np.ndarray | None:
    if not fields.get(key):
        return None
    values = np.array(fields[key].replace(",", " ").split(), dtype=float)
    if len(values) != bands:
        raise InputError(f"{header} lists {len(values)} values of '{key}' for {bands} bands")
    return values
