"""A fit on a device. Its start is made on the host, from products that the device computes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from partwise.data.conversion import on_host
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.fitting.planner import Plan, plan
from partwise.fitting.problem import Problem
from partwise.fitting.request import Request
from partwise.fitting.settings import Settings
from partwise.scale.tensors.packing import OnDevice
from partwise.scale.tensors.rules import TensorDescent, TensorMultiplicative
from partwise.solvers.alternation import Alternation
from partwise.solvers.block import Block
from partwise.solvers.rules import CoordinateDescent, Position

_STORED_TO_PLAN = 1 << 20  # at most: the planner asks for room on the host, and X needs none


@contextmanager
def using(name: Any) -> Iterator[torch.device]:
    try:
        device = torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"cannot use the device {name!r}: {reason}") from None
    # Triton launches on the current card; a caller's autocast would round every product.
    current = torch.cuda.device(device) if device.type == "cuda" else nullcontext()
    with current, torch.autocast(device.type, enabled=False), _full_precision():
        yield device


@contextmanager
def _full_precision() -> Iterator[None]:
    """Programs that train networks often let float32 products keep only 10 bits, or 7."""
    backends = [getattr(torch.backends, name).matmul for name in ("cuda", "mkldnn")]
    own, shared = [each.fp32_precision for each in backends], "highest"
    with suppress(RuntimeError):  # PyTorch does not answer once a backend has its own setting
        shared = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(shared)
        for backend, precision in zip(backends, own, strict=True):
            backend.fp32_precision = precision


def problem_on(device: torch.device, X: Any, request: Request) -> Problem:
    """The plain rules run on the device too. Others run on the host, from the device's sums."""
    usual = request.problem(OnDevice.of(X, device, request.entries, request.weights), _plan)
    if any(request.penalties):
        return usual
    has_own_grams = usual.plan.rule == "cd" and not usual.observed.is_complete
    kind = HostedProblem if request.settings.shuffle or has_own_grams else TensorProblem
    watch = usual.callback, usual.progress
    return kind(usual.observed, usual.settings, usual.given, usual.plan, *watch)


def with_tensors(result: Factorization, device: torch.device) -> Factorization:
    factors: dict[str, Any] = {
        name: torch.as_tensor(getattr(result, name), device=device) for name in "WH"
    }
    return replace(result, **factors)


def _plan(whole: Any, settings: Settings) -> Plan:
    outline = whole.values._replace(stored=min(whole.stored, _STORED_TO_PLAN))
    chosen = plan(replace(whole, values=outline), settings)
    return chosen if whole.is_complete or settings.solver == "cd" else replace(chosen, rule="mu")


@dataclass(eq=False)
class HostedProblem(Problem):
    def _starts(self, number: int) -> list[Callable]:
        """Only those that need nothing of X but its products."""
        names = ["random"] if number else [self.settings.start, *self._challengers()]
        return [partial(self._start, name) for name in names if name != "spa"]


@dataclass(eq=False)
class TensorProblem(HostedProblem):
    """Its factors stay on the device from the start to the end."""

    def solver(self, factors: tuple[Any, Any], dtype: type) -> Alternation:
        hosted: Any = self.matrix(dtype)
        A, B = map(hosted.sent, factors)
        own, columns = (
            (TensorDescent if isinstance(rule, CoordinateDescent) else TensorMultiplicative)(
                **vars(rule), device=A.device
            )
            for rule in self._in_order(self.updaters(hosted))
        )
        moving = columns if own.is_free.any() and columns.is_free.any() else None
        rows = Block((hosted.T if self._turned else hosted).matrix, own, moving, Position.at(A), B)
        return Alternation(rows, B, moving, accelerated=self.plan.accelerated)

    def concluded(self, A: Any, B: Any) -> tuple[tuple[Any, Any], float]:
        return self.finished(on_host(A), on_host(B)), max(self.observed.divergence(A, B), 0.0)
