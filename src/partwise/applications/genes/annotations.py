"""Results in AnnData's slots."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.applications.genes.result import GeneFit
from partwise.errors import InputError


def annotate(fit: GeneFit, adata: Any, key: str) -> None:
    """Cells and genes that the fit did not see get NaN."""
    import pandas as pd

    cells = _places(fit.samples, list(adata.obs_names), "cell")
    genes = _places(fit.features, list(adata.var_names), "gene")
    filled = slots(fit, key)
    for slot, places in [("obsm", cells), ("varm", genes)]:
        for name, values in filled[slot].items():
            getattr(adata, slot)[name] = np.where(places[:, None] < 0, np.nan, values[places])
    codes = np.where(cells < 0, -1, fit.clusters[cells] - 1)
    adata.obs[key] = pd.Categorical.from_codes(codes, fit.names)
    adata.uns.update(filled["uns"])


def slots(fit: GeneFit, key: str) -> dict[str, dict[str, Any]]:
    scores = {} if fit.scores is None else {f"{key}_scores": fit.scores.T}
    facts = {"names": fit.names, "stability": fit.stability, "treatment": fit.treatment}
    return {
        "obsm": {f"X_{key}": fit.W},
        "varm": {key: fit.H.T, **scores},
        "uns": {key: {**facts, "top_genes": fit.top_genes()}},
    }


def _places(known: list[str], wanted: list[str], noun: str) -> NDArray:
    """Where each of `wanted` is in `known`, or -1."""
    if known == wanted:
        return np.arange(len(known))
    counts = Counter(known)
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise InputError(f"the {noun} name {repeated[0]!r} is not unique, so it cannot be matched")
    index = {name: place for place, name in enumerate(known)}
    places = np.array([index.get(name, -1) for name in wanted])
    if (places < 0).all():
        raise InputError(f"the AnnData object has none of the {noun} names, such as {known[0]!r}")
    return places
