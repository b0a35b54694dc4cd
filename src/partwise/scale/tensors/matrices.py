"""X as a tensor, with the statistics that `data.Matrix` gives of an array."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from partwise.caching import cached_property
from partwise.data import Quadratic, Ratio
from partwise.data.matrix import KULLBACK_LEIBLER, SQUARED_ERROR
from partwise.losses import Beta
from partwise.scale.tensors.fusion import kernels_for

Products = tuple[Tensor, Tensor, float]

_CACHED_ENTRIES, _TILE_ENTRIES = 1 << 17, 1 << 24  # of a tile, on the processor and elsewhere


@dataclass(frozen=True, eq=False)
class TensorMatrix:
    """X is `values / scale`, and is modelled as A.T @ B."""

    values: Tensor
    scale: float
    loss: Beta

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def is_complete(self) -> bool:
        raise NotImplementedError

    def products(
        self, loss: Beta, A: Tensor, B: Tensor, P_factor: Tensor, Q_factor: Tensor, with_loss: bool
    ) -> Products:
        raise NotImplementedError

    def quadratic(self, B: Tensor) -> Quadratic:
        parts: Any = B @ B.T, self.cross(B)
        return Quadratic(*parts)

    def cross(self, B: Tensor) -> Tensor:
        """B @ X.T, for a complete X."""
        raise NotImplementedError

    def ratio(self, A: Tensor, B: Tensor, *, with_loss: bool = True) -> Ratio:
        parts: Any = self.products(self.loss, A, B, B, B, with_loss)
        return Ratio(*parts)

    def divergence(self, A: Tensor, B: Tensor) -> float:
        return self.products(self.loss, A, B, B[:0], B[:0], True)[2]


@dataclass(frozen=True, eq=False)
class DenseTensor(TensorMatrix):
    weights: Tensor | None  # of X's shape, with 0 in the gaps; the values there are positive

    @property
    def is_complete(self) -> bool:
        return self.weights is None

    @property
    def cost(self) -> int:
        return self.values.numel()

    @cached_property
    def T(self) -> "DenseTensor":
        return replace(
            self, values=self.values.T, weights=None if self.weights is None else self.weights.T
        )

    def cross(self, B: Tensor) -> Tensor:
        return (B / self.scale) @ self.values.T

    def products(
        self, loss: Beta, A: Tensor, B: Tensor, P_factor: Tensor, Q_factor: Tensor, with_loss: bool
    ) -> Products:
        are_usual = P_factor is Q_factor is B or not (len(P_factor) or len(Q_factor))
        if are_usual and (kernels := kernels_for(A)):
            return kernels.products(self, loss, A, B, len(P_factor) > 0, with_loss)
        n, m = self.shape
        P, Q = A.new_empty((len(P_factor), n)), A.new_empty((len(Q_factor), n))
        step, total = max(1, (_CACHED_ENTRIES if A.is_cpu else _TILE_ENTRIES) // m), 0.0
        for rows in (slice(start, start + step) for start in range(0, n, step)):
            x, y = self.values[rows] / self.scale, A[:, rows].T @ B
            terms = [*loss.terms(x, y), *([loss.divergence(x, y)] if with_loss else [])]
            if self.weights is not None:
                terms = [
                    (term * self.weights[rows]).where(self.weights[rows] > 0, 0) for term in terms
                ]
            P[:, rows], Q[:, rows] = P_factor @ terms[0].T, Q_factor @ terms[1].T
            total += float(terms[2].sum()) if with_loss else 0.0
        return P, Q, total


@dataclass(frozen=True, eq=False)
class SparseTensor(TensorMatrix):
    """CSR. Unless only what is stored is observed, the loss is the squared error or KL."""

    stored_only: bool

    @property
    def is_complete(self) -> bool:
        return not self.stored_only

    @property
    def cost(self) -> int:
        return 4 * self.values.values().numel()

    @cached_property
    def T(self) -> "SparseTensor":
        return replace(self, values=as_csr(self.values.t()))

    def cross(self, B: Tensor) -> Tensor:
        return self._sums(B / self.scale, self.values.values())

    def products(
        self, loss: Beta, A: Tensor, B: Tensor, P_factor: Tensor, Q_factor: Tensor, with_loss: bool
    ) -> Products:
        x = self.values.values() / self.scale
        y = torch.sparse.sampled_addmm(
            self.values, A.T.contiguous(), B.T.contiguous().T, beta=0
        ).values()
        p, q = loss.terms(x, y)
        total = loss.divergence(x, y).sum(dtype=torch.float64) if with_loss else 0.0
        if self.stored_only:
            return self._sums(P_factor, p), self._sums(Q_factor, q), float(total)
        Q = Q_factor.sum(1, keepdim=True) if loss == KULLBACK_LEIBLER else Q_factor @ B.T @ A
        if with_loss:  # the entries that are not stored: all of the model, less the stored part
            A, B, y = A.double(), B.double(), y.double()
            if loss == SQUARED_ERROR:
                total += (((A @ A.T) * (B @ B.T)).sum() - y @ y) / 2
            else:
                total += A.sum(1) @ B.sum(1) - y.sum()
        return self._sums(P_factor, p), Q, float(total)

    def _sums(self, factor: Tensor, entries: Tensor) -> Tensor:
        """factor @ M.T, for the M that has these entries in place of the stored ones."""
        if not len(factor):
            return factor.new_empty((0, self.shape[0]))
        pattern = self.values.crow_indices(), self.values.col_indices()
        return (csr_tensor(*pattern, entries, self.shape) @ factor.T.contiguous()).T.contiguous()


def as_csr(X: Tensor) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # that support for CSR is in beta
        return X.to_sparse_csr()


def csr_tensor(starts: Tensor, indices: Tensor, entries: Tensor, shape: tuple[int, int]) -> Tensor:
    with warnings.catch_warnings(action="ignore"):
        return torch.sparse_csr_tensor(starts, indices, entries, shape, check_invariants=False)
