"""Mutation types by name, and signatures compared with a reference."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise.applications.shares import proportions
from partwise.data import Labelled
from partwise.errors import InputError
from partwise.selection import similarities

# Substitutions of one or two bases in any notation, and SigProfiler's names for indels.
MUTATION_TYPE = re.compile(r"[ACGT]>[ACGT]|\d:(DEL|INS):[CTRM]:\d", re.IGNORECASE)
SPELLINGS = [
    re.compile(r"(?P<left>[ACGT])[\[(](?P<old>[CT])>(?P<new>[ACGT])[\])](?P<right>[ACGT])"),
    re.compile(r"(?P<old>[CT])>(?P<new>[ACGT])[^ACGT]+(?P<left>[ACGT])[CT.](?P<right>[ACGT])"),
    re.compile(
        r"(?P<left>[ACGT])(?P<old>[CT])(?P<right>[ACGT])>(?P=left)(?P<new>[ACGT])(?P=right)"
    ),
]
MOST_IN_MIXTURE = 3
WORTHWHILE_GAIN = 0.01


@dataclass(frozen=True, eq=False)
class Match:
    """The reference signature nearest to one that was found, and its cosine similarity.

    `mixture` holds the shares of up to three reference signatures that together come nearer.
    """

    name: str
    cosine: float
    profile: NDArray
    mixture: dict[str, float]
    mixture_cosine: float

    @property
    def recipe(self) -> str:
        return " + ".join(f"{share:.0%} {name}" for name, share in self.mixture.items())


def are_mutation_types(labels: list[str] | None) -> bool:
    sample = (labels or [])[:200]
    return sum(bool(MUTATION_TYPE.search(label)) for label in sample) > len(sample) / 2


def standard_name(label: str) -> str:
    """A[C>T]G for each spelling of that substitution, such as "C>T ACG" or "ACG>ATG"."""
    name = label.strip().upper()
    for spelling in SPELLINGS:
        if found := spelling.search(name):
            # Text around the match tells finer types apart, as in T:A[C>T]G or AA[C>T]GG.
            standard = "{left}[{old}>{new}]{right}".format(**found.groupdict())
            return name.replace(found[0], standard)
    return name


def aligned(reference: Labelled, types: list[str]) -> tuple[NDArray, list[str]]:
    """The profiles (signatures, `types`) and their names, however the reference lists them."""
    wanted = list(map(standard_name, types))
    sides = [reference.row_labels or [], reference.column_labels or []]
    places = [{standard_name(label): at for at, label in enumerate(side)} for side in sides]
    axis = int(np.argmax([len(side.keys() & set(wanted)) for side in places]))
    if absent := [name for name, key in zip(types, wanted, strict=True) if key not in places[axis]]:
        raise InputError(
            f"the reference lacks {len(absent)} of the catalogue's {len(types)} mutation types,"
            f" such as {absent[0]!r}"
        )
    refuse_repeats(sides[axis], "the reference")
    values = np.take(reference.values, [places[axis][key] for key in wanted], axis=axis)
    values = values.T if axis == 0 else values
    if not (values >= 0).all():
        raise InputError("the reference has empty or negative entries")
    names = sides[1 - axis] or [str(number + 1) for number in range(len(values))]
    if unused := len(sides[axis]) - len(types):
        warnings.warn(f"the reference has {unused} types that the catalogue lacks", stacklevel=2)
    return proportions(values), names


def refuse_repeats(types: list[str], owner: str) -> None:
    name, count = Counter(map(standard_name, types)).most_common(1)[0]
    if count > 1:
        raise InputError(f"{owner} lists the mutation type {name!r} {count} times")


def match(signature: NDArray, profiles: NDArray, names: list[str]) -> Match:
    """Compare one signature (types,) with `profiles` (signatures, types) that each sum to 1."""
    cosines = similarities([signature], profiles)[0]
    nearest = int(cosines.argmax())
    chosen, amounts, cosine = [nearest], np.ones(1), cosines[nearest]
    while len(chosen) < MOST_IN_MIXTURE:
        trials = [_blend(signature, profiles[[*chosen, other]]) for other in range(len(profiles))]
        best = int(np.argmax([trial_cosine for trial_cosine, _ in trials]))
        if trials[best][0] < cosine + WORTHWHILE_GAIN:
            break
        chosen.append(best)
        cosine, amounts = trials[best]
    shares = {names[chosen[at]]: float(amounts[at] / amounts.sum()) for at in (-amounts).argsort()}
    mixture = {name: share for name, share in shares.items() if share > 0}
    return Match(names[nearest], float(cosines[nearest]), profiles[nearest], mixture, float(cosine))


def _blend(signature: NDArray, profiles: NDArray) -> tuple[float, NDArray]:
    from scipy.optimize import nnls

    amounts = nnls(profiles.T, signature)[0]
    residual = np.linalg.norm(amounts @ profiles - signature)  # SciPy's own can be off on ties
    return float(np.sqrt(max(1 - residual**2 / (signature @ signature or 1), 0))), amounts
