"""`scipy.sparse`, imported only once it is needed: that takes a tenth of a short, dense command."""

import sys
from importlib import import_module
from typing import Any


def issparse(value: object) -> bool:
    """No sparse matrix can exist before its module has loaded."""
    test = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return test is not None and test(value)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # tools look for these in every module
        raise AttributeError(name)
    return getattr(import_module("scipy.sparse"), name)
