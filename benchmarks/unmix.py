"""Unmixing planted scenes, beside MCR-ALS on SciPy's NNLS: python benchmarks/unmix.py"""

import time
import warnings

import numpy as np
from scipy.optimize import nnls

from partwise.applications.unmix import unmix
from partwise.selection import match_components
from partwise.starts.spa import successive_projection

BANDS, RANK, ROUNDS = 200, 4, 50


def scene(side: int, purest: float) -> tuple[np.ndarray, np.ndarray]:
    """Smooth, alike spectra under uneven light at 35 dB, with no fraction above `purest`."""
    rng, axis = np.random.default_rng(0), np.linspace(0, 1, BANDS)
    bumps = np.exp(-(((axis - rng.random((12, 1))) / 0.15) ** 2))
    spectra = 0.2 + rng.gamma(0.5, size=(RANK, 12)) @ bumps
    fractions = rng.dirichlet(np.full(RANK, 0.2 if purest == 1 else 0.7), 2 * side**2)
    fractions = fractions[fractions.max(axis=1) <= purest][: side**2]
    X = (fractions * rng.uniform(0.7, 1.3, (side**2, 1))) @ spectra
    X += rng.normal(0, X.mean() * 10 ** (-35 / 20), X.shape)
    return X.astype(np.float32).reshape(side, side, BANDS), spectra


def mcr_als(cube: np.ndarray) -> np.ndarray:
    """From the purest pixels, until a round gains under 0.1% or ROUNDS are done."""
    X = cube.reshape(-1, BANDS).astype(float)
    H, error = X[successive_projection(X, RANK)], np.inf
    for _ in range(ROUNDS):
        W = np.array([nnls(H.T, pixel)[0] for pixel in X])
        H = np.array([nnls(W, band)[0] for band in X.T]).T
        before, error = error, np.sum((X - W @ H) ** 2)
        if before - error < 1e-3 * error:
            break
    return H


def main() -> None:
    for purest in (1, 0.8):
        unmix(scene(100, purest)[0], RANK)  # loads the kernels
    print(f"{BANDS} bands, {RANK} materials.\n")
    print("| Pixels | Scene | Method | Seconds | Mean angle (degrees) |\n|--:|---|---|--:|--:|")
    methods = {"partwise": lambda cube: unmix(cube, RANK).spectra, "MCR-ALS": mcr_als}
    for side, names in ((100, list(methods)), (316, ["partwise"])):
        for label, purest in (("pure pixels", 1), ("none above 80%", 0.8)):
            cube, truth = scene(side, purest)
            for name in names:
                start = time.perf_counter()
                spectra = methods[name](cube)
                seconds = time.perf_counter() - start
                angle = np.degrees(
                    np.arccos(match_components(truth, spectra)[1].clip(max=1))
                ).mean()
                print(
                    f"| {side**2:,} | {label} | {name} | {seconds:.2f} | {angle:.2f} |", flush=True
                )
    options()


def options() -> None:
    cube, truth = scene(100, 1)
    gappy = np.where(np.random.default_rng(0).random(cube.shape) < 0.01, np.nan, cube)
    print("\n| 10,000 pixels, with | Seconds |\n|---|--:|")
    for name, given in {
        "known spectra": {"known": truth},
        "closure": {"closure": True},
        "a baseline": {"baseline": 2},
        "1% gaps": {"mixtures": gappy},
        "ranks 2 to 6": {"rank": range(2, 7)},
    }.items():
        for _ in range(2):  # the first run loads the kernels
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):  # the shading breaks closure
                unmix(**{"mixtures": cube, "rank": RANK} | given)
        print(f"| {name} | {time.perf_counter() - start:.2f} |", flush=True)


if __name__ == "__main__":
    main()
