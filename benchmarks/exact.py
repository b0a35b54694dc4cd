"""Exact factorization of the standard hard matrices: python benchmarks/exact.py

Each is shuffled, and its rows and columns are rescaled over six decades. The comparison is plain
NumPy HALS from random starts on the unscaled matrix, given five times as long or half a second.
"""

import time
from itertools import permutations, product

import numpy as np
from scipy.spatial import ConvexHull

import partwise


def distances(n):
    return np.subtract.outer(np.arange(n), np.arange(n)) ** 2.0


def slack(vertices):
    """How far each vertex of a polytope is from each facet."""
    vertices = np.array(vertices, float)
    facets = ConvexHull(vertices).equations
    facets = facets[np.unique(facets.round(8) + 0.0, axis=0, return_index=True)[1]]
    gaps = -facets[:, :-1] @ vertices.T - facets[:, -1:]
    return np.where(gaps > 1e-9, gaps, 0)


def polygon(n):
    angles = 2 * np.pi * np.arange(n) / n
    return slack(np.c_[np.cos(angles), np.sin(angles)])


def cases():
    """Each matrix's name, entries and best known non-negative rank."""
    for n, best in {6: 5, 8: 6, 12: 7, 16: 8, 32: 10}.items():
        yield f"distances of {n} points", distances(n), best
    for n, best in {6: 5, 7: 6, 8: 6, 9: 7, 16: 8, 32: 10}.items():
        yield f"regular {n}-gon", polygon(n), best
    golden, signs = (1 + 5**0.5) / 2, list(product((1, -1), repeat=2))
    ridges = [np.roll([0, a / golden, b * golden], k) for a, b in signs for k in range(3)]
    yield "dodecahedron", slack([*product((1, -1), repeat=3), *ridges]), 9
    yield "24-cell", slack(sorted({v for s in signs for v in permutations((*s, 0, 0))})), 12
    one, two = [[1, 1], [1, 0]], [[3, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 1]]
    four = np.kron(two, two).astype(float)
    yield "unique disjointness 4", four, 9
    yield "unique disjointness 5", np.kron(one, four), 18
    yield "unique disjointness 6", np.kron(two, four), 27


def plain_search(X, rank, seconds, rng):
    """The least relative error that restarted HALS reaches in the time given."""
    end, least = time.perf_counter() + seconds, np.inf
    while time.perf_counter() < end:
        A, B = (rng.random((rank, size)) ** 3 for size in X.shape)
        for _ in range(500):
            for own, other, data in ((A, B, X), (B, A, X.T)):
                gram, cross = other @ other.T, other @ data.T
                for a in range(rank):
                    own[a] = np.maximum(own[a] + (cross[a] - gram[a] @ own) / gram[a, a], 1e-16)
        least = min(least, np.linalg.norm(X - A.T @ B) / np.linalg.norm(X))
    return least


def main():
    rng = np.random.default_rng(0)
    partwise.exact(polygon(6))  # loads the kernel
    print("| Matrix | Best known | Found | Lower bound | Error | Seconds | Plain HALS's error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, X, best in cases():
        scales = np.outer(*(10 ** rng.uniform(-3, 3, size) for size in X.shape))
        disguised = rng.permutation(rng.permutation(X), axis=1) * scales
        start = time.perf_counter()
        found = partwise.exact(disguised, best)
        seconds = time.perf_counter() - start
        plain = plain_search(X, best, max(5 * seconds, 0.5), rng)
        print(
            f"| {name} | {best} | {found.rank} | {found.lower_bound} | {found.error:.0e} "
            f"| {seconds:.3f} | {plain:.0e} |"
        )
    print("\n| `uniqueness` of factors of rank 5 | Verdict | Seconds |\n|---|---|--:|")
    for name, size, density in (
        ("half zeros", 300, 0.5),
        ("half zeros", 30_000, 0.5),
        ("no zeros", 30_000, 1),
    ):
        W, H = (rng.random(s) * (rng.random(s) < density) for s in ((size, 5), (5, 200)))
        start = time.perf_counter()
        verdict = partwise.uniqueness(W, H).verdict
        print(f"| {size:,} x 200, {name} | {verdict} | {time.perf_counter() - start:.3f} |")


if __name__ == "__main__":
    main()
