"""Communities beside scikit-learn, on planted networks: python benchmarks/communities.py"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.cluster import SpectralClustering
from sklearn.decomposition import NMF
from sklearn.metrics import normalized_mutual_info_score

from partwise.applications.communities import communities


def planted(nodes: int, groups: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Heavy-tailed degrees of mean 16; 40% of the edges ignore the groups."""
    rng = np.random.default_rng(0)
    labels, pull = rng.integers(groups, size=nodes), np.minimum(1 + rng.pareto(1.5, nodes), 30)
    sources, targets = rng.choice(nodes, (2, 8 * nodes), p=pull / pull.sum())
    inside = rng.random(len(sources)) < 0.6
    for group in range(groups):
        members, moved = np.flatnonzero(labels == group), inside & (labels[sources] == group)
        targets[moved] = rng.choice(members, moved.sum(), p=pull[members] / pull[members].sum())
    ends = np.array([sources, targets], np.int32)[:, sources != targets]
    edges = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(nodes, nodes))
    return (edges + edges.T).sign(), labels


def spectral(A: sparse.csr_array, rank: int) -> np.ndarray:
    options = {"assign_labels": "cluster_qr", "eigen_solver": "lobpcg", "random_state": 0}
    return SpectralClustering(rank, affinity="precomputed", **options).fit_predict(A)


def kl_nmf(A: sparse.csr_array, rank: int) -> np.ndarray:
    model = NMF(rank, beta_loss="kullback-leibler", solver="mu", random_state=0)
    return (model.fit_transform(A) * model.components_.sum(axis=1)).argmax(axis=1)


def command(A: sparse.csr_array, rank: int) -> float:
    """Seconds for the whole command, from starting Python to the written report."""
    with tempfile.TemporaryDirectory() as folder:
        edges = Path(folder) / "edges.csv"
        np.savetxt(edges, np.transpose(sparse.triu(A).nonzero()), "%d", ",")
        arguments = ["communities", str(edges), "--rank", str(rank), "--out", f"{folder}/out"]
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "partwise", *arguments], check=True, capture_output=True
        )
        return time.perf_counter() - start


def main() -> None:
    warnings.simplefilter("ignore")
    methods = {
        "scikit-learn spectral": spectral,
        "scikit-learn KL NMF": kl_nmf,
        "partwise": lambda A, rank: communities(A, rank).clusters,
        "partwise, one start": lambda A, rank: communities(A, rank, restarts=1).clusters,
    }
    for method in methods.values():  # loads the kernels and the libraries
        method(planted(2000, 2)[0], 2)
    print("| Nodes | Edges | Groups | Method | Seconds | NMI |\n|--:|--:|--:|---|--:|--:|")
    for nodes, groups in (2000, 8), (20_000, 12), (200_000, 12):
        A, labels = planted(nodes, groups)
        size = f"| {nodes:,} | {A.nnz // 2:,} | {groups} |"
        for name, method in methods.items() if nodes <= 20_000 else []:
            start = time.perf_counter()
            clusters = method(A, groups)
            seconds, score = (
                time.perf_counter() - start,
                normalized_mutual_info_score(labels, clusters),
            )
            print(f"{size} {name} | {seconds:.3f} | {score:.3f} |", flush=True)
        print(f"{size} partwise, whole command | {command(A, groups):.2f} | |", flush=True)


if __name__ == "__main__":
    main()
