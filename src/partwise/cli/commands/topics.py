"""Find the topics of a collection of texts, or place new texts in a saved model.

DOCUMENTS is a folder with one document a file, a table with a column of texts, a .txt file
with one document a line, or a matrix of counts with documents as rows.
Writes W.csv, H.csv, clusters.csv, topics.csv, documents.csv, model.npz and report.html.
"""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

import numpy as np

from partwise import files
from partwise.applications.topics import Topics, load_topics, topics, topics_page
from partwise.applications.topics.weighting import distinct_terms
from partwise.cli import options, results
from partwise.errors import InputError

FITTING = ("rank", "default_stops", "min_documents", "max_terms", "restarts")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("documents", type=Path, metavar="DOCUMENTS", help="a folder, a table or a count matrix")
    options.add_rank(parser, required=False, noun="topics")
    add("--model", type=Path, metavar="FILE", help="place the documents in this saved model")
    add("--text-column", metavar="NAME", help="the column of texts (default: the longest)")
    add(
        "--label-column",
        metavar="NAME",
        help="the column of names (default: id, name or the first)",
    )
    add("--stop-words", type=Path, metavar="FILE", help="a file of more words to leave out")
    add(
        "--no-default-stops",
        dest="default_stops",
        action="store_false",
        default=None,
        help="do without the built-in stop words",
    )
    count = partial(add, type=options.positive, metavar="N")
    count("--min-documents", help="keep terms found in this many documents (default: 2)")
    count("--max-terms", help="keep this many of the commonest terms (default: 50000)")
    count("--restarts", help="keep the best of this many fits (default: 4 to 8)")
    options.add_memory(parser)
    options.add_reading(parser)
    options.add_output(parser)


def run(args: Namespace) -> None:
    inputs = [args.documents, args.model, args.stop_words]
    writes = ["W.csv", "clusters.csv", "documents.csv", "report.html"]
    with files.output_folder(args.out, inputs=inputs, writes=writes) as out:
        found = _find(args)
        _write_documents(out, found)
        if not args.model:
            _write_topics(out, found)
        page = topics_page(found, source=args.documents.name, warnings=args.warnings)
        page.save(out.path("report.html"))
    lines = (
        f"{number:3} {found.sizes[number - 1]:7,} documents  {' '.join(terms)}"
        for number, terms in enumerate(found.model.top_terms(8), 1)
    )
    results.announce(out, found.survey.verdict if found.survey else None, *lines)


def _find(args: Namespace) -> Topics:
    reading = options.reading(args) | options.given(args, "text_column", "label_column", "memory")
    settings = options.given(args, *FITTING)
    if args.stop_words:
        settings["stop_words"] = files.read_text(args.stop_words).replace(",", " ").split()
    if args.model and settings:
        raise InputError("--model fixes the topics and their terms, so takes no option of fitting")
    if args.model:
        return load_topics(args.model).place(args.documents, **reading)
    if args.rank is None:
        raise InputError("give --rank to find topics, or --model to use those of a saved model")
    return topics(args.documents, seed=args.seed, **settings, **reading)


def _write_documents(out: files.Output, found: Topics) -> None:
    names = results.numbered("topic", len(found.model.H))
    out.write_matrix("W.csv", found.W, found.labels, names, corner="document")
    clusters = {"document": found.labels, "cluster": found.clusters}
    out.write_table("clusters.csv", clusters)
    details = {
        "share": found.W[np.arange(len(found.W)), found.clusters - 1],
        "terms": distinct_terms(found.counts),
        "empty": np.where(found.empty, "yes", "no").tolist(),
    }
    out.write_table("documents.csv", clusters | details)


def _write_topics(out: files.Output, found: Topics) -> None:
    model = found.model
    names = results.numbered("topic", len(model.H))
    out.write_matrix("H.csv", model.H, names, model.terms, corner="topic")
    summary = {
        "topic": np.arange(1, len(names) + 1),
        "documents": found.sizes,
        "coherence": found.coherence,
        "top_terms": [" ".join(terms) for terms in model.top_terms(20)],
        "typical_documents": [
            "; ".join(found.labels[r] for r in rows) for rows in found.typical(5)
        ],
    }
    out.write_table("topics.csv", summary)
    model.save(out.path("model.npz"))
