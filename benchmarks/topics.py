"""`partwise topics` beside scikit-learn, on planted collections: python benchmarks/topics.py"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

TOPICS, TERMS, LENGTH = 8, 20_000, 150
SCIKIT_LEARN = """
import sys
from pathlib import Path
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfVectorizer
texts = (path.read_text() for path in sorted(Path(sys.argv[1]).iterdir()))
X = TfidfVectorizer(stop_words="english", min_df=2, sublinear_tf=True).fit_transform(texts)
loss = {"beta_loss": "kullback-leibler", "solver": "mu"} if sys.argv[3] == "KL" else {}
model = NMF(int(sys.argv[2]), random_state=0, **loss)
print(*(model.fit_transform(X) * model.components_.sum(axis=1)).argmax(axis=1))
"""


def write_collection(folder: Path, count: int) -> np.ndarray:
    """Zipfian words, a fifth of them from the document's topic. Topics differ eightfold in size."""
    generator = np.random.default_rng(0)
    zipf, sizes = 1 / np.arange(10, TERMS + 10), 1 / np.arange(1, TOPICS + 1)
    truth = generator.choice(TOPICS, count, p=sizes / sizes.sum())
    ranks = generator.choice(TERMS, (count, LENGTH), p=zipf / zipf.sum())
    orders = np.array([generator.permutation(TERMS) for _ in range(TOPICS)])
    words = np.where(generator.random(ranks.shape) < 0.2, orders[truth[:, None], ranks], ranks)
    folder.mkdir()
    for number, row in enumerate(words.tolist()):
        (folder / f"{number:06}.txt").write_text(" ".join(f"w{word}" for word in row))
    return truth


def run(*arguments: object) -> tuple[float, str]:
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *map(str, arguments)], text=True)
    return time.perf_counter() - start, printed


def read_clusters(out: Path) -> np.ndarray:
    return np.loadtxt(out / "clusters.csv", delimiter=",", skiprows=1, usecols=1)


def main(work: Path) -> None:
    print("| Documents | Whole command | Seconds | Ratio | NMI |\n|---:|---|---:|---:|---:|")
    command = ["-m", "partwise", "topics", "--rank", TOPICS, "--out", work / "out"]
    write_collection(work / "warm-up", 2000)
    run(*command, work / "warm-up")
    further = {
        "partwise --memory 50MB": ["--rank", TOPICS, "--memory", "50MB"],
        "partwise --model": ["--model", work / "out/model.npz"],
    }
    for count, peers in [(2000, ["default", "KL"]), (20_000, ["default"])]:  # KL takes minutes.
        truth = write_collection(folder := work / str(count), count)
        ours, _ = run(*command, folder)
        found = read_clusters(work / "out")
        rows = {"partwise, with its report": (ours, found)}
        for name, options in further.items() if count > 2000 else ():
            taken, _ = run(*command[:3], folder, *options, "--out", work / "further")
            rows[name] = taken, read_clusters(work / "further")
        for peer in peers:
            taken, printed = run("-W", "ignore", "-c", SCIKIT_LEARN, folder, TOPICS, peer)
            rows[f"scikit-learn tf-idf + {peer} NMF"] = taken, printed.split()
        for name, (taken, clusters) in rows.items():
            score = normalized_mutual_info_score(truth, clusters)
            print(f"| {count:,} | {name} | {taken:.2f} | {taken / ours:.1f} | {score:.3f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
