"""A `cached_property` without a lock.

Python 3.11's holds one lock for all instances while it computes. Fits on several threads would
queue for it, and a process forked meanwhile would wait for ever.
"""

import functools
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        value = vars(instance)[self.attrname] = self.func(instance)
        return value
