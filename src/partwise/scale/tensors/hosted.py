"""A matrix on a device, as the engine on the host sees it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Matrix
from partwise.data.conversion import on_host
from partwise.data.matrix import Products


@dataclass(frozen=True, eq=False)
class Hosted(Matrix):
    """A TensorMatrix that takes and gives NumPy arrays, so that any start or rule can use it."""

    matrix: Any
    loss: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.matrix, name)

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return np.dtype(f"f{self.matrix.values.element_size()}")

    @cached_property
    def T(self) -> "Hosted":
        return Hosted(self.matrix.T, self.loss)

    def sent(self, factor: Any) -> Any:
        """The factor as a tensor, which the solver takes in place of an array."""
        values = self.matrix.values
        return torch.as_tensor(factor).to(values.device, values.dtype).contiguous()

    def cross(self, B: NDArray) -> NDArray:
        return on_host(self.matrix.cross(self.sent(B))) if self.is_complete else super().cross(B)

    def products(
        self,
        loss: Any,
        A: NDArray,
        B: NDArray,
        P_factor: NDArray,
        Q_factor: NDArray,
        with_loss: bool,
    ) -> Products:
        other = self.sent(B)
        factors = (other if each is B else self.sent(each) for each in (P_factor, Q_factor))
        P, Q, value = self.matrix.products(loss, self.sent(A), other, *factors, with_loss)
        return on_host(P.contiguous()), on_host(Q.contiguous()), value
