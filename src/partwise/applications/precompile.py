"""Compiles the kernels ahead of time, by giving each a small job."""

import warnings
from itertools import product

import numpy as np

import partwise.sparse as sp
from partwise import penalties
from partwise.applications.latency import latency
from partwise.applications.topics import topics
from partwise.data import observe
from partwise.fitting import factorize
from partwise.kernels.medians import running_medians
from partwise.models.bayesian import bayesian_nmf
from partwise.models.exact import exact

_DTYPES = np.float32, np.float64
_LIKELIHOODS = "poisson", "gaussian"
_RANKS = range(2, 65, 2)  # sparse kernels are compiled for each width in registers


def compile_kernels() -> None:
    """Compile for this processor now, and keep the result on disk: for container images."""
    X = np.random.default_rng(0).random((600, 128))  # large enough for threads and float32
    gappy = np.where(X > 0.01, X, np.nan)
    with warnings.catch_warnings(action="ignore"):
        for values, dtype in product((X, gappy), _DTYPES):
            _engine(values.astype(dtype))
            _penalties(values.astype(dtype))
        _models()


def _engine(X: np.ndarray) -> None:
    for values in (X, sp.csr_array(X)):
        for loss, solver in (*product((2, 1, 0, 0.5), ("auto", "mu")), (2, "cd")):
            fit = factorize(values, 2, loss=loss, solver=solver, max_iter=2)
            fit.transform(values[:2])
            fit.transform(values, max_iter=2)
    for dtype, rank in product(_DTYPES, _RANKS):
        matrix = observe(sp.csr_array(X), "kl").pack(dtype)
        A, B = (np.ones((rank, lines), dtype) for lines in X.shape)
        matrix.cross(B)
        matrix.ratio(A, B)


def _penalties(X: np.ndarray) -> None:
    shapes = penalties.TotalVariation(0.1), penalties.Smoothness(1), penalties.Unimodal()
    grid = penalties.TotalVariation(0.1, (20, 30))
    for penalty in (*shapes, grid, penalties.Sparseness(0.5), penalties.SumToOne()):
        for values, loss in product((X, X[:, :8]), (2, 1)):
            factorize(values, 2, loss=loss, penalty_W=penalty, max_iter=2)


def _models() -> None:
    points = np.arange(12.0)
    distances = np.subtract.outer(points, points) ** 2
    plane = np.add.outer(points, points)  # nearly exact at rank 2, and so fitted in float64
    for X, likelihood, method in product(
        (distances, plane), _LIKELIHOODS, ("variational", "gibbs")
    ):
        bayesian_nmf(X, 2, likelihood=likelihood, method=method, draws=10)
    exact(distances[:6, :6])
    latency(distances, 2)
    topics(sp.csr_array(distances), 2)
    running_medians(distances, 1)
