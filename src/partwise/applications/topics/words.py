"""Texts into counts of words, in English, Korean, Japanese, Chinese, or a mixture.

Each script is split by the tool that suits it, so no language has to be named or guessed.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial
from importlib.resources import files
from itertools import starmap
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from partwise import sparse
from partwise.applications.parallel import in_parallel
from partwise.applications.topics.batches import Counts, kept, mapped
from partwise.files import require
from partwise.scale import Blocks

HANGUL = r"\p{Hangul}"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}--[{HANGUL}{UNSPACED}]]"
SPACED_WORD = rf"{LETTER}{{2,}}"
CONTRACTION = r"(?:\w+n['\u2019]t|['\u2019](?:ll|re|ve))\b"
HTML_TAG = r"(?i)</?[a-z][a-z0-9]*(?: [^<>]*=[^<>]*| ?/)?>"
WEB_LITTER = r"&#?[a-z0-9]+;|https?://[!-~]+"
# Numbers, lone letters, and the scraps of hiragana that Japanese inflection leaves behind.
NOT_A_WORD = r"^(?:[^\p{L}]+|\p{Hiragana}{1,4}|[^\p{Han}\p{Hangul}])$"
KOREAN_CONTENT = {"NNG", "NNP", "XR"}  # Common nouns, proper nouns and roots.
BATCH = 2_000_000  # Characters.
BYTES_PER_CHARACTER = 100  # Of the limit, while a batch is split and counted.
MOST_TERMS = 2**31 - 1  # The width of the counts until all terms are known.

_korean_lock = Lock()  # There is one analyser, and it has threads of its own.


def default_stop_words() -> set[str]:
    lines = (files(__package__) / "stop_words.txt").read_text("utf-8").splitlines()
    return {word for line in lines if not line.startswith("#") for word in line.split()}


def count_words(
    texts: Iterable[str], stop_words: Collection[str], memory: int | None = None
) -> tuple[Counts, list[str]]:
    """Counts, shape (texts, terms), and the terms in sorted order.

    Texts are taken a batch at a time. Given a `memory` limit, the counts are kept on disk.
    """
    known = pl.DataFrame(schema={"term": pl.String})  # In the order of the columns.
    count = partial(_count, dropped=normalise(pl.Series(list(stop_words), dtype=pl.String)))
    size = BATCH if memory is None else min(BATCH, memory // BYTES_PER_CHARACTER)

    def in_known_columns(counts: sparse.csr_array, terms: pl.DataFrame) -> sparse.csr_array:
        nonlocal known
        known = pl.concat([known, terms.join(known, on="term", how="anti")], rechunk=True)
        places = terms.join(known.with_row_index(), on="term", maintain_order="left")["index"]
        return _renumbered(counts, places.to_numpy(), MOST_TERMS)

    counted = (map if memory else in_parallel)(count, _batches(texts, size))
    blocks = starmap(in_known_columns, counted)
    counts = Blocks.keep(blocks, memory) if memory else sparse.vstack(list(blocks), format="csr")
    places = known["term"].rank("ordinal").to_numpy() - 1
    counts = kept(mapped(counts, lambda batch: _renumbered(batch, places, len(known))))
    return counts, known["term"].sort().to_list()


def _renumbered(counts: sparse.csr_array, places: NDArray, width: int) -> sparse.csr_array:
    entries = counts.data.copy(), places.astype(np.int32)[counts.indices], counts.indptr
    return sparse.csr_array(entries, shape=(counts.shape[0], width))


def normalise(texts: pl.Series) -> pl.Series:
    """One spelling for full-width, decomposed and capital letters."""
    return texts.str.normalize("NFKC").str.to_lowercase()


def _batches(texts: Iterable[str], characters: int) -> Iterator[pl.Series]:
    batch, length = [], 0
    for text in texts:
        batch.append(text)
        if (length := length + len(text) + 1) >= characters:
            yield pl.Series(batch, dtype=pl.String)
            batch, length = [], 0
    if batch:
        yield pl.Series(batch, dtype=pl.String)


def _count(texts: pl.Series, dropped: pl.Series) -> tuple[sparse.csr_array, pl.DataFrame]:
    """One batch's counts, and the terms of its columns.

    What stands between spaces recurs often, so each such chunk is split into words only once.
    """
    chunks = texts.str.replace_all(HTML_TAG, " ").str.split(" ")
    distinct = chunks.explode().unique()
    uses = _tally(chunks, distinct)
    spelled = normalise(distinct)
    found = [_split(spelled)]
    if spelled.str.contains(HANGUL).any():  # Its analyser needs whole sentences.
        with _korean_lock:
            found.append(_split_korean(normalise(texts)))
        uses = sparse.hstack([uses, sparse.eye_array(len(texts), dtype=np.float32)], "csr")
    words = pl.concat(found)
    terms = words.explode().drop_nulls().unique()
    terms = terms.filter(~terms.str.contains(NOT_A_WORD) & ~terms.is_in(dropped.implode()))
    return uses @ _tally(words, terms), terms.to_frame("term")


def _tally(lists: pl.Series, wanted: pl.Series) -> sparse.csr_array:
    """How often each list holds each of `wanted`, as entries of 1 that add up."""
    found = lists.to_frame("item").with_row_index("row").explode("item")
    known = wanted.to_frame("item").with_row_index("column")
    pairs = found.join(known, on="item", maintain_order="left")
    rows, columns = (pairs[name].to_numpy().astype(np.int32) for name in ("row", "column"))
    starts = rows.searchsorted(np.arange(len(lists) + 1, dtype=np.int32)).astype(np.int32)
    entries = np.ones(len(rows), np.float32), columns, starts
    return sparse.csr_array(entries, shape=(len(lists), len(wanted)))


def _split(chunks: pl.Series) -> pl.Series:
    """Each chunk's words, as a list, but for Korean ones."""
    words = chunks.str.replace_all(f"{WEB_LITTER}|{CONTRACTION}", " ").str.extract_all(SPACED_WORD)
    if not chunks.str.contains(f"[{UNSPACED}]").any():
        return words
    breakers = require("icu4py.breakers", "text", "Japanese or Chinese text")
    runs = chunks.str.replace_all(f"[^{UNSPACED}]+", " ").str.strip_chars()
    return words.list.concat(_as_lists(run and breakers.WordBreaker(run, "und") for run in runs))


def _split_korean(texts: pl.Series) -> pl.Series:
    korean = texts.str.contains(HANGUL)
    analysed = _korean_analyser().tokenize(
        text if wanted else "" for text, wanted in zip(texts, korean, strict=True)
    )
    return _as_lists(
        (token.form for token in tokens if token.tag in KOREAN_CONTENT) for tokens in analysed
    )


def _as_lists(words: Iterable[Iterable[str]]) -> pl.Series:
    return pl.Series(list(map(list, words)), dtype=pl.List(pl.String))


@cache
def _korean_analyser() -> Any:
    kiwi = require("kiwipiepy", "text", "Korean text")
    return kiwi.Kiwi(load_multi_dict=False, load_typo_dict=False)
