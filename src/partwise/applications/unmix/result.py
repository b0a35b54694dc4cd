"""What unmixing finds, and its files."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.files import Cube, Output
from partwise.selection import RankSurvey

FILES = [
    "W.csv",
    "H.csv",
    "fractions.csv",
    "matches.csv",
    "spikes.csv",
    "anomalies.csv",
    "abundances.hdr",
    "abundances.img",
]


class Match(NamedTuple):
    component: str
    reference: str
    angle: float  # in degrees


@dataclass(frozen=True, eq=False, repr=False)
class Unmixing:
    """mixtures ≈ abundances @ spectra, less any baseline. NaN marks what had no data.

    `case` is "pure" if the spectra are means of `pure_counts` pure samples; "purest" if they are
    means of samples that may not be wholly pure; "mixed" if those with a count of zero were
    extrapolated; and "known" if all were given. `amounts` is "fractions" under closure, "absolute"
    if all spectra were given, and otherwise "relative".
    """

    abundances: NDArray  # (samples, rank); pixels in row-major order
    spectra: NDArray  # (rank, bands)
    names: list[str]
    mixtures: Cube
    case: str
    amounts: str
    pure_counts: NDArray
    residuals: NDArray  # each sample's RMS misfit
    error: float  # |residual| / |mixtures|
    notes: list[str]  # what was done to the data
    anomalies: NDArray  # the samples that had no say in the spectra
    spikes: NDArray  # (count, 2): the sample and band of each entry that was replaced
    baseline: NDArray | None  # the mean of those removed
    matches: list[Match]  # the closest library spectra to each component, best first
    matched_spectra: NDArray | None  # (rank, bands): the best of them
    survey: RankSurvey | None

    def __repr__(self) -> str:
        samples, rank = self.abundances.shape
        return f"<Unmixing of {samples:,} spectra at rank {rank}: {self.case}>"

    @property
    def wavelengths(self) -> NDArray | None:
        return self.mixtures.wavelengths

    @property
    def fractions(self) -> NDArray:
        """Each sample's abundances over their sum, which takes out shading and dilution."""
        totals = self.abundances.sum(axis=1, keepdims=True)
        return self.abundances / np.where(totals > 0, totals, 1)

    @property
    def maps(self) -> NDArray | None:
        """(lines, samples, rank), if the mixtures are an image."""
        shape = self.mixtures.shape
        return None if shape is None else self.abundances.reshape(*shape, -1)

    @property
    def verdict(self) -> str:
        """Where the spectra come from."""
        noun = "sample" if self.mixtures.shape is None else "pixel"
        averaged = ", ".join(np.array(self.names)[self.pure_counts > 0])
        but = f" (all but {averaged})" if averaged else ""
        return {
            "pure": f"Pure {noun}s were found: each spectrum comes from the purest {noun}s.",
            "purest": f"Each spectrum is the mean of the purest {noun}s. The materials vary, so the"
            f" data cannot show whether those {noun}s are wholly pure.",
            "mixed": f"Not every component has a pure {noun}, so the spectra{but} are extrapolated"
            " to the tightest set that encloses the data. Check them against references.",
            "known": "All spectra were given; only their amounts were fitted.",
        }[self.case]

    @property
    def meaning(self) -> str:
        """What the abundances measure."""
        return {
            "fractions": "Amounts are fractions that sum to one, as closure assumes.",
            "absolute": "Amounts are multiples of the given spectra, in those spectra's units.",
            "relative": "Amounts are only relative: an unknown spectrum has no known strength, so"
            " compare one component across samples, not one component with another.",
        }[self.amounts]

    def write(self, out: Output) -> None:
        """Write those of FILES that apply."""
        rows, bands = self.mixtures.row_labels, self.mixtures.column_labels
        corner = "sample" if self.mixtures.shape is None else "pixel"
        out.write_matrix("W.csv", self.abundances, rows, self.names, corner=corner)
        out.write_matrix("fractions.csv", self.fractions, rows, self.names, corner=corner)
        out.write_matrix("H.csv", self.spectra, self.names, bands, corner="component")
        if self.matches:
            columns = zip(*self.matches, strict=True)
            out.write_table(
                "matches.csv", dict(zip(Match._fields, map(list, columns), strict=True))
            )
        if len(self.spikes):
            where = {corner: _at(rows, self.spikes[:, 0]), "band": _at(bands, self.spikes[:, 1])}
            out.write_table("spikes.csv", where)
        if len(self.anomalies):
            out.write_table("anomalies.csv", {corner: _at(rows, self.anomalies)})
        if (maps := self.maps) is not None:
            maps.transpose(2, 0, 1).astype("<f4").tofile(out.path("abundances.img"))
            out.write_text("abundances.hdr", _envi_header(maps.shape, self.names))


def _at(labels: list[str] | None, places: NDArray) -> list[str | int]:
    return [labels[place] if labels else place + 1 for place in places.tolist()]


def _envi_header(shape: tuple[int, ...], names: list[str]) -> str:
    plain = (" ".join(name.translate(str.maketrans("{},", "() ")).split()) for name in names)
    fields = {
        "lines": shape[0],
        "samples": shape[1],
        "bands": shape[2],
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": 4,
        "interleave": "bsq",
        "byte order": 0,
        "band names": "{" + ", ".join(plain) + "}",
    }
    return "ENVI\n" + "".join(f"{name} = {value}\n" for name, value in fields.items())
