"""The Triton kernels where there is no card: `interpret` runs them, and `compile` builds them.

Triton chooses between the two when it is imported, so each needs a process of its own.
"""

import os
import sys
from types import SimpleNamespace

os.environ["TRITON_INTERPRET"] = str(int(sys.argv[1] == "interpret"))

import numpy as np
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from partwise import factorize
from partwise.data import Ratio
from partwise.losses import Beta
from partwise.scale.tensors import kernels, matrices, rules
from partwise.solvers.rules import Position

SHARED_MEMORY = {86: 99 << 10, 90: 227 << 10}  # bytes, by compute capability

torch.cuda.get_device_properties = lambda device: SimpleNamespace(multi_processor_count=1)
rng = np.random.default_rng(0)


def interpret():
    kernels._PRECISION = tl.constexpr("ieee")  # the interpreter has no bf16x3
    matrices.kernels_for = rules.kernels_for = lambda factor: kernels
    X = rng.random((150, 110), np.float32) + 0.1
    gaps = np.where(X > 1, np.nan, X)
    start = {"W": rng.random((150, 5)), "H": rng.random((5, 110)), "hold_H": [1]}
    for values, loss, solver in [(X, 2, "cd"), (X, 1, "auto"), (X, 0.5, "mu"), (gaps, 0, "auto")]:
        options = {"loss": loss, "solver": solver, "max_iter": 3, "tol": 0, **start}
        fused, engine = (factorize(values, 5, device=on, **options) for on in ("cpu", None))
        np.testing.assert_allclose(fused.history, engine.history, rtol=1e-4)
        np.testing.assert_allclose(fused.H, engine.H, atol=1e-4)


def compile_for(capability):
    """Through the real launches, so that arguments are specialised as they would be on a card."""

    def built(kernel):
        def run(*arguments, **options):
            found = type(kernel).run(kernel, *arguments, **options | {"warmup": True})
            assert found.asm["cubin"]
            assert found.metadata.shared <= SHARED_MEMORY[capability], found.metadata

        return run

    card = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(card)
    for kernel in (kernels._pass, kernels._descend, kernels._multiply):
        kernel.run = built(kernel)
    X, A = torch.ones(256, 256), torch.ones(128, 256)
    for rank, beta, weights in [(3, 1.0, None), (64, 0.5, X), (128, 0.0, X)]:
        matrix, factor = matrices.DenseTensor(X, 1.0, Beta(beta), weights), A[:rank]
        kernels.products(matrix if rank > 3 else matrix.T, matrix.loss, factor, factor, True, True)
    kernels.descend(A, A @ A.T, A, A[:, 0], 2)
    kernels.multiply(Position(A, A), Ratio(A, A[:, :1]), A[:, 0] > 0, 1.0, 0.1, 0.5)


if __name__ == "__main__":
    interpret() if sys.argv[1] == "interpret" else compile_for(int(sys.argv[2]))
