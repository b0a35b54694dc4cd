"""The two decorators behind all compiled code: `kernel` for entry points, `inlined` for callees."""

import hashlib
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from partwise.kernels.host import PANEL_BYTES

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that there is no NaN, and NaN marks a missing entry.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy"}


def inlined(function: Function) -> Function:
    """Let kernels call `function`, which stays plain Python for everyone else.

    It may not allocate or return an array: reference counts are off, as they cost atomics.
    """
    return register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any], signature: Any = None) -> Callable[..., Any]:
    """Compile `function` to run without the GIL, and keep it on disk wherever that is possible."""
    # Numba's cache notices edits only to the function's own file, but it files code by name.
    function.__qualname__ += "_" + _fingerprint(function)
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _Cache(function)
    if signature is not None:
        compiled.compile(signature)
        compiled.disable_compile()
    return compiled


class _Cache(FunctionCache):
    """Loads code without first importing all of the compiler, which takes a fifth of a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _fingerprint(function: Callable[..., Any]) -> str:
    """A digest of what the function closes over, and of every source file that it can reach."""
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    modules, pending = set(), _homes([function, *enclosed])
    while pending:
        modules |= pending
        pending = {home for name in pending for home in _imported_by(name)} - modules
    variant = [getattr(value, "__qualname__", value) for value in enclosed]
    text = repr(
        (PANEL_BYTES, numba.config.BOUNDSCHECK, variant, *map(_source_digest, sorted(modules)))
    )
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _homes(values: Iterable[Any]) -> set[str]:
    homes = (getattr(value, "__module__", None) or "" for value in values if callable(value))
    return {home for home in homes if home.startswith("partwise.")}


def _imported_by(module: str) -> set[str]:
    return _homes(list(vars(sys.modules[module]).values()))


@cache
def _source_digest(module: str) -> str:
    return hashlib.sha256(Path(str(sys.modules[module].__file__)).read_bytes()).hexdigest()


class _Announcer(event.Listener):
    """Explains the pause when the first kernel is compiled rather than loaded."""

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.announced and _homes([compilation.data["dispatcher"].py_func]):
            self.announced = True
            logging.getLogger("partwise").warning(
                "partwise: compiling kernels for this processor; later runs reuse them"
            )

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
