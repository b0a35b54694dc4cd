"""The constrained models beside their textbook algorithms: python benchmarks/models.py

Both sides run from one start to a target 0.1% above the loss of partwise's default fit. For the
graph that is 0.1% of what the fit explains, and for minimum volume it is of the whole objective.
A textbook run that is cut off before the target gives a lower bound, marked ">".
"""

import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2
from scipy.optimize import nnls
from scipy.sparse.linalg import svds
from sklearn.decomposition import NMF

from partwise import Factorization
from partwise.models import lookup

MARGIN = 1e-3
PATIENCE = 3.0  # seconds
TINY = 1e-30

Objectives = Iterator[float]


def signed_clusters(rng: np.random.Generator) -> np.ndarray:
    return rng.dirichlet(np.full(12, 0.15), 3000) @ rng.normal(size=(12, 400)) + rng.normal(
        0, 0.2, (3000, 400)
    )


def rays(rng: np.random.Generator) -> np.ndarray:
    directions = (rng.random((12, 400)) ** 3)[rng.integers(12, size=5000)]
    return rng.uniform(0.5, 3, (5000, 1)) * (directions + rng.random((5000, 400)))


def graph(rng: np.random.Generator, nodes: int = 12_000) -> sparse.csr_array:
    sources, targets = rng.integers(nodes, size=(2, 10 * nodes))
    inside = rng.random(len(sources)) < 0.6
    targets[inside] += sources[inside] % 12 - targets[inside] % 12
    edges = sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(nodes, nodes))
    return edges + edges.T


def spectra(rng: np.random.Generator, purest: float = 1.0, mixing: float = 0.2) -> np.ndarray:
    W = rng.dirichlet(np.full(6, mixing), 30_000)
    X = W[W.max(axis=1) <= purest][:5000] @ rng.random((6, 200))
    return np.abs(X + rng.normal(0, 0.02, X.shape))


def counts(rng: np.random.Generator) -> sparse.csr_array:
    topics = rng.dirichlet(np.full(3000, 0.03), 12)
    return sparse.csr_array(rng.poisson(80 * rng.dirichlet(np.full(12, 0.1), 2000) @ topics) * 1.0)


def squared_error(total: float, W: np.ndarray, cross: np.ndarray, gram: np.ndarray) -> float:
    return float(total - 2 * np.vdot(W, cross) + np.vdot(W.T @ W, gram)) / 2


def halves(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.maximum(matrix, 0), np.maximum(-matrix, 0)


def indicators(X: np.ndarray, rank: int) -> np.ndarray:
    return np.eye(rank)[kmeans2(X, rank, iter=5, minit="points", rng=0)[1]] + 0.2


def semi(X: np.ndarray, fit: Factorization) -> Objectives:
    """Ding, Li and Jordan's multiplicative rule, from k-means."""
    W, total = indicators(X, fit.rank), np.vdot(X, X)
    while True:
        H = np.linalg.solve(W.T @ W, W.T @ X)
        cross, gram = X @ H.T, H @ H.T
        (up, down), (same, opposed) = halves(cross), halves(gram)
        W *= np.sqrt((up + W @ opposed) / (down + W @ same + TINY))
        yield squared_error(total, W, cross, gram)


def convex(X: np.ndarray, fit: Factorization) -> Objectives:
    """Ding, Li and Jordan's multiplicative rules, from k-means."""
    W, (same, opposed), total = indicators(X, fit.rank), halves(X @ X.T), np.vdot(X, X)
    M = W / W.sum(axis=0)
    while True:
        up, down = same @ M, opposed @ M
        W *= np.sqrt((up + W @ (M.T @ down)) / (down + W @ (M.T @ up) + TINY))
        yield squared_error(total, W, up - down, M.T @ (up - down))
        gram = W.T @ W
        M *= np.sqrt((same @ W + down @ gram) / (opposed @ W + up @ gram + TINY))


def orthogonal(X: np.ndarray, fit: Factorization) -> Objectives:
    """Assign to rays, take each cluster's leading singular vector, and restart if stuck."""
    rng, total = np.random.default_rng(0), np.vdot(X, X)
    while True:
        H, before = X[rng.choice(len(X), fit.rank, replace=False)], None
        H /= np.linalg.norm(H, axis=1, keepdims=True)
        while not np.array_equal(labels := (lengths := X @ H.T).argmax(axis=1), before):
            yield (total - np.sum(lengths.max(axis=1) ** 2)) / 2
            for a in np.flatnonzero(np.bincount(before := labels) > 1):
                H[a] = np.abs(svds(X[labels == a], 1, rng=0)[2][0])
        yield (total - np.sum(lengths.max(axis=1) ** 2)) / 2


def symmetric(X: sparse.csr_array, fit: Factorization) -> Objectives:
    """The multiplicative rule with exponent 1/3, from random draws."""
    W, total = np.random.default_rng(0).random((X.shape[0], fit.rank)), np.sum(X.data**2)
    W *= np.sqrt(X.mean() / fit.rank) * 2
    while True:
        cross, gram = X @ W, W.T @ W
        yield squared_error(total, W, cross, gram)
        W *= np.cbrt(cross / (W @ gram + TINY))


def projected_rows(X: np.ndarray, rank: int) -> list[int]:
    residual, picks = X / X.sum(axis=1, keepdims=True), []
    for _ in range(rank):
        picks.append(np.einsum("ij,ij->i", residual, residual).argmax())
        direction = residual[picks[-1]] / np.linalg.norm(residual[picks[-1]])
        residual -= np.outer(residual @ direction, direction)
    return picks


def separable(X: np.ndarray, fit: Factorization) -> Objectives:
    """Successive projection and SciPy's NNLS. It has one answer, which counts as the target."""
    H = X[projected_rows(X, fit.rank)]
    loss = sum(nnls(H.T, row)[1] ** 2 for row in X) / 2
    yield min(loss, fit.loss)


def min_volume(X: np.ndarray, fit: Factorization) -> Objectives:
    """HALS with the log-determinant's tangent, from successive projection."""
    weight, ridge = fit.settings["volume_weight"], fit.settings["delta"] * np.eye(fit.rank)
    H, total = X[projected_rows(X, fit.rank)], np.vdot(X, X)
    A = np.maximum(np.linalg.solve(H @ H.T, H @ X.T), 0)
    while True:
        cross, gram, means = H @ X.T, H @ H.T, A.mean(axis=1)
        slopes = np.linalg.inv(gram * np.outer(means, means) + ridge) * gram @ means / len(X)
        for a in [*range(fit.rank)] * 2:
            A[a] = np.maximum(A[a] + (cross[a] - weight * slopes[a] - gram[a] @ A) / gram[a, a], 0)
        sizes = np.outer(*[A.mean(axis=1)] * 2)
        volume = np.linalg.slogdet((gram * sizes + ridge) / ridge[0, 0])[1]
        yield squared_error(total, A.T, cross.T, gram) + weight / 2 * volume
        cross, gram = A @ X, A @ A.T + weight * sizes * np.linalg.inv(gram * sizes + ridge)
        for a in range(fit.rank):
            H[a] = np.maximum(H[a] + (cross[a] - gram[a] @ H) / gram[a, a], 0)


def plsa(X: sparse.csr_array, fit: Factorization) -> Objectives:
    """scikit-learn's KL solver from its default start, ten iterations at a time."""
    options = {"beta_loss": "kullback-leibler", "solver": "mu", "max_iter": 10, "tol": 0}
    model = NMF(fit.rank, random_state=0, **options)
    W = model.fit_transform(X)
    while True:
        yield model.reconstruction_err_**2 / 2
        W = model.set_params(init="custom").fit_transform(X, W=W, H=model.components_)


CASES: list[tuple[str, Callable, int, Callable]] = [
    ("semi", signed_clusters, 12, semi),
    ("convex", signed_clusters, 12, convex),
    ("orthogonal", rays, 12, orthogonal),
    ("symmetric", graph, 12, symmetric),
    ("separable", spectra, 6, separable),
    ("min-volume", lambda rng: spectra(rng, 0.8), 6, min_volume),
    ("min-volume, well mixed", lambda rng: spectra(rng, 0.8, 1.0), 6, min_volume),
    ("plsa", counts, 12, plsa),
]


def fastest(call: Callable[[], Factorization]) -> tuple[float, Factorization]:
    """The shortest of three runs, so that loading kernels is not counted."""
    time.sleep(0.2)  # the BLAS's threads spin for a while after NumPy has used them
    times = []
    for _ in range(3):
        start = time.perf_counter()
        fit = call()
        times.append(time.perf_counter() - start)
    return min(times), fit


def race(name: str, X: np.ndarray, rank: int, textbook: Callable) -> str:
    model = lookup(name.split(",")[0])
    default, fit = fastest(lambda: model.fit(X, rank))
    lowest = fit.history.min()
    target = lowest + MARGIN * (np.sum(X.data**2) / 2 - lowest if name == "symmetric" else lowest)
    ours = default
    if name != "separable":
        options = {"restarts": 1, "callback": lambda _, objective: objective <= target}
        seconds, raced = fastest(lambda: model.fit(X, rank, **options))
        ours = seconds if raced.history.min() <= target else default
    start = time.perf_counter()
    for objective in textbook(X, fit):
        theirs = time.perf_counter() - start
        if objective <= target or theirs > PATIENCE:
            break
    bound = "" if objective <= target else ">"
    peer = "scikit-learn" if name == "plsa" else "NumPy"
    return (
        f"| {name} | {X.shape[0]:,} x {X.shape[1]:,}, {rank} | {peer} | {bound}{theirs:.2f} "
        f"| {ours:.3f} | {bound}{theirs / ours:.1f}x | {default:.3f} |"
    )


def with_gaps(name: str, X: np.ndarray, rank: int) -> str:
    model = lookup(name)
    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
    whole, (holed, fit) = (
        fastest(lambda: model.fit(X, rank))[0],
        fastest(lambda: model.fit(gappy, rank)),
    )
    return (
        f"| {name} | {whole:.3f} | {holed:.3f} | {fastest(lambda: fit.transform(gappy))[0]:.3f} |"
    )


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Model | Shape, rank | Peer | Peer (s) | partwise (s) | Speed-up | Default call (s) |")
    print("|---|---|---|--:|--:|--:|--:|")
    for name, generate, rank, textbook in CASES:
        print(race(name, generate(np.random.default_rng(0)), rank, textbook), flush=True)
    print("\n| Model | Complete (s) | A fifth missing (s) | `transform` of those rows (s) |")
    print("|---|--:|--:|--:|")
    for name, generate, rank, _ in CASES:
        if name in ("semi", "orthogonal", "min-volume"):
            print(with_gaps(name, generate(np.random.default_rng(0)), rank), flush=True)


if __name__ == "__main__":
    main()
