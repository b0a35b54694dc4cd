import csv
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score

from partwise import InputError
from partwise.applications.topics import clusters, load_topics, search, tables, topics, words

SUBJECTS = {
    "sky": "planet orbit comet galaxy telescope nebula eclipse asteroid",
    "food": "flour butter oven recipe garlic simmer pastry onion",
    "law": "court judge verdict appeal witness statute jury lawyer",
}
COMMON = "the and of report people year small often"


def write_texts(count=20, seed=0):
    """Texts by label, where the label starts with the planted subject."""
    generator = np.random.default_rng(seed)
    return {
        f"{subject}/{number:02}.txt": " ".join(generator.choice(f"{own} {COMMON}".split(), 30))
        for subject, own in SUBJECTS.items()
        for number in range(count)
    }


def recovers_subjects(labels, found):
    return adjusted_rand_score([label.split("/")[0] for label in labels], found) == 1


def terms_of(text):
    return set(words.count_words([text], words.default_stop_words())[1])


def read_csv(path):
    return pd.read_csv(path, index_col=0, keep_default_na=False)


@pytest.fixture
def folder(tmp_path):
    for label, text in write_texts().items():
        (path := tmp_path / "texts" / label).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "texts"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The Court's judges didn't rule on COVID19 in 2020.", "court judges rule covid19"),
        ("ＡＢＣ " + unicodedata.normalize("NFD", "Café"), "abc café"),  # noqa: RUF001
        ('Fine<br />film&nbsp;<a href="x">https://a.org/bc</a> <old news>', "fine film old news"),
        ("政府は東京で経済の会議を開催しました。", "政府 東京 経済 会議 開催"),
        ("我们的政府在北京讨论经济问题。", "政府 北京 讨论 经济 问题"),
        ("정부는 서울에서 경제를 논의했습니다.", "정부 서울 경제 논의"),
        ("Python으로 통계를, Pythonで統計を", "python 통계 統計"),
    ],
)
def test_texts_are_split_into_real_words(text, expected):
    assert terms_of(text) == set(expected.split())


def test_a_missing_word_breaker_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    assert terms_of("plain english") == {"plain", "english"}
    with pytest.raises(InputError, match=r"partwise\[text\]"):
        terms_of("経済の会議")


def test_counts_agree_with_scikit_learn_across_batches(monkeypatch):
    monkeypatch.setattr(words, "BATCH", 7)
    texts = [""] * 7 + list(write_texts().values())
    counts, terms = words.count_words(texts, ["THE"])
    reference = CountVectorizer(stop_words=["the"]).fit(texts)
    assert terms == reference.get_feature_names_out().tolist()
    assert (counts != reference.transform(texts)).nnz == 0


def test_planted_topics_are_found():
    found = topics(write_texts(), 3)
    assert recovers_subjects(found.labels, found.clusters)
    top = {frozenset(terms) for terms in found.model.top_terms(8)}
    assert top == {frozenset(own.split()) for own in SUBJECTS.values()}
    assert found.W.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert found.model.H.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert (found.W.argmax(axis=1) + 1 == found.clusters).all()
    for number, rows in enumerate(found.typical(3), 1):
        assert found.clusters[rows].tolist() == [number] * 3


def test_fitting_leaves_the_counts_with_their_terms():
    texts = list(write_texts().values())
    found = topics(texts, 3)
    expected = CountVectorizer(vocabulary=found.model.terms).transform(texts)
    assert (found.counts != expected).nnz == 0
    assert (found.model.place(texts).counts != expected).nnz == 0


def test_a_small_topic_is_found_beside_a_large_one():
    texts = write_texts(200)
    kept = {label: texts[label] for label in texts if label.startswith("sky") or "/00" in label}
    kept |= {label: text for label, text in write_texts(8, seed=1).items() if "sky" not in label}
    found = topics(kept, 3)
    assert recovers_subjects(found.labels, found.clusters)


def test_faint_topics_keep_their_small_clusters():
    generator, zipf = np.random.default_rng(0), 1 / np.arange(10, 10_010)
    truth = np.repeat([0, 1, 2, 3], [500, 150, 80, 70])
    ranks = generator.choice(len(zipf), (len(truth), 150), p=zipf / zipf.sum())
    own = generator.permuted(np.tile(np.arange(len(zipf)), (4, 1)), axis=1)[truth[:, None], ranks]
    terms = np.where(generator.random(ranks.shape) < 0.2, own, ranks)
    counts = sparse.csr_array((np.ones(terms.size), (np.arange(800).repeat(150), terms.ravel())))
    found = topics(counts, 4)
    assert adjusted_rand_score(truth, found.clusters) > 0.98
    assert adjusted_rand_score(truth, found.model.place(counts).clusters) > 0.98


def test_the_number_of_topics_can_be_chosen():
    assert len(topics(write_texts(40), range(1, 7)).model.H) == 3


def test_coherence_is_one_for_terms_that_always_meet():
    found = topics(["oak elm ash"] * 4 + ["cod eel ray"] * 6, 2)
    assert found.coherence == pytest.approx([1, 1])
    assert found.clusters.tolist() == [2] * 4 + [1] * 6


def test_a_documents_own_rare_words_do_not_hold_it_in_the_wrong_cluster():
    shared = np.kron(np.eye(2), np.ones((10, 4)))
    counts = sparse.csr_array(np.hstack([shared, np.kron(np.eye(20), np.ones(12))]))
    start = np.repeat([[0.6, 0.4], [0.4, 0.6]], 10, axis=0)
    start[0] = [0.4, 0.6]
    assert clusters.refine(counts, start).tolist() == [0] * 10 + [1] * 10


def test_modularity_matches_that_of_the_explicit_graph():
    rows = np.random.default_rng(0).random((12, 5)) ** 4
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    rows[3], found = 0, np.arange(12) % 3
    graph = rows @ rows.T * (1 - np.eye(12))
    excess = graph - np.outer(graph.sum(axis=0), graph.sum(axis=0)) / graph.sum()
    expected = excess[found[:, None] == found].sum() / graph.sum()
    assert search.modularity(sparse.csr_array(rows), found) == pytest.approx(expected)


def test_a_folder_keeps_every_document(folder, partwise_cli, open_report):
    (folder / "blank.txt").write_text("")
    (folder / "stops.txt").write_text("And so it was, 42.")
    (folder / "sky/wide.txt").write_text("comet nebula orbit <i>x</i>", encoding="utf-16")
    (folder / "law/page.html").write_text("<style>oven{}</style><p class='flour'>jury &amp; judge")
    (folder / "scan.pdf").write_bytes(b"%PDF-1.4")
    (folder / ".DS_Store").write_bytes(b"\0\1")
    partwise_cli("topics", folder, "--rank", 3, "--out", folder / "out")
    run = partwise_cli("topics", folder, "--rank", 3, "--out", folder / "out")

    found, W = read_csv(run.out / "clusters.csv")["cluster"], read_csv(run.out / "W.csv")
    assert len(found) == len(W) == 64
    assert found.index[found == 0].tolist() == ["blank.txt", "stops.txt"]
    assert recovers_subjects(found.index[found > 0], found[found > 0])
    assert W.loc["blank.txt"].sum() == 0
    assert read_csv(run.out / "documents.csv").loc["blank.txt", "empty"] == "yes"
    assert read_csv(run.out / "documents.csv").loc["law/page.html", "terms"] == 2
    assert "scan.pdf" in run.stderr
    text = open_report(run.out / "report.html").find_element("tag name", "body").text
    assert all(word in text for word in ["blank.txt", "scan.pdf", "telescope", "subfolder"])


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.txt", "t.xlsx", "t.parquet"])
def test_a_tables_texts_and_labels_are_found(name, tmp_path, partwise_cli):
    texts = write_texts() | {"none": ""}
    bodies = [text.replace(" ", ', "so"\n', 1) for text in texts.values()]
    table, path = pd.DataFrame({"id": list(texts), "year": 2020, "body": bodies}), tmp_path / name
    if path.suffix in (".xlsx", ".parquet"):
        table.to_excel(path, index=False) if "x" in name else to_parquet(table, path)
    else:
        table.to_csv(path, index=False, sep="," if name == "t.csv" else "\t")
    found = read_csv(partwise_cli("topics", path, "--rank", 3).out / "clusters.csv")["cluster"]
    assert found.index.tolist() == list(texts)
    assert found["none"] == 0
    assert recovers_subjects(found.index[:-1], found[:-1])


def to_parquet(table, path):
    words.pl.DataFrame(table.to_dict("list")).write_parquet(path)


@pytest.mark.parametrize(("name", "header"), [("lines.txt", ""), ("column.csv", "text\n")])
def test_one_document_a_line_keeps_blank_lines(name, header, tmp_path):
    texts = list(write_texts().values())
    (tmp_path / name).write_text(header + "\n".join([*texts[:5], "", *texts[5:]]) + "\n")
    with pytest.warns(UserWarning, match="Labels: 6"):
        found = topics(tmp_path / name, 3)
    assert recovers_subjects(write_texts(), np.delete(found.clusters, 5))


def test_counts_give_what_their_texts_give(tmp_path):
    texts = write_texts()
    counts, terms = words.count_words(texts.values(), words.default_stop_words())
    io.mmwrite(tmp_path / "counts.mtx", counts)
    frame = pd.DataFrame(counts.toarray(), list(texts), terms)
    frame.to_csv(tmp_path / "counts.csv")
    expected = topics(texts, 3).W
    for source in [tmp_path / "counts.mtx", tmp_path / "counts.csv", frame, counts]:
        np.testing.assert_allclose(topics(source, 3).W, expected, atol=1e-5)


def test_new_documents_are_placed_in_a_saved_model(folder, tmp_path, partwise_cli, open_report):
    fitted = partwise_cli("topics", folder, "--rank", 3).out
    known = read_csv(fitted / "clusters.csv")["cluster"]
    (tmp_path / "new.txt").write_text("The jury heard a witness.\nquantum zebra\nGarlic, onion!")
    run = partwise_cli("topics", tmp_path / "new.txt", "--model", fitted / "model.npz")
    placed = read_csv(run.out / "clusters.csv")["cluster"].tolist()
    assert placed == [known["law/00.txt"], 0, known["food/00.txt"]]
    assert "The jury heard" in open_report(run.out / "report.html").page_source
    again = load_topics(fitted / "model.npz").place(folder)
    np.testing.assert_allclose(again.W, read_csv(fitted / "W.csv"), atol=0.01)


@pytest.mark.filterwarnings("ignore:Documents with no usable term")
@pytest.mark.parametrize("kind", ["folder", "counts"])
def test_a_memory_limit_gives_the_same_topics(kind, tmp_path, partwise_cli):
    texts = write_texts(400) | {"none/0.txt": ""}
    source = tmp_path / ("texts" if kind == "folder" else "counts.npy")
    if kind == "counts":
        np.save(source, words.count_words(texts.values(), ())[0].toarray())
    for label, text in texts.items() if kind == "folder" else ():
        (source / label).parent.mkdir(parents=True, exist_ok=True)
        (source / label).write_text(text)
    whole, limited = topics(source, 3, restarts=2), topics(source, 3, restarts=2, memory="1MB")
    assert len(list(limited.counts)) > 1
    assert adjusted_rand_score(whole.clusters, limited.clusters) == 1
    np.testing.assert_allclose(limited.W.max(axis=1), whole.W.max(axis=1), atol=0.03)
    np.testing.assert_allclose(np.sort(limited.coherence), np.sort(whole.coherence), atol=0.05)
    limited.model.save(tmp_path / "model.npz")
    run = partwise_cli("topics", source, "--model", tmp_path / "model.npz", "--memory", "1MB")
    assert read_csv(run.out / "clusters.csv")["cluster"].tolist() == limited.clusters.tolist()


def test_a_model_of_the_first_release_still_opens():
    model = load_topics(Path(__file__).parent / "stored" / "topics-0.1.npz")
    placed = model.place(["A comet and its orbit", "Butter in the oven"])
    assert [
        model.top_terms(8)[number - 1].count(word)
        for number, word in zip(placed.clusters, ["comet", "oven"], strict=True)
    ] == [1, 1]


def test_stop_words_can_be_added_or_dropped(folder, tmp_path, partwise_cli):
    (tmp_path / "stop.txt").write_text("Planet, orbit\ncomet")
    options = ["--stop-words", tmp_path / "stop.txt", "--no-default-stops"]
    terms = set(read_csv(partwise_cli("topics", folder, "--rank", 3, *options).out / "H.csv"))
    assert {"the", "galaxy"} <= terms
    assert not {"planet", "orbit", "comet"} & terms


@pytest.mark.parametrize(
    ("documents", "rank", "message"),
    [
        ([], 2, "no documents"),
        (["the", "and 7"], 1, "no words"),
        (["oak", "elm"], 1, "min-documents"),
        (["oak elm", "elm oak"], 3, "too many for 2"),
        (["oak", b"elm"], 1, "document 2 is a bytes"),
        (np.array([[1, 2], [3, -1]]), 1, "document 2, term 2"),
    ],
)
def test_bad_documents_get_a_message(documents, rank, message):
    with pytest.raises(InputError, match=message):
        topics(documents, rank)


def test_bad_commands_get_a_message(tmp_path, partwise_cli):
    (tmp_path / "t.csv").write_text("id,body\n1,oak elm\n2,elm oak\n")
    (tmp_path / "none").mkdir()
    for arguments, message in [
        ([tmp_path / "none", "--rank", 2], "holds no plain texts"),
        ([tmp_path / "t.csv", "--rank", 1, "--text-column", "text"], "'id', 'body'"),
        ([tmp_path / "t.csv"], "give --rank"),
    ]:
        assert message in partwise_cli("topics", *arguments, fails=True).stderr


@pytest.mark.parametrize("columns", [["text"], ["text", "id"]])
def test_a_table_of_very_long_documents(tmp_path, columns):
    texts = [f"{own}\n" * 3000 for own in SUBJECTS.values()] * 2
    table = pd.DataFrame({"text": texts, "id": list("abcdef")})
    table[columns].to_csv(tmp_path / "books.csv", index=False)
    usual = csv.field_size_limit(131_072)  # Python's default, which other readers raise
    found = topics(tmp_path / "books.csv", 3)
    csv.field_size_limit(usual)
    assert found.labels == list("abcdef" if "id" in columns else "123456")
    assert adjusted_rand_score([0, 1, 2] * 2, found.clusters) == 1


def test_a_10x_folder_is_a_matrix_of_counts(tmp_path):
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(np.kron(np.eye(2), np.ones((2, 3)))))
    (tmp_path / "features.tsv").write_text("".join(f"id{n}\tgene{n}\n" for n in range(4)))
    (tmp_path / "barcodes.tsv").write_text("".join(f"cell{n}\n" for n in range(6)))
    assert topics(tmp_path, 2).labels == [f"cell{n}" for n in range(6)]


@pytest.mark.filterwarnings("ignore:Documents with no usable term")
@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet", "column.csv", "lines.txt"])
def test_a_table_is_read_in_runs_within_a_memory_limit(name, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SHORTEST_RUN", 1)
    texts, path = write_texts(90), tmp_path / name
    bodies = [
        text.replace(" ", ', "café"\n' * (name != "lines.txt") + " ", 1) for text in texts.values()
    ]
    bodies[100] = ""
    table = pd.DataFrame({"year": 2020, "id": list(texts), "body": bodies})
    if name == "lines.txt":
        path.write_text("\n".join(bodies) + "\n\n")
    elif name == "t.parquet":
        to_parquet(table, path)
    else:
        table = table[["body"]] if name == "column.csv" else table
        table.to_csv(path, index=False, sep="\t" if "tsv" in name else ",")
    monkeypatch.setattr(tables.files, "read_text", None)
    monkeypatch.setattr(tables.files, "read_table", None)
    found = topics(path, 3, memory="1MB")
    assert list(map(found.corpus.text, range(len(found.labels)))) == bodies
    assert found.labels == (
        list(texts) if name.startswith("t.") else [str(n + 1) for n in range(270)]
    )
    assert recovers_subjects(np.delete(list(texts), 100), np.delete(found.clusters, 100))


def test_a_frames_missing_column_is_named():
    with pytest.raises(InputError, match="no column 'text', only id, body"):
        topics(pd.DataFrame({"id": [1], "body": ["oak"]}), 1, text_column="text")


def test_pandas_objects_keep_their_labels_and_need_no_column_named():
    texts = pd.Series(write_texts())
    for documents in (texts, pd.DataFrame({"kind": "news", "body": texts, "year": 2020})):
        found = topics(documents, 3)
        assert found.labels == texts.index.tolist()
        assert recovers_subjects(found.labels, found.clusters)
    with pytest.raises(InputError, match="give it in a list"):
        found.model.place("More butter!")


def test_a_frame_is_labelled_as_its_file_is():
    bodies = ["oak elm", "oak elm ash", "elm ash"]
    frame = pd.DataFrame({"year": 2020, "id": list("pqr"), "body": bodies})
    assert topics(frame, 1).labels == list("pqr")
    assert topics(frame.set_axis(list("xyz")), 1).labels == list("xyz")
    assert topics(frame.assign(id="p"), 1).labels == list("123")


def test_placing_matches_terms_in_another_case():
    counts = pd.DataFrame([[2, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 2], [0, 0, 1, 1]])
    counts.columns = ["Paris", "river", "Oslo", "fjord"]
    found = topics(counts, 2)
    assert found.model.place(["Paris", "Oslo"]).clusters.tolist() == found.clusters[::2].tolist()
    assert found.model.place(counts.rename(columns=str.upper)).counts.sum() == 10
