"""A topic model, and documents placed in it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.applications.shares import proportions
from partwise.applications.topics import clusters, weighting
from partwise.applications.topics.batches import Counts, by_row, mapped, summed
from partwise.applications.topics.corpus import Corpus, as_corpus
from partwise.caching import cached_property
from partwise.errors import InputError, some
from partwise.fitting.transform import project
from partwise.selection import RankSurvey
from partwise.storage import StrPath, read_archive, write_archive

KIND = "topic model"
COHERENT_TERMS = 10


@dataclass(frozen=True, eq=False)
class TopicModel:
    """What is saved: `H` (topics, terms), whose rows sum to 1, and how documents are weighed.

    `columns` are the kept columns of a count matrix that named no terms, out of `width`.
    """

    H: NDArray
    terms: list[str]
    idf: NDArray
    cluster_counts: NDArray
    columns: NDArray
    width: int | None

    def top_terms(self, count: int = 10) -> list[list[str]]:
        """Each topic's heaviest terms."""
        return [[self.terms[at] for at in row[:count]] for row in self.ranked_columns]

    def __repr__(self) -> str:
        return f"<TopicModel: {len(self.H)} topics of {len(self.terms):,} terms>"

    @cached_property
    def ranked_columns(self) -> list[NDArray]:
        """The columns that each topic uses, heaviest first."""
        used = map(np.flatnonzero, self.H)
        return [
            at[np.argsort(-row[at], kind="stable")] for row, at in zip(self.H, used, strict=True)
        ]

    def place(self, documents: Any, **reading: Any) -> "Topics":
        """Place new documents, given in any of the ways that `topics` takes."""
        corpus = as_corpus(documents, (), **reading)
        selector = self._selector(corpus)
        counts = mapped(corpus.counts, lambda batch: batch @ selector)
        filled = find_filled(counts, corpus.labels, "none of the model's terms")
        damped = mapped(counts, weighting.damp)
        weights = by_row(damped, lambda X, _: project(weighting.tf_idf(X, self.idf), self.H))
        shares = proportions(weights)
        found = clusters.assign(damped, shares, self.cluster_counts)
        return Topics(self, corpus, counts, shares, filled * (found + 1))

    def save(self, path: StrPath) -> None:
        arrays = {name: getattr(self, name) for name in ("H", "idf", "cluster_counts", "columns")}
        write_archive(path, KIND, arrays, {"terms": self.terms, "width": self.width})

    def _selector(self, corpus: Corpus) -> sparse.csr_array:
        """The matrix that takes the corpus's columns to this model's."""
        width = corpus.counts.shape[1]
        if corpus.terms is None and self.width == width:
            sources, targets = self.columns, np.arange(len(self.columns))
        elif corpus.terms is not None and self.width is None:
            places = {term: place for place, term in enumerate(self.terms)}
            # Texts are put in lower case, and the names of a matrix's columns need not be.
            folded = {term.lower(): place for term, place in places.items()}
            found = (places.get(term, folded.get(term.lower(), -1)) for term in corpus.terms)
            matches = np.fromiter(found, int)
            sources, targets = np.flatnonzero(matches >= 0), matches[matches >= 0]
        else:
            fitted = "named terms" if self.width is None else f"{self.width:,} unnamed columns"
            given = f"{width:,} unnamed columns" if corpus.terms is None else "named terms"
            raise InputError(f"the model was fitted to {fitted}, but these documents have {given}")
        ones = np.ones(len(sources), np.float32)
        return sparse.csr_array((ones, (sources, targets)), shape=(width, len(self.terms)))


@dataclass(frozen=True, eq=False)
class Topics:
    """Documents among topics.

    `W` (documents, topics) holds each document's shares of the topics. `clusters` count from 1.
    A document with no usable term has shares of zero and cluster 0. `counts` (documents, terms)
    covers the model's terms. `survey` is there if the number of topics was chosen.
    """

    model: TopicModel
    corpus: Corpus
    counts: Counts
    W: NDArray
    clusters: NDArray
    survey: RankSurvey | None = None

    @property
    def labels(self) -> list[str]:
        return self.corpus.labels

    @property
    def empty(self) -> NDArray:
        return self.clusters == 0

    @property
    def sizes(self) -> NDArray:
        """The number of documents in each topic's cluster."""
        return np.bincount(self.clusters, minlength=len(self.model.H) + 1)[1:]

    def typical(self, count: int = 3) -> list[NDArray]:
        """For each topic, the rows of its cluster that are nearest to it, leaving out copies."""
        nearest = []
        for number in range(1, len(self.model.H) + 1):
            members = np.flatnonzero(self.clusters == number)
            _, firsts = np.unique(-self._closeness[members], return_index=True)
            nearest.append(members[firsts[:count]])
        return nearest

    def __repr__(self) -> str:
        return f"<Topics: {len(self.labels):,} documents in {len(self.model.H)} topics>"

    @cached_property
    def coherence(self) -> NDArray:
        """Each topic's mean NPMI between its top terms: 1 if always together, 0 if by chance."""
        tops = [columns[:COHERENT_TERMS] for columns in self.model.ranked_columns]
        union = np.unique(np.concatenate(tops))
        joint = summed(self.counts, lambda batch: _together(batch[:, union])) / len(self.W)
        places = (union.searchsorted(top) for top in tops)
        return np.array([_mean_npmi(joint[at][:, at].toarray()) for at in places])

    @cached_property
    def _closeness(self) -> NDArray:
        """Each document's product with its own topic, which in a cluster ranks as cosines do."""

        def products(batch: sparse.csr_array, rows: slice) -> NDArray:
            weighted = weighting.tf_idf(weighting.damp(batch), self.model.idf)
            return (weighted @ self.model.H.T)[np.arange(batch.shape[0]), self.clusters[rows] - 1]

        return by_row(self.counts, products)


def load_topics(path: StrPath) -> TopicModel:
    """Open a model that `TopicModel.save` or `partwise topics` wrote."""
    archive = read_archive(path, kind=KIND)
    parts: dict[str, Any] = {**archive.arrays, **archive.metadata}
    try:
        return TopicModel(**parts)
    except TypeError:
        raise InputError(f"{path} is damaged: it lacks a part of the topic model") from None


def find_filled(counts: Counts, labels: list[str], lack: str) -> NDArray:
    """Which documents hold a term. The others are named in a warning."""
    filled = weighting.distinct_terms(counts) > 0
    if not filled.any():
        raise InputError(f"the documents hold {lack}")
    if empty := [labels[row] for row in np.flatnonzero(~filled)]:
        count = f"{len(empty):,} of {len(labels):,}"
        message = f"Documents with {lack} ({count}) are put in cluster 0. Labels: {some(empty)}."
        warnings.warn(message, stacklevel=3)
    return filled


def _together(counts: sparse.csr_array) -> sparse.csr_array:
    present = counts.sign().astype(float)
    return (present.T @ present).tocsr()


def _mean_npmi(together: NDArray) -> float:
    """From the share of documents that hold each pair of terms."""
    first, second = np.triu_indices(len(together), 1)
    joint, chance = together[first, second], together[first, first] * together[second, second]
    scores = np.where(joint > 0, 1.0, -1.0)
    between = (joint > 0) & (joint < 1)
    scores[between] = np.log(joint[between] / chance[between]) / -np.log(joint[between])
    return float(scores.mean()) if scores.size else np.nan
