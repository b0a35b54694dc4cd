"""Mutational signatures: a Poisson fit of a catalogue's counts."""

import numpy as np
from numpy.typing import NDArray

from partwise.applications.genes.reference import aligned, match, refuse_repeats
from partwise.applications.genes.result import GeneFit
from partwise.applications.genes.search import Search
from partwise.applications.genes.source import Source
from partwise.applications.shares import proportions
from partwise.data import Labelled, observe
from partwise.errors import InputError
from partwise.fitting.transform import project
from partwise.models.scaling import unit_rows

SURVEYED_SAMPLES = 500  # over all the repeats of a survey


def signatures(source: Source, reference: Labelled | None, search: Search) -> GeneFit:
    counts, types = source.dense(), source.features
    observe(Labelled(counts, source.samples, types), "kl")
    refuse_repeats(types, "the catalogue")
    profiles, names = aligned(reference, types) if reference else (np.empty(0), [])
    present = np.nansum(counts, axis=1) > 0
    if present.sum() < 2:
        raise InputError("fewer than two samples have any mutations")
    treatment = ["The counts were fitted as they are, under a Poisson model (the KL loss)."]
    tempered = _tempered(counts[present], np.array(source.samples)[present], treatment)
    # In a small cohort a few counts carry a signature, and a fold's error turns on which it hides.
    repeats = int(np.clip(SURVEYED_SAMPLES // len(tempered), 5, 20))
    # The Poisson model fits a catalogue well enough for held-out error to settle the rank alone.
    survey, consensuses, rank = search.run(tempered, least_stability=-1, repeats=repeats, loss="kl")
    found = consensuses[rank]
    treatment.append(f"The signatures are the best of {len(found.losses)} fits from random starts.")
    H = proportions(found.best.H)
    W = project(counts, H, loss="kl")
    order = np.argsort(-W.sum(axis=0), kind="stable")
    W, H = W[:, order], H[order]
    model = np.where(np.isnan(counts), 0, W @ H)
    return GeneFit(
        "mutations",
        W,
        H,
        source.samples,
        types,
        np.where(present, W.argmax(axis=1) + 1, 0),
        found.component_stability[order],
        source.notes + treatment,
        consensuses,
        survey,
        reconstruction=(unit_rows(np.nan_to_num(counts)) * unit_rows(model)).sum(axis=1),
        matches=[match(row, profiles, names) for row in H if names],
    )


def _tempered(counts: NDArray, samples: NDArray, treatment: list[str]) -> NDArray:
    """Samples beyond Tukey's far fence scaled down to it, lest they draw signatures to them."""
    totals = np.nansum(counts, axis=1)
    low, high = np.quantile(totals, [0.25, 0.75])
    ceiling = max(high + 3 * (high - low), 2 * high)
    if len(heavy := samples[totals > ceiling]):
        treatment.append(
            f"Hypermutated samples counted for {ceiling:,.0f} mutations each while the signatures"
            f" were sought, and in full for their exposures: {', '.join(heavy[:10])}"
            + (f" and {len(heavy) - 10} more." if len(heavy) > 10 else ".")
        )
    return counts * np.minimum(1, ceiling / totals[:, None])
