"""Finding the topics of a collection."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.applications.topics import weighting
from partwise.applications.topics.batches import kept, mapped
from partwise.applications.topics.clusters import pool
from partwise.applications.topics.corpus import Corpus, as_corpus
from partwise.applications.topics.model import TopicModel, Topics, find_filled
from partwise.applications.topics.search import choose_rank, search
from partwise.applications.topics.words import default_stop_words
from partwise.errors import InputError
from partwise.selection import Rank


def topics(
    documents: Any,
    rank: Rank,
    *,
    stop_words: Collection[str] = (),
    default_stops: bool = True,
    min_documents: int = 2,
    max_terms: int = 50_000,
    restarts: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> Topics:
    """Find `rank` topics (a number, a range or "auto") in a collection of documents.

    `documents` is the path of a folder of texts, of a table or of a count matrix; texts in a
    sequence, or in a mapping from their labels; a data frame; or counts (documents, terms).
    `reading` takes `text_column` and `label_column` for tables, a `memory` limit beyond which
    counts stay on disk, and the options of `read`.
    `stop_words` are left out, as are the built-in ones unless `default_stops` is false. The terms
    kept are the `max_terms` commonest of those in at least `min_documents` documents.
    `restarts` is the number of fits to choose from: by default 8, falling to 4 for a large job.
    """
    if isinstance(stop_words, str):
        raise InputError(f"stop_words is a collection of words, not the string {stop_words!r}")
    dropped = {*map(str.lower, stop_words), *(default_stop_words() if default_stops else ())}
    corpus = as_corpus(documents, dropped, **reading)
    columns, frequency = _vocabulary(corpus, dropped, min_documents, max_terms)
    counts = mapped(corpus.counts, lambda batch: batch[:, columns])
    filled = find_filled(counts, corpus.labels, "no usable term")
    usable = int(filled.sum())
    idf = np.log((1 + usable) / frequency, dtype=np.float32)
    damped = kept(mapped(counts, weighting.damp))
    X = kept(weighting.balance(mapped(damped, lambda batch: weighting.tf_idf(batch, idf))))

    rank, survey = choose_rank(X, damped, rank, seed)
    if rank > min(usable, len(columns)):
        raise InputError(
            f"{rank} topics are too many for {usable:,} usable documents and {len(columns):,} terms"
        )
    best = search(X, damped, rank, restarts, seed)

    order = np.argsort(-np.bincount(best.clusters[filled], minlength=rank), kind="stable")
    terms = [corpus.terms[at] if corpus.terms else str(at + 1) for at in columns]
    width = None if corpus.terms else corpus.counts.shape[1]
    # Without word counts, every cluster is equally likely, and the largest share decides.
    pooled = pool(damped, best.clusters, rank) * best.is_refined
    model = TopicModel(best.H[order], terms, idf, pooled[order], columns, width)
    numbers = filled * (order.argsort()[best.clusters] + 1)
    return Topics(model, corpus, counts, best.shares[:, order] * filled[:, None], numbers, survey)


def _vocabulary(
    corpus: Corpus, dropped: set[str], least: int, most: int
) -> tuple[NDArray, NDArray]:
    """The columns that are kept, and the number of documents that use each."""
    frequency = weighting.document_frequency(corpus.counts)
    frequency[[at for at, term in enumerate(corpus.terms or ()) if term.lower() in dropped]] = 0
    if not frequency.any():
        raise InputError(f"no words were found ({corpus.origin}), but for numbers and stop words")
    commonest = np.argsort(-frequency, kind="stable")[:most]
    columns = np.sort(commonest[frequency[commonest] >= max(least, 1)])
    if not columns.size:
        raise InputError(f"no term occurs in {least} documents or more; lower --min-documents")
    return columns, frequency[columns]
