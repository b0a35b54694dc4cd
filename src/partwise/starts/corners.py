"""The corners of a cloud of mixtures, given as (samples, rank) coordinates in its own subspace."""

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.blas import serial_blas
from partwise.starts.spa import successive_projection

MOST_ROUNDS = 12


def largest_simplex(points: NDArray) -> NDArray:
    """The indices of the points that span the greatest volume, by exchanges (N-FINDR)."""
    picks = successive_projection(points, points.shape[1], faint=np.inf)
    for _ in range(10 * len(picks)):
        # By Cramer's rule, a point's coordinate is the gain in volume from swapping it in.
        gains = np.abs(np.einsum("ij,jk->ik", points, np.linalg.pinv(points[picks])))
        point, corner = np.unravel_index(gains.argmax(), gains.shape)
        if gains[point, corner] <= 1 + 1e-9:
            break
        picks[corner] = point
    return picks


def tightest_cone(points: NDArray, corners: NDArray, noise: float) -> NDArray:
    """The edges of the cone of least volume round the points, from the guess `corners`.

    No point need lie on an edge. Points may stick out at a squared cost, which is tuned for each
    face until they stick out as far as noise of standard deviation `noise` would put them. The
    search is over rank x rank numbers in whitened coordinates, so alike corners do not slow it.
    """
    from scipy.optimize import minimize

    with serial_blas():  # NumPy's and SciPy's threads would take the cores from each other
        whitener = np.linalg.inv(np.linalg.cholesky(points.T @ points / len(points)))
        cloud = whitener @ points.T
        centre = cloud.mean(axis=1)
        faces, stiffness = np.linalg.pinv(whitener @ corners.T), np.full(len(corners), 100.0)
        excess, boldness = np.ones((2, len(corners)))
        for _ in range(MOST_ROUNDS):
            start, given = (faces / (faces @ centre)[:, None]).ravel(), (cloud, centre, stiffness)
            found = minimize(_cost, start, given, "L-BFGS-B", jac=True, options={"gtol": 1e-4})
            faces = found.x.reshape(faces.shape)
            deviations = noise * np.linalg.norm(faces @ whitener, axis=1, keepdims=True)
            before, excess = excess, _excess_depths(faces @ cloud / deviations)
            boldness[(before - 1) * (excess - 1) < 0] /= 2  # or a few points make it swing for ever
            tuned = np.clip(stiffness * excess.clip(0.25, 10) ** boldness, 1, 1e9)
            if np.allclose(tuned, stiffness, rtol=0.1):
                break
            stiffness = tuned
    return np.linalg.pinv(faces @ whitener).T


def _excess_depths(heights: NDArray) -> NDArray:
    """The mean squared depth of the points outside each face, over what noise alone would give.

    `heights` (faces, points) are in standard deviations. Noise gives 1 to points that lie on the
    face, and 2/3 to points spread evenly up to it. Of those it puts 0.4 of a unit layer outside
    and 2.6 in the three layers inside, so the two counts tell how many there are of each kind.
    """
    outside = np.maximum(np.sum(heights < 0, axis=1), 1)
    inside = np.sum((heights >= 0) & (heights < 3), axis=1)
    evenly_spread = np.clip(0.4 * (inside - outside) / 2.2 / outside, 0, 1.25)
    return np.sum(np.minimum(heights, 0) ** 2, axis=1) / outside / (1 - evenly_spread / 3)


def _cost(
    flat: NDArray, cloud: NDArray, centre: NDArray, stiffness: NDArray
) -> tuple[float, NDArray]:
    """The log volume, with each corner's mean amount scaled to 1, plus the cost of sticking out."""
    faces = flat.reshape(len(cloud), -1)
    means = faces @ centre
    sign, size = np.linalg.slogdet(faces)
    if not sign or (means <= 0).any():
        return 1e10, np.zeros_like(flat)
    outside = np.minimum(faces @ cloud, 0)
    weights = stiffness / (means**2 * cloud.shape[1])
    costs = weights * np.vecdot(outside, outside)
    slope = np.outer((1 - costs) / means, centre) + weights[:, None] * (outside @ cloud.T)
    return np.log(means).sum() - size + costs.sum() / 2, (slope - np.linalg.inv(faces).T).ravel()
