"""From a caller's matrix to a checked tensor on the device, and from that to a TensorMatrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import partwise.sparse as sp
from partwise.data import Observations, observe
from partwise.data.conversion import on_host
from partwise.data.matrix import KULLBACK_LEIBLER, SQUARED_ERROR
from partwise.errors import InputError
from partwise.kernels.survey import Survey
from partwise.losses import Beta, as_loss
from partwise.scale.tensors.hosted import Hosted
from partwise.scale.tensors.matrices import (
    DenseTensor,
    SparseTensor,
    TensorMatrix,
    as_csr,
    csr_tensor,
)
from partwise.scale.whole import Outline, Whole, glimpse_of

_PLAIN_SCALES = 1e-10, 1e10  # within these, X is used as it lies and scaled on the way
_GLIMPSED = 128  # lines each way that are brought to the host
_RESOLVED = 1e-4  # of a useless fit's loss; a smaller loss is summed in double precision


@dataclass(frozen=True, eq=False)
class OnDevice(Whole):
    X: Tensor = field(kw_only=True)  # strided or CSR

    @classmethod
    def of(cls, X: Any, device: torch.device, entries: dict[str, Any], weights: Any) -> "OnDevice":
        """`entries` are the keywords of `observe`."""
        if not isinstance(as_loss(entries["loss"]), Beta):
            raise InputError("a fit on a device takes a beta loss, and not a Bregman")
        if isinstance(X, Tensor) and weights is None:
            return cls._of_tensor(X.detach().to(device), entries)
        host = observe(X, weights=weights, **entries)
        if host.is_sparse and host.weights is not None:
            raise InputError("a fit on a device takes weights only with a dense X")
        return cls.like(host, weights=host.weights, X=_tensor(host).to(device))

    @classmethod
    def _of_tensor(cls, X: Tensor, entries: dict[str, Any]) -> "OnDevice":
        if X.ndim != 2 or 0 in X.shape or X.is_complex():
            raise InputError(
                f"X must be real, and samples x features: it is {X.dtype} {tuple(X.shape)}"
            )
        X = X if X.dtype == torch.float64 else X.float()
        X = X if X.layout == torch.strided else as_csr(X)
        # A token matrix settles what the keywords mean for an X of this kind.
        token = observe(sp.csr_array((1, 1)) if X.is_sparse_csr else np.ones((1, 1)), **entries)
        found = cls._surveyed(token, X)
        numbers = found.numbers
        if math.isinf(numbers.greatest) or (numbers.negatives and not token.allow_negative):
            observe(X, **entries)  # which raises the error that names the entry
        stored = X.values()[None] if X.is_sparse_csr else X
        spread = stored[tuple(slice(None, None, 1 + size // _GLIMPSED) for size in stored.shape)]
        glimpse = glimpse_of(replace(token, values=on_host(spread)))
        return cls.joined([replace(found, glimpse=glimpse)], X=X)

    @classmethod
    def _surveyed(cls, like: Observations, X: Tensor) -> "OnDevice":
        assert isinstance(like.loss, Beta)
        stored = X.values() if X.is_sparse_csr else X
        numbers, counted = _survey(stored), stored.numel() if like.stored_only else X.numel()
        left_out = counted - numbers.nonzeros - numbers.gaps if like.loss.beta <= 0 else 0
        dtype = np.dtype(f"f{X.element_size()}")
        outline = Outline((X.shape[0], X.shape[1]), dtype, stored.numel(), X.is_sparse_csr)
        known = {"numbers": numbers, "zeros_left_out": left_out, "weights": like.weights}
        return cls.like(like, values=outline, X=X, **known)

    def look(self, function: Callable[[Observations], Any]) -> list[Any]:
        values = on_host(self.X)
        return [function(replace(self, values=values.tocsr() if self.is_sparse else values))]

    def within(self, rows: NDArray | None, columns: NDArray | None) -> "OnDevice":
        X = self.X
        down, across = (
            torch.as_tensor(np.ones(size, bool) if kept is None else kept, device=X.device)
            for kept, size in zip((rows, columns), self.shape, strict=True)
        )
        if not X.is_sparse_csr:
            return self._surveyed(self, X.where(down[:, None] & across, 0))
        starts, indices = X.crow_indices(), X.col_indices()
        kept = down.repeat_interleave(starts.diff()) & across[indices]
        values = X.values().where(kept, 0)
        return self._surveyed(self, csr_tensor(starts, indices, values, self.shape))

    def pack(self, dtype: Any) -> Hosted:
        return Hosted(self._packed(getattr(torch, np.dtype(dtype).name)), self.loss)

    def divergence(self, A: Any, B: Any) -> float:
        """In double precision only where single would not do, since that doubles X."""

        def measured(dtype: Any) -> float:
            hosted = self.pack(dtype)
            return hosted.matrix.divergence(hosted.sent(A), hosted.sent(B))

        if self.dtype == np.float32 and self.suits_single_precision and not self.is_sparse:
            sizes = (float(abs(factor).max()) for factor in (A, B))
            is_moderate = all(_PLAIN_SCALES[0] < size < _PLAIN_SCALES[1] for size in sizes)
            if is_moderate and (loss := measured(np.float32)) > _RESOLVED * self.size:
                return loss
        return measured(np.float64)

    def _packed(self, dtype: torch.dtype) -> TensorMatrix:
        X, scale, loss = self.X, self.scale, self.loss
        assert isinstance(loss, Beta)
        if not _PLAIN_SCALES[0] < scale < _PLAIN_SCALES[1]:
            X, scale = X.double() * (1 / scale), 1.0
        X = X.to(dtype)
        if X.is_sparse_csr and (self.stored_only or loss.beta <= 0):
            return SparseTensor(_only(X, _is_observed(X.values(), loss)), scale, loss, True)
        if X.is_sparse_csr and self.is_complete and loss in (SQUARED_ERROR, KULLBACK_LEIBLER):
            return SparseTensor(X, scale, loss, False)
        X = X.to_dense()  # every entry has a term of its own
        if self.is_complete:
            return DenseTensor(X, scale, loss, None)
        is_observed = _is_observed(X, loss)
        weights = is_observed.to(dtype)
        if self.weights is not None:
            weights *= X.new_tensor(self.weights / self.weight_scale)
        return DenseTensor(X.where(is_observed, scale), scale, loss, weights)


def _tensor(host: Observations) -> Tensor:
    X = host.values
    if not host.is_sparse:
        return torch.from_numpy(np.require(X, host.dtype, ["C", "W"]))
    starts, indices = (torch.tensor(each, dtype=torch.int64) for each in (X.indptr, X.indices))
    return csr_tensor(starts, indices, torch.tensor(X.data), X.shape)


def _is_observed(x: Tensor, loss: Beta) -> Tensor:
    return x > 0 if loss.beta <= 0 else ~x.isnan()


def _only(X: Tensor, is_kept: Tensor) -> Tensor:
    before = torch.nn.functional.pad(is_kept.cumsum(0), (1, 0)).to(X.crow_indices().dtype)
    shape = X.shape[0], X.shape[1]
    return csr_tensor(
        before[X.crow_indices()], X.col_indices()[is_kept], X.values()[is_kept], shape
    )


def _survey(x: Tensor) -> Survey:
    if not x.numel():
        return Survey(0.0, math.inf, 0.0, 0, 0, 0)
    gaps = negatives = 0
    least, greatest = map(float, x.aminmax())
    if not least >= 0:
        gaps, negatives = int(x.isnan().sum()), int((x < 0).sum())
        x = x.abs().nan_to_num_(0, math.inf)
        least, greatest = map(float, x.aminmax())
    nonzeros = x.numel()
    if least == 0:
        is_positive = x > 0
        nonzeros, least = (
            int(is_positive.count_nonzero()),
            float(x.where(is_positive, math.inf).amin()),
        )
    total, length = float(x.sum()), float(torch.linalg.vector_norm(x))
    return Survey(total, least, greatest, nonzeros, negatives, gaps, length * length)
