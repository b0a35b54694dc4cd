"""The report of a `GeneFit`."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from partwise import report
from partwise.applications.genes.reference import standard_name
from partwise.applications.genes.result import NOUNS, GeneFit
from partwise.applications.genes.search import LEAST_STABILITY
from partwise.applications.shares import proportions
from partwise.report.selection import consensus_map, consensus_section, survey_section
from partwise.selection import sparseness

TITLES = {"bulk": "Metagenes", "cells": "Cell programs", "mutations": "Mutational signatures"}
MOST_NAMED = 100
POOR_RECONSTRUCTION = 0.9


def genes_page(fit: GeneFit, name: str = "", warnings: Iterable[str] = ()) -> report.Page:
    page = report.Page(TITLES[fit.kind], subtitle=name)
    sizes = {
        "Cells" if fit.kind == "cells" else "Samples": len(fit.samples),
        "Mutation types" if fit.kind == "mutations" else "Genes": len(fit.features),
        "Rank": fit.rank,
        "Stability": f"{fit.stability.mean():.2f}",
    }
    page.add(report.figures(sizes), *map(report.warning, warnings), _instability(fit))
    if fit.kind == "mutations":
        page.section("Signatures", _signature_table(fit), *_spectra(fit))
        page.section("Exposures", *_exposures(fit))
    else:
        page.section(f"{NOUNS[fit.kind].title()}s", _program_table(fit), _markers(fit))
        page.section("Usages", *_usages(fit))
    if fit.kind == "bulk":
        fitted = [name for name, cluster in zip(fit.samples, fit.clusters, strict=True) if cluster]
        page.section(*consensus_section(fit.consensus, fitted))
    if fit.survey:
        page.section(*survey_section(fit.survey), *_consensus_by_rank(fit))
    return page.section("How the data was treated", *fit.treatment)


def _instability(fit: GeneFit) -> report.Block:
    shaky = [name for name, s in zip(fit.names, fit.stability, strict=True) if s < LEAST_STABILITY]
    advice = "Another rank may be more stable."
    return report.warning(f"Restarts disagree on {', '.join(shaky)}. {advice}") if shaky else None


def _program_table(fit: GeneFit) -> report.Block:
    members = "Cells led" if fit.kind == "cells" else "Samples"
    columns = {
        NOUNS[fit.kind].title(): range(1, fit.rank + 1),
        "Share": _shares(fit),
        members: np.bincount(fit.clusters, minlength=fit.rank + 1)[1:].tolist(),
        "Stability": [f"{value:.2f}" for value in fit.stability],
        "Sparseness": [f"{value:.2f}" for value in sparseness(fit.H)],
        "Top genes": [", ".join(genes) for genes in fit.top_genes(12).values()],
    }
    return report.table(list(columns), zip(*columns.values(), strict=True))


def _markers(fit: GeneFit) -> report.Block:
    assert fit.scores is not None
    genes = fit.top(np.clip(40 // fit.rank, 1, 8)).ravel()
    scores = fit.scores[:, genes].T
    return report.heatmap(
        scores / np.maximum(np.abs(scores).max(axis=1, keepdims=True), 1e-12),
        row_labels=[fit.features[gene] for gene in genes],
        column_labels=list(range(1, fit.rank + 1)),
        diverging=True,
        title="Top genes: each one's score, relative to its highest",
        x_label=NOUNS[fit.kind].title(),
    )


def _usages(fit: GeneFit) -> list[report.Block]:
    shares = proportions(fit.W)
    order = np.lexsort([-shares.max(axis=1), fit.clusters])
    noun = "Cells" if fit.kind == "cells" else "Samples"
    blocks: list[report.Block] = [
        report.heatmap(
            shares[order].T,
            row_labels=fit.names,
            column_labels=_names(fit, order),
            limits=(0, 1),
            x_label=f"{noun}, by cluster",
        )
    ]
    if fit.batches:
        means = proportions(fit.batches.sums(shares))
        labels = {"row_labels": fit.batches.names.tolist(), "x_label": NOUNS[fit.kind].title()}
        blocks += [
            "A component that one batch has to itself is either biology that the others lack, or"
            " a batch effect that rescaling the genes did not remove.",
            report.heatmap(means, title="Mean usage in each batch", **labels),
        ]
    return blocks


def _consensus_by_rank(fit: GeneFit) -> list[report.Block]:
    if len(fit.consensuses) < 2:
        return []
    curves = {
        measure.title(): [getattr(each, measure) for each in fit.consensuses.values()]
        for measure in ("cophenetic", "dispersion", "silhouette")
    }
    maps = (consensus_map(each, title=f"Rank {rank}") for rank, each in fit.consensuses.items())
    return [
        report.lines(
            curves,
            x=list(fit.consensuses),
            points=True,
            marks=[fit.rank],
            title="Consensus of the clusters",
            x_label="Rank",
        ),
        report.multiples(maps, columns=4),
    ]


def _signature_table(fit: GeneFit) -> report.Block:
    columns = {
        "Signature": range(1, fit.rank + 1),
        "Mutations": fit.W.sum(axis=0).round().astype(int).tolist(),
        "Share": _shares(fit),
        "Stability": [f"{value:.2f}" for value in fit.stability],
    }
    if fit.matches:
        columns["Nearest reference"] = [f"{m.name} ({m.cosine:.2f})" for m in fit.matches]
        columns["As a mixture"] = [f"{m.recipe} ({m.mixture_cosine:.2f})" for m in fit.matches]
    return report.table(list(columns), zip(*columns.values(), strict=True))


def _spectra(fit: GeneFit) -> list[report.Block]:
    """The field's plot: substitutions in order of class, then of context."""
    types = np.array([standard_name(name) for name in fit.features])
    classes = np.array([name.partition("[")[2].partition("]")[0] for name in types])
    order = np.lexsort([types, classes]) if classes.all() else np.arange(len(types))
    contexts = [re.sub(r"\[(\w+)>\w+\]", r"\1", name) for name in types[order]]
    charts: list[report.Block] = []
    for index, name in enumerate(fit.names):
        match = fit.matches[index] if fit.matches else None
        charts.append(
            report.bars(
                100 * fit.H[index, order],
                contexts,
                groups=classes[order] if classes.all() else None,
                dots=100 * match.profile[order] if match else None,
                title=name
                + (f"; dots are {match.name}, cosine {match.cosine:.2f}" if match else ""),
                y_label="% of mutations",
            )
        )
    return [report.multiples(charts, columns=1)]


def _exposures(fit: GeneFit) -> list[report.Block]:
    assert fit.reconstruction is not None
    order = np.argsort(-fit.W.sum(axis=1), kind="stable")
    names = _names(fit, order)
    poor = int(((fit.reconstruction < POOR_RECONSTRUCTION) & (fit.clusters > 0)).sum())
    return [
        report.heatmap(
            proportions(fit.W)[order].T,
            row_labels=fit.names,
            column_labels=names,
            limits=(0, 1),
            title="Each signature's share of a sample's mutations",
        ),
        report.bars(fit.W.sum(axis=1)[order], names, log_y=True, title="Mutations in each sample"),
        f"The cosine between a sample's catalogue and its reconstruction has a median of"
        f" {np.median(fit.reconstruction):.3f}, and is below {POOR_RECONSTRUCTION} in {poor}"
        f" of {len(order)} samples.",
    ]


def _shares(fit: GeneFit) -> list[str]:
    return [f"{share:.1%}" for share in fit.W.sum(axis=0) / fit.W.sum()]


def _names(fit: GeneFit, order: NDArray) -> list[str] | None:
    return [fit.samples[at] for at in order] if len(order) <= MOST_NAMED else None
