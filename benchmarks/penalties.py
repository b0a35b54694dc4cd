"""Each penalty beside HALS in plain NumPy, to the same objective: python benchmarks/penalties.py"""

import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

import partwise
from partwise import penalties
from partwise.penalties.links import differences, laplacian

RANK = 8
MARGIN = 1.001  # NumPy stops this close to partwise's objective
PATIENCE = 2.0  # seconds

Prox = Callable[[np.ndarray, int], np.ndarray]
Case = tuple[penalties.Penalty, Prox, Callable[[np.ndarray], float]]


def data(samples: int, side: int) -> np.ndarray:
    """Overlapping bands across square images, in noise."""
    rng, place = np.random.default_rng(0), np.linspace(0, 1, side * side)
    H = (np.abs(place - np.linspace(0.1, 0.9, RANK)[:, None]) < 0.15) + 0.05
    X = rng.dirichlet(np.full(RANK, 0.5), samples) @ H
    return X * rng.gamma(4, 1 / 4, X.shape)


def total_variation(limit: float, shape: tuple[int, ...]) -> Prox:
    """Projected gradient on the dual, warm-started."""
    duals = [[np.diff(np.zeros(shape), axis=a) for a in range(len(shape))] for _ in range(RANK)]

    def prox(v: np.ndarray, component: int) -> np.ndarray:
        for _ in range(20):
            pushes = (
                np.diff(p, axis=a, prepend=0, append=0) for a, p in enumerate(duals[component])
            )
            x = (v.reshape(shape) + sum(pushes)).clip(0)
            for axis, p in enumerate(duals[component]):
                np.clip(p + np.diff(x, axis=axis) / (4 * len(shape)), -limit, limit, out=p)
        return x.ravel()

    return prox


def smoothing(R: sp.csr_array) -> Prox:
    """Projected gradient, warm-started."""
    last, step = np.zeros((RANK, R.shape[0])), 1 / (1 + abs(R).sum(axis=1).max())

    def prox(v: np.ndarray, component: int) -> np.ndarray:
        x = last[component]
        for _ in range(10):
            x[:] = (x - step * (x - v + R @ x)).clip(0)
        return x

    return prox


def hoyer(ratio: float, v: np.ndarray, component: int) -> np.ndarray:
    support = np.ones(len(v), bool)
    while True:
        kept = v[support]
        shift = kept.mean() - ratio * kept.std() / np.sqrt(len(kept) - ratio**2)
        if (kept > shift).all():
            x = (v - shift).clip(0)
            return x * max(x @ v, 0) / (x @ x)
        support = v > shift


def unimodal(v: np.ndarray, component: int) -> np.ndarray:
    """SciPy's isotonic regression on either side of the highest point."""
    from scipy.optimize import isotonic_regression as monotone

    peak = min(v.argmax() + 1, len(v) - 1)
    return np.r_[monotone(v[:peak]).x, monotone(v[peak:], increasing=False).x].clip(0)


def cases(X: np.ndarray, side: int) -> dict[str, Case]:
    """On H, with columns of W of length 1."""
    unit, size = np.sqrt(np.mean(X**2) * len(X)), side * side
    bends = 30 * differences((size,), 2)
    links = sp.triu(-differences((side, side), 1), 1)
    is_free = np.abs(np.linspace(0, 1, size) - np.linspace(0.1, 0.9, RANK)[:, None]) < 0.2
    graph = 3 * laplacian(links, size)

    def variation(shape: tuple[int, ...]) -> Case:
        def value(H: np.ndarray) -> float:
            images = H.reshape(RANK, *shape)
            return (
                0.05 * unit * sum(abs(np.diff(images, axis=a + 1)).sum() for a in range(len(shape)))
            )

        return penalties.TotalVariation(0.05, shape), total_variation(0.05 * unit, shape), value

    return {
        "L1": (
            penalties.L1(0.03),
            lambda v, a: (v - 0.03 * unit).clip(0),
            lambda H: 0.03 * unit * H.sum(),
        ),
        "L2": (penalties.L2(0.1), lambda v, a: v.clip(0) / 1.1, lambda H: 0.1 * np.sum(H**2) / 2),
        "fixed": (
            penalties.Fixed(np.where(is_free, np.nan, 0)),
            lambda v, a: v.clip(0) * is_free[a],
            lambda H: 0.0,
        ),
        "total variation, sequence": variation((size,)),
        "total variation, image": variation((side, side)),
        "smoothness": (
            penalties.Smoothness(30),
            smoothing(bends),
            lambda H: np.sum(H.T * (bends @ H.T)) / 2,
        ),
        "graph": (
            penalties.Graph(3, links),
            smoothing(graph),
            lambda H: np.sum(H.T * (graph @ H.T)) / 2,
        ),
        "sparseness": (penalties.Sparseness(0.5), partial(hoyer, (side + 1) / 2), lambda H: 0.0),
        "unimodal": (penalties.Unimodal(), unimodal, lambda H: 0.0),
    }


def hals(X: np.ndarray, prox: Prox, penalty: Callable[[np.ndarray], float], target: float) -> bool:
    rng, total, deadline = np.random.default_rng(0), np.sum(X**2), time.perf_counter() + PATIENCE
    A = rng.random((RANK, len(X)))
    A /= np.linalg.norm(A, axis=1, keepdims=True)
    H = A @ X / RANK
    while time.perf_counter() < deadline:
        gram, cross = H @ H.T, H @ X.T
        for a in np.flatnonzero(gram.diagonal()):
            row = (A[a] * gram[a, a] + cross[a] - gram[a] @ A).clip(1e-12)
            A[a] = row / np.linalg.norm(row)
        gram, cross = A @ A.T, A @ X
        for a in range(RANK):
            H[a] = prox(H[a] + cross[a] - gram[a] @ H, a)
        if (total + np.sum(gram * (H @ H.T))) / 2 - np.sum(cross * H) + penalty(H) <= target:
            return True
    return False


def closed_least_squares(X: np.ndarray, target: float) -> bool:
    """HALS for H, and projected gradient for weights that sum to one."""
    rng, total, deadline = np.random.default_rng(0), np.sum(X**2), time.perf_counter() + PATIENCE
    W, H = rng.dirichlet(np.ones(RANK), len(X)), rng.random((RANK, X.shape[1])) * X.mean()
    while time.perf_counter() < deadline:
        gram, cross = H @ H.T, X @ H.T
        for _ in range(5):
            V = W - (W @ gram - cross) / np.linalg.norm(gram, 2)
            shifts = (np.cumsum(-np.sort(-V), axis=1) - 1) / np.arange(1, RANK + 1)
            W = (V - shifts.max(axis=1, keepdims=True)).clip(0)
        gram, cross = W.T @ W, W.T @ X
        for a in range(RANK):
            H[a] = (H[a] + (cross[a] - gram[a] @ H) / gram[a, a]).clip(0)
        if (total + np.sum(gram * (H @ H.T))) / 2 - np.sum(cross * H) <= target:
            return True
    return False


def scikit_learn(X: np.ndarray, net: dict[str, float], target: float) -> bool:
    """The elastic net, run to scikit-learn's own default tolerance."""
    from sklearn.decomposition import NMF

    model = NMF(RANK, max_iter=300, random_state=0, **net)
    W, H = model.fit_transform(X), model.components_
    sizes = net["alpha_W"] / 2 * np.array(X.shape[::-1])
    nets = sizes @ [A.sum() + np.sum(A**2) / 2 for A in (W, H)]
    return model.reconstruction_err_**2 / 2 + nets <= target


def quickest(call: Callable) -> tuple[float, object]:
    """The least of three timings, or of fewer if they take long, and the result."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.3:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def race(name: str, X: np.ndarray, ours: Callable, theirs: Callable[[float], bool]) -> None:
    """Both stop at the same target: partwise's converged objective, with the margin."""
    target = MARGIN * ours().history[-1]
    mine = quickest(partial(ours, callback=lambda _, objective: objective <= target))[0]
    other, reached = quickest(partial(theirs, target))
    shape, more = "{:,} x {:,}".format(*X.shape), "" if reached else "> "
    print(f"| {shape} | {name} | {mine:.4f} | {more}{other:.4f} | {more}{other / mine:.1f} |")
    time.sleep(0.1)  # lets the BLAS's threads fall asleep


def main() -> None:
    warnings.simplefilter("ignore")
    import scipy.optimize  # noqa: F401  (imports are not timed)
    import sklearn.decomposition  # noqa: F401

    print(f"Rank {RANK}, squared error. '>' marks a peer that did not reach the objective.\n")
    print("| X | Penalty | partwise (s) | Peer (s) | Ratio |\n|---|---|--:|--:|--:|")
    for samples, side in ((100, 16), (1000, 48)):
        X = data(samples, side)
        fit = partial(partwise.factorize, X, RANK)
        for name, (penalty, prox, value) in cases(X, side).items():
            race(name, X, partial(fit, penalty_H=penalty), partial(hals, X, prox, value))
        closed = partial(fit, penalty_W=penalties.SumToOne())
        race("sum to one", X, closed, partial(closed_least_squares, X))
        nets = [penalties.ElasticNet(size / 1000, size / 1000) for size in X.shape[::-1]]
        netted = partial(fit, penalty_W=nets[0], penalty_H=nets[1])
        peer = partial(scikit_learn, X, {"alpha_W": 0.002, "l1_ratio": 0.5})
        race("elastic net (scikit-learn)", X, netted, peer)


if __name__ == "__main__":
    main()
