"""Convolutive NMF, beside the textbook rule in NumPy: python benchmarks/convolutive.py"""

import time

import numpy as np

from partwise.models.convolutive import convolutive_nmf, reconstruct, unfold

CASES = [(400, 40, 3, 8), (3000, 400, 5, 12)]  # times, features, rank, width
PROBLEMS, STEPS = 4, 200


def planted(times: int, features: int, rank: int, width: int, seed: int) -> np.ndarray:
    rng, shape = np.random.default_rng(seed), (rank, width, features)
    patterns = 30 * rng.random(shape) * (rng.random(shape) < 0.3)
    return reconstruct(rng.random((times, rank)) * (rng.random((times, rank)) < 0.04), patterns)


def textbook(X: np.ndarray, rank: int, width: int) -> np.ndarray:
    """The model after multiplicative KL updates, in float32 NumPy."""
    rng = np.random.default_rng(0)
    A, B = rng.random((rank, len(X)), "f"), rng.random((rank * width, X.shape[1]), "f")
    for _ in range(STEPS):
        delayed = unfold(A, width)
        B *= delayed @ (X / (delayed.T @ B + 1e-9)) / delayed.sum(axis=1, keepdims=True)
        pulls = (B @ (X / (delayed.T @ B + 1e-9)).T).reshape(rank, width, -1)
        total = sum(np.pad(pulls[:, lag, lag:], [(0, 0), (0, lag)]) for lag in range(width))
        A = np.maximum(A * total / B.reshape(rank, -1).sum(axis=1, keepdims=True), 1e-12)
    return unfold(A, width).T @ B


def ours(X: np.ndarray, rank: int, width: int) -> np.ndarray:
    fit = convolutive_nmf(X, rank, width=width, loss="kl")
    return reconstruct(fit.W, fit.H)


def main() -> None:
    print(f"Poisson counts of planted patterns, under KL; means over {PROBLEMS} problems.\n")
    print("| Size | Patterns | Method | Seconds | Error from the truth |\n|---|---|---|--:|--:|")
    for times, features, rank, width in CASES:
        truths = [planted(times, features, rank, width, seed) for seed in range(PROBLEMS)]
        counts = np.random.default_rng(0).poisson(truths).astype(np.float32)
        ours(counts[0], rank, width)  # loads the kernels
        for name, method in [(f"NumPy, {STEPS} steps", textbook), ("partwise", ours)]:
            start = time.perf_counter()
            models = [method(X, rank, width) for X in counts]
            seconds = (time.perf_counter() - start) / PROBLEMS
            error = np.linalg.norm(np.subtract(models, truths)) / np.linalg.norm(truths)
            case = f"{times:,} x {features} | {rank} of {width} rows"
            print(f"| {case} | {name} | {seconds:.3f} | {error:.1%} |", flush=True)


if __name__ == "__main__":
    main()
