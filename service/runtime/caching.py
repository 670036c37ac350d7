"""A cached property that threads can compute side by side.

In Python 3.11 the standard one holds a single lock for all instances of a class. One long fit would
stall every other, and could deadlock with the threads that it waits for.
"""

import functools
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))
